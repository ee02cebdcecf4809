"""Reading tiny Lake projects that the real Lake built."""

import json
import shutil
from pathlib import Path

import pytest

from soundproof.core.errors import InputError
from soundproof.lean.project import load_project
from soundproof.lean.toolchain import find_toolchain
from soundproof.lean.tools import run_tool

FILES = {
    "base/lakefile.toml": 'name = "base"\nbuildDir = "out"\n[[lean_lib]]\nname = "Base"',
    "base/Base.lean": "def base := 1",
    "my-dep/lakefile.toml": """name = "my-dep"
require = [{name = "base", path = "../base"}]
lean_lib = [{name = "Dep"}]""",
    "my-dep/Dep.lean": "import Base",
    "unused/lakefile.toml": 'name = "unused"',
    "app/lakefile.toml": """name = "app"
defaultTargets = ["App"]
moreLeanArgs = ["-DmaxRecDepth=600", "--tstack=8192", "-D", "pp.all=false"]
require = [{name = "my-dep", path = "../my-dep"}, {name = "unused", path = "../unused"}]
[leanOptions]
autoImplicit = true
pp.unicode.fun = true
weak.custom.label = "two words"
[[lean_lib]]
name = "Tests"
leanOptions = {maxHeartbeats = 1}
[[lean_lib]]
name = "App"
leanOptions = [{name = "autoImplicit", value = false}]""",
    "app/App.lean": "import Dep\nimport App.«x₁ y»",
    "app/App/x₁ y.lean": "def x := 1",
}
LAKEFILE_LEAN = """import Lake
open Lake DSL
abbrev shared : Array LeanOption := #[⟨`autoImplicit, false⟩, ⟨`weak.linter.style, true⟩]
package app where
  leanOptions := #[⟨`maxRecDepth, .ofNat 600⟩, ⟨`autoImplicit, true⟩]
require «my-dep» from "../my-dep"
lean_lib Tests where
  leanOptions := #[⟨`maxHeartbeats, .ofNat 1⟩]
@[default_target] lean_lib App where
  leanOptions := shared
"""


def lake(root, *args):
    toolchain = find_toolchain()
    result = run_tool([toolchain.lake, *args], cwd=root, env=toolchain.environment())
    assert result.returncode == 0, result
    return result.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    lake(folder / "app", "build")
    (folder / "app/lean-toolchain").write_text(f"leanprover/lean4:v{find_toolchain().version}\n")
    return folder


@pytest.fixture
def app(built, tmp_path):
    return shutil.copytree(built, tmp_path / "my projects") / "app"


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def as_if_built_by_another_lean(folder):
    for olean in folder.rglob("*.olean"):
        data = olean.read_bytes()
        olean.write_bytes(data[:7] + b"4.20.0".ljust(33, b"\0") + b"f" * 40 + data[80:])


def test_no_project_is_the_library_alone():
    project = load_project(None)
    assert (project.root, project.search_path, project.options) == (None, (project.toolchain.library,), {})
    assert project.find_module(("Init", "Core")) == project.toolchain.library / "Init" / "Core.olean"


def test_the_search_path_is_lakes(app):
    lakes = [Path(each).resolve() for each in lake(app, "env", "printenv", "LEAN_PATH").strip().split(":")]
    path = load_project(app).search_path
    assert len(path) == 4
    assert list(path) == list(dict.fromkeys(folder for folder in lakes if folder.exists()))


def test_the_default_librarys_options_overlay_the_packages(app):
    assert load_project(app).options == {
        "autoImplicit": "false",
        "maxRecDepth": "600",
        "pp.all": "false",
        "pp.unicode.fun": "true",
        "weak.custom.label": "two words",
    }


def test_lean_takes_the_path_and_options(app, tmp_path):
    project = load_project(app)
    (tmp_path / "Use.lean").write_text("import App\n#eval base + 41\nexample : n = n := rfl")
    env = project.toolchain.environment() | {"LEAN_PATH": ":".join(map(str, project.search_path))}
    flags = [f"-D{name}={value}" for name, value in project.options.items()]
    output = run_tool([project.toolchain.lean, *flags, tmp_path / "Use.lean"], env=env).stdout
    assert output.startswith("42\n")
    assert "unknown identifier" in output.lower()


def test_a_lakefile_in_lean_is_read_without_writing(app):
    (app / "lakefile.lean").write_text(LAKEFILE_LEAN)
    before = snapshot(app.parent)
    project = load_project(app)
    assert project.options == {"autoImplicit": "false", "maxRecDepth": "600", "weak.linter.style": "true"}
    assert project.find_module(("App",)) == app / ".lake/build/lib/lean/App.olean"
    assert snapshot(app.parent) == before


def test_files_saved_on_windows_read_the_same(app):
    expected = load_project(app)
    for name in ("lakefile.toml", "lake-manifest.json", "lean-toolchain"):
        (app / name).write_text((app / name).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_project(app) == expected


def test_a_git_dependency_is_found_and_never_fetched(app):
    manifest = json.loads((app / "lake-manifest.json").read_text())
    [entry] = [each for each in manifest["packages"] if "my-dep" in each["name"]]
    entry.update(type="git", url=(app / "nowhere").as_uri(), rev="0" * 40, subDir="inner")
    (app / "lake-manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"my-dep is missing.*`lake build`"):
        load_project(app)
    checkout = shutil.move(app.parent / "my-dep", app / ".lake/packages/my-dep/inner")
    assert load_project(app).find_module(("Dep",)).is_relative_to(checkout)


def test_the_layout_of_older_lakes_is_read(app):
    build = app / ".lake/build"
    (build / "lib/lean").rename(build / "moved")
    (build / "moved").replace(build / "lib")
    assert load_project(app).find_module(("App",)) == build / "lib/App.olean"


def test_modules_are_found_as_lean_finds_them(app):
    project = load_project(app)
    own = app / ".lake/build/lib/lean"
    assert project.find_module(("App", "x₁ y")) == own / "App" / "x₁ y.olean"
    (own / "Dep").mkdir()
    shutil.copy(own / "App.olean", own / "Dep" / "Shadowed.olean")
    assert project.find_module(("Dep", "Shadowed")) is None


def test_a_module_name_is_never_a_path(app):
    project = load_project(app)
    absolute = str(project.find_module(("App",)).with_suffix(""))
    names = [(), ("",), ("..", "lean", "App"), (".", "App"), ("App", "..", "App"), ("App/x₁ y",), (absolute,)]
    for name in [*names, ("App", "\0"), ("App", "x" * 5000), ("\ud800",), ("Nope",)]:
        assert project.find_module(name) is None


def test_the_fingerprint_follows_the_build_and_options_but_not_the_place(built, app):
    original = load_project(built / "app").fingerprint()
    assert load_project(app).fingerprint() == original
    (app.parent / "base/Base.lean").write_text("def base := 2")
    lake(app, "build", "Base")
    rebuilt = load_project(app).fingerprint()
    (app / "lakefile.toml").write_text(FILES["app/lakefile.toml"].replace("600", "700"))
    assert len({original, rebuilt, load_project(app).fingerprint(), load_project(None).fingerprint()}) == 4


def test_what_is_no_project_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        load_project(tmp_path / "missing")
    with pytest.raises(InputError, match="not a Lake project"):
        load_project(tmp_path)


def test_an_unbuilt_project_is_refused(app):
    shutil.rmtree(app / ".lake")
    with pytest.raises(InputError, match=r"not built.*`lake build`"):
        load_project(app)
    (app / "lake-manifest.json").unlink()
    with pytest.raises(InputError, match=r"my-dep is not in.*`lake build`"):
        load_project(app)


@pytest.mark.parametrize("package", ["app", "my-dep"])
def test_a_build_by_another_lean_is_refused(app, package):
    as_if_built_by_another_lean(app.parent / package)
    with pytest.raises(InputError, match=rf"{package}.*another Lean, 4\.20\.0.*`lake build`"):
        load_project(app)


def test_files_left_by_an_upgrade_do_no_harm(app):
    as_if_built_by_another_lean(app / ".lake/build/lib/lean/App")
    assert load_project(app).find_module(("App",))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lakefile.toml", "name = "),
        ("lakefile.toml", 'name = "app"\nleanOptions = 3'),
        ("lakefile.toml", 'name = "app"\nleanOptions = {a = 1.5}'),
        ("lakefile.toml", 'name = "app"\n[[lean_lib]]'),
        ("lakefile.lean", "not Lean"),
        ("lake-manifest.json", "{"),
        ("lake-manifest.json", '{"packages": [{}]}'),
    ],
)
def test_a_malformed_file_is_named(app, name, text):
    (app / name).write_text(text)
    with pytest.raises(InputError, match=name):
        load_project(app)
