"""The server under load, and with a large task file: python benchmarks/serve.py"""

import argparse
import asyncio
import multiprocessing
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from scripted_judge import Reply, ScriptedJudge
from serving import Server, write_tasks

WORDS = "let prove that the triangle integer $n$ points for award deduct if $a_i$ ≤ – circle lemma".split()  # noqa: SIM905


def rows(count):
    """Rows of FineProofs-RL's size. The signs outside Latin-1 double what Python keeps of each text."""
    chance = random.Random(0)
    for number in range(count):
        problem, rubric = (" ".join(chance.choices(WORDS, k=size // 4))[:size] for size in (300, 2500))
        yield {"id": str(number), "kind": "informal", "problem": problem, "rubric": rubric, "source": "aops"}


async def episodes(server, count, ideal):
    """Two rounds, each timed from its first request to the end of its last episode."""
    async with server.environment() as environment:

        async def play(index):
            async with environment.session(split="train", index=index) as session:
                await session.get_prompt()
                return (await session.call_tool("submit_proof", {"proof": f"Proof {index}. " * 400})).reward

        for name in ("cold", "warm"):
            cpu, own = server.metric("process_cpu_seconds_total"), time.process_time()
            began = time.monotonic()
            rewards = await asyncio.gather(*map(play, range(count)), return_exceptions=True)
            seconds, own = time.monotonic() - began, time.process_time() - own
            cpu = server.metric("process_cpu_seconds_total") - cpu
            print(
                f"{count} episodes, {name}: {seconds:.2f} s, {seconds / ideal:.2f}x the ideal, "
                f"{count - rewards.count(5 / 7)} lost; CPU: server {cpu:.2f} s, client {own:.2f} s"
            )


def peak_mb(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=256)
    parser.add_argument("--judge-seconds", type=float, default=10)
    parser.add_argument("--rows", type=int, default=52_270)
    given = parser.parse_args()
    reply = Reply("Partly right.\nScore: 5", delay=given.judge_seconds)
    judge = ScriptedJudge(reply)
    # In this process, its threads would take turns with the client.
    multiprocessing.get_context("fork").Process(target=judge.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--judge-base-url", judge.url, "--judge-no-key")
        with Server(write_tasks(folder, rows(given.episodes)), *flags) as server:
            asyncio.run(episodes(server, given.episodes, given.judge_seconds))
        table, parquet = list(rows(given.rows)), Path(folder) / "tasks.parquet"
        pq.write_table(pa.Table.from_pylist(table), parquet)
        for path in write_tasks(folder, table), parquet:
            began = time.monotonic()
            with Server(path, *flags) as server:
                assert server.http.get("/v1/tasks", params={"limit": 1}).json()["total"] == given.rows
                seconds, started = time.monotonic() - began, peak_mb(server)
                cpu = server.metric("process_cpu_seconds_total")
                listed = server.http.post("/soundproof/tasks", json={"split": "train"}).json()["tasks"]
                assert len(listed) == given.rows
                print(
                    f"{given.rows:,} rows, {path.suffix}: answers in {seconds:.2f} s (CPU {cpu:.2f}), "
                    f"peak {started:.0f} MB, {peak_mb(server):.0f} MB after listing all"
                )


if __name__ == "__main__":
    main()
