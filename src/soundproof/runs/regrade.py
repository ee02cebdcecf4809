"""A stored run's replies, graded again into a new run folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.verdict import Verdict, stop_if_disk_full
from soundproof.engine import Engine
from soundproof.runs.brief import BriefVerdict
from soundproof.runs.rollout.cut_off import is_strict, settle
from soundproof.runs.rollout.folder import ATTEMPTS, FAILURES, VERDICTS, Failure, Folder, Reply, rows
from soundproof.runs.rollout.store import Store, open_store
from soundproof.runs.run import Entry, Run

_WAITING_PER_GRADER = 4

_Key = tuple[str, bool]


def regrade(
    engine: Engine,
    run: str | Path,
    out: str | Path,
    *,
    credit_cut_off: bool | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> None:
    """Grades with `engine`, which holds the run's tasks. In an `out` that was begun, does what is left.

    `progress` is told how many replies have been graded in this call.
    """
    old, out = Folder(run), Path(out)
    info = old.info()
    if out.resolve() == old.path.resolve():
        raise InputError("--out must be a new folder: a regrade leaves the old run as it is")
    rule = info.settings.credit_cut_off if credit_cut_off is None else credit_cut_off
    settings = info.settings.model_copy(update=engine.settings() | {"credit_cut_off": rule})
    engine.start()
    versions = {name: each for name, each in info.versions.items() if name not in ("lean", "build")}
    versions |= {"soundproof": version("soundproof"), **engine.versions()}
    with open_store(out, settings, list(engine.tasks.values()), versions) as store:
        _copy(old.path, store, ATTEMPTS, Reply)
        _copy(old.path, store, FAILURES, Failure)
        stored = rows(out / VERDICTS, BriefVerdict)
        done = {each.attempt_id for _, each in stored if each.reward is not None}
        replies = (reply for reply in Folder(out).replies() if reply.attempt_id not in done)
        _Grading(engine, store, progress).run(replies, rule)


def changes(before: Run, after: Run) -> Counter[tuple[str, str]]:
    """How many attempts went from each outcome and reward to each other."""
    changed: Counter[tuple[str, str]] = Counter()
    for name, group in after.samples.items():
        old = {(e.sample, e.turn): _told(e) for sample in before.samples.get(name, ()) for e in sample}
        pairs = ((old.get((e.sample, e.turn), "ungraded"), _told(e)) for sample in group for e in sample)
        changed.update(pair for pair in pairs if pair[0] != pair[1])
    return changed


def _told(entry: Entry) -> str:
    return f"{entry.outcome} ({'null' if entry.reward is None else format(entry.reward, '.3g')})"


def _copy(run: Path, store: Store, name: str, model: type[Reply | Failure]) -> None:
    """Adds the rows that the new folder lacks. Those that it has must be the old run's first."""
    old, new = ((row for _, row in rows(path / name, model)) for path in (run, store.path))
    for row, copied in zip_longest(old, new):
        if copied is None and row:
            store.append(name, row)
        elif row != copied:
            raise InputError(f"{store.path} holds another run than {run}; choose another --out")


class _Grading:
    """Keeps the engine busy with a bounded queue. Identical replies are graded once."""

    def __init__(self, engine: Engine, store: Store, progress: Callable[[int], None]) -> None:
        self._engine, self._store, self._progress, self._count = engine, store, progress, 0
        self._futures: dict[Future[Verdict], _Key] = {}
        self._waiting: dict[_Key, list[str]] = {}
        self._offsets: dict[_Key, int] = {}

    def run(self, replies: Iterable[Reply], credit_cut_off: bool) -> None:
        try:
            for reply in replies:
                self._begin(reply, is_strict(reply, credit_cut_off))
                while len(self._futures) >= _WAITING_PER_GRADER * self._engine.capacity:
                    self._collect()
            while self._futures:
                self._collect()
        finally:
            for future in self._futures:
                future.cancel()

    def _begin(self, reply: Reply, strict: bool) -> None:
        key = self._engine.digest(reply, strict=strict), strict
        if key in self._offsets:
            self._reuse(self._store.read(VERDICTS, self._offsets[key], Verdict), reply.attempt_id)
        elif key in self._waiting:
            self._waiting[key].append(reply.attempt_id)
        else:
            self._waiting[key] = []
            self._futures[self._engine.submit(reply, strict=strict)] = key

    def _collect(self) -> None:
        for future in wait(self._futures, return_when=FIRST_COMPLETED).done:
            key = self._futures.pop(future)
            stop_if_disk_full(verdict := settle(future.result(), key[1]))
            offset = self._write(verdict)
            if verdict.reward is not None:
                self._offsets[key] = offset
            for name in self._waiting.pop(key):
                self._reuse(verdict, name)

    def _reuse(self, verdict: Verdict, attempt_id: str) -> None:
        self._write(verdict.model_copy(update={"attempt_id": attempt_id, "cached": True, "usage": None}))

    def _write(self, verdict: Verdict) -> int:
        self._count += 1
        self._progress(self._count)
        return self._store.append(VERDICTS, verdict)
