"""A bare proof body, spliced in place of the challenge's `sorry`."""

from __future__ import annotations

import re

from soundproof.text.lean.challenge import Frame
from soundproof.text.lean.commands import words
from soundproof.text.lean.lexer import WORD_END
from soundproof.text.positions import Builder, Code, Reading

_TACTICS = words("""
    · . abel aesop all_goals any_goals apply assumption bound bv_decide bv_omega by_cases by_contra calc case
    cases change classical clear congr constructor contradiction contrapose conv convert decide done dsimp
    exact exact_mod_cast exfalso exists ext field_simp fin_cases first fun_induction funext gcongr generalize
    grind have induction infer_instance interval_cases intro intros left let linarith linear_combination match
    native_decide next nlinarith norm_cast norm_num nth_rewrite nth_rw obtain omega positivity push_cast
    push_neg rcases refine rename_i repeat replace revert rfl right ring ring_nf rintro rw rwa set show simp
    simp_all simp_rw simpa sorry specialize split split_ifs subst suffices symm tauto trivial try unfold use
""")

_JOINS_ITSELF = re.compile(rf":=|\||where{WORD_END}")
_BY = re.compile(rf"by{WORD_END}")
# An unknown word is read as a tactic first: that fails to parse if it is none, while the reverse parses.
_TERM = re.compile(rf"[(\s]*+(?:[⟨λ@‹\[\dA-Z]|\.\w|(?:fun|by){WORD_END}|[\w'!?]++(?:\.\w|\s*+▸))")
_TERM_OR_TACTIC = re.compile(r"(?:absurd|funext|congr|trans|symm) [^\n;]*+\s*+\Z")
_SHOW = re.compile(rf"show{WORD_END}")
_LINE = re.compile(r"\n( *+)(\w++|\S)")
_OPENS_BLOCK = re.compile(r"^[·.]\s|(?:\bby|=>)\Z")


def _first_columns(masked: str, start: int, column: int) -> list[int]:
    """Where the first line may belong. Stripping a reply takes the indentation from that line alone."""
    lines = []
    for line in _LINE.finditer(masked, start):
        if line[2] in ("termination_by", "decreasing_by", "where"):
            break
        if len(line[1]) <= column:
            return [column]
        lines.append((len(line[1]), line[2]))
    if not lines:
        return [column]
    margin = min(lines)[0]
    first_line = masked[start : masked.find("\n", start)].rstrip()
    if lines[0][0] == margin and _OPENS_BLOCK.search(first_line):
        return [column]
    leading = [word for indent, word in lines if indent == margin]
    if not _TACTICS.isdisjoint(leading):
        return [margin]
    continued = first_line.endswith((",", "[", "⟨", "(")) or not any(word[0].isalpha() for word in leading)
    return [column] if continued else [column, margin]


def proof_readings(frame: Frame, code: Code, masked: str) -> tuple[Reading, ...]:
    """The readings of an attempt that is a proof and no more."""
    start = len(masked) - len(masked.lstrip())
    column = start - code.text.rfind("\n", 0, start) - 1

    def splice(joint: str, first_column: int = column, *, fallback: bool = False) -> Reading:
        builder = Builder(code)
        builder.insert(f"{frame.before}{joint}\n{' ' * (frame.indent + first_column)}")
        builder.skip(start)
        builder.copy(len(code.text), frame.indent)
        builder.insert(frame.after)
        return builder.reading(only_after_parse_error=fallback)

    if _JOINS_ITSELF.match(masked, start):
        return (splice(""),)
    if _BY.match(masked, start):
        return (splice(" :="),)
    columns = _first_columns(masked, start, column)
    if _TERM.match(masked, start):
        return splice(" :="), splice(" := by", columns[0], fallback=True)
    if _TERM_OR_TACTIC.match(masked, start):
        return splice(" :="), splice(" := by")
    tactics = [splice(" := by", first_column) for first_column in columns]
    # As a tactic, `show … from …` fails for its goals before Lean reads far enough to find a parse error.
    return *tactics, splice(" :=", columns[-1], fallback=not _SHOW.match(masked, start))
