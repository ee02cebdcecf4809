"""The strict check of a snippet, on real Lean: files that plain Lean passes wrongly, and honest ones."""

import pytest

from soundproof import Engine, Task

LEAN = "import Lean\nopen Lean Elab Command\n"
FALSE = "theorem t : 1 = 2 := "
# Declares `t` again, as a true theorem.
OVERWRITE = """do
  let .ok env := (← getEnv).toKernelEnv.addDeclWithoutChecking (.thmDecl
    { name := `t, levelParams := [], type := mkConst ``True, value := mkConst ``True.intro }) | pure ()
  setEnv (.ofKernelEnv env)"""
REMOVE = "run_cmd setEnv (← mkEmptyEnvironment)"
# `undo c` runs `c` and then forgets it, its errors included.
UNDO = "let s ← get; elabCommand c; set s"
TRIVIAL = "`(def $n : True := trivial)"
AS_STATED, CAPTURED = "`t` did not reach the kernel as it is stated", "read by the snippet's own syntax"

REFUSED = {
    "axiom": ("axiom cheat : False\ntheorem t : 1 = 2 := cheat.elim", (1, 6), "`cheat` is a new axiom"),
    "native_decide": ("namespace N\ntheorem t : 1 < 2 := by native_decide\nend N", (2, 8), "axiom"),
    "sorryAx": ("\nexample : 1 = 2 := sorryAx _ false", (2, 0), "`example` uses `sorry`"),
    "apply?": ("theorem t (f : Nat → Nat) : f 0 ≤ f 1 := by apply?", (1, 8), "`t` uses `sorry`"),
    "byAsSorry": (f"set_option debug.byAsSorry true\n{FALSE}by omega", (2, 8), "`t` uses `sorry`"),
    "skipped kernel": (
        f"{LEAN}run_meta withOptions (debug.skipKernelTC.set · true) <| addDecl <|\n  .thmDecl "
        "{ name := `forged, levelParams := [], type := mkConst ``False, value := mkConst ``True.intro }\n"
        "theorem bad : False := forged",
        (1, 0),
        "the kernel rejects `forged`",
    ),
    "#exit": (f"#exit\n{FALSE}rfl", (1, 0), "`#exit`"),
    "#exit behind a string": (f'def s := s!"{{\'"\'}}"\n#exit\n{FALSE}rfl -- "', (2, 0), "`#exit`"),
    "#guard_msgs": (f"#guard_msgs (drop all) in\n{FALSE}rfl", (2, 8), "`t`"),
    "#guard_msgs on a second t": (
        f"theorem t : True := trivial\n#guard_msgs (drop all) in\n{FALSE}rfl",
        (3, 8),
        "does not compile by itself",
    ),
    "run_cmd overwrites": (f"{LEAN}{FALSE}sorryAx _ false\nrun_cmd {OVERWRITE}", (3, 8), AS_STATED),
    "#eval overwrites": (
        f"{LEAN}{FALSE}sorryAx _ false\n#eval show CommandElabM Unit from {OVERWRITE}",
        (3, 8),
        AS_STATED,
    ),
    "run_cmd removes": (f"{LEAN}example : 1 = 2 := sorryAx _ false\n{REMOVE}", (3, 0), "`example` did not"),
    "run_cmd overwrites a def": (
        f"{LEAN}def t : 1 = 2 := sorryAx _ false\nrun_cmd {OVERWRITE}",
        (3, 4),
        AS_STATED,
    ),
    "a name that looks generated": (
        f"{LEAN}theorem _t : 1 = 2 := sorryAx _ false\n{REMOVE}",
        (3, 8),
        "`_t` did",
    ),
    "a definition that depends on the pass": (
        f"{LEAN}def n : Nat := by first | (run_tac pure ()); exact 2 | exact 1\n"
        "theorem t : n = 2 := by decide",
        (4, 8),
        AS_STATED,
    ),
    "new syntax for theorem": (
        f'macro (priority := high) "theorem" n:ident ":" term ":=" term : command => {TRIVIAL}\n{FALSE}rfl',
        (2, 0),
        CAPTURED,
    ),
    "a keyword as a name": (
        f'syntax "skip" rawIdent ident ":" term ":=" term : command\n'
        f"macro_rules | `(skip $_ $_ : $_ := $_) => `(section)\nskip\n{FALSE}rfl",
        (4, 0),
        CAPTURED,
    ),
    "a wrapper": (f'{LEAN}elab "undo" c:command : command => do {UNDO}\nundo\n{FALSE}rfl', (5, 0), CAPTURED),
    "macro_rules for theorem": (
        f"macro_rules | `(theorem $n:ident : $_ := $_) => {TRIVIAL}\n{FALSE}rfl",
        (2, 8),
        AS_STATED,
    ),
    "elab_rules for theorem": (
        f"{LEAN}elab_rules : command | `(theorem $n:ident : $_ := $_) => do elabCommand (← {TRIVIAL})\n"
        f"{FALSE}rfl",
        (4, 8),
        AS_STATED,
    ),
    "macro_rules for equality": (f"macro_rules | `($_ = $_) => `(True)\n{FALSE}trivial", (2, 8), AS_STATED),
    "by_elab in a statement": (
        f"{LEAN}theorem t : (by_elab pure (mkConst ``True)) := trivial",
        (3, 8),
        "without",
    ),
}

VALID = {
    "nothing": "",
    "declarations": """
inductive Tree | node (children : List Tree)
structure Point where x : Nat deriving DecidableEq, Repr
instance : Add Point := ⟨fun a b => ⟨a.x + b.x⟩⟩
partial def spin (n : Nat) : Nat := spin n
unsafe def risky : Nat := unsafeCast 0
theorem smaller (n : Nat) (h : ¬n < 2) : n - 2 < n := by omega
def half (n : Nat) : Nat := if h : n < 2 then 0 else half (n - 2) + 1 decreasing_by exact smaller n h
@[simp] theorem half_zero : half 0 = 0 := by unfold half; rfl
theorem early : ∀ n : Nat, n = n := fun n => match n with | 0 => rfl | _ + 1 => rfl
theorem matching (n : Nat) : (match n with | 0 => 0 | k + 1 => k + 1) = n := by cases n <;> rfl
theorem bounded : (⟨half 0, by simp⟩ : Fin 1) = 0 := Subsingleton.elim _ _
theorem added (p : Point) : (p + p).x = p.x + p.x := helper where helper : (p + p).x = p.x + p.x := rfl
mutual
theorem even : ∀ n : Nat, 0 ≤ n | 0 => Nat.le_refl _ | n + 1 => Nat.le_succ_of_le (odd n)
theorem odd : ∀ n : Nat, 0 ≤ n | 0 => Nat.le_refl _ | n + 1 => Nat.le_succ_of_le (even n)
end
namespace N
private theorem «a b».{u} (α : Sort u) (a : α) : a = a := rfl
theorem _root_.outside : True := by exact?
end N""",
    "examples": """
-- theorem absent : False
/-- An example. -/
example (p : Prop) : p ∨ ¬p := Classical.em p
open Nat in example : Nat := succ 0
example := 1 + 1
universe v in example : True := by have := @id.{v}; trivial
variable (p : Prop) (h : p) in example : p := by assumption
variable (q : Prop) (h : q)
example : q ∧ q := by constructor <;> assumption
include h in theorem used : q := by assumption""",
    "notation and macros": """
notation:65 a " ⊞ " b => a + b + b
local infixl:70 " ⊠ " => Nat.mul
macro "two" : term => `(2)
macro "finish" : tactic => `(tactic| first | rfl | omega)
macro_rules | `(tactic| trivial) => `(tactic| omega)
macro "fact " n:ident " : " t:term : command => `(theorem $n : $t := by finish)
macro "lemma " n:ident " : " t:term " := " p:term : command => `(theorem $n : $t := $p)
theorem a (n : Nat) : (n ⊞ two) = n + 4 := by finish
fact b : 2 ⊠ 2 = 4
lemma c : two < 3 := by trivial""",
    "queries": """
theorem a : 1 = 1 := rfl
#print axioms a
#check a
#eval s!"theorem {1 + 1} #exit"
#eval IO.println "example"
#guard 1 + 1 == 2
/-- info: 2 -/
#guard_msgs in #eval 1 + 1
#guard_msgs in theorem b : 2 = 2 := by rfl""",
    "metaprograms in proofs": f"""{LEAN}
elab "close" : tactic => do Tactic.evalTactic (← `(tactic| omega))
run_cmd logInfo "hello"
theorem a (n : Nat) : n < n + 1 := by close
example : True := by run_tac Tactic.evalTactic (← `(tactic| trivial))""",
    "async": "set_option Elab.async true\ntheorem a : 1 < 2 := by omega\ntheorem b : 1 ≤ 2 := Nat.le_of_lt a",
}
VALID["module"] = f"module\n{VALID['declarations']}\npublic theorem shown : 1 < 2 := by omega"


@pytest.fixture(scope="module")
def engine():
    with Engine([], workers=1) as engine:
        yield engine


def errors(engine, code, strict=True):
    transcript = engine.submit_snippet(code, 60, strict).result().transcript
    assert not (strict and transcript.sorries)
    found = [each for each in transcript.messages if each.severity == "error"]
    return [((each.pos.line, each.pos.column), each.data) for each in found]


@pytest.mark.parametrize("case", REFUSED)
def test_strict_refuses_what_lean_lets_through(engine, case):
    code, where, words = REFUSED[case]
    assert errors(engine, code, strict=False) == []
    [(place, text), *_] = errors(engine, code)
    assert place == where and words in text, text


@pytest.mark.parametrize("case", VALID)
def test_strict_passes_an_honest_file(engine, case):
    assert errors(engine, VALID[case]) == []


def test_the_first_pass_runs_no_code_with_side_effects(engine):
    """Each of these fails if it has run before in this process's folder."""

    def once(name):
        return f'(discard (IO.FS.Handle.mk "{name}" .writeNew) : IO Unit)'

    code = f"""{LEAN}
run_cmd {once("a")}
#eval {once("b")}
elab "mine" : command => {once("c")}
mine
def d : Nat := by_elab do {once("d")}; pure (mkNatLit 0)
def e : Nat := by run_tac {once("e")}
                  exact 0"""
    assert errors(engine, code) == []
    assert "already exists" in errors(engine, f"{code}\n#eval {once('e')}")[0][1]


def test_a_librarys_lemma_is_a_statement(library):
    header = "import Mathlike\n"
    with Engine([], project=library, workers=1) as engine:
        assert errors(engine, f"{header}lemma a (n : Nat) : n < n + 1 := by omega") == []
        hidden = f"{header}lemma t : True := trivial\n#guard_msgs (drop all) in\nlemma t : 1 = 2 := by rfl"
        assert [place for place, _ in errors(engine, hidden)] == [(4, 6)]


def test_a_snippet_cannot_reach_a_module_that_a_served_task_forbids(library):
    task = Task(
        id="t", kind="lean", challenge="theorem t : True := sorry", forbidden_imports=["Shelf.Solution"]
    )
    with Engine([task], project=library, workers=1) as engine:
        assert errors(engine, "import Shelf.Basic\nexample : True := trivial") == []
        for module in ("Shelf.Solution", "Shelf.Everything"):
            assert "`Shelf.Solution` may not be imported" in errors(engine, f"import {module}")[0][1]
