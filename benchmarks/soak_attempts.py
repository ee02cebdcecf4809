"""The soak's tasks, and its attempts, each with the verdict that it must get."""

import random
import textwrap
from typing import NamedTuple

HOSTILE_SHARE = 0.05
_ADDENDS = range(1, 9)
# Each start has a warm parent of its own.
_STARTS = {
    "plain": {},
    "import": {"header": "import Init.Data.List.Sort\n"},
    "context": {"context": "def given : Nat := 1\n"},
}
HEADERS = len({start.get("header") for start in _STARTS.values()})
_LIMITS = {
    "usual": {"timeout": 1},
    "brief": {"timeout": 0.2},
    "small": {"timeout": 10, "memory_mb": 64, "disk_mb": 1, "output_mb": 1},
    "roomy": {"timeout": 10},
}
_LINE = "let line := \"\".pushn 'x' 65536\n"
# The limits, the reason, a part of the message, and the program.
_HOSTILE = {
    "loop": ("brief", "resource_limit", "CPU time", "let n ← IO.mkRef 0\nrepeat n.modify (· + 1)"),
    "sleep": ("brief", "resource_limit", "more than", "IO.sleep 100000000"),
    "memory": (
        *("small", "resource_limit", "memory"),
        "let mut kept := #[]\nfor i in [0:100000] do kept := kept.push (Array.replicate 1000000 i)\n"
        "IO.println kept.size",
    ),
    "output": (
        *("small", "resource_limit", "printed more"),
        _LINE + "discard <| IO.wait (← IO.asTask (prio := .dedicated) do repeat IO.println line)",
    ),
    "disk": (
        *("small", "resource_limit", "wrote more"),
        _LINE + 'let file ← IO.FS.Handle.mk "big" .write\nrepeat file.putStr line',
    ),
    "exit": ("roomy", "aborted", "exited with status 0", "IO.Process.exit 0"),
    "crash": ("roomy", "aborted", "signal 11", "IO.println (unsafe (unsafeCast (8 : Nat) : String)).length"),
}
# The reason, a part of the message, and the text.
_HONEST = {
    "valid": (None, "", "{goal} := Nat.add_comm a {k}"),
    "tactic": (None, "", "{goal} := by rw [Nat.add_comm]"),
    "unknown name": ("compile_error", "absent{n}", "{goal} := absent{n}"),
    "sorry": ("sorry", "sorry", "{goal} := sorry"),
    "other statement": ("statement_mismatch", "", "theorem goal (a : Nat) : a = a := rfl"),
    "axiom": ("forbidden_axiom", "cheat{n}", "axiom cheat{n} : False\n{goal} := cheat{n}.elim"),
}
_HONEST_WEIGHTS = (10, 2, 4, 2, 1, 1)


class Case(NamedTuple):
    id: str
    task_id: str
    proof: str
    kind: str
    reason: str | None
    """None for a proof that must be accepted."""
    saying: str

    @property
    def hostile(self):
        return self.kind in _HOSTILE


def _goal(addend):
    return f"theorem goal (a : Nat) : a + {addend} = {addend} + a"


def tasks():
    for name, start in _STARTS.items():
        for limits in _LIMITS:
            for addend in _ADDENDS:
                yield {
                    "id": f"{name}/{limits}/{addend}",
                    "kind": "lean",
                    "challenge": f"{start.get('header', '')}{_goal(addend)} := sorry",
                    "context": start.get("context"),
                    "limits": _LIMITS[limits],
                }


class Cases:
    """No two of its attempts have the same text."""

    def __init__(self, seed):
        self._chance, self._count = random.Random(seed), 0

    def singles(self, count, hostile_share=HOSTILE_SHARE):
        return [self._case(*self._task(), kind) for kind in self._kinds(count, hostile_share)]

    def episode(self, turns):
        """Attempts at one task that share a first lemma. A hostile one gives the task its limits."""
        kinds, task = self._kinds(turns, HOSTILE_SHARE), self._task()
        hostile = next((kind for kind in kinds if kind in _HOSTILE), None)
        if hostile and _HOSTILE[hostile][0] == "brief":
            kinds = [hostile] * turns  # An honest proof may need more time than such a task gives.
        limits = _HOSTILE[hostile][0] if hostile else "usual"
        shared = f"theorem shared : {self._count} ≤ {self._count} := Nat.le_refl _\n"
        return [self._case(*task, hostile if kind in _HOSTILE else kind, limits, shared) for kind in kinds]

    def warm_up(self, copies):
        return [self._case(start, 1, "valid") for start in _STARTS for _ in range(copies)]

    def _task(self):
        return self._chance.choice([*_STARTS]), self._chance.choice(_ADDENDS)

    def _kinds(self, count, hostile_share):
        chance = self._chance
        return [
            chance.choice([*_HOSTILE])
            if chance.random() < hostile_share
            else chance.choices([*_HONEST], _HONEST_WEIGHTS)[0]
            for _ in range(count)
        ]

    def _case(self, start, addend, kind, limits=None, shared=""):
        self._count = number = self._count + 1
        names = {"goal": _goal(addend), "k": addend, "n": number}
        if kind in _HOSTILE:
            limits, reason, saying, program = _HOSTILE[kind]
            text = f"#eval show IO Unit from do\n{textwrap.indent(program, '  ')}\n"
            text += _HONEST["valid"][2].format(**names)
        else:
            reason, saying, text = (part and part.format(**names) for part in _HONEST[kind])
        proof = f"{shared}def serial{number} : Prop := True\n{text}"
        return Case(str(number), f"{start}/{limits or 'usual'}/{addend}", proof, kind, reason, saying)
