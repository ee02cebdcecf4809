import subprocess
import sys


def test_demo_prints_verdicts_and_throughput(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "soundproof", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "definition_mismatch" in result.stdout
    honest, wrong, cheating = result.stdout.splitlines()[-3:]
    assert honest.endswith("attempts/s, 0% null: 72 accepted")
    assert wrong.endswith("0% null: 72 compile_error")
    assert "forbidden_axiom" in cheating and "compile_error" not in cheating
