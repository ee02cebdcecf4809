"""Submissions of several files, with real Lean."""

import pytest
from grading import expect

from soundproof import Attempt, Limits, Task
from soundproof.kernel.grader import KernelGrader
from soundproof.kernel.modules.builder import ModuleBuilder
from soundproof.lean.project import load_project

DOUBLE = "def double (n : Nat) : Nat := n + n\n"
TARGET = "theorem target (n : Nat) : double n = 2 * n := "
CHALLENGE = f"{DOUBLE}{TARGET}sorry"
PROOF = "by unfold double; omega\n"
FALSE = "theorem target : False := "


def imports(*names):
    return "".join(f"import Submission.{name}\n" for name in names)


@pytest.fixture(scope="module")
def build():
    """`build(root, {"A": text})`, on two workers."""
    grader = KernelGrader(load_project(None), Limits(), None, workers=2)

    def build(root, modules, challenge=CHALLENGE, **fields):
        files = {f"Submission/{name.replace('.', '/')}.lean": text for name, text in modules.items()}
        task = Task(id="task", kind="lean", challenge=challenge, **fields)
        return grader.grade(task, Attempt(task_id="task", proof=root, files=files))

    yield build
    grader.close()


def test_the_target_may_lie_in_any_module_and_unimported_ones_are_ignored(build):
    modules = {"Defs": DOUBLE, "Deep.Main": imports("Defs") + TARGET + PROOF, "Unused": "import Nowhere\n("}
    expect(build(imports("Deep.Main") + "/- That is -/ -- all.", modules), "accepted")
    expect(build(imports("Defs") + TARGET + PROOF, modules), "accepted")
    expect(build(imports("Defs"), modules), "missing_theorem")
    expect(build(PROOF, modules), "accepted")


BASE = f"""{DOUBLE}
private def secret := 1
def big := 123456789012345678901234567890
notation "twice " n:max => double n
macro "crush" : tactic => `(tactic| omega)
@[simp] theorem double_eq (n : Nat) : double n = n + n := rfl
class Size (α : Type) where size : Nat
instance : Size Bool := ⟨2⟩
structure Point where (x y : Nat) deriving Repr, DecidableEq
def count : Nat → Nat | 0 => 0 | n + 1 => count n + 1
declare_syntax_cat shape
syntax "dot" : shape
namespace Inner
def inner := 3
scoped notation "three" => inner
end Inner
local notation "hush" => 4
open Inner
section
variable (unseen : Nat)
set_option autoImplicit false
"""


def test_importers_get_what_lean_exports(build):
    def side(name):
        return f"""{imports("Base")}private def secret := "{name}"
theorem {name} (n : Nat) : count n = n := by fun_induction count n <;> simp_all
theorem {name}_zero : count 0 = 0 ∧ secret = "{name}" := ⟨count.eq_1, rfl⟩
theorem {name}_cast (a b : Nat) : a + b = b + a := by grind
"""

    root = f"""{imports("Left", "Right")}
example : Size.size Bool = 2 := rfl
example : big + 1 = 123456789012345678901234567891 := by decide
example : True := by open Inner in have : three = 3 := rfl; trivial
macro "[" shape "]" : term => `(1)
#guard count 3 == 3 && ({{ x := 1, y := 2 }} : Point) != ⟨2, 1⟩
theorem target (n : Nat) : twice n = 2 * n := by
  have := left n; have := right n; have := left_zero; have := right_zero
  simp; crush
"""
    expect(build(root, {"Base": BASE, "Left": side("left"), "Right": side("right")}), "accepted")


@pytest.mark.parametrize("name", ["secret", "inner", "three", "hush", "unseen", "sibling"])
def test_nothing_else_leaks(build, name):
    modules = {"Base": BASE, "Other": "def sibling := 1", "User": f"{imports('Base')}\ndef use := {name}"}
    verdict = build(imports("Other", "User"), modules)
    expect(verdict, "compile_error", "Submission/User.lean, line 3, column 11", name)
    assert [each.file for each in verdict.diagnostics] == ["Submission/User.lean"]


def test_initializers_run_in_importers(build):
    modules = {
        "Set": "import Lean\nregister_simp_attr mine",
        "Defs": f"{imports('Set')}{DOUBLE}@[mine] theorem unfolds : double n = n + n := rfl",
    }
    root = f"{imports('Defs')}{TARGET}by simp only [mine]; omega"
    expect(build(root, modules, f"import Lean\n{CHALLENGE}"), "accepted")


def test_library_imports_belong_to_their_module_and_follow_the_tasks_rules(build):
    uses = "def table : Std.HashMap Nat Nat := {}"
    modules = {"A": f"import Std.Data.HashMap\n{uses}", "B": DOUBLE + TARGET + PROOF}
    root = imports("A", "B")
    expect(build(f"{root}#check Std.HashMap", modules), "accepted")
    expect(build(root, modules | {"B": "#check Std.HashMap"}), "compile_error", "Submission/B.lean")
    expect(build(root, modules, allowed_imports=()), "forbidden_import", "Submission/A.lean")
    expect(build(root, modules, forbidden_imports=("Std.Data.DHashMap.Basic",)), "forbidden_import")


def test_files_may_use_the_module_system(build):
    helper = """module
def hidden := 1
public theorem shown (n : Nat) : n + n = 2 * n := by omega
macro "crush" : tactic => `(tactic| omega)
"""
    root = (
        f"module\npublic {imports('A')}def hidden := 2\n{DOUBLE}example : 1 < 2 := by crush\n{TARGET}shown n"
    )
    expect(build(root, {"A": helper}), "accepted")
    expect(build(root.removeprefix("module\npublic "), {"A": helper}), "accepted")


@pytest.mark.parametrize("header", ["", "module\n"])
def test_the_root_continues_a_context_that_modules_do_not_see(build, header):
    task = {"challenge": f"{TARGET}sorry", "context": f"{header}namespace Here\n{DOUBLE}"}
    modules = {"A": "theorem helper (n : Nat) : n + n = 2 * n := by omega"}
    expect(build(f"{imports('A')}{TARGET}helper n", modules, **task), "accepted")
    expect(build(imports("A"), {"A": "#check Here.double"}, **task), "compile_error")
    forged = {"A": f"def Here.double (n : Nat) := 2 * n\nopen Here\n{TARGET}rfl"}
    expect(build(imports("A"), forged, **task), "compile_error", "context")


@pytest.mark.parametrize(
    ("helper", "reason", "words"),
    [
        (f"{DOUBLE}theorem helper : double n = 2 * n := sorry", "sorry", "Submission/A.lean"),
        (f"{DOUBLE}axiom helper : double n = 2 * n", "forbidden_axiom", "helper"),
        (
            "def double (n : Nat) := 2 * n\ntheorem helper : double n = 2 * n := rfl",
            "definition_mismatch",
            "",
        ),
    ],
)
def test_cheats_in_a_helper(build, helper, reason, words):
    modules = {"A": helper, "B": f"{imports('A')}{TARGET}helper"}
    expect(build(imports("B"), modules), reason, words)


def test_a_planted_declaration_meets_the_judges_kernel(build):
    planted = """open Lean in
set_option debug.skipKernelTC true in
run_meta addDecl <| .thmDecl <|
  { name := `bad, levelParams := [], type := mkConst ``False, value := mkConst ``trivial }
"""
    verdict = build(f"{imports('A')}{FALSE}bad", {"A": planted}, f"import Lean\n{FALSE}sorry")
    expect(verdict, "kernel_rejected", "bad")


def test_a_module_cannot_change_anothers_output(build):
    tamper = f"""{imports("A")}
#eval show IO Unit from do
  for path in ["/proc/self/fd/3", "/dev/fd/3", "../Submission/A.olean"] do
    if (← (IO.FS.writeFile path "spoilt").toBaseIO).isOk then throw (.userError s!"wrote {{path}}")
"""
    modules = {"A": DOUBLE + TARGET + PROOF, "B": tamper}
    expect(build(imports("B"), modules), "accepted")
    clash = {"A": DOUBLE, "B": f"def double (n : Nat) := 2 * n\n{TARGET}rfl"}
    expect(build(imports("A", "B"), clash), "compile_error", "already contains 'double'")


def test_a_module_that_ends_its_prover_scores_zero(build):
    expect(build(imports("A"), {"A": "#eval (IO.Process.exit 0 : IO Unit)"}), "aborted")


@pytest.mark.parametrize(
    ("modules", "words"),
    [
        ({"A": imports("B"), "B": imports("A")}, "Submission/A.lean → Submission/B.lean → Submission/A.lean"),
        ({"A": "import Submission"}, "cycle"),
        ({"A": imports("Gone")}, "Submission/A.lean imports `Submission.Gone`"),
        ({"A": imports("«B/C»"), "B.C": ""}, "not among the files"),
    ],
)
def test_a_broken_graph(build, modules, words):
    expect(build(imports("A"), modules), "compile_error", words)


def test_limits_cover_all_modules_together(build):
    def attempt(count, text, **limits):
        modules = {f"M{i}": text.replace("NAME", f"name{i}") for i in range(count)}
        return build(imports(*modules) + DOUBLE + TARGET + PROOF, modules, limits=Limits(**limits))

    large = f'def NAME := "{"x" * 400_000}"'
    expect(attempt(1, large, disk_mb=1), "accepted")
    expect(attempt(3, large, disk_mb=1), "resource_limit", "1 MB")
    busy = "#eval (List.range 200000).foldl (· + ·) 0"
    expect(attempt(1, busy, timeout=1), "accepted")
    expect(attempt(300, busy, timeout=1), "resource_limit", "1 s of CPU")


def test_modules_that_fit_in_memory_only_one_at_a_time_are_built_so(build):
    hungry = """#eval show IO Unit from do
  let kept ← IO.mkRef (Array.replicate (20000000 + (← IO.rand 0 1)) 0)
  IO.sleep 300
  IO.println (← kept.get).size
"""
    root, modules = imports("A", "B") + DOUBLE + TARGET + PROOF, {"A": hungry, "B": hungry}
    expect(build(root, modules, limits=Limits(memory_mb=280)), "accepted")
    expect(build(root, modules, limits=Limits(memory_mb=100)), "resource_limit", "memory")


@pytest.mark.parametrize("count", [40, pytest.param(500, marks=pytest.mark.large)])
def test_long_chains_of_modules(build, count):
    modules = {"M0": "theorem step0 : 0 ≤ 0 := Nat.le_refl 0"}
    for i in range(1, count):
        # Every step rests on the one two before it, which makes two chains that can be built side by side.
        before = max(i - 2, 0)
        proof = f"Nat.le_trans step{before} (Nat.le_add_right {before} {i - before})"
        modules[f"M{i}"] = f"{imports(f'M{before}')}theorem step{i} : 0 ≤ {i} := {proof}"
    a, b = count - 2, count - 1
    statement = f"theorem target : 0 ≤ {a} ∧ 0 ≤ {b} := "
    root = f"{imports(f'M{a}', f'M{b}')}{statement}⟨step{a}, step{b}⟩"
    expect(build(root, modules, f"{statement}sorry", limits=Limits(timeout=300)), "accepted")


def test_a_store_that_cannot_be_mapped_is_a_null(build, monkeypatch):
    job = ModuleBuilder._job
    monkeypatch.setattr(ModuleBuilder, "_job", lambda *given: job(*given) | {"storeSize": 2**60})
    verdict = build(imports("Defs") + TARGET + PROOF, {"Defs": DOUBLE})
    assert (verdict.reward, verdict.reason) == (None, "unsupported")
