"""A labelling run. The same sources and seed give the same rows, so a run resumes by starting again."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from soundproof.errors import InputError
from soundproof.rows.write import is_parquet, replacing, write_values
from soundproof.validity.data.draft import Draft
from soundproof.validity.data.grow import Family, grow
from soundproof.validity.data.journal import Journal
from soundproof.validity.data.mutants import Mutator
from soundproof.validity.data.seed import Seed, Source
from soundproof.validity.rows import Labelled, theorem_key

if TYPE_CHECKING:
    from soundproof.batch import Observer
    from soundproof.engine import Engine
    from soundproof.kernel.project import Project

_AHEAD = 8


@dataclass(frozen=True)
class Plan:
    rows: int | None = None
    variants: int = 7
    seed: int = 0


@dataclass
class Tally:
    rows: list[Labelled] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    unlabelled: Counter[str] = field(default_factory=Counter)
    compared: int = 0
    disagreements: list[dict[str, Any]] = field(default_factory=list)
    compiled: int = 0
    """Files that Lean compiled in this run."""
    _texts: set[str] = field(default_factory=set)

    def add(self, family: Family) -> list[Labelled]:
        """Returns the rows that are new."""
        seed, label = family.seed, family.label
        self.unlabelled.update(family.unlabelled)
        if seed.must_compile and label.valid is False:
            self.dropped["do not compile on their own"] += 1
        if seed.given is not None and label.valid is not None:
            self.compared += 1
            if seed.given != label.valid:
                found = {"place": seed.place, "given": seed.given, "lean": label.valid}
                self.disagreements.append(found | {"message": label.message})
        new = []
        for row in family.rows:
            if (text := re.sub(r" +$", "", row.lean, flags=re.MULTILINE).strip("\n")) in self._texts:
                self.dropped["duplicates"] += 1
            else:
                self._texts.add(text)
                new.append(row)
        return new

    def counts(self) -> dict[str, Any]:
        def by(key: Callable[[Labelled], str]) -> dict[str, dict[str, int]]:
            pairs = Counter((key(row), row.valid) for row in self.rows)
            return {
                name: {"valid": pairs[name, True], "invalid": pairs[name, False]} for name, _ in sorted(pairs)
            }

        return {
            "rows": len(self.rows),
            "valid": sum(row.valid for row in self.rows),
            "theorems": len({row.theorem for row in self.rows}),
            "by_split": by(lambda row: row.split),
            "by_source": by(lambda row: row.source),
            "by_mutation": by(lambda row: row.mutation or "none"),
            "dropped": dict(self.dropped),
            "unlabelled": dict(self.unlabelled),
            "compared": self.compared,
            "disagreements": self.disagreements,
        }


def make_data(
    engine: Engine,
    project: Project,
    sources: Sequence[Source],
    exclusions: Sequence[Source],
    plan: Plan,
    out: Path,
    observer: Observer,
) -> Tally:
    """Writes `out`, its manifest and its journal. JSON Lines can be read while they grow."""
    parquet = is_parquet(out)
    log, manifest = (out.with_name(f"{out.name}.{ending}") for ending in ("journal", "manifest.json"))
    if out.exists() and not log.exists():
        raise InputError(f"{out} exists and is not from an earlier run; give another --out")
    tally = Tally()
    seeds = _ordered(sources, {theorem_key(s.lean) for each in exclusions for s in each.seeds}, plan, tally)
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
            tally.compiled = journal.compiled
        if parquet:
            write_values(out, tally.rows, Labelled)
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


def _ordered(sources: Sequence[Source], excluded: Collection[str], plan: Plan, tally: Tally) -> list[Seed]:
    """Shuffled, so that a run which stops early has a fair sample. A small source is never crowded out."""
    places = []
    for source in sources:
        kept = [seed for seed in source.seeds if not excluded or theorem_key(seed.lean) not in excluded]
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
    try:
        for seed in seeds:
            random = Random(f"{plan.seed}\n{seed.lean}".encode(errors="surrogatepass"))
            variants = plan.variants if seed.most_variants is None else min(plan.variants, seed.most_variants)
            pending.append(threads.submit(grow, seed, variants, mutations, journal.label, random))
            if len(pending) > workers * _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
