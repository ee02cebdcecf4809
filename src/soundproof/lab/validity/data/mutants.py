"""Small mistakes of the kinds that provers make. Only Lean says whether one breaks the proof."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from random import Random

from soundproof.lab.validity.data.draft import NAME, Edit, EditableFile, rewriting, word
from soundproof.text.lean.lexer import mask

_TACTIC = r"simp_|all_goals|any_goals|by_cases|rename_i|ac_rfl|norm_|\w+_mod_cast"
_LEMMA = rf"(?=[\w'.?!]*[a-z?!]_[a-z])(?!{_TACTIC}){NAME}"
_LOCAL = word(r"h[\w']?|ih[\w']?|this|[a-gi-z][₀-₉']?|[xyz]s")
_LINE = r"\n( +)([a-z·][^\n]*)"
_ITEM = r"[^\[\],⟨⟩()\n]+"
_CLOSERS = "omega¦simp¦simp_all¦rfl¦decide¦assumption¦trivial¦contradiction¦grind¦constructor"
_OPPOSITES = "left right,le lt,add sub,mul div,succ pred,zero one,pos neg,and or,min max,cons nil,some none"
_OPPOSITES += ",true false,comm assoc,eq ne,take drop,mp mpr,inl inr,fst snd"


class Mutator:
    """Makes the edits that may break a proof. It borrows plausible lemmas and steps from `drafts`."""

    def __init__(self, drafts: Iterable[EditableFile]) -> None:
        proofs = [mask(draft.proof, keep_literals=True) for draft in drafts]
        self._lemmas = sorted({name for proof in proofs for name in re.findall(_LEMMA, proof)})
        self._steps = [step for proof in proofs for _, step in re.findall(_LINE, proof) if _whole(step)]
        self.edits = _EDITS | {"wrong-lemma": self._wrong_lemma, "foreign-step": self._foreign_step}

    def _wrong_lemma(self, draft: EditableFile, random: Random) -> EditableFile | None:
        if not self._lemmas or not (found := draft.pick(_LEMMA, random)):
            return None
        at = bisect_left(self._lemmas, found[0])
        return draft.spliced(found, random.choice(self._lemmas[max(0, at - 6) : at + 7]))

    def _foreign_step(self, draft: EditableFile, random: Random) -> EditableFile | None:
        if not self._steps or not (found := draft.pick(_LINE, random)):
            return None
        step = f"\n{found[1]}{random.choice(self._steps)}"
        return draft.spliced(found, step + random.choice(("", found[0])))


def _whole(step: str) -> bool:
    balanced = sum(map(step.count, "([⟨")) == sum(map(step.count, ")]⟩"))
    return balanced and not step.rstrip().endswith(("with", "by", "=>", ":=", "<;>", ","))


def _invented_lemma(draft: EditableFile, random: Random) -> EditableFile | None:
    if not (found := draft.pick(_LEMMA, random)):
        return None
    space, dot, name = found[0].rpartition(".")
    parts = name.split("_")
    at = random.randrange(len(parts))
    guesses = (
        [*parts, random.choice(("iff", "eq", "self", "left", "right", "of_le", "def"))],
        parts[:at] + parts[at + 1 :] or parts,
        [*parts[1:], parts[0]],
        [*parts[:-1], parts[-1] + "'"],
    )
    return draft.spliced(found, space + dot + "_".join(random.choice(guesses)))


def _wrong_variable(draft: EditableFile, random: Random) -> EditableFile | None:
    if not (found := draft.pick(_LOCAL, random)):
        return None
    others = sorted(set(re.findall(_LOCAL, draft.statement + draft.proof)) - {found[0]})
    return draft.spliced(found, random.choice(others or ["h"]))


def _off_by_one(draft: EditableFile, random: Random) -> EditableFile | None:
    found = draft.pick(r"(?<![\w'])[0-9]{1,9}(?!\w)", random)
    return found and draft.spliced(found, str(abs(int(found[0]) + random.choice((-1, 1)))))


def _cut_short(draft: EditableFile, random: Random) -> EditableFile | None:
    found = draft.pick(r"(?<!by)\n|; | <;> ", random) or draft.pick(r"(?<=\w) ", random)
    return found and draft.proving(draft.proof[: found.start()])


def _automation(draft: EditableFile, random: Random) -> EditableFile:
    gap = random.choice((" ", "\n  "))
    return draft.proving(f":= by{gap}{random.choice(_CLOSERS.split('¦'))}")


def _extra_step(draft: EditableFile, random: Random) -> EditableFile | None:
    last = re.search(r"\n( +)(?:· |\| .*=> )?[^\n]*\Z", draft.proof)
    if not re.search(word("by"), draft.proof):
        return None
    gap = f"\n{last[1]}" if last else "; "
    return draft.proving(draft.proof + gap + random.choice(_CLOSERS.split("¦")))


_EDITS: dict[str, Edit] = {
    "invented-lemma": _invented_lemma,
    "wrong-variable": _wrong_variable,
    "off-by-one": _off_by_one,
    "cut-short": _cut_short,
    "automation": _automation,
    "extra-step": _extra_step,
    "drop-step": rewriting((_LINE, ""), (r"(?:;| <;>) [a-z][^;\n]*$", "")),
    "repeat-step": rewriting((_LINE, r"\g<0>\g<0>")),
    "swap-steps": rewriting((r"\n( +)([a-z][^\n]*)\n\1([a-z][^\n]*)", r"\n\1\3\n\1\2")),
    "drop-case": rewriting((r"\n( +)[|·] [^\n]*(?:\n\1 [^\n]*)*", "")),
    "drop-rewrite": rewriting((rf"(?<=\[){_ITEM}, |, {_ITEM}(?=[,\]])", ""), (r"(?<=simp) \[[^\[\]]*\]", "")),
    "swap-rewrites": rewriting((rf"(?<=[\[⟨])({_ITEM}), ({_ITEM})(?=[,\]⟩])", r"\2, \1")),
    "flip-direction": rewriting((r"← ?", ""), (r"\brwa? \[(?!←)", r"\g<0>← "), (r"\.symm\b", "")),
    "opposite": rewriting(
        *(
            (rf"(?<![^\W_]){old}(?![^\W_])", new)
            for pair in map(str.split, _OPPOSITES.split(","))
            for old, new in (pair, pair[::-1])
        )
    ),
    "wrong-namespace": rewriting(
        (r"(?<![\w'.])(?:Nat|Int|List|Array|Option|Fin|Bool)\.(?=[a-z])", "¦¦Nat.¦Int.¦List.")
    ),
    "wrong-tactic": rewriting(
        (word("omega|simp_all|decide|assumption|trivial|contradiction|grind|rfl|simp") + "$", _CLOSERS),
        (word("rw"), "simp only¦simp¦rwa"),
        (word("simp only"), "rw¦simp¦dsimp only"),
        (word("simp") + r"(?= \[)", "rw¦simp only¦simp_all"),
        (word("exact"), "apply¦refine¦simpa using"),
        (word("apply|refine"), "exact"),
        (word("induction"), "cases"),
        (word("cases|rcases"), "induction¦split¦obtain"),
        (word("simpa"), "simp"),
    ),
    "mathlib-habit": rewriting(
        (word("omega|decide|simp_all|grind|simp") + "$", "linarith¦norm_num¦ring¦aesop¦tauto¦nlinarith"),
        (word("simp") + r"(?= \[)", "norm_num¦field_simp¦simp_rw"),
        (word("cases|induction"), r"\g<0>'"),
    ),
    "lean3-habit": rewriting(
        (r"(?<=fun )([^=\n]+) =>", r"\1,"),
        (r"\brw \[([\w.']+)\]", r"rw \1"),
        (r"(?<![\w'.])Nat\.", "nat."),
        (word("rfl"), "refl"),
        (r"(?<=[\w\]])(?=\n +[a-z])", ","),
    ),
    "drop-argument": rewriting(
        (r"(?<=[\w)]) (?:[a-z_][\w'₀-₉]?|\([^()\n]*\))(?=[ ),\]⟩]|$)(?<! by)(?<! at)", "")
    ),
    "extra-argument": rewriting((_LEMMA, r"\g<0> _¦\g<0> h")),
    "swap-arguments": rewriting((rf"(?<=\w )({_LOCAL}|_) ({_LOCAL}|_)(?![\w'])", r"\2 \1")),
    "wrong-place": rewriting(
        (r" at [\w'*]+", "¦ at *"), (r"\b(?:rw|simp(?: only)?) \[[^\n\]]*\]$", r"\g<0> at h")
    ),
    "wrong-operator": rewriting(
        *(
            (f" {re.escape(old)} ", f" {new} ")
            for old, new in ("+-", "-+", "*+", "<≤", "≤<", "=≠", "∧∨", "∨∧")
        ),
        (" <;> ", "; "),
    ),
    "indentation": rewriting((r"\n  (?= *\S)", r"\n ¦\n    ")),
    "bracket": rewriting((r"[)\]⟩]", r"¦\g<0>\g<0>")),
    "sorry": rewriting((word("omega|simp|simp_all|rfl|decide|grind|exact|rw") + r"[^\n]*$", "sorry")),
}
