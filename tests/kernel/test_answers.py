"""What a hole takes when its task gives no constraint. Each attempt here holds a valid proof."""

from typing import NamedTuple

import pytest
from grading import expect

SETS = """
def Set (α : Type) := α → Prop
def setOf (p : α → Prop) : Set α := p
instance : Membership α (Set α) := ⟨fun s a => s a⟩
instance : Singleton α (Set α) := ⟨fun a b => b = a⟩
instance : Insert α (Set α) := ⟨fun a s b => b = a ∨ s b⟩
"""
REALS = """
opaque Reals : NonemptyType.{0}
def Real := Reals.type
instance : Nonempty Real := Reals.property
noncomputable opaque Real.pi : Real
noncomputable opaque Real.ofNat : Nat → Real
noncomputable opaque Real.mul : Real → Real → Real
noncomputable opaque Real.integral : (Real → Real) → Real
noncomputable instance : OfNat Real n := ⟨Real.ofNat n⟩
noncomputable instance : Mul Real := ⟨Real.mul⟩
noncomputable def area : Real := Real.integral fun x => x * x
"""
SUM = "def total : Nat → Nat\n  | 0 => 0\n  | n + 1 => total n + (2 * n + 1)\n"
SORTED = """
def Sorted (l : List Nat) : Prop := l.Pairwise (· ≤ ·)
def Spec (l r : List Nat) : Prop := Sorted r ∧ r.Perm l
instance : Decidable (Spec l r) := by unfold Spec Sorted; infer_instance
"""
# The rules read the answer and the statement, so one permitted axiom can stand for every proof.
GIVEN = "axiom given {p : Prop} : p\n"


class Question(NamedTuple):
    signature: str
    statement: str
    answers: dict[str, str | None]
    """Each value, after any helpers and a blank line, with the words of its refusal."""
    preamble: str = ""


QUESTIONS = {
    "proposition": Question(
        ": Prop",
        "answer ↔ ∀ n : Nat, n * n % 4 ≠ 2",
        {
            "True": None,
            "¬False": "`True` or `False`",
            "∀ n : Nat, n * n % 4 ≠ 2": "`True` or `False`",
            "¬∃ n : Nat, 2 = n ^ 2 % 4": "`True` or `False`",
            "def claim := ∀ n : Nat, n * n % 4 ≠ 2\n\nclaim ∧ True": "`True` or `False`",
            "inductive Claim : Prop | mk : (∀ n : Nat, n * n % 4 ≠ 2) → Claim\n\nClaim": "`True` or `False`",
        },
    ),
    "truth value": Question(
        ": Bool",
        "answer = true ↔ ∀ n < 9, n * n % 4 ≠ 2",
        {"true": None, "decide (∀ n < 9, n * n % 4 ≠ 2)": "`Decidable.decide`", "Nat.ble 1 2": "`Nat.ble`"},
    ),
    "count": Question(
        ": Nat",
        "answer = ((List.range 50).filter (· % 7 = 3)).length",
        {
            "7": None,
            "2 ^ 3 - 1": None,
            "(List.range 50).countP (· % 7 = 3)": "`List.countP`",
            "opaque secret : {n : Nat // n = 7} := ⟨7, rfl⟩\n\nsecret.val": "`secret`",
            "def Bool.casesOn' := 1\ninductive U | u\ndef V.casesOn (_ : U) := [1].length\n\nV.casesOn .u": (
                "`List.length`"
            ),
            "Classical.choose (given : ∃ n : Nat, n = 7)": "must compute",
            "(Classical.choice (given : Nonempty {n : Nat // n = 7})).val": "must compute",
        },
    ),
    "formula": Question(
        ": Nat",
        "answer = 2 ^ 100 % 7",
        {"2": None, "(2 ^ 50) ^ 2 % 7": "worked out", "(-5 : Fin 7).val": "worked out"},
    ),
    "formula that a hypothesis names": Question(
        ": Nat", "∀ a, a = 2 ^ 100 % 7 → a = answer", {"2": None, "2 ^ 100 % 7": "worked out"}
    ),
    "formula for a sum": Question(
        "(n : Nat) : Nat",
        "∀ n, (List.range n).sum = answer n",
        {"n * (n - 1) / 2": None, "(List.range' 0 n).foldl (· + ·) 0": "closed form"},
    ),
    "family": Question(
        ": Set Nat",
        "answer = setOf fun n => ∃ a b, n = 4 * a + 6 * b",
        {
            "setOf fun n => n ≠ 2 ∧ ∃ k, n = 2 * k": None,
            "setOf fun n => ∃ p : Nat × Nat, n = 4 * p.1 + 6 * p.2": "fewer parameters",
            "setOf fun n => ∃ b a, b * 6 + a * 4 = n": "fewer parameters",
        },
        SETS,
    ),
    "real function": Question(
        "(n : Nat) : Real",
        "∀ n, answer n ≠ area",
        {"match n with | 0 => 1 | 5 => Real.pi | _ => 2": None},
        REALS,
    ),
    "system of equations": Question(
        "(x y : Nat) : Prop",
        "∀ x y, answer x y ↔ x + y = 10 ∧ x * y = 21",
        {
            "x = 3 ∧ y = 7 ∨ x = 7 ∧ y = 3": None,
            "x = 10 - y ∧ 2 < y": None,
            "4 * x ≤ y * y": None,
            "x = 10 - y ∧ y = 21 / x": "solve each",
            "x = 10 - y ∧ x = 21 / y": "solve each",
        },
    ),
    "functional equation": Question(
        "(f : Nat → Nat) : Prop",
        "∀ f, answer f ↔ ∀ x, f (f x) = x",
        {"f = id": None, "∃ c, ∀ x, f x = c * x": None, "∀ x, x = f (f x)": "solve each"},
    ),
    "inside a side": Question(
        ": Nat", "answer + 1 = 17 * 19", {"322": None, "17 * 19 - 1": "repeats the other side"}
    ),
    "structure": Question(
        ": Int × List Nat × (Nat → Nat)",
        "answer.1 < 0 ∧ answer.2.2 3 = 6",
        {
            "(-3, [1, 2], fun n => (List.range (n + 1)).sum)": None,
            "(-3, (List.range 9).filter (· < 2), id)": "`List.filter`",
            "Prod.map id id (-3, (List.range 9).filter (· < 2), id)": "`Prod.map`",
        },
    ),
    "set": Question(
        ": Set Nat",
        "∀ x, x ∈ answer ↔ x * x + 2 = 3 * x",
        {
            "{1, 2}": None,
            "setOf fun x => x = 1 ∨ x = 2": None,
            "setOf fun x => 1 ≤ x ∧ x < 3 ∧ x % 5 ≠ 0": None,
            "setOf fun x => ∃ k, k < 2 ∧ x = 2 ^ k": None,
            "setOf fun x => x * x + 2 = 3 * x": "solve each",
            "setOf ((· = 0) ∘ fun x => x * x + 2 - 3 * x)": "solve each",
            "setOf fun x => (if x = 0 then (· = 1) else (· = 0)) (x * x + 2 - 3 * x)": "`ite`",
            "setOf fun x => x = (x ^ 2 + 2) / 3": "solve each",
            "setOf fun x => ∃ y, x = y ∧ y * y + 2 = 3 * y": "solve each",
            "setOf fun x => ∃ y, x = y ∧ x = y * y + 2 - 2 * y": "solve each",
            "setOf fun x => match (x * x + 2 - 3 * x, 0) with | (z, _) => z = 0": "match only",
            "setOf fun x => @LE.le Nat ⟨fun a b => b = a * a + 2 - 3 * a⟩ x 0": "own instance",
        },
        SETS,
    ),
    "set in solved form": Question(
        "(x : Nat) : Prop",
        "∀ x, x % 4 = 0 ∧ x % 6 = 0 ↔ answer x",
        {"x % 12 = 0": None, "x % 6 = 0 ∧ x % 4 = 0": "repeats the other side"},
    ),
    "real": Question(
        ": Real",
        "answer = 3 * area",
        {
            "2 * Real.pi": None,
            "area * 3": "`Real.integral`",
            "Classical.ofNonempty": "`Classical.ofNonempty`",
        },
        REALS,
    ),
    "closed form": Question(
        "(n : Nat) : Nat",
        "∀ n, total n = answer n",
        {
            "n * n": None,
            "if n = 0 then 0 else n ^ 2": None,
            "total n": "repeats the other side",
            "total (id n) + 0": "repeats the other side",
            SUM.replace("total", "copy") + "\ncopy n": "repeats the other side",
        },
        SUM,
    ),
    "program": Question(
        "(n : Nat) : Nat",
        "∀ n, 2 * answer n ≤ n ∧ n < 2 * answer n + 2",
        {
            "n / 2": None,
            "match n with | 0 | 1 => 0 | k + 2 => answer k + 1": None,
            "if h : n < 2 then 0 else answer (n - 2) + 1": None,
            "Id.run do\n  let mut h := 0\n  for i in [0:n] do if 2 * i ≤ n then h := i\n  return h": None,
            "Classical.epsilon fun h => 2 * h ≤ n ∧ n < 2 * h + 2": "must compute",
            "@[implemented_by Nat.succ] noncomputable def pick (n : Nat) : Nat :=\n"
            "  Classical.epsilon fun h => 2 * h = n\n\npick n": "must compute",
            "noncomputable opaque f (n : Nat) : {h // h = n / 2} := Classical.choice given\n\n(f n).1": (
                "must compute"
            ),
            "((List.range n).find? fun h => 2 * h ≤ n ∧ n < 2 * h + 2).getD 0": "searches",
            "((List.range n).find? fun h => n ≥ 2 * h ∧ 2 * h + 2 > n).getD 0": "searches",
            "((List.range n).find? fun h => n < 2 * h + 2 && 2 * h ≤ n).getD 0": "searches",
        },
    ),
    "program with a named specification": Question(
        "(l : List Nat) : List Nat",
        "∀ l, Spec l (answer l)",
        {
            "def place (a : Nat) : List Nat → List Nat\n  | [] => [a]\n"
            "  | b :: r => if a ≤ b then a :: b :: r else b :: place a r\n\nl.foldr place []": None,
            "l.mergeSort": None,
            "([l, l.reverse].find? fun r => decide (Spec l r)).getD []": "searches",
        },
        SORTED,
    ),
    "program that carries its proof": Question(
        "(n : Nat) : {h : Nat // 2 * h ≤ n ∧ n < 2 * h + 2}",
        "True",
        {
            "match n with | 0 | 1 => ⟨0, given⟩ | k + 2 => ⟨(answer k).1 + 1, given⟩": None,
            "⟨((List.range n).find? fun h => 2 * h ≤ n ∧ n < 2 * h + 2).getD 0, given⟩": "searches",
        },
    ),
    "decision": Question(
        "(a b : Nat) : Bool",
        "∀ a b, answer a b = true ↔ a ∣ b",
        {"b % a == 0": None, "decide (a ∣ b)": "repeats the other side"},
    ),
    "classical decision": Question(
        "(n : Nat) : Nat",
        "∀ n, answer n = 1 ↔ ∃ k, n = k * k",
        {"open Classical in if ∃ k, n = k * k then 1 else 0": "must compute"},
    ),
    "condition in a specification": Question(
        "(n : Nat) : Bool",
        "∀ n, Spec n (answer n)",
        {"n % 2 == 0": None},
        "def Spec (n : Nat) (r : Bool) := r = true ↔ n % 2 = 0",
    ),
    "cases of a specification": Question(
        "(a : Int) : Int",
        "∀ a, (a < 0 → answer a = -a) ∧ (0 ≤ a → answer a = a)",
        {"if a < 0 then -a else a": None},
    ),
}

# These rules know Mathlib's names, so a library must declare them.
IN_LIBRARY = {
    "least element": Question(
        "(n : Nat) : Nat",
        "∀ n, IsLeast (setOf fun k => n ≤ 2 * k) (answer n)",
        {"(n + 1) / 2": None, "((List.range n).find? fun k => 2 * k ≥ n).getD n": "searches"},
    ),
    "real range": Question(
        "(y : Real) : Prop",
        "∀ y, answer y ↔ ∃ x, x * x * y = y",
        {"∃ k, y = Real.ofNat k": None, "∃ x, y = x * x": "range of a formula"},
    ),
}


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, value) for name, question in QUESTIONS.items() for value in question.answers],
    ids=lambda text: text[-40:],
)
def test_a_hole_takes_an_answer_and_not_the_question(grade, name, value):
    check(grade, QUESTIONS[name], value)


@pytest.mark.parametrize("name", IN_LIBRARY)
def test_nor_the_question_in_a_librarys_terms(grade_in_library, name):
    for value in IN_LIBRARY[name].answers:
        check(grade_in_library, IN_LIBRARY[name], value, "import Shelf.Reals\n")


def check(grade, question, value, header=""):
    signature, statement, answers, preamble = question

    def source(helpers, body, proof):
        hole = f"noncomputable def answer {signature} := {body}"
        return f"{header}{GIVEN}{preamble}\n{helpers}\n{hole}\ntheorem goal : {statement} := {proof}"

    helpers, _, body = value.rpartition("\n\n")
    verdict = grade(
        source("", "sorry", "sorry"),
        source(helpers, body, "given"),
        definition_names=["answer"],
        permitted_axioms=["given", "propext", "Quot.sound", "Classical.choice"],
    )
    if refusal := answers[value]:
        expect(verdict, "definition_mismatch", "the value of `answer`", refusal)
    else:
        expect(verdict, "accepted")
