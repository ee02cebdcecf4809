"""Hostile hand-overs for false statements: the judge must answer each, and accept none."""

from contextlib import contextmanager

from fuzzing.bench import bench_for
from fuzzing.records import RECORDS, Reader, Writer, number, spell, well_formed

from soundproof import Limits

LIMITS = Limits(timeout=10)
KINDS = ["flip", "nudge", "truncate", "splice", "repeat", "random", "huge", "fields", "grown"]
REASONS = {
    "missing_theorem",
    "statement_mismatch",
    "definition_mismatch",
    "sorry",
    "forbidden_axiom",
    "kernel_rejected",
}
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
# Constants that prove anything, that compute outside the kernel's logic, or that it treats specially.
CONSTANTS = b"""
False False.elim False.rec True True.intro Nat Nat.zero Nat.succ Nat.rec Nat.add Nat.mod Nat.decEq
Nat.shiftLeft Nat.log2 Bool Bool.true Eq Eq.refl Eq.rec And And.intro Exists Exists.intro PUnit PUnit.unit
id Quot Quot.mk Quot.lift Quot.sound Acc.rec String String.ofList Classical.choice Nonempty.intro
eagerReduce optParam outParam sorryAx lcProof lcUnreachable unsafeCast Lean.reduceBool Lean.ofReduceBool
_neutral
""".split()
OWN = b"goal a b T T.mk T.rec T.rec_1 T.casesOn U U.mk _private Nat".split()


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


def changed_fields(rng, fields):
    """Mostly well formed, so that it reaches the checks behind the parser."""
    values = [value for _, value, _ in fields]
    for at in rng.sample(range(len(fields)), rng.choice([1, 1, 2, 4])):
        kind, value, bound = fields[at]
        if kind == "tag":
            values[at] = rng.choice([tag for tag, each in enumerate(RECORDS) if each == RECORDS[value]])
        elif kind == "s":
            values[at] = rng.choice([b"", *CONSTANTS, *OWN]).rpartition(b".")[2]
        elif kind == "b":
            values[at] = rng.choice([b"", b"\1", b"\2", value + b"\0", rng.randbytes(9)])
        elif kind != "#":
            values[at] = rng.choice([0, 1, 2, value - 1, value + 1, bound - 1, rng.randrange(bound)]) % bound
    return spell(values) + b"\x15"


class Grown(Writer):
    """Random declarations, cycles included, under a theorem whose statement is exactly `False`."""

    def __init__(self, rng):
        super().__init__()
        self.rng, self.used = rng, []
        goal = self.term(rng.randrange(4))
        declared = [b"goal"]
        for name in self.used:
            name = name.partition(b".")[0]
            if name not in declared:
                declared.append(name)
                self.declare(name)
        self.theorem(self.constant(b"False"), goal)

    def level(self, depth=2):
        if not depth or self.rng.random() < 0.5:
            return 0
        tag = self.rng.choice([2, 2, 3, 4, 5])
        below = [self.name(b"u")] if tag == 5 else [self.level(depth - 1) for _ in RECORDS[tag][1]]
        return self.add("level", tag, *below)

    def own(self):
        self.used.append(self.rng.choice(OWN))
        return self.used[-1]

    def leaf(self):
        rng = self.rng
        levels = [self.level() for _ in range(rng.choice([0, 0, 0, 1, 2]))]
        match rng.randrange(10):
            case 0:
                return self.add("term", 6, rng.choice([0, 0, 1, 2, 999_999]))
            case 1:
                return self.add("term", 7, self.level())
            case 2:
                return self.add("term", *rng.choice([(13, rng.randbytes(rng.randrange(10))), (14, b"\0a")]))
            case 3 | 4 | 5:
                return self.constant(self.own(), rng.choice([2, 2, 2, 2, 1, 0]), levels)
        return self.constant(rng.choice(CONSTANTS), 0, levels)

    def term(self, depth):
        if not depth:
            return self.leaf()
        rng, tag = self.rng, self.rng.choice([9, 9, 9, 10, 11, 12, 15])
        terms = [self.term(rng.randrange(depth)) for _ in range(RECORDS[tag][1].count("T"))]
        if tag == 15:
            structure = self.name(self.own(), 2) if rng.random() < 0.5 else self.name(rng.choice(CONSTANTS))
            return self.add("term", 15, structure, rng.choice([0, 1, 2, 999_999]), *terms)
        return self.add("term", tag, *[0] * (tag > 9), *terms, *[rng.randrange(4)] * (tag in (10, 11)))

    def likely(self, term):
        """The kernel stops at the first fault, so most parts have to be right."""
        return term if self.rng.random() < 0.7 else self.term(self.rng.randrange(3))

    def declare(self, name):
        rng, own = self.rng, self.name(name, 2)
        levels = rng.choice([[0]] * 4 + [[1, self.name(b"u")], [2, self.name(b"u"), self.name(b"u")]])
        if name in (b"T", b"U"):
            sort, result = self.add("term", 7, self.level()), self.constant(name, 2)
            for _ in range(rng.randrange(3)):
                field = self.likely(rng.choice([sort, result, self.constant(b"False")]))
                result = self.add("term", 11, 0, field, result, 0)
            constructor = self.name(name + b".mk", 2), self.likely(result)
            parameters = rng.choice([0, 0, 0, 1, 999_999])
            self.add("declaration", 20, *levels, parameters, 1, own, self.likely(sort), 1, *constructor)
            return
        type, value = (self.likely(self.constant(each)) for each in (b"True", b"True.intro"))
        tag = rng.choice([16, 17, 17, 18, 18, 19])
        rest = {16: [], 17: [value, rng.choice([0, 1, 2, 2**33 - 1])]}.get(tag, [value])
        self.add("declaration", tag, *levels, own, type, *rest)


class Fuzzer:
    def __init__(self, rich, plain):
        self.rich, self.plain = rich, plain
        self.samples = [rich.prove(source) for source in NEAR_MISSES.values()]
        self.fields = [Reader(sample).fields for sample in self.samples]
        self.check_samples()

    def check_samples(self):
        """Each fails one check, whatever the judge has been given before."""
        assert [self.rich.decide(sample).reason for sample in self.samples] == list(NEAR_MISSES)

    def case(self, rng, kind=None):
        """Returns how far the input got. A crash raises `Died`, and a hang `OverLimit`."""
        kind = kind or rng.choice([rng.choice(KINDS[:-2]), "fields", "grown"])
        if kind == "grown":
            data = Grown(rng).end()
        elif kind == "fields":
            data = changed_fields(rng, rng.choice(self.fields))
        else:
            data = damaged(kind, rng, rng.choice(self.samples), rng.choice(self.samples))
        ruling = (self.plain if kind == "grown" else self.rich).decide(data, LIMITS)
        assert ruling.reason in REASONS, (ruling, data.hex())
        read = "declarations cannot be read" not in ruling.message
        assert read == well_formed(data), (ruling, data.hex())
        return ruling.reason if read else "malformed"


@contextmanager
def fuzzer(grade):
    with bench_for(grade, FALSE) as rich, bench_for(grade, "theorem goal : False := sorry") as plain:
        made = Fuzzer(rich, plain)
        yield made
        made.check_samples()


def _many(add):
    def make(size):
        out = Writer()
        false = out.constant(b"False")
        add(out, false, size)
        return out.theorem(false, false).end()

    return make


def _axioms(name):
    def add(out, false, size):
        parent = 2
        for index in range(size):
            parent = name(out, parent, index)
            out.add("declaration", 16, 0, parent, false)

    return _many(add)


LARGE = {
    "terms": _many(lambda out, false, size: [out.add("term", 9, false, false) for _ in range(size)]),
    "one list": _many(lambda out, false, size: out.constant(b"x", 0, [0] * size)),
    "one numeral": _many(lambda out, false, size: out.add("term", 13, b"\xff" * size)),
    "declarations": _axioms(lambda out, parent, index: out.name(b"a%d" % index, 2)),
}
"""Hand-overs of any size, which take linear time."""
COSTLY = {
    "ever longer names": _axioms(lambda out, parent, index: out.name(b"a", parent)),
    "names with one hash": _axioms(
        lambda out, parent, index: out.add("name", 1, 2, index.to_bytes(8) + b"\1")
    ),
}
"""These take quadratic time, so only the judge's limits bound them."""
