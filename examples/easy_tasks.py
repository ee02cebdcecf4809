"""One-line Lean theorems in six families, each of which wants another kind of proof."""

from random import Random

from soundproof import Task


def arithmetic(random):
    a, b = random.sample("abmnxy", 2)
    i, j = random.randint(1, 9), random.randint(1, 9)
    claim = random.choice([f"{a} < {b} + {j}", f"{a} ≠ {b}", f"{j} * {a} < {j} * {b}", f"0 < {b} - {a}"])
    return f"({a} {b} : Nat) (h : {a} + {i} < {b}) : {claim}", "omega"


def lists(random):
    xs, i, j = random.choice(["l", "s", "xs", "ys"]), random.randint(0, 9), random.randint(0, 9)
    claim = random.choice(
        [f"{i} ∈ {xs} ++ [{j}, {i}]", f"({xs} ++ [{i}]).reverse = {i} :: {xs}.reverse", f"{xs} ++ [{i}] ≠ []"]
    )
    return f"({xs} : List Nat) : {claim}", "simp"


def finite(random):
    n, size, gap = random.choice("ijkn"), random.randint(3, 9), random.randint(0, 9)
    return f": ∀ {n} < {size}, {n} * {n} < {size * size + gap}", "decide"


def booleans(random):
    p, q = random.sample("abcpqr", 2)
    op = random.choice(["&&", "||", "==", "!=", "^^"])
    return f"({p} {q} : Bool) : ({p} {op} {q}) = ({q} {op} {p})", f"cases {p} <;> cases {q} <;> rfl"


def logic(random):
    (p, q), h = random.sample("pqrs", 2), random.choice("hkw")
    claim, proof = random.choice(
        [(p, f"{h}.1"), (q, f"{h}.2"), (f"{q} ∧ {p}", f"{h}.symm"), (f"{p} ∨ {q}", f".inl {h}.1")]
    )
    return f"({p} {q} : Prop) ({h} : {p} ∧ {q}) : {claim}", f"exact {proof}"


def witnesses(random):
    n, i, j = random.choice("kmn"), random.randint(2, 9), random.randint(2, 9)
    return f": ∃ {n}, {n} + {j} = {j} + {i}", f"exists {i}"


FAMILIES = (arithmetic, lists, finite, booleans, logic, witnesses)


def easy_tasks(each, seed=0):
    """`each` distinct tasks of every family. The families take turns, so any slice is balanced."""
    random, found = Random(seed), {}
    for number in range(each):
        for family in FAMILIES:
            while (made := family(random))[0] in found:
                pass
            statement, proof = made
            found[statement] = Task(
                id=f"{family.__name__}/{number}",
                kind="lean",
                challenge=f"theorem t {statement} := by sorry",
                reference=f" {proof}",
            )
    return list(found.values())
