"""Gaps: the unfinished steps of a sketch as tasks of their own, and the sketch with their proofs put back."""

from soundproof.tasks.gaps.assemble import Assembly, assemble_gaps
from soundproof.tasks.gaps.split import Dropped, Split, split_sketches

__all__ = ["Assembly", "Dropped", "Split", "assemble_gaps", "split_sketches"]
