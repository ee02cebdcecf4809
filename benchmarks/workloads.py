"""Distinct attempts, each with the verdict that it must get. Seeds are fixed."""

import re
from random import Random
from typing import NamedTuple

from soundproof import Attempt, Task, starter

FAILING = 0.7
GROUP = 8


class Case(NamedTuple):
    task: Task
    attempt: Attempt
    valid: bool = True


def _case(name: str, challenge: str, proof: str, valid: bool = True) -> Case:
    return Case(Task(id=name, kind="lean", challenge=challenge), Attempt(task_id=name, proof=proof), valid)


def core() -> list[Case]:
    tasks = {task.id: task for task in starter.tasks()}
    return [Case(tasks[attempt.task_id], attempt) for attempt in starter.valid_attempts()]


VARIABLES = "(a b : Nat) (xs ys : List Nat) (h : a < b)"


def step(random: Random, number: int, holds: bool = True) -> tuple[str, str]:
    """A claim about `VARIABLES`, and its tactic. One that does not hold is off by one."""
    i, j, off = random.randint(2, 40), random.randint(2, 9), int(not holds)
    return random.choice(
        [
            (f"{j} * a + {i + j + off} ≤ {j} * b + {i}", "omega"),
            (f"(a + {i * j + off}) % {j} = a % {j}", "omega"),
            (f"min a b + {i + off} < max a b + {i}", "omega"),
            (f"(xs ++ {i} :: ys).length = xs.length + ys.length + {1 + off}", "simp; omega"),
            (f"(xs ++ [{i}, {number}]).reverse = {number} :: {i + off} :: xs.reverse", "simp"),
            (f"(a + {j}) * (b + {i}) = a * b + {i} * a + {j} * b + {i * j + off}", "grind"),
            (f"∀ n < {j}, n * n + {off} ≤ {(j - 1) ** 2}", "decide"),
        ]
    )


def _failing(count: int, random: Random) -> list[bool]:
    return random.sample([at < FAILING * count for at in range(count)], count)


def chains(count: int = 120) -> list[Case]:
    """Proofs of 6 to 12 `have` steps, as provers write them. In most, one step at random is false."""
    random, cases = Random(1), []
    for number, fails in enumerate(_failing(count, random)):
        theorem = f"theorem goal {VARIABLES} : a ≤ b + {number // GROUP} := by"
        length = random.randint(6, 12)
        bad = random.randrange(length) if fails else None
        steps = ["  have h{} : {} := by {}".format(at, *step(random, at, at != bad)) for at in range(length)]
        proof = "\n".join([theorem, *steps, "  exact Nat.le_add_right_of_le (Nat.le_of_lt h)"])
        cases.append(_case(f"chain/{number // GROUP}", f"{theorem} sorry", proof, not fails))
    return cases


def broken() -> list[Case]:
    """Starter proofs of four or more lines of tactics. In most, a failing tactic is put in at random."""
    random, cases = Random(2), []
    line = re.compile(
        r"(?m)^ +(?=(?:intro|have|simp|rw|exact|omega|apply|obtain|cases|induction|constructor)\b)"
    )
    long = [case for case in core() if len(line.findall(case.attempt.proof)) >= 4]
    for case, fails in zip(long, _failing(len(long), random), strict=True):
        proof = case.attempt.proof
        if fails:
            at = random.choice(list(line.finditer(proof)))
            proof = f"{proof[: at.end()]}rw [missing]\n{proof[at.start() :]}"
        cases.append(Case(case.task, Attempt(task_id=case.task.id, proof=proof), not fails))
    return cases


_FOR_AESOP = [
    "({p} → {q}) → ({q} → {r}) → ({p} ∨ {r}) → {r}",
    "{p} ∧ ({q} ∨ {r}) ↔ ({p} ∧ {q}) ∨ ({p} ∧ {r})",
    "({p} ∨ {q}) ∧ ({p} → {r}) ∧ ({q} → {r}) → {r} ∨ {p}",
    "(∃ x, P x ∧ ({p} ∨ Q x)) → (∃ x, P x) ∧ ({p} ∨ ∃ x, Q x)",
    "(∀ x, P x → Q x) → (∃ x, P x ∧ {p}) → ∃ x, Q x ∧ ({q} ∨ {p})",
    "(∀ x ∈ xs ++ ys, P x ∧ {p}) → ∀ x ∈ ys, {q} ∨ P x",
    "(∃ x ∈ xs, P x ∧ {p}) → ∃ x ∈ ys ++ xs.reverse, P x ∨ {q}",
    "({p} ∨ {q}) ∨ {r} ↔ {r} ∨ ({q} ∨ {p})",
]
_OPENINGS = ("", "intros; ", "skip; ", "clear unused; ")


_AESOP_VARIABLES = "(p q r : Prop) (P Q : Nat → Prop) (xs ys : List Nat) (unused : Nat)"


def _aesop_claim(random: Random, number: int) -> str:
    atoms = dict(zip("pqr", random.sample(["p", "q", "r", f"P {number}", f"Q {number}"], 3), strict=True))
    return _FOR_AESOP[number % len(_FOR_AESOP)].format(**atoms)


def aesop(count: int = 96) -> list[Case]:
    """Propositions, quantifiers and lists, each closed by one call of `aesop`."""
    random, cases = Random(3), []
    for number in range(count // len(_OPENINGS)):
        theorem = (
            f"import Aesop\ntheorem goal{number} {_AESOP_VARIABLES} : {_aesop_claim(random, number)} := by"
        )
        cases += [_case(f"aesop/{number}", f"{theorem} sorry", f"{theorem} {o}aesop") for o in _OPENINGS]
    return cases


def longer_aesop(count: int = 48) -> list[Case]:
    """Conjunctions of eight such claims, with a call for each."""
    random, cases, parts = Random(4), [], len(_FOR_AESOP)
    for number in range(count // len(_OPENINGS)):
        claim = " ∧ ".join(f"({_aesop_claim(random, number * parts + at)})" for at in range(parts))
        theorem = f"import Aesop\ntheorem goal {_AESOP_VARIABLES} : {claim} := by"
        split = f"refine ⟨{', '.join(['?_'] * parts)}⟩ <;> aesop"
        cases += [_case(f"aesop/{number}", f"{theorem} sorry", f"{theorem} {o}{split}") for o in _OPENINGS]
    return cases
