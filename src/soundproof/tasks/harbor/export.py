"""Writes tasks as a Harbor dataset, with its image definition and its dataset card."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soundproof.core.errors import InputError
from soundproof.core.plural import plural
from soundproof.core.task import Task
from soundproof.rows import is_text, write_values
from soundproof.tasks.harbor.settings import HarborSettings, json_text

if TYPE_CHECKING:
    from soundproof.tasks.harbor.manifest import ManifestRow


@dataclass
class Exported:
    """What an export wrote, and what it left out."""

    image: str
    """The name to build `image/` under."""
    names: dict[str, str] = field(default_factory=dict)
    """Each exported task's folder under `tasks/`, by its id."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why a task could not be exported, by its id."""
    warnings: list[str] = field(default_factory=list)


def export_harbor(
    tasks: Iterable[Task],
    out: str | Path,
    settings: HarborSettings | None = None,
    *,
    project: str | Path | None = None,
    left_out: Iterable[Mapping[str, Any]] = (),
) -> Exported:
    """Writes a Harbor dataset to `out`, which must be empty or an earlier export. Needs no Lean.

    Args:
        project: The Lake project that the tasks import from.
        left_out: Rows of `id`, `cause` and `detail` from validation, for the dataset card.
    """
    from soundproof.tasks.harbor import card, folder, image, manifest, output, solution
    from soundproof.tasks.harbor.project import read_image_project

    settings, tasks = settings or HarborSettings(), sorted(tasks, key=lambda task: task.id)
    named: dict[str, str] = {}
    for task in tasks:
        if (name := manifest.safe_name(task.id)) in named:
            raise InputError(f"tasks {named[name]!r} and {task.id!r} would share a folder; rename one")
        named[name] = task.id
    with output.replacing_export(Path(out)) as draft:
        lake = read_image_project(Path(project) if project else None, tasks)
        if settings.several_files is None:
            settings = settings.model_copy(update={"several_files": lake.takes_several_files})
        lean = any(task.kind == "lean" for task in tasks)
        context = image.image_files(lake, lean=lean, several_files=bool(settings.several_files))
        result = Exported(settings.image or image.image_tag(settings.name, context))
        rows = []
        for task in tasks:
            try:
                if not is_text(json_text(task.model_dump(exclude={"metadata"}))):
                    raise InputError("it holds text that is not valid Unicode")
                if lake.holds_original(task) and not settings.keep_exposed:
                    raise InputError(
                        "its original proof can be read in the image (--keep-exposed exports it)"
                    )
                proof = solution.solution_files(task, bundle=settings.bundle_solutions)
                if not settings.several_files and solution.has_several_files(task):
                    raise InputError("its reference has several files, and this export takes only one")
            except InputError as error:
                result.failed[task.id] = str(error)
                continue
            row = manifest.ManifestRow.of(task, solution.how_shipped(proof), lake.holds_original(task))
            output.write_files(
                draft / "tasks" / row.name, folder.task_files(task, row, settings, result.image)
            )
            output.write_files(draft / "tasks" / row.name / "solution", proof)
            result.names[task.id] = row.name
            rows.append(row)
        if not rows:
            causes = [f"{task_id}: {cause}" for task_id, cause in result.failed.items()]
            raise InputError("; ".join(["there is no task to export", *causes[:3]]))
        kept = [task for task in tasks if task.id in result.names]
        failed = [{"id": task_id, "cause": "not exported"} for task_id in result.failed]
        documents = {
            "README.md": card.dataset_card(kept, rows, [*left_out, *failed], settings, result.image),
            "registry.json": _registry(rows, settings),
            "licences/soundproof.LICENSE": image.own_licence().decode(),
        }
        output.write_files(draft, documents | card.licence_files(kept))
        output.write_files(draft / "image", context)
        write_values(draft / "manifest.parquet", rows)
    if lake.modules and not project:
        example = ".".join(min(lake.modules))
        result.warnings.append(f"tasks import {example}, which the image lacks; give --project")
    if unchecked := sum(row.kind == "lean" and row.validation == "not validated" for row in rows):
        result.warnings.append(
            f"`soundproof tasks validate` has not checked {plural(unchecked, 'Lean task')}"
        )
    return result


def _registry(rows: list[ManifestRow], settings: HarborSettings) -> str:
    from soundproof.tasks.harbor.solution import without_login

    published = {"git_url": without_login(settings.git_url)} if settings.git_url else {}
    dataset = {
        "name": settings.name,
        "version": settings.version,
        "description": f"{len(rows):,} proof tasks, graded by Soundproof",
        "tasks": [{"name": row.name, "path": f"tasks/{row.name}", **published} for row in rows],
    }
    return json_text([dataset])
