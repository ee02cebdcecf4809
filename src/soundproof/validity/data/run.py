"""A labelling run. The same sources and seed give the same rows, so a run resumes by starting again."""

from __future__ import annotations

import hashlib
import json
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from soundproof.core.errors import InputError
from soundproof.core.task import Task
from soundproof.kernel.whole_file import Compiled
from soundproof.rows.write import is_parquet, replacing, write_values
from soundproof.tasks.lean_outline import THEOREMS
from soundproof.text.lean.commands import split_commands
from soundproof.text.lean.lexer import mask
from soundproof.validity.data.draft import Draft
from soundproof.validity.data.grow import Family, grow
from soundproof.validity.data.journal import Journal
from soundproof.validity.data.mutants import Mutator
from soundproof.validity.data.prefixes import prefix_tasks
from soundproof.validity.data.seed import Seed, Source
from soundproof.validity.data.tally import Tally
from soundproof.validity.rows import Declared, Labelled, library_beside, theorem_key

if TYPE_CHECKING:
    from soundproof.batch import Observer
    from soundproof.engine import Engine
    from soundproof.lean.project import Project

_AHEAD = 8


@dataclass(frozen=True)
class Plan:
    rows: int | None = None
    variants: int = 7
    seed: int = 0


def make_data(
    engine: Engine,
    project: Project,
    sources: Sequence[Source],
    exclusions: Sequence[Source],
    plan: Plan,
    out: Path,
    observer: Observer,
    prefixes: Path | None = None,
) -> Tally:
    """Writes `out`, its manifest, library and journal. JSON Lines can be read while they grow."""
    parquet = is_parquet(out)
    log, manifest = (out.with_name(f"{out.name}.{ending}") for ending in ("journal", "manifest.json"))
    if out.exists() and not log.exists():
        raise InputError(f"{out} exists and is not from an earlier run; give another --out")
    if lost := _recorded(manifest) - {each.facts["name"] for each in sources}:
        raise InputError(f"{out} has rows from {min(lost)}, which would be lost; give another --out")
    tally = Tally()
    seeds = _ordered(
        sources, {key for each in exclusions for seed in each.seeds for key in _statements(seed)}, plan, tally
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with closing(Journal(log, project.fingerprint(), engine.compile)) as journal:
            manifest.unlink(missing_ok=True)
            observer.begin(0, plan.rows or (None if plan.variants else len(seeds)))
            with out.open("wb") as file, closing(_families(seeds, plan, journal, engine.workers)) as families:
                for family in families:
                    for row in tally.add(family)[: plan.rows and plan.rows - len(tally.rows)]:
                        tally.rows.append(row)
                        observer.advance()
                        if not parquet:
                            line = json.dumps(row.model_dump(), ensure_ascii=False) + "\n"
                            file.write(line.encode(errors="backslashreplace"))
                            file.flush()
                    if len(tally.rows) == plan.rows:
                        break
            if not tally.rows:
                out.unlink()
                raise InputError(_why_empty(tally))
            if prefixes:
                tasks = list(prefix_tasks(tally.rows, journal, plan.seed))
                write_values(prefixes, tasks, Task)
                tally.prefixes = len(tasks)
            tally.compiled = journal.compiled
        if parquet:
            write_values(out, tally.rows, Labelled)
        if library := [each for source in sources for each in source.library]:
            write_values(library_beside(out), library, Declared)
        facts = {
            "format": 1,
            "soundproof": version("soundproof"),
            "lean": project.toolchain.version,
            "lean_commit": project.toolchain.commit,
            "build": project.fingerprint(),
            "plan": asdict(plan),
            "sources": [each.facts | {"seeds": len(each.seeds)} for each in sources],
            "exclusions": [each.facts | {"statements": len(each.seeds)} for each in exclusions],
            "sha256": hashlib.sha256(out.read_bytes()).hexdigest(),
        }
        with replacing(manifest) as written:
            written.write(json.dumps(facts | tally.counts(), indent=1).encode() + b"\n")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from None
    return tally


def _recorded(manifest: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return {each["name"] for each in json.loads(manifest.read_bytes())["sources"]}
    return set()


def _why_empty(tally: Tally) -> str:
    causes = [f"{count:,} got no label, as {cause}" for cause, count in tally.unlabelled.most_common(1)]
    causes += [f"{count:,} {cause}" for cause, count in tally.dropped.items()]
    advice = ". Give a built project with --project" * any("imports" in cause for cause in tally.unlabelled)
    return f"no row is left: {'; '.join(causes)}{advice}"


def _keys(seed: Seed) -> set[str]:
    """Of what it proves and of what it was asked to."""
    return {theorem_key(text) for text in (seed.lean, seed.about) if text}


def _statements(seed: Seed) -> set[str]:
    """On an exclusion list, every theorem of a file counts."""
    text = seed.about or seed.lean
    theorems = [each for each in split_commands(text, mask(text)) if each.keyword in THEOREMS]
    return _keys(seed) | {theorem_key(text[each.keyword_at : each.end]) for each in theorems}


def _ordered(sources: Sequence[Source], excluded: set[str], plan: Plan, tally: Tally) -> list[Seed]:
    """Shuffled, so that a run which stops early has a fair sample. A small source is never crowded out."""
    places = []
    for source in sources:
        kept = [seed for seed in source.seeds if not excluded or excluded.isdisjoint(_keys(seed))]
        if len(kept) < len(source.seeds):
            tally.dropped["on an exclusion list"] += len(source.seeds) - len(kept)
        if plan.rows:
            Random(plan.seed).shuffle(kept)
        places += list(enumerate(kept))
    return [seed for _, seed in sorted(places, key=lambda place: place[0])]


def _families(seeds: list[Seed], plan: Plan, journal: Journal, workers: int) -> Generator[Family, None, None]:
    mutations = Mutator(filter(None, (Draft.of(seed.lean) for seed in seeds if plan.variants))).edits
    pending: deque[Future[Family]] = deque()
    threads = ThreadPoolExecutor(workers)
    stopped = threading.Event()

    def label(lean: str) -> Compiled:
        if stopped.is_set():
            raise CancelledError
        return journal.label(lean)

    try:
        for seed in seeds:
            random = Random(f"{plan.seed}\n{seed.lean}".encode(errors="surrogatepass"))
            variants = plan.variants if seed.most_variants is None else min(plan.variants, seed.most_variants)
            pending.append(threads.submit(grow, seed, variants, mutations, label, random))
            if len(pending) > workers * _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stopped.set()
        threads.shutdown(cancel_futures=True)
