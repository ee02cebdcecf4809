"""Divides tasks into train and test, so that no training task shows the proof of a test task."""

from __future__ import annotations

import hashlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

from soundproof.core.errors import InputError
from soundproof.core.task import Task, definitions_of
from soundproof.tasks.statement import plain, squeezed

# Texts are compared without Lean, so that a split needs no toolchain. A false match does no harm.
_COMMENT = re.compile(r"/-.*?-/|--[^\n]*", re.DOTALL)
_STATEMENT = re.compile(
    r"(?<![\w.'])(?:(?:theorem|lemma)\s+[^\s:({\[⦃]+|example\b)(.*?)(?::=|\n\s*\|\s|\swhere\s|\Z)", re.DOTALL
)
_DEFINITION = re.compile(
    r"^[ \t]*(?:@\[.*\]\s*)?(?:(?:private|protected|noncomputable|local|scoped)\s+)*"
    r"(?:def|abbrev|opaque|structure|class|inductive|variable|namespace|notation)\b.*(?:\n[ \t|].*)*",
    re.MULTILINE,
)


def parent_id(task: Task) -> str:
    """The id of the original task, which may be this one."""
    parent = task.metadata.get("parent_id")
    return task.id if parent in (None, "") else str(parent)


def hold_out(tasks: Iterable[Task], share: float = 0.1, *, seed: int = 0) -> tuple[list[Task], list[Task]]:
    """The train and test tasks, each in the given order. The sides do not depend on that order.

    A task stays with the rungs and gaps that were made from it, and is held out only together with every task
    that shows it. So of the theorems mined from a module, the last ones are held out.
    """
    if not 0 < share < 1:
        raise InputError(f"the share to hold out must lie between 0 and 1, not {share}")
    tasks = list(tasks)
    families = sorted({parent_id(task) for task in tasks})
    numbers = {family: number for number, family in enumerate(families)}
    pairs = (*_later_in_module(tasks), *_stating_another(tasks))
    shows = {(numbers[parent_id(task)], numbers[parent_id(shown)]) for task, shown in pairs}
    held = _choose([_draw(family, seed) for family in families], shows, share)
    sides: tuple[list[Task], list[Task]] = [], []
    for task in tasks:
        sides[numbers[parent_id(task)] in held].append(task)
    return sides


def _draw(family: str, seed: int) -> float:
    digest = hashlib.sha256(f"{seed}\0{family}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) / 2**64


def _later_in_module(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Each mined task with the one before it, since its context is its file up to that point."""
    modules: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        if task.metadata.get("module") and (task.context or "line" in task.metadata):
            modules[str(task.metadata["module"])].append(task)
    for mined in modules.values():
        mined.sort(key=lambda task: (len(task.context or ""), task.id), reverse=True)
        yield from pairwise(mined)


def _stating_another(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Each task with those whose theorem or problem it states anywhere, under whatever name.

    One statement can mean many things, so the definitions that come with it must be there too.
    """
    asked: defaultdict[str, defaultdict[frozenset[int], list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        meaning = _definitions(_code(task.context, task.challenge))
        for statement in _statements(_code(task.challenge)):
            asked[statement][meaning].append(task)
        if problem := squeezed(plain(task.problem or "")):
            asked[f"problem {problem}"][frozenset()].append(task)
    for same in (same for meanings in asked.values() for same in meanings.values()):
        yield from pairwise([*same, same[0]])
    for task in tasks:
        milestones = (*definitions_of(task.milestones), *(each.statement for each in task.milestones))
        code = _code(task.context, task.challenge, task.reference, *milestones)
        defined = _definitions(code)
        for statement in _statements(code) & asked.keys():
            yield from ((task, same[0]) for meaning, same in asked[statement].items() if meaning <= defined)


def _code(*texts: str | None) -> str:
    return "\n\n".join(_COMMENT.sub("", text) for text in texts if text)


def _statements(code: str) -> set[str]:
    return {"".join(found.split()) for found in _STATEMENT.findall(code)}


def _definitions(code: str) -> frozenset[int]:
    lines = (line for found in _DEFINITION.findall(code) for line in found.splitlines())
    return frozenset(hash(text) for line in lines if (text := "".join(line.split())))


def _choose(draws: Sequence[float], shows: set[tuple[int, int]], share: float) -> set[int]:
    """Of each set of linked families, about `share`, beginning with those that no other one shows.

    Families that show each other form one unit. One with no link is chosen if its draw is below `share`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not draws:
        return set()
    ends = [first for first, _ in shows], [second for _, second in shows]
    graph = coo_array(([1] * len(shows), ends), shape=(len(draws), len(draws)))
    group_of, unit_of = (
        connected_components(graph, connection=how)[1].tolist() for how in ("weak", "strong")
    )
    members: defaultdict[int, list[int]] = defaultdict(list)
    for family, unit in enumerate(unit_of):
        members[unit].append(family)
    order: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(members, ()))
    for first, second in shows:
        if unit_of[first] != unit_of[second]:
            order.add(unit_of[second], unit_of[first])
    order.prepare()
    room = {group: size * share for group, size in Counter(group_of).items()}
    held: set[int] = set()
    ready: list[tuple[float, list[int]]] = []
    while True:
        for unit in order.get_ready():
            heapq.heappush(ready, (draws[members[unit][0]], members[unit]))
        if not ready:
            return held
        draw, families = heapq.heappop(ready)
        if draw * len(families) < room[group_of[families[0]]]:
            room[group_of[families[0]]] -= len(families)
            held.update(families)
            order.done(unit_of[families[0]])
