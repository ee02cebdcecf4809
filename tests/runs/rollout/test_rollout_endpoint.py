"""Rollouts of prose, with one scripted server as the policy and another as the judge."""

import itertools
import socket

import pytest
from scripted_judge import Reply, ScriptedJudge
from scripted_policy import choice, prose_task
from typer.testing import CliRunner

from soundproof import Budget, Engine, InputError, Judge, Sampling, Server, SetupError, roll_out, write_values
from soundproof.cli import app
from soundproof.credit import PartialCredit
from soundproof.runs.rollout.folder import Folder, RunInfo, Settings
from soundproof.runs.rollout.writer import differences

PROOF = "By induction on n, the claim holds at 0 and passes from n to n + 1."


class Rig:
    def __init__(self, out, policy, judge):
        self.out, self.policy, self.judge, self.folder = out, policy, judge, Folder(out)

    def run(self, tasks="ab", server=(), grader=(), **settings):
        judge = Judge(base_url=self.judge.url, api_key="judge-key", retries=0, attempts=1, **dict(grader))
        server = Server(**{"base_url": self.policy.url, "retries": 0, **dict(server)})
        with Engine(map(prose_task, tasks), judge=judge) as engine:
            return roll_out(engine, self.out, server=server, **{"model": "m", **settings})

    def command(self, *words):
        write_values(tasks := self.out.with_name("prose.jsonl"), [prose_task("a")])
        ours = [tasks, "--model", "m", "--base-url", self.policy.url, "--out", self.out]
        judging = ["--judge-base-url", self.judge.url, "--judge-no-key"]
        return CliRunner().invoke(app, ["rollout", *map(str, [*ours, *judging, *words])])

    def text(self):
        return "".join(path.read_text() for path in self.out.iterdir())


@pytest.fixture
def rig(tmp_path):
    with ScriptedJudge(PROOF) as policy, ScriptedJudge() as judge:
        yield Rig(tmp_path / "run", policy, judge)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (Reply("too long", status=400), "HTTP 400 (too long)"),
        (Reply(body=b"<html>"), "other than a completion"),
        (Reply(body=b'{"choices": []}'), "other than a completion"),
        (Reply(PROOF, finish_reason="insufficient_system_resource"), "gave up"),
        (Reply(PROOF, delay=600), "did not answer within"),
    ],
)
def test_a_bad_reply_costs_one_sample_until_a_resume(rig, bad, cause):
    rig.policy.reply = lambda request: bad if "lemma a" in request.prompt else PROOF
    tally = stalled_after_a_success(rig) if bad.delay else rig.run()
    assert (tally.graded, tally.failures, tally.nulls) == (1, 1, 0)
    (failure,) = rig.folder.failures()
    assert failure.task_id == "a" and cause in failure.cause
    rig.policy.reply, asked = PROOF, len(rig.policy.requests)
    assert rig.run().passed == 2
    assert (len(rig.policy.requests) - asked, len(rig.judge.requests)) == (1, 2)


def test_an_empty_reply_earns_zero(rig):
    rig.policy.reply = lambda request: " \n" if "lemma a" in request.prompt else PROOF
    tally = rig.run()
    assert (tally.passed, tally.graded, tally.failures) == (1, 2, 0)


def stalled_after_a_success(rig):
    """The good sample is not raced against the short deadline."""
    rig.run("ba", server={"concurrency": 1}, budget=Budget(tokens=1))
    return rig.run(server={"deadline": 0.1})


def test_nulls_are_judged_again_but_not_sampled_again(rig):
    rig.judge.reply = Reply(status=503)
    assert rig.run().nulls == 2
    rig.judge.reply = "Score: 7"
    assert rig.run().passed == 2
    assert len(rig.policy.requests) == 2
    assert [verdict.reward for verdict in rig.folder.verdicts()] == [None, None, 1, 1]


def test_a_larger_n_extends_and_other_changes_are_refused(rig):
    rig.run(n=2)
    assert rig.run(n=3).passed == 6 == len(rig.policy.requests) == len(rig.judge.requests)
    before = rig.text()
    for change, cause in [
        ({"n": 2}, "n was 3 and is now 2"),
        ({"model": "other"}, "model was 'm'"),
        ({"sampling": Sampling(temperature=1)}, "temperature was unset"),
        ({"tasks": "abc"}, "task 'c' is new"),
        ({"tasks": "a"}, "task 'b' is gone"),
    ]:
        with pytest.raises(InputError, match=cause):
            rig.run(**{"n": 3, **change})
    assert rig.text() == before


def test_stale_verdicts_are_made_again_from_the_stored_replies(rig):
    prices = {"input_price": 1e4, "output_price": 0}
    assert rig.run(grader=prices).passed == 2
    rig.judge.reply = "Score: 0"
    tally = rig.run(grader=prices | {"model": "other"})
    assert (tally.stale, tally.graded, tally.passed, tally.cost) == (2, 2, 0, 4)
    assert [verdict.reward for verdict in rig.folder.verdicts()] == [0, 0]
    assert rig.folder.info().settings.judge.judges[0].model == "other"
    assert rig.run().passed == 2
    assert (len(rig.policy.requests), len(rig.judge.requests)) == (2, 4)


def test_a_change_of_credit_names_the_setting():
    def changes(*credits):
        return differences(*(RunInfo(settings=Settings(model="m", credit=each)) for each in credits))

    assert changes("strict", PartialCredit()) == ["credit was 'strict' and is now 'partial'"]
    assert changes(PartialCredit(), PartialCredit(cap=0.5)) == []
    assert changes(PartialCredit(cap=0.2), PartialCredit(cap=0.3)) == ["credit_cap was 0.2 and is now 0.3"]
    shown = PartialCredit(show_milestones=True)
    assert changes(PartialCredit(), shown) == ["show_milestones was unset and is now True"]


def test_a_budget_holds_across_resumes(rig):
    for _ in range(2):
        tally = rig.run(n=20, budget=Budget(tokens=550))
        assert (tally.tokens, tally.over_budget, len(rig.policy.requests)) == (550, 35, 5)
    assert rig.run(n=20, budget=Budget(tokens=660)).graded == 6


def test_a_cost_budget_counts_the_judge_and_needs_prices(rig):
    prices = {"input_price": 1e4, "output_price": 0}
    assert rig.run(server=prices, grader=prices).cost == 4
    assert rig.run(n=5, server=prices, grader=prices, budget=Budget(cost=4)).over_budget == 8
    with pytest.raises(InputError, match="needs --prices"):
        rig.run(n=5, server={"concurrency": 1}, budget=Budget(cost=9))
    assert len(list(rig.folder.replies())) == 3


def test_stop_at_success(rig):
    calls = itertools.count()
    rig.judge.reply = lambda r: f"Score: {7 if 'lemma a' in r.prompt and next(calls) == 1 else 0}"
    for _ in range(2):
        tally = rig.run(n=4, stop_at_success=True, repair_turns=2)
        assert (tally.graded, tally.passed, tally.skipped, len(rig.policy.requests)) == (6, 1, 2, 6)


@pytest.mark.parametrize(("score", "allowed", "reward"), [(3, False, 0), (3, True, 3 / 7), (7, False, 1)])
def test_cut_off_prose_earns_no_partial_score(rig, score, allowed, reward):
    rig.policy.reply, rig.judge.reply = (
        Reply(f"Hm.</think>{PROOF}", finish_reason="length"),
        f"Score: {score}",
    )
    rig.run("a", credit_cut_off=allowed)
    assert next(rig.folder.replies()).cut_off and next(rig.folder.verdicts()).reward == reward


@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        (Reply(PROOF, finish_reason="length"), 0),
        (Reply(PROOF, finish_reason="repetition"), 0),
        (choice("length", message={"content": PROOF, "reasoning": "Hm."}), 1),
        (choice("stop", message={"content": None, "reasoning_content": PROOF}), 1),
    ],
)
def test_how_a_reply_ended_tells_reasoning_from_an_answer(rig, reply, reward):
    rig.policy.reply = reply
    rig.run("a")
    assert (next(rig.folder.verdicts()).reward, len(rig.judge.requests)) == (reward, reward)


def test_reasoning_is_kept_and_not_judged(rig):
    rig.policy.reply = choice(message={"content": PROOF, "reasoning": "MUSING"})
    rig.run("a")
    assert next(rig.folder.replies()).reasoning == "MUSING" and "MUSING" not in rig.judge.requests[0].prompt


@pytest.mark.parametrize(("status", "cause"), [(401, "no key was sent"), (404, "check the model's name")])
def test_a_wrong_key_or_model_stops_at_once_and_can_be_mended(rig, status, cause):
    rig.policy.reply = Reply("no", status=status)
    with pytest.raises(InputError, match=cause):
        rig.run(n=100, model="misspelt", server={"concurrency": 1})
    assert len(rig.policy.requests) <= 2
    rig.policy.reply = PROOF
    assert rig.run().passed == 2


def test_a_wrong_url_is_named(rig):
    with socket.socket() as deaf, pytest.raises(InputError, match="unreachable"):
        deaf.bind(("127.0.0.1", 0))
        rig.run(server={"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"})


def test_an_endpoint_that_goes_down_stops_the_run_and_hopeless_samples_do_not(rig):
    rig.policy.reply = lambda _: PROOF if len(rig.policy.requests) == 1 else Reply("down", status=503)
    with pytest.raises(SetupError, match=r"16 requests in a row failed.*HTTP 503"):
        rig.run(n=10, server={"concurrency": 1})
    assert rig.run(n=10, server={"concurrency": 1}).failures == 19


def test_a_key_goes_only_to_its_host_and_is_never_stored(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET")
    rig.run("a")
    monkeypatch.setenv("OPENAI_BASE_URL", rig.policy.url)
    rig.policy.reply = Reply("bad request from sk-SECRET", status=400)
    tally = rig.run("a", n=2)
    assert [r.headers["Authorization"] for r in rig.policy.requests] == [None, "Bearer sk-SECRET"]
    assert "SECRET" not in rig.text() + tally.last_failure and "judge-key" not in rig.text()


def test_two_runs_cannot_share_a_folder(rig):
    refusals = []

    def meanwhile(_):
        with pytest.raises(InputError, match="another run is writing") as refusal:
            rig.run("a")
        refusals.append(refusal)
        return PROOF

    rig.policy.reply = meanwhile
    assert rig.run("a").passed == len(refusals) == 1


def test_a_users_files_are_not_taken_for_a_run(rig):
    write_values(rig.out / "tasks.jsonl", [prose_task("mine")])
    with pytest.raises(InputError, match="is not a run folder"):
        rig.run()
    assert "mine" in rig.text()


def test_a_template_file_reads_the_same_however_it_is_saved(rig, tmp_path):
    (template := tmp_path / "prompt.txt").write_bytes("Soit {x} ∈ ℕ.\r\n{{statement}}".encode("utf-16"))
    assert rig.command("--template", template).exit_code == 0
    assert rig.policy.requests[0].prompt == "Soit {x} ∈ ℕ.\nProve lemma a."


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--top-p", "2"], "--top-p"),
        (["--base-url", "localhost:8000"], "--base-url"),
        (["--budget-cost", "0"], "--budget-cost"),
        (["--prices", "a,b"], "--prices"),
        (["--key-env", "sk-itself"], "not the key itself"),
        (["--extra-body", '{"n": 4}'], "cannot set `n`"),
        (["--prefill", "block"], "--api completion"),
    ],
)
def test_bad_options_are_named(rig, words, cause):
    result = rig.command(*words)
    assert result.exit_code == 2 and cause in result.stderr and not rig.out.exists()


def test_a_settings_file_gives_any_option_and_the_command_line_comes_first(rig, tmp_path):
    write_values(tasks := tmp_path / "prose.jsonl", [prose_task("a")])
    text = f"""
        tasks = '{tasks}'
        out = '{rig.out}'
        model = "filed"
        base_url = "{rig.policy.url}"
        n = 3
        temperature = 0.5
        prices = [1e4, 0]
        extra-body = {{top_k = 20}}

        [judge]
        base-url = "{rig.judge.url}"
        no-key = true
        model = ["one", "two"]
        """
    (settings := tmp_path / "run.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    result = CliRunner().invoke(app, ["rollout", "-n", "1", "--settings", str(settings)])
    assert result.exit_code == 0, result.output
    (request,) = rig.policy.requests
    assert [request.body[name] for name in ("model", "temperature", "top_k")] == ["filed", 0.5, 20]
    assert {request.body["model"] for request in rig.judge.requests} == {"one", "two"}
    assert next(rig.folder.replies()).usage.cost == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n: 4", "is not valid TOML"),
        ("temprature = 1", "did you mean `temperature`?"),
        ("[judge]\nmodle = 'x'", "did you mean `judge-model`?"),
        ("settings = 'other.toml'", "is not an option"),
        ("n = 1.5", "`n`: "),
        ("n = 0", "`n`: "),
        ("n = true", "`n` takes a value"),
        ("system = ['a', 'b']", "takes one value"),
        ("no-sandbox = 'false'", "must be true or false"),
        ("top-p = 1\ntop_p = 0.5", "given twice"),
    ],
)
def test_a_bad_settings_file_is_refused_before_any_work(rig, tmp_path, text, cause):
    (settings := tmp_path / "run.toml").write_text(text)
    result = rig.command("--settings", settings)
    assert result.exit_code == 2 and str(settings) in result.stderr and cause in result.stderr
    assert not rig.out.exists() and not rig.policy.requests


def test_an_aborted_reply_is_asked_for_again_and_a_lost_one_fails_the_command(rig):
    replies = itertools.cycle([Reply(PROOF, finish_reason="abort"), PROOF])
    rig.policy.reply = lambda request: next(replies)
    assert rig.command("-n", 2, "--concurrency", 1, "--retries", 0).exit_code == 3
    assert rig.command("-n", 2).exit_code == 0


def test_a_regrade_keeps_the_judge_and_never_guesses_its_url(rig, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("CHAT_BASE_URL", raising=False)
    rig.command("--judge-model", "mine", "--judge-effort", "none", "--judge-samples", 2)
    command = ["runs", "regrade", str(rig.out), "--out", str(rig.out.with_name("new")), "--judge-no-key"]
    assert "--judge-base-url" in CliRunner().invoke(app, command).stderr
    again = CliRunner().invoke(app, [*command, "--judge-base-url", rig.judge.url])
    assert "Settings: the same" in again.stdout
    once = CliRunner().invoke(app, [*command, "--judge-base-url", rig.judge.url, "--judge-samples", "1"])
    assert "Settings: judge_samples was 2 and is now 1\n" in once.stdout
    assert [each.body["model"] for each in rig.judge.requests] == ["mine"] * 5
