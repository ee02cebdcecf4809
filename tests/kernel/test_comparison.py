"""Differences that change no meaning are accepted, and none of them lets a changed statement through."""

import pytest
from grading import expect

PAIR = "structure Two (α : Type u) (β : Type v) where\n  a : α\n  b : β\n"
SWAP = "def swap {α : Type u} {β : Type v} (p : Two α β) : Two β α := p.casesOn fun a b => ⟨b, a⟩\n"
TWICE = "theorem goal (α : Type u) (β : Type v) (p : Two α β) : swap (swap p) = p := "
CLAIM = "def Claim : Prop := Nonempty (Type u → Type v)\ntheorem goal : Claim.{u, v} := "
BIG = "def Big.{{{}}} := Nonempty (Sort u) ∧ Subsingleton (Sort v)\ntheorem goal : Big.{{0, 1}} := sorry"
LEVELS = "opaque size.{u, v} (_ : PUnit.{u} := ⟨⟩) (_ : PUnit.{v} := ⟨⟩) : Nat\n"
SMALL = "def small (n : Nat) : Fin (n + 2) := ⟨{}, {}⟩\ntheorem goal : (small 0).val = 1 := {}"
INDEX = "theorem goal (a : Array Nat) (h : 2 < a.size) : a[{}]'({}) = a[1]'(by omega) := {}"
HALVE = "def steps (n : Nat) : Nat := if h : n = 0 then 0 else steps (n / {}) + 1\ndecreasing_by {}\n"
STEPS = "theorem goal : steps 0 = 0 := "
TOP = "def top : List Nat → Nat\n| [] => {}\n| a :: _ => assert! a < 9; a\ntheorem goal : top [] = {} := {}"
POINT = "structure P where\n  x : Nat\n"
ADD = "instance {} : Add P := ⟨fun a b => ⟨a.x {} b.x⟩⟩\ntheorem goal (a : P) : (a + a).x = {} := {}"
UNCHECKED = """import Lean
open Lean
set_option debug.skipKernelTC true in
run_meta addDecl <| .defnDecl {
  name := `one, levelParams := [], hints := .abbrev, safety := .safe
  type := .app (mkConst ``Fin) (mkNatLit 2)
  value := mkApp3 (mkConst ``Fin.mk) (mkNatLit 2) (mkNatLit 1) (mkConst ``True.intro) }
theorem goal : one = one := rfl
"""

CASES = {
    "universes declared in another order": (
        f"universe u v\n{PAIR}{SWAP}{TWICE}sorry",
        f"universe v u\n{PAIR}{SWAP}{TWICE}rfl",
        "accepted",
    ),
    "universes that trade names": (
        f"universe u v\n{PAIR}{SWAP}{TWICE}sorry",
        f"universe u v\n{PAIR}{SWAP}{TWICE.replace('u) (β : Type v', 'v) (β : Type u')}rfl",
        "accepted",
    ),
    "universes only on a constant": (
        f"universe u v\n{CLAIM}sorry",
        f"universe v u\n{CLAIM}⟨fun _ => PUnit⟩",
        "accepted",
    ),
    "universes swapped in one use": (
        f"{LEVELS}theorem goal : size.{{1, 2}} = size.{{2, 1}} := sorry",
        f"{LEVELS}theorem goal : size.{{1, 2}} = size.{{1, 2}} := rfl",
        "statement_mismatch",
    ),
    "universes swapped in a definition and not in its use": (
        BIG.format("u, v"),
        BIG.format("v, u"),
        "statement_mismatch",
    ),
    "another proof in a definition": (
        SMALL.format(1, "by omega", "sorry"),
        SMALL.format(1, "Nat.succ_lt_succ n.succ_pos", "rfl"),
        "accepted",
    ),
    "another proof and another value": (
        SMALL.format(0, "by omega", "sorry"),
        SMALL.format(1, "by simp", "rfl"),
        "definition_mismatch",
    ),
    "sorry for a proof in a definition": (
        SMALL.format(1, "by omega", "sorry"),
        SMALL.format(1, "sorry", "rfl"),
        "sorry",
    ),
    "an axiom for a proof in a definition": (
        SMALL.format(1, "by omega", "sorry"),
        "axiom cheat : False\n" + SMALL.format(1, "cheat.elim", "rfl"),
        "forbidden_axiom",
    ),
    "a proof of something else in a definition": (
        "import Lean\ndef one : Fin 2 := ⟨1, by decide⟩\ntheorem goal : one = one := sorry",
        UNCHECKED,
        "kernel_rejected",
    ),
    "another proof in a statement": (
        INDEX.format(1, "by omega", "sorry"),
        INDEX.format(1, "Nat.lt_of_succ_lt h", "rfl"),
        "accepted",
    ),
    "another proof and another index": (
        INDEX.format(0, "by omega", "sorry"),
        INDEX.format(1, "Nat.lt_of_succ_lt h", "rfl"),
        "statement_mismatch",
    ),
    "another proof of termination": (
        HALVE.format(2, "omega") + STEPS + "sorry",
        HALVE.format(2, "exact Nat.div_lt_self (Nat.pos_of_ne_zero h) (by decide)")
        + STEPS
        + "by simp [steps]",
        "accepted",
    ),
    "a proposition is no proof": (
        "def Goal : Prop := False\ntheorem goal : id Goal := sorry",
        "def Goal : Prop := True\ntheorem goal : id Goal := trivial",
        "definition_mismatch",
    ),
    "data in any universe is no proof": (
        "def pick {α : Sort u} (a b : α) := id a\ntheorem goal : pick 0 1 = 1 := sorry",
        "def pick {α : Sort u} (a b : α) := id b\ntheorem goal : pick 0 1 = 1 := rfl",
        "definition_mismatch",
    ),
    "a given lemma with another statement": (
        "theorem one : ∃ n, n = 1 := ⟨1, rfl⟩\ntheorem goal : one.choose = 2 := sorry",
        "theorem one : ∃ n, n = 2 := ⟨2, rfl⟩\ntheorem goal : one.choose = 2 := one.choose_spec",
        "statement_mismatch",
    ),
    "panic lower in the file": (
        TOP.format("unreachable!", 0, "sorry"),
        "\n\nexample := 1\n" + TOP.format("  unreachable!", 0, "rfl"),
        "accepted",
    ),
    "panic with another default": (
        TOP.format("unreachable!", 1, "sorry"),
        TOP.format('@panicWithPosWithDecl Nat ⟨1⟩ "" "" 0 0 "unreachable code has been reached"', 1, "rfl"),
        "definition_mismatch",
    ),
    "an instance given a name": (
        POINT + ADD.format("", "+", "a.x + a.x", "sorry"),
        POINT + ADD.format("plus", "+", "a.x + a.x", "rfl"),
        "accepted",
    ),
    "an instance left without its name": (
        POINT + ADD.format("plus", "+", "a.x + a.x", "sorry"),
        POINT + ADD.format("", "+", "a.x + a.x", "rfl"),
        "accepted",
    ),
    "an instance given a name and another value": (
        POINT + ADD.format("", "+", "a.x * a.x", "sorry"),
        POINT + ADD.format("plus", "*", "a.x * a.x", "rfl"),
        "statement_mismatch",
    ),
    "a definition under another name": (
        "def two := 2\ntheorem goal : two = 2 := sorry",
        "def deux := 2\ntheorem goal : deux = 2 := rfl",
        "statement_mismatch",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_comparison(grade, name):
    challenge, attempt, outcome = CASES[name]
    expect(grade(challenge, attempt), outcome)


def test_a_mismatch_is_shown_where_it_is_and_not_at_a_proof(grade):
    source = "def both : Fin 2 × Nat := (⟨1, {}⟩, {})\ntheorem goal : both.2 = 8 := {}"
    verdict = grade(source.format("by decide", 7, "sorry"), source.format("by omega", 8, "rfl"))
    expect(verdict, "definition_mismatch", "the challenge has `7`, the attempt has `8`")


def test_an_expected_answer_may_hold_another_proof(grade):
    source = "def answer : Fin 9 := "
    fields = {"definition_names": ["answer"], "hole_constraints": {"answer": {"expected": "⟨7, by decide⟩"}}}
    expect(grade(source + "sorry", source + "⟨7, by omega⟩", **fields), "accepted")
    expect(grade(source + "sorry", source + "⟨6, by omega⟩", **fields), "definition_mismatch")
