"""Tasks whose every private field holds a word that a test can search for."""

HIDDEN = "HIDDEN"
TASKS = [
    {
        "id": "comm",
        "kind": "lean",
        "challenge": "theorem comm (a b : Nat) : a + b = b + a := sorry",
        "reference": f"by omega -- {HIDDEN}",
        "metadata": {"solution": HIDDEN},
    },
    {"id": "007", "kind": "lean", "challenge": "theorem refl : ∀ n : Nat, n = n := sorry"},
    {"id": "broken", "kind": "lean", "challenge": "theorem broken : Nonsense := sorry"},
    {
        "id": "prose",
        "kind": "informal",
        "problem": "Prove that √2 is irrational.",
        "rubric": f"{HIDDEN}: parity",
    },
]
