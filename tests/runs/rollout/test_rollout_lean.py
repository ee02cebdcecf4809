"""Rollouts graded by real Lean."""

import json
import signal
import subprocess
import sys
import threading

import pytest
from scripted_judge import Reply, ScriptedJudge
from scripted_policy import choice, lean_task
from typer.testing import CliRunner

from soundproof import Budget, Engine, PartialCredit, Sampling, Server, Task, roll_out, write_values
from soundproof.cli import app
from soundproof.llm.response import as_it_stands
from soundproof.runs import Run, statistics
from soundproof.runs.rollout.folder import Folder

HOLE = "def answer : Nat := {}\ntheorem big : answer > 5 := {}\n"
STEP = "theorem secret_step (f : Nat → Nat) (h : ∀ n, f (n + 1) = f n) : ∀ n, f n = f 0 := sorry"
GOAL = "theorem far (f : Nat → Nat) (h : ∀ n, f (n + 1) = f n) (a b : Nat) : f a = f b := by\n  sorry\n"
HALF = """theorem step (f : Nat → Nat) (h : ∀ n, f (n + 1) = f n) : ∀ n, f n = f 0 := by
  intro n
  induction n with
  | zero => rfl
  | succ n ih => rw [h, ih]
"""


@pytest.fixture(scope="module")
def engine():
    with Engine([lean_task("goal", "∀ n : Nat, 0 + n = n", reference="HIDDEN")], workers=1) as engine:
        yield engine


@pytest.fixture(scope="module")
def partial():
    task = Task(id="far", kind="lean", challenge=GOAL, milestones=[{"statement": STEP}])
    with Engine([task], workers=1, credit=PartialCredit()) as engine:
        yield engine


def rewards(out):
    return [verdict.reward for verdict in Folder(out).verdicts()]


def test_repair_turns_get_leans_goals_and_resume_mid_sample(engine, tmp_path):
    script = {1: "intro n", 3: "intro n\nrfl", 5: "intro n\nomega"}
    with ScriptedJudge(lambda request: script[len(request.body["messages"])]) as policy:
        run = {"model": "m", "server": policy.url, "repair_turns": 5}
        assert roll_out(engine, tmp_path, budget=Budget(tokens=200), **run).over_budget == 1
        assert roll_out(engine, tmp_path, **run).passed == 1
    _, second, third = (request.body["messages"] for request in policy.requests)
    assert "⊢ 0 + n = n" in second[2]["content"] and "at line" not in second[0]["content"]
    assert third[:3] == second and third[3]["content"] == script[3] and "rfl" in third[4]["content"]
    assert "HIDDEN" not in policy.requests[-1].prompt
    assert rewards(tmp_path) == [0, 0, 1]


@pytest.mark.parametrize(
    ("prefill", "ending", "text"),
    [
        ("block", "\n\n```lean4\n", "theorem goal : ∀ n : Nat, 0 + n = n := by\n  omega\n```\nThat is all."),
        ("statement", "```lean4\ntheorem goal : ∀ n : Nat, 0 + n = n := by\n", "  intro n\n  omega"),
    ],
)
def test_a_completion_is_stored_as_it_is_graded(engine, tmp_path, prefill, ending, text):
    with ScriptedJudge(choice(text=text)) as policy:
        sampling = Sampling(api="completion", prefill=prefill)
        assert roll_out(engine, tmp_path, model="m", server=policy.url, sampling=sampling).passed == 1
    body = policy.requests[0].body
    assert body["prompt"].endswith(ending) and body["max_tokens"] == 2048
    (reply,) = Folder(tmp_path).replies()
    assert reply.proof == ending.lstrip() + text
    assert next(Folder(tmp_path).verdicts()).digest == engine.digest(as_it_stands(reply))


def test_thought_without_an_answer_earns_zero(engine, tmp_path):
    with ScriptedJudge(choice("length", message={"content": None, "reasoning_content": "omega"})) as policy:
        assert roll_out(engine, tmp_path, model="m", server=policy.url).failures == 0
    (reply,) = Folder(tmp_path).replies()
    assert (reply.proof, reply.reasoning, reply.cut_off, rewards(tmp_path)) == ("", "omega", True, [0])


@pytest.mark.parametrize(("allowed", "reward"), [(False, 0), (True, 0.5)])
def test_a_cut_off_reply_earns_no_milestone(partial, tmp_path, allowed, reward):
    with ScriptedJudge(Reply(HALF + GOAL, finish_reason="length")) as policy:
        roll_out(partial, tmp_path, model="m", server=policy.url, credit_cut_off=allowed)
    assert rewards(tmp_path) == [reward]


def test_repair_says_nothing_of_milestones(partial, tmp_path):
    with ScriptedJudge(HALF + GOAL) as policy:
        roll_out(partial, tmp_path, model="m", server=policy.url, repair_turns=1)
    told = policy.requests[1].body["messages"][-1]["content"]
    assert rewards(tmp_path) == [0.5, 0.5] and "not accepted (sorry)" in told
    assert "secret_step" not in told and "milestone" not in told.lower()


def test_a_wrong_hidden_answer_gets_no_second_guess(tmp_path):
    constraint = {"answer": {"literal": True, "expected": "77"}}
    challenge = HOLE.format("sorry", "sorry")
    task = Task(
        id="t", kind="lean", challenge=challenge, definition_names=["answer"], hole_constraints=constraint
    )
    with Engine([task], workers=1) as engine, ScriptedJudge(HOLE.format(6, "by decide")) as policy:
        for _ in range(2):
            roll_out(engine, tmp_path, model="m", server=policy.url, repair_turns=3)
    assert len(policy.requests) == 1 and rewards(tmp_path) == [0]


def soundproof(*words):
    command = [sys.executable, "-m", "soundproof", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_killed_run_resumes(tmp_path, how, status):
    tasks, out, stalled = tmp_path / "tasks.jsonl", tmp_path / "run", threading.Event()
    write_values(tasks, [lean_task("easy"), lean_task("wrong", "1 + 1 = 3")])

    def reply(request):
        if len(policy.requests) == 4:
            stalled.set()
            return Reply("decide", delay=600)
        return "decide"

    with ScriptedJudge(reply) as policy:
        command = "rollout", tasks, "--model", "m", "--base-url", policy.url, "-n", 3, "--out", out
        with soundproof(*command, "--concurrency", 1, "--seed", 0) as first:
            while not stalled.wait(0.1):
                assert first.poll() is None, first.stderr.read()
            first.send_signal(how)
            said = first.communicate()[1]
        assert first.returncode == status and "Traceback" not in said
        assert how == signal.SIGKILL or said.endswith("Run the same command to resume.\n")
        kept = (out / "attempts.jsonl").read_bytes()
        assert kept.count(b"\n") == 3
        for name in ("attempts.jsonl", "verdicts.jsonl", "failures.jsonl"):
            with (out / name).open("ab") as file:
                file.write(b'{"format": 1, "task_id": "ea')
        second = soundproof(*command, "--seed", 0)
        summary, progress = second.communicate()
    assert second.returncode == 0, progress
    seeds = [request.body["seed"] for request in policy.requests]
    assert len(seeds) == 7 and len(set(seeds)) == 6 and seeds.count(seeds[3]) == 2
    assert (out / "attempts.jsonl").read_bytes().startswith(kept)
    assert sorted(rewards(out)) == [0, 0, 0, 1, 1, 1]
    assert "3 of 6 graded samples passed" in summary
    assert "6/6 samples, 50.0% pass" in progress and "/s, 0:00:00 left" in progress
    assert json.loads((out / "run.json").read_text())["versions"]["lean"]
    assert "pass@3" in summary
    page = tmp_path / "report.html"
    reported = CliRunner().invoke(app, ["report", str(out), "--out", str(page), "--json"])
    (figures,) = json.loads(reported.stdout)["runs"]
    assert (figures["attempts"], figures["mean_reward"]["value"], figures["lost_samples"]) == (6, 0.5, 0)
    assert "1 + 1 = 3" in page.read_text()


def test_empty_replies_and_repairs_that_end_early_stay_in_the_pass_rate(engine, tmp_path):
    overflow = Reply("This model's maximum context length is 4096 tokens.", status=400)
    first, repairs = iter(["omega", "", "intro n", "rfl"]), {"(no answer)": "", "intro n": overflow}

    def reply(request):
        _, *later = request.body["messages"]
        return repairs.get(later[0]["content"], Reply("down", status=500)) if later else next(first)

    with ScriptedJudge(reply) as policy:
        server = Server(base_url=policy.url, retries=0)
        tally = roll_out(engine, tmp_path, model="m", server=server, n=4, repair_turns=1)
    assert (tally.passed, tally.graded, tally.done, tally.too_long, tally.failures) == (1, 4, 4, 1, 1)
    assert statistics(Run(tmp_path))["mean_reward"]["value"] == 0.25
