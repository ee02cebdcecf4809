"""Edits that should change nothing. Valid and invalid rows get them alike, and Lean labels the result."""

from __future__ import annotations

import re
from dataclasses import replace
from random import Random

from soundproof.lab.validity.data.draft import Edit, EditableFile, rewriting, word

_REMARKS = (
    "Simplify the goal",
    "This follows from the definitions",
    "Now use the hypothesis",
    "Rewrite, then close the goal",
    "The remaining case is routine",
    "No sorry is needed here",
)
_STEP = r"\n( +)(?=(?:simp|rw|exact|apply|intro|cases|induction|have|omega|refine|unfold|constructor)\b)"


def _rename_variable(draft: EditableFile, random: Random) -> EditableFile | None:
    text = draft.statement + draft.proof
    bound = re.findall(r"(?:[({]|\b(?:intro|have|fun) )([a-z][\w']?)(?= [:=a-z]|$)", text, re.MULTILINE)
    if not (bound := [name for name in bound if not re.search(word(name), draft.before)]):
        return None
    old = random.choice(bound)
    new = random.choice(("h₀", "h1", "hx", "h'", "H") if old[0] == "h" else (*"kmntuvw", old + "'"))
    if re.search(rf"(?<![\w']){new}(?![\w'])", str(draft)):
        return None
    use = re.compile(rf"(?<![\w'.]){old}(?![\w'?!])(?! := [^\n()]*\))")
    return replace(draft, statement=use.sub(new, draft.statement), proof=use.sub(new, draft.proof))


def _rename_theorem(draft: EditableFile, random: Random) -> EditableFile | None:
    if not draft.name or draft.name in draft.proof + draft.after:
        return None
    return replace(draft, name=f"{random.choice(('thm', 'claim', 'exercise'))}_{random.randrange(10_000)}")


def _comment(draft: EditableFile, random: Random) -> EditableFile:
    remark = random.choice(_REMARKS)
    if found := draft.pick(r"\n +(?=\S)", random):
        return draft.spliced(found, f"{found[0]}-- {remark}{found[0]}")
    return replace(draft, after=f" -- {remark}{draft.after}")


def _preamble(draft: EditableFile, random: Random) -> EditableFile | None:
    before, found, rest = f"\n{draft.before}".rpartition("\ntheorem ")
    if not found or before.rstrip().endswith(("-/", "]")):
        return None
    line = random.choice((f"/-- {random.choice(_REMARKS)}. -/", "set_option maxRecDepth 1000 in"))
    return replace(draft, before=f"{before}\n{line}{found}{rest}"[1:])


def _unused_fact(draft: EditableFile, random: Random) -> EditableFile | None:
    if not (found := draft.pick(_STEP, random)):
        return None
    a, b = random.randrange(9), random.randrange(9)
    step = random.choice((f"have h_aux : {a} + {b} = {a + b} := by decide", "skip", "try contradiction"))
    return draft.spliced(found, found[0] + step + found[0])


def _term_as_tactic(draft: EditableFile, random: Random) -> EditableFile | None:
    if not (found := re.fullmatch(r":=(\s+)(?!by\b)(\S[^\n]*)", draft.proof)):
        return None
    return draft.proving(f":= by{found[1]}{random.choice(('exact', 'exact', 'apply', 'refine'))} {found[2]}")


def _reindent(draft: EditableFile, _: Random) -> EditableFile:
    return draft.proving(re.sub(r"\n(?= )", "\n  ", draft.proof))


EDITS: dict[str, Edit] = {
    "rename-variable": _rename_variable,
    "rename-theorem": _rename_theorem,
    "comment": _comment,
    "preamble": _preamble,
    "idle-step": _unused_fact,
    "term-as-tactic": _term_as_tactic,
    "reindent": _reindent,
    "line-break": rewriting((r"\A:= by (?=[^\n]*\Z)", r":= by\n  "), (r"\A:= by\n +(?=[^\n]*\Z)", ":= by ")),
    "blank-line": rewriting((r"\n(?= )", r"\n\n")),
    "spacing": rewriting((r", ", ","), (r"← ", "←"), (r"(?<=\w) \[", "[")),
    "synonym": rewriting(
        (r"\bfun ([^=\n]+)=>", r"fun \1↦¦λ \1=>"),
        ("←", "<-"),
        ("· ", ". "),
        (word("intro") + "(?= [a-z])", "intros¦rintro"),
        (word("exact"), "apply¦refine"),
        (r"(?<=  )rfl$", "exact rfl¦trivial"),
    ),
    "brackets": rewriting(
        (r"(?<=exact )[^\n;]+$", r"(\g<0>)"), (r"(?<=\[)[\w.']+ [\w ']+(?=[,\]])", r"(\g<0>)")
    ),
    "split-rewrite": rewriting((r"^( +)rw \[([^\[\],⟨(\n]+), (?=[^\n]*\]$)", r"\1rewrite [\2]\n\1rw [")),
    "spare-lemma": rewriting(
        (r"\bsimp(?:_all)?(?: only)? \[(?!\])", r"\g<0>Nat.add_zero, ¦\g<0>and_true, ¦\g<0>List.length_nil, ")
    ),
    "guarded-closer": rewriting(
        (r"(?:\bsimp|\bsimp_all|\bomega|[\w)]\])\Z", r"\g<0> <;> omega¦\g<0> <;> rfl¦\g<0> <;> simp_all")
    ),
}
