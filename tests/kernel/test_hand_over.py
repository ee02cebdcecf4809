"""Seeded property tests of the hand-over, between the real prover's encoder and the real judge."""

import copy
import random
from contextlib import contextmanager, suppress

import pytest
from random_declarations import CHANGES, Declarations

from soundproof import Limits, Task
from soundproof.kernel.challenge import Challenges
from soundproof.kernel.report import compile_text
from soundproof.kernel.source import split_header
from soundproof.kernel.usage import OverLimit
from soundproof.task import STANDARD_AXIOMS

LIMITS = Limits()
ACCEPTED = {"accepted": True}
REASONS = {
    "missing_theorem",
    "statement_mismatch",
    "definition_mismatch",
    "sorry",
    "forbidden_axiom",
    "kernel_rejected",
}


def never():
    return False


class Bench:
    """A challenge with a judge of its own. Nothing is retried, so a crash fails the test."""

    def __init__(self, pool, warm, challenge, judge):
        self.pool, self.warm, self.challenge, self.judge = pool, warm, challenge, judge

    def prove(self, source):
        with self.pool.child(self.warm, LIMITS, never) as prover:
            report, hand_over = compile_text(prover, "prover", split_header(source)[1], LIMITS, ["goal"])
        assert not report.failure, report.errors()
        return hand_over

    def decide(self, hand_over, limits=LIMITS):
        self.judge.watch(limits)
        return self.challenge.ask(self.judge, "decide", hand_over)


@contextmanager
def bench_for(grade, source, **fields):
    pool = grade.grader.pool
    challenge = Challenges(pool).get(Task(id="t", kind="lean", challenge=source, **fields), LIMITS, never)
    with pool.lease(challenge.start, LIMITS, never) as warm, pool.judge(warm, LIMITS, never) as judge:
        yield Bench(pool, warm, challenge, judge)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(CHANGES)))
def test_declarations_match_themselves_and_no_changed_copy(grade, seed, kind):
    original = Declarations(seed)
    changed = Declarations(seed, (kind, random.Random(seed).randrange(original.places[kind])))
    with bench_for(
        grade,
        original.source("sorry"),
        permitted_axioms=["given", *STANDARD_AXIOMS],
    ) as bench:
        assert bench.decide(bench.prove(original.source("rfl"))) == ACCEPTED
        assert bench.decide(bench.prove(changed.source("rfl"))).get("reason") == "definition_mismatch"


FALSE = """import Lean
inductive Tree where
  | leaf (label : String)
  | node (children : List Tree)
structure Box (α : Type u) where
  item : α
opaque big : Nat := 340282366920938463463374607431768211456
def weight : Tree → Nat
  | .leaf _ => 1
  | .node _ => let n := big; n
theorem goal : weight (Box.mk (Tree.leaf "é")).item = 2 := sorry"""
FORGERY = """open Lean in set_option debug.skipKernelTC true in
run_meta addDecl (.thmDecl
  { name := `lie, levelParams := [], type := mkConst ``False, value := mkConst ``True.intro })
theorem goal"""
NEAR_MISSES = {
    "statement_mismatch": FALSE.replace("2 := sorry", "1 := rfl"),
    "definition_mismatch": FALSE.replace("=> 1", "=> 2").replace("sorry", "rfl"),
    "sorry": FALSE,
    "forbidden_axiom": FALSE.replace("theorem", "axiom lie : False\ntheorem").replace("sorry", "lie.elim"),
    "kernel_rejected": FALSE.replace("theorem goal", FORGERY).replace("sorry", "lie.elim"),
}


@pytest.fixture(scope="module")
def bench(grade):
    with bench_for(grade, FALSE) as bench:
        yield bench


@pytest.fixture(scope="module")
def samples(bench):
    """Hand-overs that each fail one check. The statement is false, so no bytes at all may be accepted."""
    samples = [bench.prove(source) for source in NEAR_MISSES.values()]
    assert [bench.decide(sample).get("reason") for sample in samples] == list(NEAR_MISSES)
    return samples


def number(n):
    return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + number(n // 128)


def damaged(kind, rng, data, other):
    at, far = rng.randrange(len(data)), rng.randrange(len(other))
    match kind:
        case "flip":
            return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        case "nudge":
            return data[:at] + bytes([(data[at] + rng.choice([-2, -1, 1, 2])) % 256]) + data[at + 1 :]
        case "truncate":
            return data[:at] + rng.choice([b"", b"\x15"])
        case "splice":
            return data[:at] + other[rng.choice([at, far]) :]
        case "repeat":
            return data[: at + rng.randrange(40)] + data[at:]
        case "random":
            return data[: rng.choice([0, at])] + bytes(
                rng.randrange(rng.choice([22, 256])) for _ in range(far)
            )
        case "huge":
            huge = rng.choice([999_999, 2**20, 2**31, 2**32, 2**33 - 1, 2**33, 2**64])
            return data[:at] + number(huge) + data[at + 1 :]


@pytest.mark.parametrize("kind", ["flip", "nudge", "truncate", "splice", "repeat", "random", "huge"])
def test_damaged_bytes_are_refused(bench, samples, kind):
    rng, reasons = random.Random(kind), set()
    for _ in range(300):
        data = damaged(kind, rng, rng.choice(samples), rng.choice(samples))
        ruling = bench.decide(data)
        assert ruling.get("reason") in REASONS, (ruling, data.hex())
        reasons.add(ruling["reason"])
    assert len(reasons) > 1 or kind == "random", "no damage got past the parser"


class Writer:
    """A hand-over made by hand. Each method gives the index of its entry."""

    def __init__(self):
        self.data, self.counts = bytearray(), {"name": 3, "level": 1, "term": 0}

    def add(self, table, *fields):
        for field in fields:
            self.data += number(len(field)) + field if isinstance(field, bytes) else number(field)
        self.counts[table] = self.counts.get(table, 0) + 1
        return self.counts[table] - 1

    def constant(self, name):
        return self.add("term", 8, self.add("name", 0, 0, name), 0)

    def theorem(self, type, value, name=b"goal", root=2):
        self.add("declaration", 18, 0, self.add("name", 0, root, name), type, value)
        return self

    def end(self):
        return bytes(self.data) + b"\x15"


def nested(form, depth):
    """A theorem whose statement or proof is `depth` deep, and often exponentially large as a tree."""
    out = Writer()
    false = term = out.constant(b"False")
    name = level = 0
    for _ in range(depth):
        if form == "name":
            name = out.add("name", 0, name, b"n")
        elif form == "level":
            level = out.add("level", 2, level)
        else:
            fields = {
                "app": (9, term, term),
                "lambda": (10, 0, false, term, 0),
                "forall": (11, 0, false, term, 0),
                "let": (12, 0, false, false, term),
            }
            term = out.add("term", *fields[form])
    if form in ("name", "level"):
        term = out.add("term", 8, name, 0) if name else out.add("term", 7, level)
    return out, false, term


NESTINGS = ["name", "level", "app", "lambda", "forall", "let"]


@pytest.mark.parametrize("form", NESTINGS)
def test_terms_past_the_depth_limit_are_not_read(bench, form):
    out, false, term = nested(form, 100_010)
    ruling = bench.decide(out.theorem(false, term).end())
    assert ruling["reason"] == "kernel_rejected"
    assert "nested too deeply" in ruling["message"]


@pytest.mark.parametrize("form", NESTINGS)
def test_terms_just_within_the_depth_limit_do_not_crash_the_judge(grade, form):
    out, false, term = nested(form, 99_990)
    for type, reason in [(false, "kernel_rejected"), (term, "statement_mismatch")]:
        # Running out of time is a rejection too. A crash would raise `Died`.
        with suppress(OverLimit), bench_for(grade, "theorem goal : False := sorry") as bench:
            ruling = bench.decide(copy.deepcopy(out).theorem(type, term).end(), Limits(timeout=1))
            assert ruling.get("reason") == reason
            assert "nested too deeply" not in ruling["message"]


def test_a_hand_written_proof_is_judged_like_any_other(grade):
    def proof(*more):
        out = Writer()
        true = out.constant(b"True")
        intro = out.add("term", 8, out.add("name", 0, 3, b"intro"), 0)
        for name, root in [(b"goal", 2), *more]:
            out.theorem(true, intro, name, root)
        return out.end()

    with bench_for(grade, "theorem goal : True := sorry") as bench:
        assert bench.decide(proof()) == ACCEPTED
        for data, cause in [
            (proof((b"goal", 2)), "declared twice"),
            (proof((b"propext", 0)), "outside the file"),
            (proof((b"step", 1)), "outside the file"),
            (proof((b"\xff", 2)), "not UTF-8"),
            (proof() + b"\0", "bytes follow"),
            (proof()[:-1], "ends too early"),
            (b"", "ends too early"),
        ]:
            ruling = bench.decide(data)
            assert (ruling.get("reason"), cause in ruling.get("message", "")) == ("kernel_rejected", True), (
                cause
            )
