"""A context that extends a warm one continues from it, and means what it would mean alone."""

import pytest
from grading import expect

from soundproof.lean.pool import MAX_CHAIN


def value_is(grade, context, value):
    return grade(f"theorem t : x = {value} := sorry", "rfl", context=context)


def chain_of(grade, context):
    return next(warm.chain for start, warm in grade.grader.pool._warm.items() if start.context == context)


def test_a_longer_context_continues_a_shorter_one(grade):
    first = "def y := 1\ndef z := 2 -- two\n"
    expect(value_is(grade, first + "def x := y\n", 1), "accepted")
    expect(grade("theorem t : z = 2 := sorry", "rfl", context=first), "accepted")
    second = first + "def x := z\n"
    expect(value_is(grade, second, 2), "accepted")
    assert [start.context for start in chain_of(grade, second)] == [first]


@pytest.mark.parametrize(
    ("first", "rest", "value"),
    [
        ("def x := 3\n", "  + 1\n", 4),
        ("def x := 5", "6\n", 56),
        ("def x := 7 -- ", "def x := 8\n", 7),
        ("def x := 9\n#exit\n", "def x := 10\n", 9),
        ("def x := 11\nsection", "def\nend sectiondef\n", None),
    ],
)
def test_a_cut_inside_a_command_changes_nothing(grade, first, rest, value):
    expect(grade("theorem t : True := sorry", "trivial", context=first), "accepted")
    expect(value_is(grade, first + rest, value), "accepted" if value else "broken_task")


def test_a_broken_prefix_does_not_break_what_extends_it(grade):
    expect(value_is(grade, "def x := 12 +", 12), "broken_task")
    expect(value_is(grade, "def x := 12 + 1", 13), "accepted")


def test_chains_are_bounded(grade):
    context = "def x := 14\n"
    for index in range(MAX_CHAIN + 3):
        context += f"def d{index} := 0\n"
        expect(value_is(grade, context, 14), "accepted")
        assert len(chain_of(grade, context)) < MAX_CHAIN
