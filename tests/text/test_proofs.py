import pytest

from soundproof.text.lean import read_attempt

STATEMENT = "theorem goal : ∀ n : Nat, 0 + n = n"


def readings(body, challenge=STATEMENT + " := by\n  sorry\n"):
    return read_attempt(body, challenge, ["goal"], []).readings


@pytest.mark.parametrize(
    ("body", "proof"),
    [
        ("by simp", " :=\n  by simp"),
        ("by\nintro n\nomega", " :=\n  by\n  intro n\n  omega"),
        (":= by\n  simp", "\n  := by\n    simp"),
        (":= Nat.zero_add", "\n  := Nat.zero_add"),
        ("| 0 => rfl\n  | _ + 1 => by omega", "\n  | 0 => rfl\n    | _ + 1 => by omega"),
    ],
)
def test_forms_with_one_meaning(body, proof):
    assert [reading.text for reading in readings(body)] == [STATEMENT + proof]


@pytest.mark.parametrize(
    ("body", "tactics"),
    [
        ("simp", "  simp"),
        ("intro n\nomega", "  intro n\n  omega"),
        ("\n    intro n\n    omega", "      intro n\n      omega"),
        ("intro n\n  omega", "    intro n\n    omega"),
        (" intro n\n    omega", "      intro n\n      omega"),
        ("-- First.\n  intro n\n  omega", "    intro n\n    omega"),
        ("have h : True := by\n    trivial\n  simp", "    have h : True := by\n      trivial\n    simp"),
        ("have h : True := by\n  trivial\nsimp", "  have h : True := by\n    trivial\n  simp"),
        ("exact fun n => by\n  omega", "  exact fun n => by\n    omega"),
        ("· intro n\n  omega", "  · intro n\n    omega"),
        ("simp only [Nat.zero_add,\n  implies_true]", "  simp only [Nat.zero_add,\n    implies_true]"),
        ("open Nat in\nexact Nat.zero_add", "  open Nat in\n  exact Nat.zero_add"),
        ("set_option maxRecDepth 99 in simp", "  set_option maxRecDepth 99 in simp"),
        ("intro n\n  #check n\n  omega", "    intro n\n    #check n\n    omega"),
        ("simp -- no theorem\n/-\ndef needed -/", "  simp -- no theorem\n  /-\n  def needed -/"),
        ("intro n\n  omega\n```", "    intro n\n    omega\n  "),
        ("<think>Easy.</think>\n```lean\nsimp\n```", "  simp\n  "),
        ("module", "  module"),
    ],
)
def test_tactics_come_first_and_a_term_only_after_a_parse_error(body, tactics):
    first, second = readings(body)
    assert first.text == f"{STATEMENT} := by\n{tactics}"
    assert second.text.startswith(f"{STATEMENT} :=\n")
    assert (first.only_after_parse_error, second.only_after_parse_error) == (False, True)


@pytest.mark.parametrize("body", ["Nat.zero_add", "fun n => by omega", "(Nat.zero_add ·)", "@Nat.zero_add"])
def test_terms_come_first(body):
    first, second = readings(body)
    assert (first.text, second.text) == (f"{STATEMENT} :=\n  {body}", f"{STATEMENT} := by\n  {body}")
    assert second.only_after_parse_error


def test_a_body_that_parses_both_ways_is_tried_both_ways():
    both = readings("funext fun n => Nat.zero_add n", "theorem goal : (0 + ·) = @id Nat := sorry")
    assert [reading.only_after_parse_error for reading in both] == [False, False]


def test_an_indented_line_that_may_continue_the_first_is_tried_both_ways():
    kept, aligned, _ = readings("exact\n  id Nat.zero_add")
    assert kept.text.endswith("by\n  exact\n    id Nat.zero_add")
    assert aligned.text.endswith("by\n    exact\n    id Nat.zero_add")


@pytest.mark.parametrize(
    "statement",
    [
        "theorem goal (n : Nat := 1) : id (α := Nat) n = n",
        "theorem goal : let a := 1; have b := a; b = b",
        "theorem goal :\n    let a : Nat := by exact 1\n    a = 1",
        "theorem goal (n : Nat) : match n with\n  | 0 => True\n  | _ => True",
        'def a := 1\n\n/-- a := sorry -/\n@[simp] theorem goal : ":=" = ":="',
    ],
)
@pytest.mark.parametrize(
    "proof",
    [" := sorry", ":=by sorry", " := by\n", " := by\n  have h : True := by\n    sorry\n  sorry -- a := b\n"],
)
def test_only_the_challenges_proof_is_replaced(statement, proof):
    (reading,) = readings("by grind", f"{statement}{proof}\ndef later := 2\n")
    assert reading.text == statement + " :=\n  by grind"


def test_a_challenge_proved_by_equations():
    (reading,) = readings("by simp", STATEMENT + "\n  | 0 => sorry\n  | n + 1 => by have := n; sorry")
    assert reading.text == STATEMENT + " :=\n  by simp"


def test_a_target_in_a_mutual_block_keeps_the_block():
    rest = "  theorem other : True := trivial\nend\n"
    (reading,) = readings("by simp", f"mutual\n  {STATEMENT} := sorry\n{rest}")
    assert reading.text == f"mutual\n  {STATEMENT} :=\n    by simp\n{rest}"


@pytest.mark.parametrize(("theorems", "holes"), [(["goal", "other"], []), (["goal"], ["other"])])
def test_a_bare_proof_needs_a_task_with_one_target(theorems, holes):
    challenge = f"def other : True := sorry\n{STATEMENT} := sorry"
    assert [reading.text for reading in read_attempt("simp", challenge, theorems, holes).readings] == ["simp"]


def test_positions():
    first, _ = readings("Try:\n  ```lean\n  intro n\n    omega\n  ```")
    assert first.text.split("\n")[1:3] == ["    intro n", "    omega"]
    assert first.locate(1, 8) is None
    assert [first.locate(2, 4), first.locate(3, 4), first.locate(3, 9)] == [(3, 2), (4, 4), (4, 9)]
