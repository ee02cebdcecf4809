"""The header and the code of a submission. Lean's parser reads the rest, in `lean/Worker/Prover`."""

from collections.abc import Sequence

from soundproof.text.lean.header import Header, blank_header
from soundproof.text.lean.lexer import normalise
from soundproof.text.positions import Code
from soundproof.text.reply import extract_code


def read_code(submitted: str, targets: Sequence[str] = ()) -> tuple[Header | None, Code]:
    """The header of a file, chat reply or bare proof, if any, and its code with that header blanked."""
    code = extract_code(normalise(submitted), targets)
    if code.text.strip() == "module":  # Mathlib has a tactic of this name.
        return None, code
    header, body = blank_header(code.text)
    return None if header == Header() else header, code._replace(text=body)
