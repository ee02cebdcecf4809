"""Templates and prefills."""

import pytest
from scripted_policy import lean_task

from soundproof import InputError, Sampling, Task
from soundproof.runs.rollout.folder import Reply
from soundproof.runs.rollout.prompts import Prompts


def ask(task, *history, **sampling):
    return Prompts(Sampling(**sampling), [task], lambda _: "DEFAULT").question(task, *history)


def test_a_tasks_text_is_not_read_as_a_template():
    task = Task(id="t", kind="informal", problem=r"{{id}} {{rubric}} \1 {x}", rubric="HIDDEN")
    (message,) = ask(task, template="{{ id }}: {{statement}} {y}").fields["messages"]
    assert message["content"] == r"t: {{id}} {{rubric}} \1 {x} {y}"


@pytest.mark.parametrize("field", ["{{reference}}", "{{rubric}}", "{{task.metadata}}"])
def test_a_template_reaches_no_hidden_field(field):
    with pytest.raises(InputError, match="can hold only"):
        ask(lean_task("t"), template="{{prompt}}" + field)


def test_a_template_must_show_the_task():
    with pytest.raises(InputError, match="double braces"):
        ask(lean_task("t"), template="Prove {statement}")


@pytest.mark.parametrize(
    ("challenge", "opening"),
    [
        ("-- no sorry\r\ntheorem t : True := sorry", "-- no sorry\ntheorem t : True := by\n"),
        ("theorem t : True := by sorry\ntheorem u : True := sorry", ""),
        ("theorem t : True ∧ True := ⟨trivial, sorry⟩", ""),
    ],
)
def test_a_statement_is_prefilled_only_up_to_its_one_proof(challenge, opening):
    task = Task(id="t", kind="lean", challenge=challenge)
    assert ask(task, api="completion", prefill="statement").opening == "```lean4\n" + opening


def test_a_completion_opens_its_block_once_and_again_for_a_repair():
    start = "```lean4\ntheorem t : 1 + 1 = 2 := by\n"
    sampling = {"api": "completion", "prefill": "statement", "template": "Go on:\n\n```lean4\n"}
    assert ask(lean_task("t"), **sampling).fields["prompt"] == f"Go on:\n\n{start}"
    earlier = [Reply(task_id="t", attempt_id="t/0/0", proof=f"{start}  simp")]
    prompt = ask(lean_task("t"), earlier, "ERROR", **sampling).fields["prompt"]
    assert prompt == f"Go on:\n\n{start}  simp\n```\n\nERROR\n\n{start}"
