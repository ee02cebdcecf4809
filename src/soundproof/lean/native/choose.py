"""Which of a header's modules to compile: those with tactic code, and those whose functions they call."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.lean.process import Cancelled
from soundproof.lean.project import Project
from soundproof.lean.sandbox import MB

# This bounds the first compile. Modules that do not fit stay interpreted.
MAX_SOURCE = 256 * MB
# The files that Lean imports. Only a `module` has more than the first.
COMPILED = (".olean", ".olean.private", ".ir")

_DEFINED = re.compile(rb"\nLEAN_EXPORT (?:const )?\w+\*? (\w+)")
_DECLARED = re.compile(rb"\n(?:extern )?(?:lean_object\*|u?int\d+_t|size_t|double|float) (?!v_|x_)(\w+)[(;]")
_INITIALIZER = re.compile(rb"(?:runtime_|meta_)?initialize_")
_TACTIC_CODE = (b"l_Lean_Meta_", b"l_Lean_Elab_Tactic_")
# The symbols of packages and of Lake. The worker has all others.
_NOT_IN_WORKER = (b"lp_", b"l_Lake_")

Hasher = Callable[[list[Path]], list[int]]


@dataclass(frozen=True)
class Imported:
    """A module as `Worker/Tools/Survey.lean` lists it."""

    name: str
    olean: Path
    foreign: bool


@dataclass(frozen=True, eq=False)
class Source:
    """A module's C file."""

    module: Imported
    file: Path
    size: int
    digest: str
    has_tactics: bool
    initializers: frozenset[str]
    """Those that it defines."""
    awaited: frozenset[str]
    """Its imports' initializers."""
    callees: frozenset["Source"] = field(repr=False)


@dataclass(frozen=True)
class Choice:
    sources: list[Source]
    unusable: list[str]
    """Modules whose C file is missing, or is not from the build that made their `.olean`."""

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources)


def c_file(project: Project, olean: Path) -> Path | None:
    """Where Lake puts the C of a package's module. None for the toolchain's, which are compiled already."""
    folder = next((each for each in project.search_path if olean.is_relative_to(each)), None)
    if folder is None or folder == project.toolchain.library:
        return None
    build = folder.parents[1] if folder.parts[-2:] == ("lib", "lean") else folder.parent
    return build / "ir" / olean.relative_to(folder).with_suffix(".c")


def choose(project: Project, modules: Sequence[Imported], hasher: Hasher, cancelled: Cancelled) -> Choice:
    """`modules` are in import order, and so is the result. It calls no package's code outside itself."""
    sources, unusable = [], []
    definers: dict[bytes, Source] = {}
    for module in modules:
        if cancelled():
            raise CancelledError
        if module.foreign or not (file := c_file(project, module.olean)):
            continue
        if not file.is_file():
            unusable.append(module.name)
        elif source := _read(module, file, definers):
            sources.append(source)
    wanted = _with_tactics(sources, set())
    stale = _stale(wanted, hasher)
    return Choice(_with_tactics(wanted, stale), unusable + [s.module.name for s in wanted if s in stale])


def _read(module: Imported, file: Path, definers: dict[bytes, Source]) -> Source | None:
    """None for a program, and for code that calls what cannot be compiled."""
    text = file.read_bytes()
    defined = set(_DEFINED.findall(text))
    used = set(_DECLARED.findall(text)) - defined
    if b"\nint main(" in text or any(s.startswith(_NOT_IN_WORKER) and s not in definers for s in used):
        return None
    awaited = _initializers(used)
    source = Source(
        module,
        file,
        len(text),
        hashlib.sha256(text).hexdigest(),
        any(symbol.startswith(_TACTIC_CODE) for symbol in used),
        _initializers(defined),
        awaited,
        frozenset(definers[s] for s in used if s in definers and s.decode() not in awaited),
    )
    definers.update(dict.fromkeys(defined, source))
    return source


def _initializers(symbols: Iterable[bytes]) -> frozenset[str]:
    return frozenset(symbol.decode() for symbol in symbols if _INITIALIZER.match(symbol))


def _with_tactics(sources: list[Source], banned: set[Source]) -> list[Source]:
    """Earlier modules come first, since later tactics are built from theirs."""
    chosen: set[Source] = set()
    room = MAX_SOURCE
    for source in sources:
        added: set[Source] = set()
        waiting = {source} if source.has_tactics else set()
        while waiting := waiting - chosen - added:
            added |= waiting
            waiting = {callee for each in waiting for callee in each.callees}
        size = sum(each.size for each in added)
        if size <= room and not added & banned:
            chosen |= added
            room -= size
    return [source for source in sources if source in chosen]


def _stale(sources: list[Source], hasher: Hasher) -> set[Source]:
    """A C file is fresh if one trace of Lake's holds its hash and those of the files that Lean imports."""
    files = {
        source: [source.file, *filter(Path.is_file, map(source.module.olean.with_suffix, COMPILED))]
        for source in sources
    }
    everything = [file for each in files.values() for file in each]
    hashes = dict(zip(everything, hasher(everything), strict=True))
    stale = set()
    for source, its_files in files.items():
        if not {f"{hashes[file]:016x}" for file in its_files} <= _traced(source.module.olean):
            stale.add(source)
    return stale


def _traced(olean: Path) -> set[str]:
    try:
        outputs = json.loads(olean.with_suffix(".trace").read_bytes())["outputs"]
    except (OSError, ValueError, LookupError, TypeError):
        return set()
    return set(re.findall(r"\b[0-9a-f]{16}\b", json.dumps(outputs)))
