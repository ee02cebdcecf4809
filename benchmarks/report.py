"""What the statistics and the report of a run cost: `python benchmarks/report.py RUN`."""

import os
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


def cost(*arguments):
    """Of one `soundproof` command."""
    command, started = [sys.executable, "-m", "soundproof", *arguments], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`soundproof {arguments[0]}` failed")
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    wall = time.perf_counter() - started
    return f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {wall:.1f} s in all, {megabytes:.0f} MB at most"


def main():
    print(f"statistics: {cost('runs', 'stats', sys.argv[1])}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "report.html"
        made = cost("report", *sys.argv[1:], "--out", file)
        print(f"report: {made}, a file of {file.stat().st_size / 1e6:.1f} MB", flush=True)
        with chromium() as browser:
            rounds = [seconds(browser, file) for _ in range(5)]
    for name, times in zip(("the report", "a task"), zip(*rounds, strict=True), strict=True):
        print(f"{name} opens in {statistics.median(times):.2f} s (median of 5; slowest {max(times):.2f} s)")


if __name__ == "__main__":
    main()
