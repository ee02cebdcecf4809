import pytest

from soundproof.lean.advisories import ADVISORIES, known_bugs

OVERFLOWS = {"lean4#15241", "lean4#15289"}
IN_4_33_0 = OVERFLOWS | {"lean4#14806", "lean4#14807", "lean4#14833", "lean4#14838"}


def references(*args, **options):
    return {bug.reference for bug in known_bugs(*args, **options)}


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ((4, 15, 0), {bug.reference for bug in ADVISORIES}),
        ((4, 32, 2), IN_4_33_0 | {"lean4#14613", "lean4#14616"}),
        ((4, 33, 0), IN_4_33_0),
        ((4, 33, 1), OVERFLOWS),
        ((4, 34, 0), OVERFLOWS),
        ((4, 34, 1), set()),
        ((4, 37, 0), set()),
    ],
)
def test_a_version_has_the_bugs_fixed_after_it(version, expected):
    assert references(version) == expected


def test_a_release_candidate_lacks_the_patches_to_the_release_before():
    assert references((4, 34, 0), prerelease=True) == IN_4_33_0


def test_advice_names_the_fix_and_the_way_round():
    [overflow] = [bug for bug in known_bugs((4, 34, 0)) if bug.reference == "lean4#15241"]
    assert "4.34.1" in overflow.advice
    assert "--memory" in overflow.advice
