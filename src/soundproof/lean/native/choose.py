"""Which of a project's modules to compile: those with hot tactic code, and those that they call."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path

from soundproof.lean.native.hot import is_hot
from soundproof.lean.process import Cancelled
from soundproof.lean.project import Project
from soundproof.lean.sandbox import MB

# This bounds the compile. Modules that do not fit stay interpreted.
MAX_SOURCE = 128 * MB
# The files that Lean imports. Only a `module` has more than the first.
COMPILED = (".olean", ".olean.private", ".ir")
# Lean writes a module's C right after its `.olean`, but copying a build moves their dates apart.
_SAME_BUILD_SECONDS = 600

_DEFINED = re.compile(rb"\nLEAN_EXPORT (?:const )?\w+\*? (\w+)")
_DECLARED = re.compile(rb"\n(?:extern )?(?:lean_object\*|u?int\d+_t|size_t|double|float) (?!v_|x_)(\w+)[(;]")
_INITIALIZER = re.compile(rb"(?:runtime_|meta_)?initialize_")
_TACTIC_CODE = (b"l_Lean_Meta_", b"l_Lean_Elab_Tactic_")
# The symbols of packages and of Lake. The worker has all others.
_NOT_IN_WORKER = (b"lp_", b"l_Lake_")


@dataclass(eq=False)
class Source:
    """A module's C file."""

    module: str
    olean: Path
    file: Path
    size: int
    digest: str
    hot: bool
    initializers: frozenset[str]
    """Those that it defines."""
    awaited: frozenset[str]
    """Its imports' initializers."""
    callees: set["Source"] = field(default_factory=set, repr=False)


@dataclass(frozen=True)
class Choice:
    sources: list[Source]
    unusable: list[str]
    """Modules whose C file is missing, or is not from the build that made their `.olean`."""


def c_files(project: Project) -> dict[Path, Path]:
    """Where Lake puts the C of each `.olean` of the project and its dependencies."""
    files = {}
    for folder in project.search_path:
        if folder != project.toolchain.library:
            build = folder.parents[1] if folder.parts[-2:] == ("lib", "lean") else folder.parent
            for olean in sorted(folder.rglob("*.olean")):
                files[olean] = build / "ir" / olean.relative_to(folder).with_suffix(".c")
    return files


def choose_modules(
    project: Project,
    are_foreign: Callable[[list[Path]], list[bool]],
    hashes: Callable[[list[Path]], list[int]],
    cancelled: Cancelled,
) -> Choice:
    """The result calls no package's code outside itself."""
    sources, banned, missing = _read_all(project, cancelled)
    wanted = _hot_with_callees(sources, banned)
    banned |= {
        s for s, foreign in zip(wanted, are_foreign([s.olean for s in wanted]), strict=True) if foreign
    }
    stale = _stale(wanted, hashes)
    return Choice(_hot_with_callees(wanted, banned | set(stale)), missing + [each.module for each in stale])


def _read_all(project: Project, cancelled: Cancelled) -> tuple[list[Source], set[Source], list[str]]:
    """Every source, those that cannot be in a library, and the modules that have no C file."""
    uses: dict[Source, set[bytes]] = {}
    definers: dict[bytes, Source] = {}
    banned, missing = set(), []
    for olean, file in c_files(project).items():
        if cancelled():
            raise CancelledError
        folder = next(each for each in project.search_path if olean.is_relative_to(each))
        module = ".".join(olean.relative_to(folder).with_suffix("").parts)
        if not file.is_file():
            missing.append(module)
            continue
        text = file.read_bytes()
        defined = set(_DEFINED.findall(text))
        used = set(_DECLARED.findall(text)) - defined
        hot = is_hot(module, has_tactics=any(symbol.startswith(_TACTIC_CODE) for symbol in used))
        digest = hashlib.sha256(text).hexdigest()
        source = Source(
            module, olean, file, len(text), digest, hot, _initializers(defined), _initializers(used)
        )
        uses[source] = {symbol for symbol in used if not _INITIALIZER.match(symbol)}
        # Lean finds native code by name alone, so it would run one module's function for the other's.
        namesakes = {definers[symbol] for symbol in defined if symbol in definers}
        if namesakes or b"\nint main(" in text:
            banned |= {source, *namesakes}
        definers.update(dict.fromkeys(defined, source))
    for source, used in uses.items():
        source.callees = {definers[symbol] for symbol in used if symbol in definers}
        if any(symbol.startswith(_NOT_IN_WORKER) and symbol not in definers for symbol in used):
            banned.add(source)
    return list(uses), banned, missing


def _initializers(symbols: Iterable[bytes]) -> frozenset[str]:
    return frozenset(symbol.decode() for symbol in symbols if _INITIALIZER.match(symbol))


def _hot_with_callees(sources: list[Source], banned: set[Source]) -> list[Source]:
    chosen: set[Source] = set()
    room = MAX_SOURCE
    for source in sources:
        added: set[Source] = set()
        waiting = {source} if source.hot else set()
        while waiting := waiting - chosen - added:
            added |= waiting
            waiting = {callee for each in waiting for callee in each.callees}
        size = sum(each.size for each in added)
        if size <= room and not added & banned:
            chosen |= added
            room -= size
    return [source for source in sources if source in chosen]


def _stale(sources: list[Source], hashes: Callable[[list[Path]], list[int]]) -> list[Source]:
    """Lake's trace of a build holds the hashes of all its outputs. Older Lakes leave only their dates."""
    traced = {source: _traced(source.olean) for source in sources}
    files = {
        s: [s.file, *filter(Path.is_file, map(s.olean.with_suffix, COMPILED))] for s in sources if traced[s]
    }
    everything = [file for each in files.values() for file in each]
    hashed = dict(zip(everything, hashes(everything), strict=True))

    def is_fresh(source: Source) -> bool:
        if traced[source]:
            return {f"{int(hashed[file]):016x}" for file in files[source]} <= traced[source]
        return source.olean.stat().st_mtime - source.file.stat().st_mtime < _SAME_BUILD_SECONDS

    return [source for source in sources if not is_fresh(source)]


def _traced(olean: Path) -> set[str]:
    try:
        outputs = json.loads(olean.with_suffix(".trace").read_bytes())["outputs"]
    except (OSError, ValueError, LookupError, TypeError):
        return set()
    return set(re.findall(r"\b[0-9a-f]{16}\b", json.dumps(outputs)))
