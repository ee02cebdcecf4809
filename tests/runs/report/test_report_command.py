"""What the command prints, holds back and refuses."""

import json

from fake_engine import write_jsonl
from reported import grade_output, graded, informal, lean, mixed_run, run_folder


def test_the_summary_in_the_terminal_and_as_json(report, tmp_path):
    run = mixed_run(tmp_path / "run")
    assert "0.500" in report(run).stdout
    summary = json.loads(report(run, run, "--json").stdout)
    assert [round(each["value"], 3) for each in summary["runs"][0]["pass_at_k"]] == [0.5, 0.667]
    assert summary["comparison"]["mean_reward"]["value"] == 0


def test_hidden_text_appears_only_on_request(report, tmp_path):
    hole = {"definition_names": ["a"], "hole_constraints": {"a": {"expected": "ANSWER"}}}
    tasks = [informal("p"), lean("t", reference="REFERENCE", metadata={"solution": "METADATA"}, **hole)]
    run = run_folder(tmp_path / "run", tasks, [graded("p", "x", digest="d"), graded("t", "y")])
    rows = [{"digest": "d", "analysis": "ANALYSIS"}, {"digest": "d", "analysis": "CONTROL", "control": True}]
    log = write_jsonl(tmp_path / "judge.jsonl", [*rows, '{"digest": "d", "anal'])

    def held(*options):
        page = report(run, *options).file.read_text()
        return [w for w in ("RUBRIC", "REFERENCE", "ANSWER", "METADATA", "ANALYSIS", "CONTROL") if w in page]

    assert held() == []
    assert held("--show-hidden") == ["RUBRIC", "REFERENCE", "ANSWER"]
    assert held("--judge-log", log) == ["ANALYSIS"]


def test_a_sample_is_stated_and_keeps_the_rare_outcomes(report, tmp_path):
    pairs = [graded("t", "COMMON", "rejected", "compile_error")] * 50
    pairs += [graded("t", "CHEAT", "rejected", "sorry"), graded("t", "RARE"), graded("u", "OTHER")]
    result = report(*grade_output(tmp_path, [lean("t"), lean("u")], pairs), "--max-attempts", 4)
    page = result.file.read_text()
    assert [page.count(word) for word in ("COMMON", "CHEAT", "RARE", "OTHER")] == [1, 1, 1, 1]
    assert "4 of the 53 attempts" in page
    assert "4 of the 53 attempts" in result.stderr


def test_bad_input_is_named_and_nothing_is_written(report, tmp_path):
    verdicts, _, tasks, _, _ = grade_output(tmp_path, [lean("t")], [graded("t", "x")])
    others = write_jsonl(tmp_path / "others.jsonl", [{"task_id": "u", "proof": "y"}])
    for arguments, cause in [
        ([tmp_path], "not a run folder"),
        ([tmp_path / "absent.jsonl"], "absent.jsonl"),
        ([tasks], "holds no verdicts"),
        ([verdicts, "--out", verdicts], ".html"),
        ([verdicts, "--attempts", others], "not the file that was graded"),
        ([verdicts, "--judge-log", others], "not a judge's log"),
    ]:
        result = report(*arguments, status=2)
        assert cause in result.stderr
        assert not result.file.exists()
