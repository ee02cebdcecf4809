"""Seeded property tests of the hand-over, between the real prover's encoder and the real judge."""

import copy
import random
from contextlib import suppress

import pytest
from fuzzing import hand_over
from fuzzing.bench import bench_for
from fuzzing.records import Writer
from random_declarations import CHANGES, Declarations

from soundproof import Limits
from soundproof.core.task import STANDARD_AXIOMS
from soundproof.kernel.judge import Accepted
from soundproof.lean.usage import OverLimit


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(CHANGES)))
def test_declarations_match_themselves_and_no_changed_copy(grade, seed, kind):
    original = Declarations(seed)
    changed = Declarations(seed, (kind, random.Random(seed).randrange(original.places[kind])))
    with bench_for(
        grade,
        original.source("sorry"),
        permitted_axioms=["given", *STANDARD_AXIOMS],
    ) as bench:
        assert isinstance(bench.decide(bench.prove(original.source("rfl"))), Accepted)
        assert bench.decide(bench.prove(changed.source("rfl"))).reason == "definition_mismatch"


@pytest.fixture(scope="module")
def bench(grade):
    with bench_for(grade, hand_over.FALSE) as bench:
        yield bench


@pytest.fixture(scope="module")
def fuzzer(grade):
    with hand_over.fuzzer(grade) as fuzzer:
        yield fuzzer


@pytest.mark.parametrize("kind", hand_over.KINDS)
def test_no_hand_over_proves_a_false_statement(fuzzer, kind):
    count = 300 if kind == "huge" else 60  # Few of those are well formed.
    outcomes = {fuzzer.case(random.Random(f"{kind} {number}"), kind) for number in range(count)}
    assert len(outcomes) > 1 or kind == "random", "no damage got past the parser"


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
    assert ruling.reason == "kernel_rejected"
    assert "nested too deeply" in ruling.message


@pytest.mark.parametrize("form", NESTINGS)
def test_terms_just_within_the_depth_limit_do_not_crash_the_judge(grade, form):
    out, false, term = nested(form, 99_990)
    for type, reason in [(false, "kernel_rejected"), (term, "statement_mismatch")]:
        # Running out of time is a rejection too. A crash would raise `Died`.
        with suppress(OverLimit), bench_for(grade, "theorem goal : False := sorry") as bench:
            ruling = bench.decide(copy.deepcopy(out).theorem(type, term).end(), Limits(timeout=1))
            assert ruling.reason == reason
            assert "nested too deeply" not in ruling.message


@pytest.mark.parametrize("shape", hand_over.COSTLY)
def test_names_that_are_costly_to_look_up_meet_the_judges_limits(grade, shape):
    with pytest.raises(OverLimit), bench_for(grade, "theorem goal : False := sorry") as bench:
        bench.decide(hand_over.COSTLY[shape](30_000), Limits(timeout=0.3, memory_mb=128))


def test_a_hand_written_proof_is_judged_like_any_other(grade):
    def proof(*more):
        out = Writer()
        true = out.constant(b"True")
        intro = out.add("term", 8, out.add("name", 0, 3, b"intro"), 0)
        for name, root in [(b"goal", 2), *more]:
            out.theorem(true, intro, name, root)
        return out.end()

    with bench_for(grade, "theorem goal : True := sorry") as bench:
        assert isinstance(bench.decide(proof()), Accepted)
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
            assert (ruling.reason, cause in ruling.message) == ("kernel_rejected", True), cause


def test_only_the_judge_can_make_an_accept():
    with pytest.raises(TypeError, match="only the judge"):
        Accepted(object())
