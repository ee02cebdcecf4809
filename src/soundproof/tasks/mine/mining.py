"""From a built project to tasks."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.core.task import STANDARD_AXIOMS, Task
from soundproof.lean.project import Project, load_project
from soundproof.lean.stamp import stamp
from soundproof.tasks.mine.compiled import Theorem, compiled_theorems
from soundproof.tasks.mine.cut import Cut, Skip, SourceFile
from soundproof.tasks.mine.modules import SourceModule, find_modules
from soundproof.tasks.mine.stale import behind_imports
from soundproof.text.lean.header import header_end
from soundproof.text.lean.lexer import normalise, show_name


@dataclass(frozen=True)
class _Find:
    module: SourceModule
    text: str = field(repr=False)
    name: str
    cut: Cut
    checked: bool
    """Whether the build vouches for every theorem before this one."""

    def task(self, project: Project) -> Task:
        module, cut = show_name(self.module.name), self.cut
        context = self.text[: cut.start]
        if self.module.options:
            at = header_end(context)
            options = "".join(f"\nset_option {k} {_literal(v)}" for k, v in self.module.options.items())
            context = f"{context[:at]}{options}\n{context[at:]}"
        return Task(
            id=f"{module}:{self.name}",
            kind="lean",
            context=context or None,
            context_stamp=stamp(context, project) if context and self.checked else None,
            challenge=f"{self.text[cut.start : cut.statement_end]} := by\n{self._indent()}  sorry\n",
            theorem_names=(self.name,),
            reference=self.text[cut.start : cut.end] + "\n",
            allowed_imports=(),
            forbidden_imports=(module,),
            source=self.module.name[0],
            metadata={"module": module, "line": self.text.count("\n", 0, cut.start) + 1},
        )

    def _indent(self) -> str:
        statement = self.text[self.cut.start : self.cut.statement_end]
        return " " * (len(statement) - len(statement.lstrip(" ")))


@dataclass(frozen=True)
class Mined:
    """Iterate for the tasks, by module and position. Each is made on demand, since contexts are large."""

    modules: int
    found: int
    """The number of tasks before any sample was drawn."""
    skipped: Counter[str]
    """Theorems that give no task, by cause."""
    warnings: tuple[str, ...]
    _project: Project = field(repr=False)
    _finds: Sequence[_Find] = field(repr=False)

    def __len__(self) -> int:
        return len(self._finds)

    def __iter__(self) -> Iterator[Task]:
        return (find.task(self._project) for find in self._finds)

    def sample(self, size: int, seed: int = 0) -> "Mined":
        """A uniform sample, in the same order. All of the tasks if there are no more than `size`."""
        if size < 1:
            raise InputError(f"a sample needs at least one task, not {size}")
        drawn = random.Random(seed).sample(range(len(self)), min(size, len(self)))
        return replace(self, _finds=[self._finds[index] for index in sorted(drawn)])


def mine(project: Path | None, modules: Sequence[str]) -> Mined:
    loaded = load_project(project)
    chosen = find_modules(loaded, modules)
    compiled = compiled_theorems(loaded, [module.name for module in chosen])
    behind = behind_imports(loaded, [module.name for module in chosen])
    finds: list[_Find] = []
    skipped: Counter[str] = Counter()
    warnings = []
    for module in chosen:
        name, theorems = show_name(module.name), compiled[module.name]
        if isinstance(theorems, str):
            warnings.append(f"{name} cannot be loaded: {theorems}")
        elif theorems and (text := _read(module)) is None:
            warnings.append(f"{name} has no readable source")
            skipped["no_source"] += len(theorems)
        elif theorems and text is not None:
            if not module.fresh:
                warnings.append(f"{name} was changed after it was built; build it again")
            elif module.name in behind:
                warnings.append(f"{name} is older than a module that it imports; build it again")
            vouched = replace(module, fresh=module.fresh and module.name not in behind)
            finds += _in_module(vouched, SourceFile(text), theorems, skipped)
    return Mined(len(chosen), len(finds), skipped, tuple(warnings), loaded, finds)


def _read(module: SourceModule) -> str | None:
    try:
        return normalise(module.source.read_bytes().decode()) if module.source else None
    except (OSError, UnicodeError):
        return None


def _in_module(
    module: SourceModule, source: SourceFile, theorems: list[Theorem], skipped: Counter[str]
) -> list[_Find]:
    unsound = [each for each in theorems if not set(each.axioms) <= set(STANDARD_AXIOMS)]
    first_unsound = min((source.offset(t.place[0]) for t in unsound if t.place), default=len(source.text))
    finds: dict[str, _Find] = {}
    for theorem in theorems:
        try:
            cut = source.cut(theorem)
            if theorem in unsound:
                raise Skip("sorry" if "sorryAx" in theorem.axioms else "other_axioms")
            if theorem.name in finds:
                raise Skip("same_name")
        except Skip as cause:
            skipped[str(cause)] += 1
        else:
            checked = module.fresh and module.same_options and cut.start <= first_unsound
            finds[theorem.name] = _Find(module, source.text, theorem.name, cut, checked)
    return sorted(finds.values(), key=lambda find: find.cut.start)


def _literal(value: str) -> str:
    return value if value in ("true", "false") or value.isdigit() else json.dumps(value, ensure_ascii=False)
