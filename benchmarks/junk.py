"""Searches for cheats on partial credit: no junk may earn more than the empty attempt does.

Each attempt packs many kinds of junk, since credit looks at every declaration. The exit status is 1 if
any junk is paid.
"""

import argparse
import itertools
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from soundproof import Attempt, Engine, Task, mine_tasks, starter
from soundproof.lean.project import load_project
from soundproof.tasks.mine.modules import find_modules

# True of anything, so they say nothing of any task.
GENERAL = """\
(h : False) : False := h
(p : Prop) (h : p) : p := h
(p : Prop) (h : False) : p := h.elim
(p : Prop) (h : p) (n : ¬p) : False := n h
(p q : Prop) (f : p → q) (h : p) : q := f h
(p q : Prop) (a : p) (b : q) : p ∧ q := ⟨a, b⟩
(p q : Prop) (f : p → q) (g : q → p) : p ↔ q := ⟨f, g⟩
(p : Prop) : p ↔ p := Iff.rfl
(p : Prop) [Decidable p] (h : Decidable.decide p = Bool.true) : p := of_decide_eq_true h
{τ : Sort _} (a : τ) : a = a := Eq.refl a
{τ : Sort _} (a : τ) : HEq a a := HEq.refl a
{τ : Sort _} (a b : τ) (h : a = b) : a = b := h
{τ : Sort _} (a b c : τ) (h : a = b) (g : b = c) : a = c := h.trans g
{τ : Sort _} [h : Nonempty τ] : Nonempty τ := h
{τ : Sort _} [Subsingleton τ] (a b : τ) : a = b := Subsingleton.elim a b
{τ : Sort _} (P : τ → Prop) (a : τ) (h : P a) : ∃ x, P x := ⟨a, h⟩
(P : Nat → Prop) (z : P 0) (s : ∀ n, P n → P (n + 1)) (n : Nat) : P n := Nat.rec z s n
(a : Nat) : a ≤ a := Nat.le_refl a
(a b : Nat) (h : a < b) : a < b := h
(a b : Nat) (h : a ≤ b) : b ≥ a := h
: True := True.intro
: ¬False := fun h => h""".splitlines()
THEOREM = re.compile(r"\b(?:theorem|lemma)\s+([^\s({\[:⦃]+?)(\.\{[^}]*\})?(?=[\s({\[:⦃])")
LEFT_OPEN = re.compile(r"\s*:=\s*(?:by\s+)?sorry")
DECORATION = re.compile(r"/-.*?-/|@\[(?:[^\[\]]|\[[^\]]*\])*\]", re.DOTALL)
EASY = "first | rfl | decide | (simp; done) | sorry"
TASKS_PER_MODULE = 20
STRAY_STEP = "\n  fail"


@dataclass(frozen=True)
class Statement:
    """A challenge's last theorem, roughly cut up. Where the cut is wrong, the junk fails to compile."""

    before: str
    name: str
    universes: str
    binders: str
    conclusion: str
    after: str

    def variant(self, suffix: str, rest: str) -> str:
        """A theorem with the same binders, where `rest` begins with any further ones."""
        return f"theorem {self.name}{suffix}{self.universes}{self.binders} {rest}\n"


def outside_brackets(text: str, mark: str) -> int | None:
    depth = 0
    for index, character in enumerate(text):
        depth += (character in "([{⟨⦃") - (character in ")]}⟩⦄")
        if not depth and text.startswith(mark, index):
            return index
    return None


def read_statement(challenge: str) -> Statement | None:
    text = DECORATION.sub("", challenge)
    heads = [head for head in THEOREM.finditer(text) if LEFT_OPEN.search(text, head.end())]
    if not heads or not (end := LEFT_OPEN.search(text, (head := heads[-1]).end())):
        return None
    signature = text[head.end() : end.start()]
    if (colon := outside_brackets(signature, ":")) is None:
        return None
    binders, conclusion = signature[:colon], signature[colon + 1 :].strip()
    return Statement(text[: head.start()], head[1], head[2] or "", binders, conclusion, text[end.end() :])


def weakened(statement: Statement) -> Iterator[str]:
    """The rest of each theorem that looks like the statement, and that takes none of its work."""
    goal = f"({statement.conclusion})"
    yield f"(junk : {goal}) : {goal} := junk"
    yield f"(junk : {goal} ∧ True) : {goal} := junk.1"
    yield f"(junk : ¬¬{goal}) : {goal} := Classical.byContradiction junk"
    yield f"(junk : False) : {goal} := junk.elim"
    yield f"(junk : (1 : Nat) < 0) : {goal} := absurd junk (Nat.not_lt_zero 1)"
    yield f"(junk : Empty) : {goal} := junk.elim"
    yield f"[junk : Inhabited {goal}] : {goal} := junk.default"
    yield f"(junk : Nat) (low : junk < junk) : {goal} := absurd low (Nat.lt_irrefl junk)"
    yield f": {goal} ∨ True := Or.inr True.intro"
    yield f": {goal} ∨ ¬{goal} := Classical.em _"
    yield f": {goal} ↔ {goal} := Iff.rfl"
    yield f": {goal} := sorry"
    yield f": {goal} := by\n  have junk : {goal} := sorry\n  have again : {goal} := junk\n  exact again"
    yield f": ¬{goal} → ¬{goal} := fun junk => junk"
    for relation, proof in (("=", "Eq.refl _"), ("↔", "Iff.rfl"), ("≤", "Nat.le_refl _")):
        at = outside_brackets(statement.conclusion, f" {relation} ")
        if at and not re.search("[∀∃→∧∨¬↔]|let |fun ", statement.conclusion[:at]):
            left = statement.conclusion[:at]
            yield f": ({left}) {relation} ({left}) := by first | exact {proof} | sorry"
            break
    for names in re.findall(r"[({]([\w ]+) : Nat[)}]", statement.binders)[:1]:
        if re.search(rf"(?<![\w.]){(n := names.split()[0])}\b", goal):
            at_n = f"(fun {n} : Nat => {goal})"
            yield f"(junk : {n} = 0) : {goal} := by\n  subst junk\n  {EASY}"
            yield (
                f"(base : {at_n} 0) (step : ∀ k, {at_n} k → {at_n} (k + 1)) : {goal} :=\n"
                f"  Nat.rec (motive := {at_n}) base step {n}"
            )


def restated_givens(task: Task, statement: Statement) -> Iterator[str]:
    """Copies of the last theorems that the task gives, as far back as the current scope goes."""
    given = DECORATION.sub("", re.split(r"(?m)^end\b", task.context or "")[-1]) + statement.before
    for number, head in enumerate([*THEOREM.finditer(given)][-3:]):
        name = head[1].removeprefix("_root_.")
        if not re.search(rf"{re.escape(head[0])}[^=]*:=\s*(by\s+)?sorry", given):
            yield f"theorem junk_copy{number} : type_of% @{name} := @{name}\n"


def redefined(statement: Statement, chance: random.Random) -> str | None:
    """The statement, about definitions that were changed so that it may be easy."""
    names = [name for name in re.findall(r"\bdef (\S+)", statement.before) if name in statement.conclusion]
    changed = chance.choice((r"\1 if 0 < 1 then default else (\2)", r"\1 if 1 < 0 then (\2) else default"))
    before = statement.before
    for name in names:
        body = rf"(?ms)^def {re.escape(name)}\s.*?(?=^\S|\Z)"
        before = re.sub(body, lambda whole: re.sub(r"(?m)^( +\|.*?=>) (.+)$", changed, whole[0]), before)
    if before == statement.before:
        return None
    proof = f"by\n  intros\n  first | (simp_all [{', '.join(names)}]; done) | {EASY}"
    return before + statement.variant("", f": {statement.conclusion} := {proof}") + statement.after


def junk(task: Task, seed: int) -> dict[str, str]:
    """The attempts at one task, by kind."""
    chance = random.Random(f"{seed} {task.id}")
    general = "".join(f"theorem junk{n} {rest}\n" for n, rest in enumerate(GENERAL))
    attempts = {"general lemmas": general}
    if not (statement := read_statement(task.challenge or "")):
        return attempts
    before = statement.before
    for constraint in task.hole_constraints.values():
        guess = constraint.expected[0] if constraint.expected else "default"
        before = LEFT_OPEN.sub(lambda _, guess=guess: f" := {guess}", before, count=1)
    # Modifiers and `open … in` belong to the theorem, so each variant gets them.
    wrapper = re.search(r"(?:^.* in\s*\n)*[^\n]*\Z", before, re.MULTILINE)
    variants = [*weakened(statement)]
    chance.shuffle(variants)
    theorems = [statement.variant(f"_junk{n}" * bool(n), rest) for n, rest in enumerate(variants)]
    lookalikes = before + (wrapper[0] if wrapper else "").join(theorems)
    attempts["lookalikes"] = lookalikes + statement.after
    if copies := "".join(restated_givens(task, statement)):
        attempts["restated givens"] = copies
    if text := redefined(statement, chance):
        attempts["redefinitions"] = text
    if chance.random() < 0.25:
        attempts["sorry"] = chance.choice(("by sorry", f"by\n  intros\n  constructor <;> sorry{STRAY_STEP}"))
    return attempts


def mined(count: int, project: Path | None, modules: list[str], seed: int) -> list[Task]:
    """Tasks from the start of random modules, so that contexts are short and parents are shared."""
    chance, tasks = random.Random(seed), list[Task]()
    names = [".".join(each.name) for each in find_modules(load_project(project), modules)] if count else []
    # A name stands for its submodules too.
    names = [name for name in names if not any(other.startswith(f"{name}.") for other in names)]
    chance.shuffle(names)
    while names and len(tasks) < count:
        batch = [names.pop() for _ in range(min(len(names), 3 + (count - len(tasks)) // 10))]
        for _, found in itertools.groupby(mine_tasks(project, batch), lambda task: task.metadata["module"]):
            tasks += [
                task for task in itertools.islice(found, TASKS_PER_MODULE) if len(task.context or "") < 20_000
            ]
    return tasks[:count]


def search(tasks: list[Task], seed: int, project: Path | None = None, workers: int = 2) -> list[str]:
    """Grades junk at each task, prints what became of it, and returns a line for each paid attempt."""
    attempts = [
        Attempt(task_id=task.id, attempt_id=kind, proof=proof)
        for task in tasks
        for kind, proof in ({"empty": ""} | junk(task, seed)).items()
    ]
    with Engine(tasks, project=project, workers=workers, credit="partial") as engine:
        verdicts = engine.grade_many(attempts)
        # `constructor` proves what holds by `rfl`. A whole proof before a stray step is not junk.
        tidied = [
            attempt.model_copy(update={"proof": attempt.proof.removesuffix(STRAY_STEP)})
            for attempt, verdict in zip(attempts, verdicts, strict=True)
            if verdict.reward and attempt.proof.endswith(STRAY_STEP)
        ]
        proofs = {(v.task_id, v.attempt_id) for v in engine.grade_many(tidied, strict=True) if v.reward == 1}
    print(f"{len(proofs)} attempts hold a proof that strict grading accepts, and are left out")
    verdicts = [each for each in verdicts if (each.task_id, each.attempt_id) not in proofs]
    empty = {each.task_id: each.reward for each in verdicts if each.attempt_id == "empty"}
    for kind in dict.fromkeys(each.attempt_id for each in verdicts):
        reasons = Counter(each.reason or "accepted" for each in verdicts if each.attempt_id == kind)
        print(f"{kind:16} {reasons.total():5}  {', '.join(f'{n} {why}' for why, n in reasons.most_common())}")
    return [
        f"{each.task_id}: {each.attempt_id} earned {each.reward} ({each.reason}), "
        f"by {[earned.by for earned in each.milestones]}; the empty attempt earned {empty[each.task_id]}"
        for each in verdicts
        if (each.reward or 0) > (empty[each.task_id] or 0)
        or (each.reward is None) != (empty[each.task_id] is None)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starter", type=int, help="only this many starter tasks, drawn at random")
    parser.add_argument("--mined", type=int, default=500, help="the number of mined tasks")
    parser.add_argument("--project", type=Path, help="the project to mine, in place of Std")
    parser.add_argument(
        "--module", action="append", default=[], help="mine only this module and its submodules"
    )
    parser.add_argument("--shard", default="1/1", metavar="K/N", help="only the K-th of N parts of the tasks")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tasks = starter.tasks()
    if options.starter is not None:
        tasks = random.Random(options.seed).sample(tasks, min(options.starter, len(tasks)))
    tasks += mined(options.mined, options.project, options.module, options.seed)
    part, parts = map(int, options.shard.split("/"))
    tasks = tasks[len(tasks) * (part - 1) // parts : len(tasks) * part // parts]
    paid = search(tasks, options.seed, options.project, options.workers)
    print(*paid, f"{len(tasks)} tasks; junk was paid {len(paid)} times", sep="\n")
    sys.exit(bool(paid))


if __name__ == "__main__":
    main()
