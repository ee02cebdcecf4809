"""A proof in Markdown and LaTeX, as a tree. Links, images and HTML stay the text that they were."""

from __future__ import annotations

import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from soundproof.runs.report.mathml import Node, typeset

_MARKDOWN = MarkdownIt("zero").enable(["backticks", "blockquote", "emphasis", "fence", "heading", "list"])
_TAGS = {"p", "ul", "ol", "li", "blockquote", "em", "strong"}
# Each alternative is bounded, so that unclosed delimiters cost little.
_FORMULA = re.compile(
    r"(?P<escaped>\\\$)|`[^`\n]{1,500}`|\\\\"
    r"|\$\$(?P<dollars>.{1,4000}?)\$\$"
    r"|\\\[(?P<brackets>.{1,4000}?)\\\]"
    r"|(?P<environment>\\begin\{(?P<name>(?:align|equation|gather|eqnarray)\*?)\}.{1,4000}?\\end\{(?P=name)\})"
    r"|\\\((?P<parentheses>.{1,1000}?)\\\)"
    r"|\$(?P<dollar>(?:[^$\\\n]|\\.|\n(?!\n)){1,1000})\$(?!\d)",
    re.DOTALL,
)
_SLOT = re.compile("\ue000([0-9]+)\ue001")


def prose(text: str) -> list[Node]:
    """Formulas are set aside first, since Markdown would read their `_` and `*`."""
    formulas: list[re.Match[str]] = []

    def set_aside(found: re.Match[str]) -> str:
        if found.lastgroup is None:
            return found[0]
        formulas.append(found)
        return f"\ue000{len(formulas) - 1}\ue001"

    marked = _FORMULA.sub(set_aside, text.replace("\ue000", "\ufffd"))
    tokens = _MARKDOWN.parse(marked)
    # Past its limit on nesting, the parser drops text.
    if any(token.level >= _MARKDOWN.options["maxNesting"] - 1 for token in tokens):
        return [["pre", {}, text]]
    try:
        return _nodes(SyntaxTreeNode(tokens), formulas, 0)
    except RecursionError:
        return [["pre", {}, text]]


def _nodes(node: SyntaxTreeNode, formulas: list[re.Match[str]], depth: int) -> list[Node]:
    if depth > 40:
        raise RecursionError
    if node.type == "text":
        parts = _SLOT.split(node.content)
        return [_formula(formulas[int(part)]) if i % 2 else part for i, part in enumerate(parts) if part]
    if node.type in ("fence", "code_inline"):
        source = _SLOT.sub(lambda slot: formulas[int(slot[1])][0], node.content)
        return [["pre" if node.type == "fence" else "code", {}, source]]
    if node.type == "softbreak":
        return [["br", {}]]
    children = [each for child in node.children for each in _nodes(child, formulas, depth + 1)]
    if node.type == "heading":
        return [["h5", {}, *children]]
    if node.is_root or node.hidden or node.tag not in _TAGS:
        return children
    return [[node.tag, {"start": str(node.attrs["start"])} if "start" in node.attrs else {}, *children]]


def _formula(found: re.Match[str]) -> Node:
    kind = found.lastgroup or ""
    if kind == "escaped":
        return "$"
    return typeset(found[kind], kind not in ("dollar", "parentheses")) or ["code", {}, found[0]]
