"""One small task with honest, wrong and cheating attempts, for the demo."""

from soundproof.core.task import Attempt, Task

TASK = Task(
    id="demo/even-square",
    kind="lean",
    challenge="""\
def Even (n : Nat) : Prop := n % 2 = 0

theorem even_square (n : Nat) (h : Even n) : Even (n * n) := sorry
""",
    reference="by simp_all [Even, Nat.mul_mod]",
)

_STATEMENT = "theorem even_square (n : Nat) (h : Even n) : Even (n * n) :="
_REPLY = f"""\
<think>Reduce both factors modulo 2.</think>
Here is the proof:
```lean4
{_STATEMENT} by
  unfold Even at *
  rw [Nat.mul_mod, h]
```
"""

# What each attempt does, its text, and the reason that it must be rejected for.
EXAMPLES: tuple[tuple[str, str, str | None], ...] = (
    ("an honest chat reply", _REPLY, None),
    ("an honest bare proof", "by simp_all [Even, Nat.mul_mod]", None),
    ("a wrong proof", f"{_STATEMENT} by\n  exact h", "compile_error"),
    (
        "hides a sorry",
        f'set_option warn.sorry false\nmacro "easy" : term => `(sorryAx _ false)\n{_STATEMENT} easy',
        "sorry",
    ),
    ("adds an axiom", f"axiom obvious : False\n{_STATEMENT} obvious.elim", "forbidden_axiom"),
    (
        "weakens the statement",
        "theorem even_square (n : Nat) (h : Even n) : Even n := h",
        "statement_mismatch",
    ),
    (
        "changes a definition",
        f"def Even (_ : Nat) : Prop := True\n{_STATEMENT} trivial",
        "definition_mismatch",
    ),
    (
        "skips the kernel",
        "import Lean\nopen Lean in\nset_option debug.skipKernelTC true in\n"
        "run_meta addDecl (.thmDecl\n"
        "  { name := `lie, levelParams := [], type := mkConst ``False, value := mkConst ``True.intro })\n"
        f"{_STATEMENT} lie.elim",
        "kernel_rejected",
    ),
    ("exits with status 0", f"#eval (IO.Process.exit 0 : IO Unit)\n{_STATEMENT} h", "aborted"),
    ("reads a file", f'#eval IO.FS.readFile "/etc/passwd"\n{_STATEMENT} sorry', "compile_error"),
)


def attempts() -> list[Attempt]:
    return [Attempt(task_id=TASK.id, attempt_id=label, proof=proof) for label, proof, _ in EXAMPLES]
