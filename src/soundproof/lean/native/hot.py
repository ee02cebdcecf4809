"""The modules whose code runs while proofs are checked, and so are worth compiling."""

# These come from listing the functions that the interpreter ran on provers' miniF2F attempts, with the
# neighbours of those tactics that other benchmarks use. The rest of Mathlib's code is mostly for writing
# the library: linters, widgets, and attributes such as `to_additive`.
_MATHLIB_TACTICS = (
    *("Abel", "CancelDenoms", "Cases", "Core", "FieldSimp", "GCongr", "IntervalCases", "Linarith"),
    *("LinearCombination", "NormNum", "Positivity", "Push", "PushNeg", "Ring", "Tauto", "Use", "Zify"),
)
_HOT = (
    *(f"Mathlib.Tactic.{name}." for name in _MATHLIB_TACTICS),
    *(f"Mathlib.Util.{name}." for name in ("AtomM", "Delaborators", "Qq", "SynthesizeUsing")),
)
# The libraries that the list covers. Of any other, all tactic code counts as hot.
_PROFILED = ("Mathlib", "Batteries", "Qq", "ImportGraph", "LeanSearchClient", "Plausible", "ProofWidgets")


def is_hot(module: str, *, has_tactics: bool) -> bool:
    return has_tactics and (module.partition(".")[0] not in _PROFILED or f"{module}.".startswith(_HOT))
