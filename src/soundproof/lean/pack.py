"""A library packed into one file, which a warm parent maps in place of tens of thousands.

Lean maps each compiled module at an address of its own, so a fork copies a record for each, and its child
builds page tables all over its address space. A pack holds the same objects moved next to each other. Every
process shares it through the page cache. Lean finds a module through a stub, which has only the header.

A prover can read all of its parent's pack. So a pack holds just what one module imports, and serves only the
headers that import that module.
"""

import itertools
import json
import os
import shutil
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from soundproof.core.errors import SetupError
from soundproof.lean.build import require_role
from soundproof.lean.cache import build_once, cache_key, cache_location
from soundproof.lean.parent import Parent
from soundproof.lean.process import Cancelled
from soundproof.lean.progress import progress
from soundproof.lean.project import Project
from soundproof.lean.sandbox import MB, Confinement
from soundproof.text.lean import Header, Import

# The modules that are worth a pack, largest first.
LIBRARIES = ("Mathlib", "Lean", "Std", "Init")
ADDRESS = 1 << 37
_ENDINGS = (".olean", ".olean.server", ".olean.private", ".ir", ".ir.sig")
# The second version of the format with GMP's numbers, and the address at which the file belongs.
_HEADER, _KNOWN_FORMAT = struct.Struct("=80sQ"), b"olean\x02\x01"
_FEWEST_FILES = 1000
_SPARE_DISK = 4096 * MB
_BATCH = 256


@dataclass(frozen=True)
class _Part:
    """One file of a compiled module."""

    module: str
    file: Path
    size: int
    header: bytes
    address: int


def packed(program: Path, project: Project, library: str, state: str, cancelled: Cancelled) -> Path | None:
    """The folder of the pack of `library`, made now unless the cache has it. A small library gets none.

    `state` changes when a package is rebuilt. Raises `SetupError`, `OSError`, `ImportFailed` or `Died`.
    """
    toolchain = project.toolchain
    source = project.find_module((library,))
    assert source
    if source.parent == toolchain.library:
        project, state = Project(None, toolchain, (toolchain.library,), {}), str(source.stat().st_mtime_ns)
    home = cache_location() / "packs" / cache_key(source, project.search_path)

    def fill(folder: Path) -> None:
        _drop_outdated(folder, source)
        _write(program, project, library, folder, cancelled)

    folder = build_once(home / cache_key(toolchain.version, toolchain.commit, state), fill)
    return folder if (folder / "pack").exists() else None


def _write(program: Path, project: Project, library: str, folder: Path, cancelled: Cancelled) -> None:
    require_role(program, "pack", "Packing a library")
    parent = Parent.start(program, project, Header(prelude=True, imports=(Import((library,)),)), cancelled)
    with closing(parent), closing(parent.fork(Confinement("none"))) as writer:
        # The small files, which Lean reads most, come first.
        parts = sorted(_parts(project, parent.modules), key=lambda part: (part.file.suffix, part.module))
        if len(parts) < _FEWEST_FILES or not all(part.header.startswith(_KNOWN_FORMAT) for part in parts):
            return
        size = sum(part.size for part in parts)
        if shutil.disk_usage(folder).free < size + _SPARE_DISK:
            raise SetupError(f"it takes {size // MB} MB, and the disk of {folder} is too full")
        moved = dict(zip(parts, itertools.accumulate((p.size for p in parts), initial=ADDRESS), strict=False))
        places: dict[str, list[int]] = {}
        for part in parts:
            places.setdefault(part.module, []).extend((part.address, part.size, moved[part]))
        writer.watch(None, cancelled)
        writer.send({"role": "pack"}, str(folder / "pack"))
        with progress(f"Packing {library} for quick forks, once: {size // MB} MB", len(parts)) as advance:
            for at in range(0, len(parts), _BATCH):
                batch = parts[at : at + _BATCH]
                plan = [{"file": str(p.file), "size": p.size, "places": places[p.module]} for p in batch]
                writer.send(json.dumps(plan, ensure_ascii=False))
                if refused := json.loads(writer.receive()):
                    (folder / "pack").unlink()
                    raise SetupError(f"{refused} is not laid out as expected")
                advance(len(batch))
    _write_stubs(project, moved, folder / "modules")
    with (folder / "pack").open("rb") as pack:
        os.fsync(pack.fileno())


def _parts(project: Project, modules: Iterable[str]) -> Iterator[_Part]:
    for module in modules:
        if not (olean := project.find_module(tuple(module.split(".")))):
            raise SetupError(f"the module {module} cannot be found")
        for file in filter(Path.exists, map(olean.with_suffix, _ENDINGS)):
            with file.open("rb") as opened:
                header, address = _HEADER.unpack(opened.read(_HEADER.size))
            yield _Part(module, file, file.stat().st_size, header, address)


def _write_stubs(project: Project, moved: dict[_Part, int], stubs: Path) -> None:
    """Lean looks for a library in one folder alone, so its other modules get links there."""
    by_file = {part.file: part for part in moved}
    for root in {part.module.partition(".")[0] for part in moved}:
        source = next(each for each in project.search_path if _files(each, root))
        for file in _files(source, root):
            stub = stubs / file.relative_to(source)
            stub.parent.mkdir(parents=True, exist_ok=True)
            if part := by_file.get(file):
                stub.write_bytes(_HEADER.pack(part.header, moved[part]))
                os.truncate(stub, part.size)
            else:
                stub.symlink_to(file)


def _files(folder: Path, root: str) -> Sequence[Path]:
    return [f for f in (*folder.glob(f"{root}.*"), *(folder / root).rglob("*")) if f.name.endswith(_ENDINGS)]


def _drop_outdated(newest: Path, source: Path) -> None:
    """Removes the packs of this library's earlier builds, and of libraries that are gone."""
    link = newest.parent / "source"
    link.unlink(missing_ok=True)
    link.symlink_to(source)
    links = (home / link.name for home in newest.parent.parent.iterdir())
    gone = [each.parent for each in links if each.is_symlink() and not each.exists()]
    for folder in (*gone, *newest.parent.iterdir()):
        if folder not in (newest, link):
            shutil.rmtree(folder, ignore_errors=True)
