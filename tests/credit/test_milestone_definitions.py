"""Milestones about definitions that only the reference has."""

from soundproof import Attempt, Engine, PartialCredit, Task
from soundproof.tasks.derive import add_milestones
from soundproof.tasks.validate import weigh_milestones

DOUBLE = "def double : Nat → Nat\n  | 0 => 0\n  | n + 1 => double n + 2\n"
HALF = "def half : Nat → Nat\n  | n + 2 => half n + 1\n  | _ => 0\n"
LEMMA = "theorem back (n : Nat) : half (double n) = n := by induction n <;> simp_all [double, half]\n"
GOAL = "theorem goal (a b : Nat) (h : double a = double b) : a = b := "
REFERENCE = f"{DOUBLE}{HALF}{LEMMA}{GOAL}by rw [← back a, h, back]"


def test_only_the_same_definition_earns_the_lemma():
    task = Task(id="t", kind="lean", challenge=f"{DOUBLE}{GOAL}sorry", reference=REFERENCE)
    [task] = weigh_milestones(add_milestones([task], with_definitions=True))
    assert (task.milestones[0].definitions, task.milestones[0].weight) == ((HALF.strip(),), 1)
    other = "def half (n : Nat) := n / 2\n" + LEMMA.replace("simp_all [double, half]", "grind [double, half]")
    with Engine([task], credit=PartialCredit(show_milestones=True)) as engine:
        assert HALF.strip() in engine.prompt("t")
        proofs = (f"{DOUBLE}{lemma}{GOAL}sorry" for lemma in (HALF + LEMMA, other))
        same, changed = engine.grade_many(Attempt(task_id="t", proof=proof) for proof in proofs)
    assert [each.name for each in same.milestones] == ["lemma_1"]
    assert (changed.reason, changed.reward) == ("sorry", 0)
