"""The part of a long context that a prompt has room for."""

from soundproof.text.lean.header import header_end
from soundproof.text.lean.lexer import mask, normalise
from soundproof.text.lean.scanner import AMBIENT, Command, split_commands

_LEFT_OUT = "-- Earlier declarations are not shown. They are compiled too, and you may use them."
_NOTATION = ("notation", "infix", "prefix", "postfix", "macro", "syntax")


def excerpt(context: str, size: int) -> str:
    """The header, the scopes, variables and notation in force, and the last `size` characters or so."""
    if len(context) <= size:
        return context
    text = normalise(context)
    masked = mask(text)
    body = header_end(text)
    commands = [command for command in split_commands(text, masked) if command.start >= body]
    tail = next((c.start for c in commands if c.start >= len(text) - size), len(text))
    scopes: list[list[Command]] = [[]]
    for command in commands:
        depth = max(1, len(command.name))
        if command.start >= tail:
            break
        if command.keyword == "end":
            del scopes[max(1, len(scopes) - depth) :]
        elif command.keyword in ("namespace", "section"):
            scopes += [[command], *([] for _ in range(depth - 1))]
        elif command.keyword in AMBIENT or command.keyword.startswith(_NOTATION):
            scopes[-1].append(command)
    in_force = [text[c.start : c.start + len(masked[c.start : c.end].rstrip())] for s in scopes for c in s]
    parts = text[:body], "\n".join(in_force), _LEFT_OUT, text[tail:]
    return "\n\n".join(part for part in parts if part)
