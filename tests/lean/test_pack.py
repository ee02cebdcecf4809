"""A packed library holds the same objects as the files that it was made from, and nothing else."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import lean_rig as rig
import pytest

from soundproof import Engine, Limits
from soundproof.lean import pack
from soundproof.lean.parent import Parent, Speedups
from soundproof.lean.project import load_project
from soundproof.lean.report import compile_text
from soundproof.lean.sandbox import Confinement
from soundproof.lean.starter import Starter
from soundproof.text.lean import Header, Import, split_header

# Names, big numbers, strings, documentation and compiled code all come out of the library.
USES_THE_LIBRARY = """
#print Nat.gcd
#print UInt64.size
#eval (UInt64.size, [3, 1, 2].mergeSort, "a,b".splitOn ",")
theorem sorted (xs : List Nat) : (xs.mergeSort ++ []).length = xs.length := by simp
"""


def start(header):
    return closing(
        Starter(rig.worker(), rig.project(), huge_pages=False).start(split_header(header)[0], bool)
    )


def mapped(parent):
    maps = Path(f"/proc/{parent.process.pid}/maps").read_text()
    return {Path(file) for file in re.findall(r"(?m)/.*(?:\.olean|/pack)$", maps)}


def compiled(parent):
    with closing(parent.fork(Confinement("none"))) as prover:
        return compile_text(prover, "prover", USES_THE_LIBRARY, Limits())


def test_one_mapping_gives_what_thousands_give():
    with start("") as packed, closing(Parent.start(rig.worker(), rig.project(), Header(), bool)) as plain:
        assert [file.name for file in mapped(packed)] == ["pack"]
        assert len(mapped(plain)) > 200
        assert packed.modules == plain.modules
        report, hand_over = compiled(packed)
        assert (report, hand_over) == compiled(plain)
        assert report.failure is None and "18446744073709551616" in str(report)


def test_headers_share_the_pack_and_map_the_rest():
    with start("") as bare, start("import Std.Data.HashMap") as more:
        assert mapped(bare) < mapped(more)
        assert {file.parts[-2] for file in mapped(more)} >= {"HashMap"}


@pytest.mark.parametrize("header", ["prelude\nimport Init.Core", "module"])
def test_a_header_that_does_not_load_all_of_a_pack_cannot_read_it(header):
    with start(header) as parent:
        assert "pack" not in {file.name for file in mapped(parent)}


@pytest.fixture
def small(library, tmp_path, monkeypatch):
    """A project with the small module `Tiny`, and a cache of its own."""
    root = shutil.copytree(library, tmp_path / "project")
    built = root / ".lake/build/lib/lean"
    for ending in pack._ENDINGS:
        if (file := rig.project().toolchain.library / f"Init/Notation{ending}").exists():
            shutil.copyfile(file, built / f"Tiny{ending}")
    monkeypatch.setattr(pack, "cache_location", lambda: tmp_path)
    monkeypatch.setattr(pack, "_FEWEST_FILES", 1)
    return load_project(root)


def test_a_rebuild_replaces_the_pack(small):
    first = pack.packed(rig.worker(), small, "Tiny", "one build", bool)
    assert pack.packed(rig.worker(), small, "Tiny", "one build", bool) == first
    second = pack.packed(rig.worker(), small, "Tiny", "another", bool)
    assert not first.exists()
    header = Header(prelude=True, imports=(Import(("Tiny",)),))
    with closing(Parent.start(rig.worker(), small, header, bool, Speedups(pack=second))) as parent:
        assert {file.name for file in mapped(parent)} == {"pack"}
    # The modules of `Init` that the pack lacks are found through links.
    assert (second / "modules/Init/Core.olean").resolve() == small.find_module(("Init", "Core")).resolve()


def test_a_damaged_pack_costs_only_speed(tmp_path, monkeypatch):
    (tmp_path / "modules/Init").mkdir(parents=True)
    (tmp_path / "pack").write_text("junk")
    monkeypatch.setattr(pack, "packed", lambda *_: tmp_path)
    with Engine([rig.task()]) as engine:
        rig.assert_accepted(rig.grade(engine))
