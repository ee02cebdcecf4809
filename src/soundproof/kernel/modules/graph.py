"""Which of a submission's files are built, in what order, and on which part of the library."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from soundproof.core.reason import Reason
from soundproof.core.submission import ROOT, ROOT_FILE, BadSubmission
from soundproof.text.attempt import read_code
from soundproof.text.lean import Header, Import, split_header
from soundproof.text.positions import Code

MAX_IMPORT_LINES = 200_000
# Each header costs a warm parent, which no limit of the attempt pays for.
MAX_HEADERS = 4


@dataclass(eq=False)
class SubmissionModule:
    """One file of a submission, with its place in the graph of imports."""

    name: tuple[str, ...]
    path: str
    source: str = field(repr=False)
    header: Header = field(init=False)
    imports: list[SubmissionModule] = field(default_factory=list, repr=False)
    """The submission's own modules that it imports directly."""

    def __post_init__(self) -> None:
        self.header = self.read()[0]

    @property
    def is_root(self) -> bool:
        return self.path == ROOT_FILE

    def read(self) -> tuple[Header, Code]:
        """Only `Submission.lean` may be a chat reply. The text is not kept, to spare memory."""
        if self.is_root:
            own, code = read_code(self.source)
            return own or Header(), code
        header, body = split_header(self.source)
        return header, Code(body)

    def closure(
        self, imports: Callable[[SubmissionModule], Iterator[SubmissionModule]] = lambda m: iter(m.imports)
    ) -> list[SubmissionModule]:
        """All that it imports, in the order in which Lean would, and then itself."""
        order, done, trail = [], set(), {self: imports(self)}
        while trail:
            module = next(reversed(trail))
            following = next(trail[module], None)
            if following is None:
                order.append(trail.popitem()[0])
                done.add(module)
            elif following in trail:
                cycle = [each.path for each in (*list(trail)[list(trail).index(following) :], following)]
                shown = cycle if len(cycle) <= 8 else [*cycle[:4], "…", *cycle[-3:]]
                raise BadSubmission(Reason.COMPILE_ERROR, f"the imports form a cycle: {' → '.join(shown)}")
            elif following not in done:
                trail[following] = imports(following)
        return order


def read_modules(proof: str, files: Mapping[str, str]) -> list[SubmissionModule]:
    """The modules that `Submission.lean` reaches, each after its imports. Raises `BadSubmission`."""
    root = SubmissionModule((ROOT,), ROOT_FILE, proof)
    known, lines = {root.name: root}, 0

    def imports(module: SubmissionModule) -> Iterator[SubmissionModule]:
        nonlocal lines
        if (lines := lines + len(module.header.imports)) > MAX_IMPORT_LINES:
            raise BadSubmission(Reason.RESOURCE_LIMIT, f"the files have more than {MAX_IMPORT_LINES} imports")
        for each in filter(_is_own, module.header.imports):
            if each.name not in known:
                path = "/".join(each.name) + ".lean"
                if path not in files or any("/" in part for part in each.name):
                    message = f"{module.path} imports `{str(each)[:200]}`, which is not among the files"
                    raise BadSubmission(Reason.COMPILE_ERROR, message)
                known[each.name] = SubmissionModule(each.name, path, files[path])
            module.imports.append(known[each.name])
            yield known[each.name]

    return root.closure(imports)


def library_headers(
    modules: Sequence[SubmissionModule], allow: Callable[[SubmissionModule, Header], Header]
) -> dict[SubmissionModule, Header]:
    """The library under each module: what it and its imports ask for, as `allow` completes or refuses it.

    If that makes too many different headers, every module gets what the whole submission asks for.
    """
    bits: dict[Import, int] = {}
    needs: dict[SubmissionModule, int] = {}
    for module in modules:
        needs[module] = 0
        for each in module.header.imports:
            if not _is_own(each):
                needs[module] |= 1 << bits.setdefault(each, len(bits))
        for imported in module.imports:
            needs[module] |= needs[imported]
    allowed: dict[tuple[bool, bool, int], Header] = {}

    def header(module: SubmissionModule, wanted: int) -> Header:
        if (key := (module.is_root, module.header.module, wanted)) not in allowed:
            imports = tuple(each for each, bit in bits.items() if wanted >> bit & 1)
            allowed[key] = allow(module, Header(module.header.module, imports=imports))
        return allowed[key]

    headers, distinct = {}, set()
    for module in modules:
        headers[module] = header(module, needs[module])
        distinct.add(headers[module])
        if len(distinct) > MAX_HEADERS:
            return {module: header(module, needs[modules[-1]]) for module in modules}
    return headers


def _is_own(line: Import) -> bool:
    return line.name[0] == ROOT
