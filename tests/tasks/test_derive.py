"""Milestones and ladders from references, on real Lean."""

import pytest
from typer.testing import CliRunner

from soundproof import (
    Engine,
    HoleConstraint,
    Milestone,
    Task,
    export_harbor,
    load_tasks,
    validate_tasks,
    write_values,
)
from soundproof.cli import app
from soundproof.credit.weights import with_light_cases
from soundproof.tasks.derive import add_milestones, make_ladders
from soundproof.tasks.validate import weigh_milestones

DOUBLE = "namespace N\ndef double : Nat → Nat\n  | 0 => 0\n  | n + 1 => double n + 2\n"
INDUCTION = "by\n  induction n with\n  | zero => rfl\n  | succ n ih => simp only [double, ih]; omega\n"
GOAL = "theorem goal (a b : Nat) (idle : b < 100) (h : 0 < a) : double a + double b > 2 * b"


def lean(name, challenge, **fields):
    return Task(id=name, kind="lean", challenge=challenge, **fields)


RICH = lean(
    "rich",
    f"{DOUBLE}{GOAL} := sorry\nend N",
    reference=f"""{DOUBLE}
def twice (n : Nat) := 2 * n
def slow : Nat → Nat | 0 => 0 | n + 1 => slow n + 1
theorem slow_eq (n) : slow n = n := by induction n <;> simp [slow, *]
private theorem double_eq (n : Nat) : double n = twice n := by
  induction n with
  | zero => rfl
  | succ n ih => simp only [double, ih, twice]; omega
theorem again (m : Nat) : double m = 2 * m := double_eq m
theorem unused : 1 = 1 := rfl
theorem reordered (b a : Nat) (h : 0 < a) (_ : b < 100) : double a + double b > 2 * b := by
  rw [again, again]; omega
{GOAL} := by
  have instance_of_lemma := again b
  have pos : 0 < double a := by
    rw [double_eq, twice, ← slow_eq a, slow_eq]; omega
  have dead : a = a := rfl
  have big (c : Nat) : double a + c > c := by grind
  exact (fun _ _ => reordered b a h idle) big instance_of_lemma
end N""",
)
SQUARE = "theorem goal (n : Nat) : double (double n) = 4 * n"
SMALL = lean(
    "small",
    f"{DOUBLE}{SQUARE} := sorry\n",
    reference=f"{DOUBLE}theorem eq (n : Nat) : double n = 2 * n := {INDUCTION}"
    f"{SQUARE} := by\n  have inner : double (double n) = 2 * (2 * n) := by rw [eq, eq]\n  omega\n",
)
OWN = Milestone(statement="theorem lemma_1 (k : Nat) : double k = 2 * k := sorry", weight=3)
HOLE = "def answer : Nat := {}\ntheorem goal : double 21 + 0 = answer := {}\n"
OTHERS = [
    SMALL.model_copy(update={"id": "own", "milestones": (OWN,)}),
    lean(
        "hole",
        DOUBLE + HOLE.format("sorry", "sorry"),
        definition_names=("N.answer",),
        hole_constraints={"N.answer": HoleConstraint(expected=("42",))},
        reference=f"{DOUBLE}theorem value : double 21 = 42 := rfl\n"
        "theorem below : double 21 < 43 := by decide\n"
        "theorem zero (n : Nat) : double n + 0 = double n := by omega\n"
        + HOLE.format("42", "(fun _ => (zero 21).trans value) below"),
    ),
    lean(
        "context",
        "theorem goal : (xs ++ xs).reverse.length = xs.length + xs.length := sorry",
        context="namespace C\nuniverse u\nvariable {α : Type u} (xs : List α)\n",
        reference="theorem rev : xs.reverse.length = xs.length := List.length_reverse\n"
        "theorem goal : (xs ++ xs).reverse.length = xs.length + xs.length := by\n"
        "  rw [rev, List.length_append]",
    ),
    lean("none", "theorem goal : 1 = 1 := sorry"),
    lean("wrong", "theorem goal : 1 = 1 := sorry", reference="by sorry"),
    lean("flat", "theorem goal (n : Nat) : n + 0 = n := sorry", reference="rfl"),
    lean(
        "middle",
        "theorem goal : 1 < 3 := sorry",
        reference="theorem via {a b c : Nat} (h : a < b) (k : b < c) : a < c := Nat.lt_trans h k\n"
        "theorem goal : 1 < 3 := via (b := 2) (by decide) (by decide)",
    ),
    Task(id="prose", kind="informal", problem="Why?"),
]


def statements(task):
    return [each.statement.removeprefix("theorem ").removesuffix(" := sorry") for each in task.milestones]


@pytest.fixture(scope="module")
def made():
    return {task.id: task for task in add_milestones([RICH, *OTHERS])}


def test_used_lemmas_and_steps_are_stated_once_with_what_they_need(made):
    assert statements(made["rich"])[:3] == [
        "lemma_1 (n : Nat) : double n = 2 * n",
        "step_1 (a : Nat) (h : 0 < a) : 0 < double a",
        "step_2 (a : Nat) (pos : 0 < double a) : ∀ (c : Nat), double a + c > c",
    ]
    assert "1 lemma that cannot be stated" in made["rich"].metadata["milestones_note"]


def test_weights_follow_the_text_and_special_cases_stay_light(made):
    induction, rewrites, grind, *cases = (each.weight for each in made["rich"].milestones)
    assert induction > rewrites > grind >= 1.99 * sum(cases) > 0
    assert [text.split(" : ")[-1] for text in statements(made["rich"])[3:]] == [
        f"double {a} + double b > 2 * b" for a in (1, 2, 3)
    ]


def test_own_milestones_stay_and_are_not_repeated(made):
    assert made["own"].milestones[0] == OWN
    assert sum("= 2 * k" in text or text.endswith("= 2 * n") for text in statements(made["own"])) == 1


def test_a_variable_that_only_hypotheses_have_is_kept(made):
    assert statements(made["middle"]) == [
        "lemma_1 (a : Nat) (b : Nat) (c : Nat) (h : a < b) (k : b < c) : a < c"
    ]


def test_no_milestone_tells_an_answer(made):
    assert statements(made["hole"]) == ["lemma_1 (n : Nat) : double n + 0 = double n"]


@pytest.mark.parametrize(
    ("name", "note"),
    [("none", "no reference"), ("wrong", "rejected (sorry)"), ("flat", "no lemma"), ("prose", "not a Lean")],
)
def test_a_task_without_a_usable_reference_passes_through(made, name, note):
    assert note in made[name].metadata["milestones_note"]
    assert made[name].model_copy(update={"metadata": {}}) in OTHERS


def with_milestones(name, *texts):
    milestones = tuple(Milestone(statement=f"theorem {text} := sorry") for text in texts)
    return SMALL.model_copy(update={"id": name, "milestones": milestones})


def test_validation_weighs_milestones(tmp_path):
    tasks = [
        with_milestones("mixed", "hard (n) : double n = 2 * n", "easy : True", "no (n) : double n = n"),
        with_milestones("broken", "easy : True", "bad : triple 1 = 3"),
    ]
    for _ in ("first", "resumed"):
        result = validate_tasks(
            tasks, tmp_path / "kept.jsonl", engine=lambda needed: Engine(needed, credit="partial")
        )
        (kept,), (broken,) = result.kept, result.left_out
        assert [each.weight for each in kept.milestones] == [1, 0, 0]
        assert kept.metadata["validation"]["flags"] == [
            "milestone_proved_by_automation",
            "milestone_refuted_by_automation",
        ]
        assert broken.cause == "broken_milestone"
        assert broken.detail.startswith("milestones[1]")
    assert result.resumed == 2
    assert not any(cheat.reward for cheat in result.findings["mixed"].cheats.values())


def test_derived_milestones_compile_in_their_challenge(made):
    for task in weigh_milestones([made["hole"], made["context"]]):
        assert task.milestones
        assert {each["cause"] for each in task.metadata["unweighted_milestones"]} == {"proved_by_automation"}


def test_special_cases_alone_weigh_nothing():
    case = Milestone(statement="theorem special_case_1 : True := sorry")
    assert with_light_cases([OWN.model_copy(update={"weight": 0}), case], 1)[1].weight == 0
    assert with_light_cases([OWN, case], 1)[1].weight == 0.3


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ladder")
    write_values(folder / "in.jsonl", [SMALL], Task)
    ran = CliRunner().invoke(app, ["tasks", "ladder", f"{folder}/in.jsonl", "--out", f"{folder}/out.parquet"])
    assert ran.exit_code == 0, ran.output
    return load_tasks(folder / "out.parquet")


def test_a_ladder_climbs_to_the_original(ladder):
    ids = [task.id for task in ladder]
    assert ids == ["small/N.eq", "small/step_1/given", "small/step_1", "small/N.goal/given", "small"]
    for rung, task in enumerate(ladder):
        assert (task.metadata["parent_id"], task.metadata["rung"]) == ("small", rung)
        assert set(task.metadata["needs"]) <= set(ids[:rung])
    assert ladder[1].metadata["needs"] == ["small/N.eq"]
    assert ladder[-1].digest() == SMALL.digest()


def test_a_rung_shows_earlier_proofs_only_when_they_are_given(ladder):
    given, alone = (f"{task.context}{task.challenge}" for task in ladder[1:3])
    assert "induction" in given
    assert "theorem eq" not in alone
    assert not any("rw [eq, eq]" in f"{task.context}{task.challenge}" for task in ladder)


@pytest.fixture(scope="module")
def rungs():
    twin = SQUARE.replace("goal", "twin")
    reference = SMALL.reference.replace(SQUARE, twin) + f"{SQUARE} := twin n\n"
    tasks = [*OTHERS[1:4], SMALL.model_copy(update={"reference": reference})]
    return {task.id: task for task in make_ladders(tasks)}


def test_a_lemma_that_restates_the_target_is_never_given(rungs):
    given = rungs["small/N.goal/given"]
    assert given.metadata["given"] == ["N.eq"]
    assert "twin" not in given.context


def test_rungs_validate_and_export(ladder, tmp_path):
    result = validate_tasks(ladder[1:3], tmp_path / "kept.jsonl")
    assert [task.metadata["validation"]["status"] for task in result.kept] == ["verified"] * 2
    export_harbor(result.kept, tmp_path / "harbor")
    assert len(list((tmp_path / "harbor").rglob("task.toml"))) == 2


def test_rungs_continue_a_context_and_keep_an_answer_hidden(rungs):
    assert list(rungs)[:6] == [
        "hole/N.zero",
        "hole",
        "context/C.rev",
        "context/C.goal/given",
        "context",
        "none",
    ]
    assert "42" not in rungs["hole/N.zero"].model_dump_json()


def test_the_command_keeps_good_rows_and_its_input(tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text(OTHERS[3].model_dump_json() + "\r\n{oops\r\n", encoding="utf-16")
    same = CliRunner().invoke(app, ["tasks", "milestones", str(source), "--out", str(source)])
    assert (same.exit_code, "overwrite the input" in same.output) == (2, True)
    ran = CliRunner().invoke(app, ["tasks", "milestones", str(source), "--out", f"{tmp_path}/out.jsonl"])
    assert (ran.exit_code, "it has no reference: none" in ran.output) == (2, True)
    assert [task.id for task in load_tasks(tmp_path / "out.jsonl")] == ["none"]
