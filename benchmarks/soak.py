"""A server under hostile attempts, signals, forks, overload and SIGTERM: python benchmarks/soak.py

The method is in docs/reliability.md. The exit status is 1 if anything fails.
"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from lean_rig import descendants, is_running
from serving import Server, events, eventually, result, write_tasks
from soak_attempts import HEADERS, Cases, tasks
from soak_processes import Killer, census

from soundproof import Attempt, Client, Engine, load_tasks

ROUNDS, CLIENTS, LARGEST_BATCH = 10, 4, 16
FORKS, FORKED_SHARE = 4, 0.02
EPISODE_SHARE, TURNS = 0.1, 3
PATIENCE = 300
CORES = len(os.sched_getaffinity(0))
# It ends with the process that started it, however that ends.
BUSY_LOOP = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"


class Answer(NamedTuple):
    status: str
    reason: str | None
    text: str


class Ledger:
    """Every answer that came for each attempt."""

    def __init__(self):
        self.sent, self.answers = {}, defaultdict(list)

    def grade(self, http, cases):
        self.sent |= {case.id: case for case in cases}
        rows = [{"task_id": case.task_id, "attempt_id": case.id, "proof": case.proof} for case in cases]
        for each in http.post("/v1/grade", json={"attempts": rows}).raise_for_status().json()["verdicts"]:
            self.answers[each["attempt_id"]].append(Answer(each["status"], each["reason"], each["message"]))

    def grade_in_forks(self, grader, cases):
        """Warms `grader`, and grades in several forks of this process while it goes on grading itself."""
        self.sent |= {case.id: case for case in cases}
        first, *attempts = (Attempt(task_id=c.task_id, attempt_id=c.id, proof=c.proof) for c in cases)
        verdicts, context = [grader.grade(first)], multiprocessing.get_context("fork")
        own, results = [*map(grader.submit, attempts[FORKS :: FORKS + 1])], context.SimpleQueue()

        def child(number):
            results.put(grader.grade_many(attempts[number :: FORKS + 1]))

        children = [context.Process(target=child, args=(number,)) for number in range(FORKS)]
        for each in children:
            each.start()
        verdicts += [verdict for _ in children for verdict in results.get()] + [each.result() for each in own]
        for each in children:
            each.join()
        for each in verdicts:
            self.answers[each.attempt_id].append(Answer(each.status, each.reason, each.message))

    def play(self, http, cases):
        """An episode: checks, and the last attempt as its submission."""
        self.sent |= {case.id: case for case in cases}
        post = partial(http.post, headers={"X-Session-ID": uuid.uuid4().hex})
        post("/create", json={"task_spec": {"id": cases[0].task_id}}).raise_for_status()
        for case in cases:
            call = {"name": "submit_proof" if case is cases[-1] else "check", "input": {"proof": case.proof}}
            response = post("/call", json=call).raise_for_status()
            for name, data in events(response.text):
                if name == "error":
                    self.answers[case.id].append(Answer("error", None, data))
                elif name == "end":
                    output = result(response)["output"]
                    status, reason = output["metadata"]["status"], output["metadata"]["reason"]
                    self.answers[case.id].append(Answer(status, reason, output["blocks"][0]["text"]))
        post("/delete").raise_for_status()

    def faults(self):
        found = {"lost": [], "doubled": [], "wrong": [], "null": []}
        found["doubled"] += [f"{name}, which was never sent" for name in self.answers.keys() - self.sent]
        for case in self.sent.values():
            answers, due = self.answers[case.id], ("rejected" if case.reason else "accepted", case.reason)
            told = f"{case.id} ({case.kind}, {case.task_id}): {answers}"
            if len(answers) != 1:
                found["doubled" if answers else "lost"].append(told)
            elif answers[0].status == "error":
                found["null"].append(told)
            elif answers[0][:2] != due or case.saying not in answers[0].text:
                found["wrong"].append(told)
        return found


class Soak:
    def __init__(self, options, folder):
        self.options, self.failures = options, []
        self.cases, self.chance = Cases(options.seed), random.Random(options.seed)
        self.tasks, self.scratch = write_tasks(folder, tasks()), folder / "scratch"
        self.scratch.mkdir()

    def require(self, holds, failure):
        if not holds:
            self.failures.append(failure)
            print(f"FAILED: {failure}")

    @contextmanager
    def serving(self, workers):
        with Server(
            self.tasks, "--workers", workers, "--drain", PATIENCE, TMPDIR=str(self.scratch)
        ) as server:
            yield server
            self.require("Traceback" not in server.log(), f"the server's log has:\n{server.log()[-3000:]}")

    def send(self, server, jobs, clients=CLIENTS):
        """Each job is a method of a ledger and its attempts. No request is ever sent again."""
        jobs = iter(jobs)

        def client(number):
            settings = {"headers": {"X-Client-ID": str(number)}, "timeout": PATIENCE, "trust_env": False}
            with httpx2.Client(base_url=server.url, verify=False, **settings) as http:
                for job, cases in jobs:
                    try:
                        job(http, cases)
                    except httpx2.HTTPError as error:
                        self.require(False, f"a request ended in {error!r}")

        with ThreadPoolExecutor(clients) as threads:
            list(threads.map(client, range(clients)))

    def batches(self, ledger, cases):
        jobs, left = [], list(cases)
        while left:
            size = self.chance.randint(1, LARGEST_BATCH)
            jobs.append((ledger.grade, left[:size]))
            del left[:size]
        return jobs

    def account(self, title, ledger):
        faults, hostile = ledger.faults(), sum(case.hostile for case in ledger.sent.values())
        counts = ", ".join(f"{len(found)} {name}" for name, found in faults.items())
        print(f"{title}: {len(ledger.sent):,} attempts, {hostile:,} hostile; {counts}")
        for name, found in faults.items():
            self.require(not found, "\n  ".join([f"{title}: {name}", *(each[:400] for each in found[:10])]))

    def endure(self):
        """Rounds of attempts and kills, with a census after each. Gives the attempts."""
        ledger, probes, history, workers = Ledger(), Ledger(), [], self.options.workers
        with self.serving(workers) as server:
            killer = Killer(server.process.pid, self.options.kill_every, self.options.seed)
            began, turns = time.monotonic(), 0
            for number in range(1, ROUNDS + 1):
                count = self.options.attempts * number // ROUNDS - len(ledger.sent)
                episodes = int(count * EPISODE_SHARE / TURNS)
                turns += TURNS * episodes
                jobs = [(ledger.play, self.cases.episode(TURNS)) for _ in range(episodes)]
                jobs += self.batches(ledger, self.cases.singles(count - TURNS * episodes))
                self.chance.shuffle(jobs)
                with killer.at_work():
                    self.send(server, jobs)
                # Whatever the last kills took is put back, so that each census sees a whole pool.
                self.send(server, [(probes.grade, self.cases.warm_up(2 * workers))], 1)
                history.append(census(server.process.pid, self.scratch))
                held = ", ".join(f"{value} {name}" for name, value in history[-1].items())
                print(f"{len(ledger.sent):>7,} after {time.monotonic() - began:4.0f} s: {held}")
            kills = ", ".join(f"{role} {count}" for role, count in killer.killed.most_common())
            print(f"Faults: {kills or 'none'}. In episodes: {turns:,} attempts.")
            self.require(killer.killed or not self.options.kill_every, "nothing was killed")
            self.account("Under kills", ledger)
            self.account("Between rounds", probes)
            made, sent = server.metric("soundproof_verdicts_total"), len(ledger.sent) + len(probes.sent)
            self.require(made == sent, f"the server made {made:g} verdicts for {sent} attempts")
            self.compare(history)
            self.fork(server, killer)
            self.terminate(server)
        return list(ledger.sent.values())

    def fork(self, server, killer):
        count = max(int(self.options.attempts * FORKED_SHARE), 2 * FORKS)
        for title, grader in (
            ("an engine", Engine(load_tasks(self.tasks), workers=1)),
            ("a client", Client(server.url)),
        ):
            with grader, killer.at_work():
                (ledger := Ledger()).grade_in_forks(grader, self.cases.singles(count))
            self.account(f"In {FORKS} forks of {title}", ledger)

    def compare(self, history):
        """How many judges are idle is chance, and so is how many ended forks await their parent's next."""
        judges = HEADERS * self.options.workers
        slack = {"server MB": 8, "workers MB": 32 * judges, "descriptors": 5 * judges, "scratch kB": 0}
        slack["zombies"] = 2 * judges + CLIENTS
        for name in history[0]:
            early, late = (statistics.median(c[name] for c in part) for part in (history[1:4], history[-3:]))
            print(f"  {name:<16} early {early:>5}, late {late:>5}")
            self.require(late <= early + slack.get(name, judges), f"{name} grew from {early} to {late}")

    def overload(self, earlier):
        hostile, honest = ([case for case in earlier if case.hostile == kind] for kind in (True, False))
        size = min(len(earlier) // 10, 300)
        sample = self.chance.sample(hostile, min(len(hostile), size // 5))
        sample += self.chance.sample(honest, size - len(sample))
        self.chance.shuffle(sample)
        workers, loops, ledger = 4 * CORES, 2 * CORES, Ledger()
        with self.serving(workers) as server:
            with ExitStack() as running:
                for _ in range(loops):
                    command = [sys.executable, "-c", BUSY_LOOP, str(os.getpid())]
                    running.callback(running.enter_context(subprocess.Popen(command)).kill)
                self.send(server, self.batches(ledger, sample), workers)
            self.account(f"With {workers} workers and {loops} busy loops on {CORES} cores", ledger)
            self.drain(server, workers)

    def drain(self, server, workers):
        ledger, before = Ledger(), server.metric("soundproof_verdicts_total")
        jobs = [(ledger.grade, self.cases.singles(4 * workers, 0.1)) for _ in range(CLIENTS)]
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self.send, server, jobs)

            def admitted():
                # In this order, an attempt that ends in between is not counted twice.
                done = server.metric("soundproof_verdicts_total") - before
                return sending.done() or done + server.metric("soundproof_pending") == 4 * workers * CLIENTS

            eventually(admitted, PATIENCE)
            pending = server.metric("soundproof_pending")
            self.require(pending, "the load had ended before SIGTERM")
            self.terminate(server)
            sending.result()
        self.account(f"SIGTERM with {pending:g} unanswered", ledger)

    def terminate(self, server):
        seen = set(descendants(server.process.pid))
        server.process.send_signal(signal.SIGTERM)
        deadline, refused = time.monotonic() + PATIENCE + 30, False
        while server.process.poll() is None and time.monotonic() < deadline:
            seen |= set(descendants(server.process.pid))
            refused = refused or not answers(server)
            time.sleep(0.05)
        self.require(refused, "the server went on answering after SIGTERM")
        self.require(server.process.poll() == 0, f"the server's exit status is {server.process.poll()}")
        self.require(not (left := [*filter(is_running, seen)]), f"processes are left: {left}")
        self.require(not (files := [*self.scratch.iterdir()]), f"scratch is left: {files}")


def answers(server):
    try:
        return server.http.get("/health").is_success
    except httpx2.TransportError:
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=20_000)
    parser.add_argument("--workers", type=int, default=CORES)
    parser.add_argument(
        "--kill-every", type=float, default=1, metavar="SECONDS", help="On average; 0: never."
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.attempts < 100 or options.workers < 1 or not options.kill_every >= 0:
        parser.error("it takes at least 100 attempts, a worker, and no negative time")
    sys.stdout.reconfigure(line_buffering=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        soak = Soak(options, Path(folder))
        soak.overload(soak.endure())
    outcome = f"{len(soak.failures)} checks failed" if soak.failures else "Passed"
    print(f"{outcome}, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(soak.failures))


if __name__ == "__main__":
    main()
