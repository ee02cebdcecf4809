"""How long the report of a run takes to make and to open: `python benchmarks/report.py RUN`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from browser import chromium

PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def seconds(browser, file):
    """From navigation to the painted task list, and from a click to the painted attempt, in a new profile."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("#task-list tbody tr")
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.click("#task-list tbody tr")
        page.wait_for_selector(".attempt")
        page.evaluate(PAINTED)
        return opened - started, time.perf_counter() - opened


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "report.html"
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "soundproof", "report", *sys.argv[1:], "--out", file], check=True
        )
        print(f"made in {time.perf_counter() - started:.1f} s, {file.stat().st_size / 1e6:.1f} MB")
        with chromium() as browser:
            rounds = [seconds(browser, file) for _ in range(5)]
    for name, times in zip(("the report", "a task"), zip(*rounds, strict=True), strict=True):
        print(f"{name} opens in {statistics.median(times):.2f} s (median of 5; slowest {max(times):.2f} s)")


if __name__ == "__main__":
    main()
