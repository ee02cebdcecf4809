"""A user's own table of problems."""

from soundproof.tasks.sources.base import Format
from soundproof.tasks.sources.prose import Layout, read_prose

LAYOUT: Layout = {
    "id": ("id", "problem_id", "task_id"),
    "problem": ("problem", "question", "statement"),
    "rubric": ("rubric", "rubrics", "marking_scheme", "grading_scheme", "grading_guidelines"),
    "reference": ("reference", "reference_solution", "solution"),
}

FORMAT = Format("table", lambda origin: origin.paths[0].is_file(), lambda origin: read_prose(origin, LAYOUT))
