"""Random well-typed declarations, as a Lean program that adds them.

Surface syntax cannot write a raw projection, a numeric name or an unsimplified level, so terms are built
from `Expr`'s constructors. Every term is a `Nat`, which keeps any combination well typed.
"""

import functools
import random
from collections import Counter

CHANGES = ("number", "string", "variable", "projection", "level", "parameter", "name", "kind")
FORMS = ("number", "string", "variable", "projection", "sort", "forall", "lambda", "let", "metadata")
_WORDS = ("a", "b.c", "1", "", " ", "two\nlines", "\0", "«»", "∀𝔸", "x" * 200)
_NUMBERS = (0, 1, 127, 128, 255, 256, 2**32, 2**63, 2**64 - 1, 2**64, 3**700)
_NAT = "(.const ``Nat [])"


def _string(text):
    return '"' + text.replace("\n", "\\n").replace("\0", "\\x00") + '"'


def _list(items):
    return f"[{', '.join(items)}]"


def _apply(name, levels, *arguments):
    return f"(mkAppN (.const {name} {_list(levels)}) #{_list(arguments)})"


def _add(a, b):
    return _apply("``Nat.add", [], a, b)


def _tag(level, type):
    return _apply("``tag", [level], type)


class Declarations:
    """`change` is a kind from `CHANGES` and which of its places, counted in `places`, is to differ."""

    def __init__(self, seed, change=None):
        self._random, self._change = random.Random(seed), change
        self.places = Counter()
        self._parameters = [f"(.str {self._name()} {_string(last)})" for last in "uv"]
        self._levels = [f"(.param {name})" for name in self._parameters]
        self._commands = []
        uses = [self._definition(), self._opaque(), self._theorem(), self._axiom(), self._inductive()]
        uses += [self._term(2, 2, form) for form in FORMS]
        uses.append(self._sort(self._either("parameter", *self._levels)))
        value = functools.reduce(_add, uses)
        for _ in range(2):
            value = self._bind(value, self._term(0, 0, "number"))
        self._declare("defnDecl", "`root", _NAT, f"value := {value}, hints := .abbrev, safety := .safe")

    def source(self, proof):
        head = "import Lean\nopen Lean\nset_option maxRecDepth 10000\ndef tag.{u} (_ : Sort u) : Nat := 0\n"
        goal = f"theorem goal.{{u, v}} : root.{{u, v}} = root.{{u, v}} := {proof}"
        return head + "".join(f"run_meta addDecl {each}\n" for each in self._commands) + goal

    def _either(self, kind, usual, changed):
        self.places[kind] += 1
        return changed if self._change == (kind, self.places[kind] - 1) else usual

    def _name(self):
        name = ".anonymous"
        for _ in range(self._random.randint(1, 3)):
            word, number = _string(self._random.choice(_WORDS)), self._random.choice(_NUMBERS[:-1])
            name = self._random.choice([f"(.str {name} {word})", f"(.num {name} {number})"])
        return name

    def _new_name(self):
        """A fresh name, or one that a careless format would confuse with it."""
        parent, n = self._name(), len(self._commands)
        alike = [
            f'(.num (.str {parent} "d") {n})',
            f'(.str (.str {parent} "d") "{n}")',
            f'(.str {parent} "d.{n}")',
        ]
        return self._either("name", *self._random.sample(alike, 2))

    def _level(self, depth):
        if not depth:
            return self._random.choice([".zero", *self._levels])
        a, b = self._level(depth - 1), self._level(depth - 1)
        return self._random.choice([f"(.succ {a})", f"(.max {a} {b})", f"(.imax {a} {b})"])

    def _sort(self, level):
        return _tag(f"(.succ {level})", f"(.sort {level})")

    def _binder(self):
        return self._random.choice([".default", ".implicit", ".strictImplicit", ".instImplicit"])

    def _bind(self, body, argument):
        return f"(.app (.lam {self._name()} {_NAT} {body} {self._binder()}) {argument})"

    def _term(self, variables, depth, form=None):
        leaves = ["number", "string", "sort"] + ["variable"] * (variables > 1)
        form = form or self._random.choice(leaves + list(FORMS[3:]) * 2 * bool(depth))

        def part(bound=0):
            return self._term(variables + bound, depth - 1)

        match form:
            case "number":
                n = self._random.choice(_NUMBERS)
                changed = n ^ 1 << self._random.randint(0, n.bit_length())
                return f"(.lit (.natVal {self._either(form, n, changed)}))"
            case "string":
                text = "".join(self._random.sample(_WORDS, 3))
                literal = _string(self._either(form, text, text + "\0"))
                return _apply("``String.length", [], f"(.lit (.strVal {literal}))")
            case "variable":
                return f"(.bvar {self._either(form, *self._random.sample(range(variables), 2))})"
            case "projection":
                pair = _apply("``Prod.mk", [".zero", ".zero"], _NAT, _NAT, part(), part())
                return f"(.proj ``Prod {self._either(form, *self._random.sample([0, 1], 2))} {pair})"
            case "sort":
                level = self._level(2)
                return self._sort(self._either("level", level, f"(.succ {level})"))
            case "forall":
                body = _apply("``Fin", [], part(1))
                return _tag("1", f"(.forallE {self._name()} {_NAT} {body} {self._binder()})")
            case "lambda":
                return self._bind(part(1), part())
            case "let":
                return f"(.letE {self._name()} {_NAT} {part()} {part(1)} false)"
            case "metadata":
                return f"(.mdata {{}} {part()})"

    def _declare(self, kind, name, type, rest):
        fields = f"name := {name}, levelParams := {_list(self._parameters)}, type := {type}, {rest}"
        self._commands.append(f"(.{kind} {{ {fields} }})")
        return _apply(name, [self._level(1), self._level(1)])

    def _definition(self):
        hints = self._random.choice([".opaque", ".abbrev", ".regular 0", ".regular 4294967295"])
        rest = f"value := {self._term(0, 2)}, hints := {hints}, safety := .safe"
        return self._declare("defnDecl", self._new_name(), _NAT, rest)

    def _opaque(self):
        kinds = ("opaqueDecl", "isUnsafe := false"), ("defnDecl", "hints := .opaque, safety := .safe")
        kind, rest = self._either("kind", *kinds)
        return self._declare(kind, self._new_name(), _NAT, f"value := {self._term(0, 2)}, {rest}")

    def _theorem(self):
        term = self._term(0, 1)
        proof = f"(.letE `n {_NAT} {term} (.const ``True.intro []) false)"
        theorem = self._declare("thmDecl", self._new_name(), "(.const ``True [])", f"value := {proof}")
        return f"(.letE `h (.const ``True []) {theorem} (.lit (.natVal 0)) false)"

    def _axiom(self):
        type = f"(.letE `n {_NAT} {self._term(0, 1)} {_NAT} false)"
        return self._declare("axiomDecl", "`given", type, "isUnsafe := false")

    def _inductive(self):
        name = self._new_name()
        field = _apply("``Fin", [], self._term(0, 1))
        type = f"(.forallE {self._name()} {field} {_apply(name, self._levels)} {self._binder()})"
        family = f'{{ name := {name}, type := .sort 1, ctors := [⟨.str {name} "mk", {type}⟩] }}'
        self._commands.append(f"(.inductDecl {_list(self._parameters)} 0 [{family}] false)")
        return _tag("1", _apply(name, [self._level(1), self._level(1)]))
