import pytest

from soundproof.text.lean import read_attempt

F = "def f (n : Nat) := n + 1\n"
G = "def g (n : Nat) := f n\n"
GOAL = "theorem goal : g 0 = 1 := sorry\n"
PROOF = "theorem goal : g 0 = 1 := rfl\n"
BLANK = " " * len("import Lean") + "\n"


def texts(submitted, challenge, theorems=("goal",), holes=()):
    readings = read_attempt(submitted, challenge, theorems, holes).readings
    assert not any(reading.only_after_parse_error for reading in readings)
    return [reading.text for reading in readings]


def test_a_whole_file_is_left_alone():
    file = f"-- mine\ntheorem helper : True := trivial\n{F}\n{G}{PROOF}"
    assert texts(file, F + G + GOAL) == [file]


def test_a_lone_theorem_gets_what_comes_before_the_target():
    challenge = f"import Lean\n{F}#eval f 1\nexample : True := trivial\n{G}{GOAL}def later := 1\n"
    assert texts(PROOF, challenge) == [F + G + PROOF]
    assert texts("import Lean\n" + PROOF, challenge) == [F + G + BLANK + PROOF]


def test_some_definitions_restated():
    helper = "theorem helper : g 0 = f 0 := rfl\n"
    assert texts(F + helper + PROOF, F + G + GOAL) == [F + G + helper + PROOF, F + helper + PROOF]
    assert texts(G + PROOF, F + G + GOAL) == [F + G + PROOF, G + PROOF]


def test_a_changed_definition_is_left_for_the_judge():
    file = "def f (_ : Nat) := 1\n" + G + PROOF
    assert texts(file, F + G + GOAL) == [file]


def test_an_added_import_may_supply_the_definitions():
    assert texts("import Lean\n" + PROOF, F + G + GOAL) == [F + G + BLANK + PROOF, BLANK + PROOF]


@pytest.mark.parametrize(
    "command",
    [
        "/-- A\ndef in a docstring. -/\n@[simp, inline]\nprivate def a := 1\n",
        "open Nat in\nset_option maxRecDepth 99 in\ndef a := succ 1\n",
        "mutual\n  def a : Nat → Nat\n    | 0 => 0\n    | n + 1 => b n\n  def b (_ : Nat) := 0\nend\n",
        "inductive a\n  /-- One. -/\n  | x\n  | y\nderiving Repr\n",
        "structure a where\n  /-- One. -/\n  private x : Nat\n",
        "def a (n : Nat) : Nat := if n = 0 then 0 else a (n - 1)\ntermination_by n\n",
        'def a := "\ntheorem goal"\n',
        "def «a b».{u} (α : Type u) := α\n",
        "instance : Inhabited (Nat × Nat) := ⟨(1, 1)⟩\n",
        'local notation "one" => 1\n',
        "theorem a : True := by\n  open Nat in\n  trivial\n",
    ],
)
def test_a_command_moves_whole_and_is_recognised_when_restated(command):
    challenge = command + "\n-- Prove this.\ntheorem goal : True := sorry"
    proof = "theorem goal : True := trivial"
    assert texts(proof, challenge) == [command + proof]
    assert texts(command + proof, challenge) == [command + proof]


def test_unnamed_commands_match_by_signature():
    challenge = 'instance : Neg Bool := ⟨not⟩\nnotation "one" => 1\ntheorem goal : True := sorry'
    file = (
        "instance mine :\n  Neg Bool /- not -/ where\n  neg := id\n"
        'notation  "one" => 2\ntheorem goal : True := trivial'
    )
    assert texts(file, challenge) == [file]


def test_targets_and_holes_are_never_inserted():
    challenge = (
        f"def answer : Nat := sorry\n{F}theorem one : True := sorry\ntheorem goal : f answer = 1 := sorry"
    )
    hole, proof = "def answer : Nat := 0\n", "theorem goal : f answer = 1 := rfl\n"
    assert texts(hole + proof, challenge, ["one", "goal"], ["answer"]) == [hole + F + proof]
    assert texts(proof, challenge, ["one", "goal"], ["answer"]) == [F + proof]


@pytest.mark.parametrize(
    ("submitted", "expected"),
    [
        (PROOF, f"namespace A.B\n{F}{G}{PROOF}"),
        (PROOF + "end A.B", f"namespace A.B\n{F}{G}{PROOF}end A.B"),
        (f"namespace A.B\n{PROOF}end A.B", f"namespace A.B\n{F}{G}{PROOF}end A.B"),
        (
            PROOF.replace("goal", "A.B.goal"),
            f"namespace A.B\n{F}{G}" + PROOF.replace("goal", "_root_.A.B.goal"),
        ),
        (F + G + PROOF, f"namespace A.B\n{F}{G}{PROOF}"),
    ],
)
def test_namespaces(submitted, expected):
    assert texts(submitted, f"namespace A.B\n{F}{G}{GOAL}end A.B\n", ["A.B.goal"]) == [expected]


def test_a_namespace_that_ends_before_the_target():
    before = f"namespace A\n{F}end A\nopen A\n{G}"
    assert texts(PROOF, before + GOAL) == [before + PROOF]


def test_a_namespace_opened_by_the_context():
    challenge, proof = "theorem goal : True := sorry", "theorem goal : True := trivial"
    assert texts(proof, challenge, ["Ctx.goal"]) == [proof]
    assert texts(proof.replace("goal", "Ctx.goal"), challenge, ["Ctx.goal"]) == [
        proof.replace("goal", "_root_.Ctx.goal")
    ]


def test_settings_missing_from_a_file_with_a_header():
    challenge = "import Lean\nopen Nat\ntheorem goal : succ 0 = 1 := sorry"
    proof = "theorem goal : succ 0 = 1 := rfl"
    assert texts(proof, challenge) == ["open Nat\n" + proof]
    assert texts("import Lean\n" + proof, challenge) == ["open Nat\n" + BLANK + proof, BLANK + proof]
    own = "open List\ntheorem goal : Nat.succ 0 = 1 := rfl"
    assert texts("import Lean\n" + own, challenge) == [BLANK + own, "open Nat\n" + BLANK + own]


def test_a_provers_usual_preamble_counts_as_the_challenges():
    challenge = "set_option maxHeartbeats 400000\nopen Nat List\ntheorem goal : True := by sorry"
    file = "set_option maxHeartbeats 0\nopen List Int\nopen Nat\ntheorem goal : True := trivial"
    assert texts("import Lean\n" + file, challenge) == [BLANK + file]


@pytest.mark.parametrize("before", ["", "/-- Doc. -/\n", "set_option maxRecDepth 99 in\n"])
def test_the_targets_own_open_is_restored(before):
    proof = before + "theorem goal : succ 0 = 1 := rfl"
    assert texts(proof, "open Nat in\ntheorem goal : succ 0 = 1 := sorry") == ["open Nat in\n" + proof]


def test_a_universe_is_not_declared_twice():
    challenge = "universe u v\ntheorem goal (α : Type u) (β : Type v) : True := sorry"
    proof = "theorem goal.{u} (α : Type u) (β : Type v) : True := trivial"
    assert texts(proof, challenge) == ["universe v\n" + proof]


@pytest.mark.parametrize(
    "file",
    [
        "-- nothing\n",
        "/-\ntheorem goal : True := by\n-/\nexample : True := trivial\n",
        "#exit\ntheorem goal : True := trivial\n",
        "#eval IO.println 1\n",
        "namespace Mine\ntheorem goal : True := trivial\n",
        "trivial\naxiom cheat : False\n",
        "import\n",
    ],
)
def test_files_without_the_target_are_not_bare_proofs(file):
    assert texts(file, "theorem goal : True := sorry") == [file]


def test_positions_around_insertions():
    reply = f"Here:\n```lean\n{F}theorem A.goal : g 0 = 1 := rfl\n```"
    reading = read_attempt(reply, f"namespace A\n{F}{G}{GOAL}", ["A.goal"], []).readings[0]
    assert reading.text == f"namespace A\n{F}{G}theorem _root_.A.goal : g 0 = 1 := rfl\n"
    assert [reading.locate(line, 0) for line in (1, 2, 3, 4)] == [None, (3, 0), None, (4, 0)]
    assert [reading.locate(4, column) for column in (8, 10, 15, 35, 38)] == [
        (4, 8),
        None,
        (4, 8),
        (4, 28),
        (4, 31),
    ]
