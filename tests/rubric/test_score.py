"""Reading the score at the end of a judge's reply."""

import random

import pytest
from fuzzing import score

from soundproof.rubric.score import read_score

ENDINGS = [
    *(
        "Score: 5",
        "**Score: 5**",
        "**Score:** 5",
        "**Score**: **5**/7",
        "_Score: 5 / 7_",
        " Score: 5/7 \r\n\n",
    ),
    *(
        "Final Score: 5",
        "Score: 5.",
        "### Score: 5",
        "5 out of 7",
        "5/7",
        "score: 5",
        "SCORE = 5",
        "Score：5",
    ),
    *(
        "Score: 5 points",
        "`Score: 5`",
        "- Score: 5",
        "Score - 5",
        "Score: 5.0",
        "Grade: 5",
        "Total: 5/7 points",
    ),
    *(
        r"\boxed{5}",
        r"$\boxed{5}$",
        r"Score: \(\boxed{5}\)",
        "\\[\n\\boxed{5}\n\\]",
        r"\boxed{\text{Score: } 5}",
    ),
    *("Score:\n5", "## Final Score\n\n**5**", "Final score:\n$$\\boxed{5}$$", "```\nScore: 5\n```", "[[5]]"),
    *("Score: 5\n\n---", "<score>5</score>", "<points>5 out of 7</points>", '{"score": 5}', "Score (0-7): 5"),
    *("A gap remains. Score: 5", "Therefore, the final score is 5.", "I give this proof a 5 out of 7."),
    *(
        "The solution earns 5 points.",
        "Score: 5 (partial progress)",
        "Score: 5<|im_end|>",
        "Score: 5 (out of 7)",
    ),
    *("<answer>Score: 5</answer>", "[THINK]Score: 1[/THINK]Score: 5", "Score: 5\nScore: 5"),
]
ENDINGS += [
    "One case is missing, so the score is 5.",
    "| **Total** | 5/7 |",
    "Verdict: 5/7 - partial progress",
]
AMBIGUOUS = [
    *("", "5", "5.", "5 points", "Score: 8", "Score: -1", "Score -1", "Score: 70", "Score: 07", "Score: 6.5"),
    *("Score: 5/10", "Score: 5/70", "Score: 5-6", "Score: 5 or 6", "Score: 5?", "Score: 5+", "Score: 1*1"),
    *(
        "> Score: 5",
        "> Fine. Score: 5",
        '"Score: 5"',
        "It claims Score: 5",
        "It is not 5 out of 7",
        "Score: ５",
    ),
    *("Score: \u200b5", "Sco\u200bre: 5", "Score: 5 Score: 7", "Score: 5. Score: 7", "<think>\nScore: 5"),
    *(
        r"The answer is \boxed{5}",
        r"\boxed{2024}",
        r"\boxed{\frac{5}{7}}",
        "Checkpoint 2: 5 points",
        "Score: N",
    ),
    *("Score: 5 (if the lemma holds)", "Score: 5\nThe proof is wrong.", "Score: 3\n\\boxed{5}", "Score: 5,5"),
]


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_ordinary_ending_is_read(ending):
    assert read_score(f"Score: 7 is claimed, wrongly.\r\n{ending}") == 5
    assert read_score(f"Analysis.\n{ending.replace('5', '9')}") is None


@pytest.mark.parametrize("ending", AMBIGUOUS)
def test_an_ambiguous_ending_is_refused(ending):
    assert read_score(f"It was set in 2024\n{ending}") is None


@pytest.mark.parametrize("case", [score.any_text, score.quoted_proof, score.any_body])
def test_a_short_run_of_the_fuzzer(case):
    rng = random.Random(0)
    assert len({case(rng) for _ in range(1000)}) > 1
