"""From a reported goal to a task. A fork that never ran the sketch checks and prints the statement."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass

from soundproof.core.task import Task, Value
from soundproof.lean.process import Process
from soundproof.tasks.gaps.sites import Site, Skeleton, Unusable
from soundproof.tasks.validate.outline import Outline
from soundproof.text.lean import parse_name
from soundproof.text.lean.header import header_end
from soundproof.text.lean.lexer import Name, mask, normalise, show_name
from soundproof.text.lean.scanner import Command, qualified, split_commands

_TIDY = (
    "Classical.not_not, and_true, true_and, false_or, or_false, and_self, or_self, true_implies, imp_false,"
    " iff_true, true_iff, eq_iff_iff, ge_iff_le, gt_iff_lt, ne_eq, id_eq, and_imp"
)
_USE = "solve_by_elim | (apply given <;> first | assumption | rfl | trivial | omega)"
# Arithmetic only discharges side conditions. Otherwise any two easy statements would be equivalent.
_LOGIC = (
    f"by intro given; (try simp +contextual only [{_TIDY}] at given ⊢); all_goals first | exact given"
    f" | (intros; first | {_USE} | (symm; first | {_USE})"
    f" | (apply Classical.byContradiction; intro; first | {_USE}))"
)


class _Answer(Value):
    """`Answer` of `lean/Worker/Tools/Gaps/State.lean`."""

    signature: str
    negation: str | None = None
    key: str
    included: tuple[str, ...]
    restates: bool
    bare_false: bool
    assumed: bool


@dataclass(frozen=True)
class Gap:
    """One goal of one `sorry`. Without a `task` it cannot be stated."""

    site: Site
    within: str
    """The sketch's declaration that holds it."""
    task: Task | None = None
    negation: Task | None = None
    theorem: str = ""
    """Its declaration, up to the `:=`."""
    cause: str | None = None
    detail: str = ""

    @property
    def name(self) -> str:
        return self.task.theorem_names[0] if self.task else ""


class Stater:
    """States the gaps of one sketch."""

    def __init__(self, task: Task, theorems: tuple[str, ...], skeleton: Skeleton, fork: Process) -> None:
        self._task, self._text, self._fork = task, skeleton.text, fork
        self._outline = Outline(task)
        challenge = normalise(task.challenge or "")
        self._header = challenge[: header_end(challenge)]
        self._targets = {found: name for name in theorems if (found := self._outline.find(name))}
        if not self._targets:
            raise Unusable("cannot_state", "the task's theorem is not written out in its challenge")
        self._code = skeleton.text.decode(errors="replace")
        self._masked = mask(self._code)
        commands = split_commands(self._code, self._masked)
        self._declared = {name: command for _, command, name in qualified(commands)}
        fork.send({"role": "gaps"})

    def state(self, site: Site) -> Gap:
        at = self._offset(site.start)
        within = next((show_name(n) for n, each in self._declared.items() if each.start <= at < each.end), "")
        if site.statement is None:
            return Gap(site, within, cause="cannot_state", detail="Lean does not know the whole of its goal")
        target = self._target_after(at)
        parts = self._parts(site, target)
        question = {"parts": parts, "target": self._restated(target), "statement": site.statement}
        self._fork.send(question | {"logic": _LOGIC})
        reply = json.loads(self._fork.receive())
        if "error" in reply:
            return Gap(site, within, cause="cannot_state", detail=reply["error"])
        answer = _Answer.model_validate(reply)
        before = "".join(f"{text.strip()}\n\n" for text, _ in parts if text.strip())
        name = "gap_" + hashlib.sha256(f"{before}\0{answer.key}".encode()).hexdigest()[:10]
        omitted = f"omit {' '.join(answer.included)} in\n" if answer.included else ""
        root = "_root_." * (len(parse_name(self._targets[target])) > len(target.name))

        def made(name: str, signature: str) -> tuple[Task, str]:
            theorem = f"{omitted}theorem {root}{name}{signature}"
            return self._derived(name, f"{before}{theorem} := sorry\n"), theorem

        task, theorem = made(name, answer.signature)
        negation = made(f"not_{name}", answer.negation)[0] if answer.negation else None
        return Gap(site, within, task, negation, theorem, *_fault(answer))

    def _offset(self, byte: int) -> int:
        return len(self._text[:byte].decode(errors="replace"))

    def _in_sketch(self, full_name: str) -> Command | None:
        parts: Name = parse_name(full_name)
        return next(
            (self._declared[n] for i in range(len(parts)) if (n := parts[i:]) in self._declared), None
        )

    def _target_after(self, at: int) -> Command:
        """The target that a gap at this offset of the sketch serves. The gap takes its place."""
        ends = {each: found.end for each, name in self._targets.items() if (found := self._in_sketch(name))}
        later = [each for each, end in ends.items() if end > at]
        return min(later, key=ends.__getitem__) if later else max(self._targets, key=lambda each: each.start)

    def _parts(self, site: Site, target: Command) -> list[tuple[str, bool]]:
        """The challenge up to `target` with its holes filled, then the definitions that the gap needs."""
        outline = self._outline
        swaps: dict[Command, str] = dict.fromkeys(self._targets, "")
        for name, hole in outline.holes.items():
            filled = self._in_sketch(name)
            swaps[hole] = self._code[filled.start : filled.end] if filled else ""
        parts, at = [], 0
        for command in sorted((each for each in swaps if each.start < target.start), key=lambda c: c.start):
            parts += [(outline.text[at : command.start], True), (swaps[command], False)]
            at = command.end
        parts.append((outline.text[at : target.start], True))
        given = {each.name[-1] for each in outline.declarations if each.start < target.start}
        trusted = "".join(outline.masked[: target.start].split())
        for start, stop in sorted(set(site.needs)):
            source = self._text[start:stop].decode(errors="replace")
            masked = mask(source)
            names = {name[-1] for _, _, name in qualified(split_commands(source, masked))}
            if not (names & given or "".join(masked.split()) in trusted):
                parts.append((source, False))
        return [part for part in parts if part[0].strip()]

    def _restated(self, target: Command) -> str:
        outline = self._outline
        scope = (
            f"namespace {show_name(target.name[:-1])}\n" if target.name[:-1] not in ((), ("_root_",)) else ""
        )
        universes = outline.text[target.name_end : outline.signature_span(target)[0]]
        head = f"theorem _root_.soundproofTarget{'.' * bool(universes)}{universes}"
        return "\n".join([scope, *target.wrappers, f"{head}{outline.signature(target)} := sorry"])

    def _derived(self, name: str, body: str) -> Task:
        task = self._task
        kept = ("context", "context_stamp", "permitted_axioms", "allowed_imports", "forbidden_imports")
        # Other metadata describes the parent alone. Validation needs `module` to test for leaks.
        metadata = {key: task.metadata[key] for key in ("module",) if key in task.metadata}
        return Task(
            id=f"{task.id}.{name}",
            kind="lean",
            challenge=f"{self._header}\n\n{body}".lstrip(),
            theorem_names=(name,),
            metadata=metadata | {"parent_id": task.metadata.get("parent_id", task.id), "gap_of": task.id},
            **{field: getattr(task, field) for field in (*kept, "limits", "source")},
        )


def _fault(answer: _Answer) -> tuple[str | None, str]:
    if answer.restates:
        return "restates_goal", "it and the task's theorem follow from each other by logic alone"
    if answer.assumed:
        return "assumed", "it repeats an earlier step or a hypothesis"
    if answer.bare_false:
        return "false", "it concludes `False` from no more than the theorem's own hypotheses"
    return None, ""
