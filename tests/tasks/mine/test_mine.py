"""Mining a small project and a module of Std, and grading what comes out."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from grading import Grading, expect
from typer.testing import CliRunner

from soundproof import Attempt, InputError, Task, load_tasks, mine_tasks
from soundproof.cli import app
from soundproof.lean.toolchain import find_toolchain
from soundproof.session.prompt import task_prompt


@pytest.fixture(scope="module")
def quarry(tmp_path_factory):
    root = tmp_path_factory.mktemp("lake") / "quarry"
    shutil.copytree(Path(__file__).with_name("quarry"), root)
    toolchain = find_toolchain()
    subprocess.run([toolchain.lake, "build"], cwd=root, env=toolchain.environment(), check=True)
    return root


@pytest.fixture(scope="module")
def mined(quarry):
    return mine_tasks(quarry)


@pytest.fixture(scope="module")
def tasks(mined):
    return {task.id.removeprefix("Quarry.").replace(":Quarry.", ":"): task for task in mined}


@pytest.fixture(scope="module")
def grader(quarry):
    with Grading(quarry) as grading:
        yield grading.grader


def attempt(grader, task, proof, **changes):
    return grader.grade(task.model_copy(update=changes), Attempt(task_id=task.id, proof=proof))


def test_each_theorem_is_a_task_or_is_counted(mined, tasks):
    shapes = "double_zero double_eq hidden wrapped both down helped classical outside"
    unfinished = ["Unfinished:sound", "Unfinished:later"]
    assert list(tasks) == ["Rival:sound", *(f"Shapes:{name}" for name in shapes.split()), *unfinished]
    assert (mined.skipped["mutual"], mined.skipped["sorry"], mined.warnings) == (2, 2, ())


def test_the_challenge_is_the_statement_alone(tasks):
    assert tasks["Shapes:double_eq"].challenge == "theorem double_eq : ∀ n, double n = 2 * n := by\n  sorry\n"
    assert tasks["Shapes:both"].challenge == "theorem both : True ∧ 1 = 1 := by\n  sorry\n"
    assert tasks["Shapes:wrapped"].challenge.startswith("open Nat in\nset_option")
    assert tasks["Shapes:double_zero"].challenge.startswith("/-- Its proof")
    assert "termination_by" in tasks["Shapes:down"].reference
    assert "Classical.em" not in task_prompt(tasks["Shapes:classical"])


def test_references_pass_on_shared_parents(grader, tasks):
    for task in tasks.values():
        expect(attempt(grader, task, task.reference), "accepted")
    last = tasks["Shapes:both"]
    warm = [each for start, each in grader.pool._warm.items() if start.context.endswith(last.context[-99:])]
    assert warm[0].chain


def test_a_stamped_context_is_not_proved_again(grader, tasks):
    task, shows = tasks["Shapes:outside"], "#print axioms Quarry.classical\n"
    for changes, axiom in ({}, "lcProof"), ({"context": task.context + "\n"}, "Classical.choice"):
        verdict = attempt(grader, task, shows + task.reference, **changes)
        expect(verdict, "accepted")
        assert axiom in verdict.diagnostics[0].text


def test_an_attempt_cannot_assume_a_proof_itself(grader, tasks):
    expect(attempt(grader, tasks["Shapes:outside"], "exact lcProof"), "compile_error")


def test_axioms_are_still_seen_through_the_context(grader, tasks):
    expect(attempt(grader, tasks["Unfinished:later"], "exact unfinished.elim"), "sorry")
    task = tasks["Shapes:outside"]
    proof = "cases classical True <;> exact ⟨rfl, rfl⟩"
    expect(attempt(grader, task, proof), "accepted")
    expect(attempt(grader, task, proof, permitted_axioms=("propext",)), "forbidden_axiom")


def test_an_edited_context_loses_its_stamp(grader, tasks):
    task = tasks["Shapes:outside"]
    context = task.context + "theorem wrong : False := by simp\n"
    expect(attempt(grader, task, "exact wrong.elim", context=context), "broken_task")


def test_a_module_built_on_an_older_import_vouches_for_nothing(tmp_path):
    (tmp_path / "P").mkdir()
    (tmp_path / "lakefile.toml").write_text('name = "p"\n[[lean_lib]]\nname = "P"\nglobs = ["P.+"]\n')
    (tmp_path / "P/B.lean").write_text("import P.A\n")
    theorems = "theorem one : a = 1 := by decide\ntheorem two : a + a = 2 := by decide\n"
    (tmp_path / "P/C.lean").write_text(f"import P.B\n{theorems}")
    toolchain = find_toolchain()
    for value, target in (1, "P"), (5, "P.A"):
        (tmp_path / "P/A.lean").write_text(f"def a := {value}\n")
        build = [toolchain.lake, "build", target]
        subprocess.run(build, cwd=tmp_path, env=toolchain.environment(), check=True)
    _, two = mined = mine_tasks(tmp_path)
    assert mined.warnings == ("P.C is older than a module that it imports; build it again",)
    with Grading(tmp_path) as grading:
        expect(attempt(grading.grader, two, "by rw [one]"), "broken_task")


def test_a_stamped_context_serves_several_files(grader, tasks):
    def build(task, helper, proof):
        root = f"import Submission.A\n{task.challenge.replace('sorry', proof)}"
        return grader.grade(task, Attempt(task_id=task.id, proof=root, files={"Submission/A.lean": helper}))

    helper = "theorem helper : True := trivial"
    expect(build(tasks["Shapes:both"], helper, "exact ⟨helper, rfl⟩"), "accepted")
    expect(build(tasks["Unfinished:later"], helper, "exact unfinished.elim"), "sorry")
    expect(build(tasks["Shapes:both"], "import Quarry.Shapes", "simp"), "forbidden_import")


def test_the_original_is_out_of_reach(grader, tasks):
    expect(attempt(grader, tasks["Shapes:outside"], "sorry"), "sorry")  # Later contexts are warm.
    task = tasks["Shapes:both"]
    expect(attempt(grader, task, "exact ⟨trivial, (outside id).2 ▸ rfl⟩"), "compile_error", "outside")
    for module in ("Quarry.Shapes", "Quarry.Unfinished"):
        proof = f"import {module}\ntheorem both : True ∧ 1 = 1 := Quarry.both"
        expect(attempt(grader, task, proof), "forbidden_import")
    expect(attempt(grader, task, proof, allowed_imports=("Quarry",)), "forbidden_import", "Quarry.Shapes")


def test_std_is_mined_although_the_worker_links_it(grader):
    *_, task = mine_tasks(modules=["Std.Sat.CNF.Basic"])
    name, module = task.theorem_names[0], task.metadata["module"]
    expect(attempt(grader, task, task.reference), "accepted")
    assumed = task.challenge.replace("theorem ", "example ").replace(name.rpartition(".")[2], "")
    expect(attempt(grader, task, assumed.replace("sorry", f"apply {name}")), "compile_error", "nknown")
    for imported in (module, "Std", "Lean"):
        expect(attempt(grader, task, f"import {imported}\n{task.reference}"), "forbidden_import")
    source = find_toolchain().prefix / "src/lean/Std/Sat/CNF/Basic.lean"
    reads = f'meta import Init.System.IO\n#eval IO.FS.readFile "{source}"\n{task.reference}'
    verdict = attempt(grader, task, f"module\n{reads}", allowed_imports=None)
    expect(verdict, "compile_error", "Basic.lean", "not permitted")


def test_a_sample_keeps_the_order_and_follows_its_seed(mined):
    ids = [task.id for task in mined]
    samples = [[task.id for task in mined.sample(4, seed)] for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]
    assert samples[0] == sorted(set(samples[0]), key=ids.index)
    assert len(mined.sample(1000)) == len(ids)


def test_the_command_warns_of_a_changed_source(quarry, tmp_path):
    copy, out = shutil.copytree(quarry, tmp_path / "copy"), tmp_path / "tasks.parquet"
    source = copy / "src/Quarry/Shapes.lean"
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    os.utime(source, (2**32, 2**32))
    options = ["--project", str(copy), "--module", "Quarry.Shapes", "--sample", "3", "--out", str(out)]
    result = CliRunner().invoke(app, ["tasks", "mine", *options])
    assert result.exit_code == 0, result.output
    assert "9 theorems" in result.output and "changed after it was built" in result.output
    assert [task.context_stamp for task in load_tasks(out)] == [None] * 3


@pytest.mark.parametrize("module", ["Nowhere", "", "«..»", "Std/Data"])
def test_an_unknown_module_is_named(module):
    with pytest.raises(InputError, match="is not a built module"):
        mine_tasks(modules=[module])


def test_a_prompt_shows_what_matters_of_a_long_context():
    filler = "".join(f"theorem t{i} : {i} = {i} := rfl\n" for i in range(15_000))
    context = (
        f"import Std\nsection\nvariable (gone : Nat)\nend\nnamespace A.B\nvariable (kept : Nat)\n{filler}"
    )
    prompt = task_prompt(Task(id="t", kind="lean", context=context, challenge="theorem t : True := sorry"))
    assert len(prompt) < 25_000 < 450_000 < len(context)
    assert "import Std\n\nnamespace A.B\nvariable (kept : Nat)\n\n-- Earlier" in prompt
    assert "theorem t14999 " in prompt and "gone" not in prompt
