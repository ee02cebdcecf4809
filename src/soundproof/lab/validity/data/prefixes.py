"""Tasks that hand a prover the start of a valid proof, to be continued."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from random import Random

from soundproof.core.task import Task
from soundproof.kernel.whole_file import USES_SORRY
from soundproof.lab.validity.data.draft import EditableFile
from soundproof.lab.validity.data.labels import LabelCache
from soundproof.lab.validity.rows import LabelledFile


def prefix_tasks(rows: Iterable[LabelledFile], labels: LabelCache, seed: int) -> Iterator[Task]:
    """Makes one task for each theorem with a proof of several steps, if Lean finds no error in its start."""
    done = set()
    for row in rows:
        draft = (
            EditableFile.of(row.lean) if row.valid and not row.mutation and row.theorem not in done else None
        )
        if not draft or not draft.name or not (first := re.match(r":= by *\n( +)", draft.proof)):
            continue
        steps = draft.proving(draft.proof[first.end() :])
        if not (cut := steps.pick(rf"\n{first[1]}(?=[a-z·])", Random(f"{seed} {row.theorem}"))):
            continue
        challenge = str(draft.proving(f"{draft.proof[: first.end() + cut.end()]}sorry"))
        if labels.label(challenge).message == USES_SORRY:
            done.add(row.theorem)
            about = {"prefix_of": row.theorem, "split": row.split}
            yield Task(
                id=f"prefix/{row.theorem}",
                kind="lean",
                challenge=challenge,
                source=row.source,
                metadata=about,
            )
