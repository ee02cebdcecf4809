"""Grading a stored run's replies again, into a new run folder."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from importlib.metadata import version
from pathlib import Path

from soundproof.engine import Engine
from soundproof.errors import InputError
from soundproof.rollout.cut_off import is_strict, settle
from soundproof.rollout.folder import ATTEMPTS, FAILURES, VERDICTS, Folder, Reply, Settings
from soundproof.rollout.store import Store, open_store
from soundproof.stats import Comparison, Run, compare, open_run
from soundproof.verdict import Verdict

_IN_FLIGHT_PER_WORKER = 8
_Key = tuple[str, str, bool]


def regrade(
    run: Run, engine: Engine, out: str | Path, advance: Callable[[], None] = lambda: None
) -> Comparison:
    """Grades every reply of `run` with `engine`, and says what changed. `run` is only read.

    A folder that holds an unfinished regrade is resumed, and its nulls are tried again. `advance` is called
    once for each reply.
    """
    out = Path(out)
    if out.resolve() == run.path.resolve():
        raise InputError("--out must be a new folder: a regrade leaves the old run as it is")
    most = max((each.sample + 1 for entries in run.entries.values() for each in entries), default=1)
    stored = run.info.settings if run.info else Settings(model="unknown", n=most)
    settings = Settings.model_validate(dict(stored) | engine.settings())
    _check_same_replies(run, out)
    engine.start()
    versions = {"soundproof": version("soundproof"), **engine.versions()}
    if run.info:
        versions = {
            name: each for name, each in run.info.versions.items() if name not in ("lean", "build")
        } | versions
    with open_store(out, settings, list(engine.tasks.values()), versions) as store:
        _copy(run, store)
        _grade(engine, store, settings, advance)
    return compare(run, open_run(out), same_attempts=True)


def _check_same_replies(run: Run, out: Path) -> None:
    """Also reads the run through, so that a wrong file fails before anything is written."""
    held = {reply.attempt_id: reply.content() for reply in Folder(out).replies()} if out.is_dir() else {}
    for _, reply in run.replies():
        if held.get(reply.attempt_id) == reply.content():
            del held[reply.attempt_id]
    if held:
        raise InputError(f"{out} holds replies that {run.path} does not; choose another --out")


def _copy(run: Run, store: Store) -> None:
    folder = Folder(store.path)
    held = {reply.attempt_id for reply in folder.replies()}
    for _, reply in run.replies():
        if reply.attempt_id not in held:
            store.append(ATTEMPTS, reply)
    if run.info:
        for failure in list(Folder(run.path).failures())[len(list(folder.failures())) :]:
            store.append(FAILURES, failure)


def _grade(engine: Engine, store: Store, settings: Settings, advance: Callable[[], None]) -> None:
    folder = Folder(store.path)
    graded = {verdict.attempt_id for verdict in folder.verdicts() if verdict.reward is not None}
    offsets: dict[_Key, int] = {}
    flying: dict[_Key, tuple[Future[Verdict], list[str]]] = {}

    def write(verdict: Verdict, attempt_id: str, copy: bool) -> int:
        as_copy = {"cached": True, "timings": {}, "usage": None} if copy else {}
        offset = store.append(VERDICTS, verdict.model_copy(update={"attempt_id": attempt_id, **as_copy}))
        advance()
        return offset

    def land(leave: int) -> None:
        while True:
            for key, (future, ids) in list(flying.items()):
                if future.done():
                    verdict = settle(future.result(), strict=key[2])
                    written = [write(verdict, name, copy=number > 0) for number, name in enumerate(ids)]
                    if verdict.reward is not None:
                        offsets[key] = written[0]
                    del flying[key]
            if len(flying) <= leave:
                return
            wait([future for future, _ in flying.values()], return_when=FIRST_COMPLETED)

    def submit(reply: Reply) -> None:
        key = reply.task_id, reply.content(), is_strict(reply, settings.credit_cut_off)
        if key in offsets:
            write(store.read(VERDICTS, offsets[key], Verdict), reply.attempt_id, copy=True)
        elif key in flying:
            flying[key][1].append(reply.attempt_id)
        else:
            flying[key] = engine.submit(reply, strict=key[2]), [reply.attempt_id]

    try:
        for reply in folder.replies():
            if reply.attempt_id in graded:
                advance()
            else:
                submit(reply)
                land(leave=_IN_FLIGHT_PER_WORKER * engine.capacity)
        land(leave=0)
    finally:
        for future, _ in flying.values():
            future.cancel()
