"""Puts proofs of gaps into a skeleton, as text. The result is an attempt like any other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from soundproof.lean.parent import spell_header
from soundproof.tasks.gaps.repair import Edit, column_at, edited
from soundproof.tasks.gaps.sites import Site, Skeleton
from soundproof.tasks.gaps.state import Gap
from soundproof.text.lean import Header, split_header
from soundproof.text.lean.lexer import ID_REST, mask, show_name
from soundproof.text.lean.scanner import AMBIENT, Command, qualified, split_commands

_SIMP = re.compile(r"(?<=@\[)(?=simp\b)")


@dataclass(frozen=True)
class Proof:
    """Commands that declare a gap's theorem."""

    text: str
    header: Header | None = None


def own_commands(solution: str, challenge: str) -> str:
    """A solution without what it restates of its challenge, which the skeleton has already."""
    body = split_header(challenge)[1]
    masked, given = mask(solution), mask(body)
    restated = [_identity(given, each) for each in split_commands(body, given)[:-1]]
    kept, scopes = [], []
    for command in split_commands(solution, masked):
        if (identity := _identity(masked, command)) in restated:
            restated.remove(identity)
            continue
        if command.keyword in ("namespace", "section"):
            scopes.append(show_name(command.name))
        elif command.keyword == "end":
            if not scopes:
                continue
            scopes.pop()
        kept.append(_SIMP.sub("local ", solution[command.start : command.end].rstrip()))
    return "\n\n".join(kept + [f"end {scope}".strip() for scope in reversed(scopes)])


def _identity(masked: str, command: Command) -> str:
    if declared := command.declarations():
        return declared[0].name[-1]
    return " ".join(masked[command.keyword_at : command.end].split()) + " "


def with_header(headers: Iterable[Header | None], text: str) -> str:
    given = [each for each in headers if each]
    if not given:
        return text.strip("\n") + "\n"
    imports = tuple(dict.fromkeys(line for each in given for line in each.imports))
    return f"{spell_header(replace(given[0], imports=imports))}\n\n{text.strip()}\n"


def splice(skeleton: Skeleton, gaps: Sequence[Gap], proofs: Mapping[str, Proof]) -> str:
    """Each proof goes before the first command that uses it. A gap without a proof stays `sorry`."""
    code = skeleton.text.decode(errors="replace")
    taken = {name[-1] for name in skeleton.outline.declarations if name}
    inserted: dict[int, list[str]] = defaultdict(list)
    by_place: dict[tuple[int, int], list[Gap]] = defaultdict(list)
    placed = set()
    for gap in gaps:
        by_place[gap.site.start, gap.site.stop].append(gap)
        if gap.name in proofs and gap.name not in placed:
            placed.add(gap.name)
            inserted[gap.site.command].append(_apart(proofs[gap.name].text, gap.name, taken, code))
    edits: list[Edit] = []
    for at, texts in inserted.items():
        # A command that does not begin its line keeps its column, and the proofs keep theirs.
        column = column_at(skeleton.text, at)
        edits.append((at, at, "\n" * bool(column) + "\n\n".join([*texts, " " * column])))
    for (start, stop), here in by_place.items():
        calls = list(dict.fromkeys(_call(gap.site, gap.name) for gap in here if gap.name in proofs))
        if not calls:
            continue
        calls += ["sorry"] * any(gap.name not in proofs for gap in here)
        step = calls[0] if len(calls) == 1 else "(first | " + " | ".join(calls) + ")"
        edits.append((start, stop, step if here[0].site.tactic else f"(by {step})"))
    return edited(skeleton.text, edits).decode(errors="replace")


def _call(site: Site, name: str) -> str:
    call = " ".join([f"exact @{name}", *site.arguments])
    if "casesOn" in str(site.statement):
        # A `match` in the goal is unfolded in the statement.
        call = f"set_option smartUnfolding false in with_unfolding_all {call}"
    return f"(rename_i {' '.join(site.renamed)}; {call})" if site.renamed else f"({call})"


def _declared(text: str) -> set[str]:
    return {name[-1] for _, _, name in qualified(split_commands(text, mask(text)))}


def _apart(text: str, gap: str, taken: set[str], skeleton: str) -> str:
    """A proof whose helpers clash with nothing, and whose `open` and the like reach nothing else."""
    commands = split_commands(text, mask(text))
    for _, _, name in qualified(commands):
        if name[-1] in taken and name[-1] != gap:
            # After a dot, a plain helper's name is some library's.
            edge = ID_REST + "." * (len(name) == 1)
            uses = re.finditer(rf"(?<![{edge}]){re.escape(name[-1])}(?![{ID_REST}])", mask(text))
            for use in reversed(list(uses)):
                text = f"{text[: use.end()]}_{gap}{text[use.end() :]}"
    taken |= _declared(text)
    if "namespace" in skeleton + text:  # Another gap may use it after the namespace has ended.
        text = re.sub(rf"(?<=theorem )(?={gap}\b)", "_root_.", text)
    scoped = "local " in text or any(each.keyword in AMBIENT for each in commands)
    return f"section\n{text}\nend" if scoped else text
