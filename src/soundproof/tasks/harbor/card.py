"""The dataset card and the licence files."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from soundproof.core.task import Task
from soundproof.tasks.harbor.manifest import ManifestRow, safe_name, text_of
from soundproof.tasks.harbor.settings import MODEL_VARIABLE, HarborSettings

_HEAD = """---
tags: [harbor, mathematics, theorem-proving]
configs:
- config_name: default
  data_files: manifest.parquet
---
"""
_UNKNOWN = "not recorded"


def dataset_card(
    tasks: Sequence[Task],
    manifest: Sequence[ManifestRow],
    left_out: Sequence[Mapping[str, Any]],
    settings: HarborSettings,
    image: str,
) -> str:
    kinds = Counter(each.kind for each in manifest)
    dataset = f"{settings.name}@{settings.version}"
    parts = [
        f"{_HEAD}\n# {_plain(settings.name)}",
        f"Proof tasks for Harbor, graded by Soundproof: {kinds['lean']:,} in Lean 4, checked by its kernel, "
        f"and {kinds['informal']:,} in prose, scored by a model with a rubric. See `manifest.parquet`.",
        "## Running\n\nBuild the shared image once, then run from this folder:",
        f"```sh\ndocker build -t {image} image\n"
        f"harbor run --registry-path registry.json -d {dataset} -a oracle\n```",
        "The agent has no network. Only its submitted text reaches the verifier, which runs in a sandbox of "
        "its own. A fault of the grader gives no reward, not 0. Exporting does not build or test the image.",
    ]
    if kinds["informal"]:
        parts.append(
            "The judge of a prose task takes its key from `OPENAI_API_KEY` or `CHAT_API_KEY`. "
            f"`CHAT_BASE_URL` and `{MODEL_VARIABLE}` choose another judge."
        )
    if any(each.solution == "fetched" for each in manifest):
        parts.append(
            "Some solutions fetch their proof from a pinned commit. For the `oracle` agent alone, allow the "
            "repository's host with `--allow-agent-host HOST`."
        )
    parts += ["## Validation", *_validation(manifest, left_out), "## Where the proofs can be read"]
    parts += [*_exposure(manifest), "## Sources and licences", *_sources(tasks, manifest)]
    return "\n\n".join(parts) + "\n"


def licence_files(tasks: Iterable[Task]) -> dict[str, str]:
    """Each distinct text once. Two projects under one licence differ in their copyright lines."""
    texts: dict[str, set[str]] = {}
    for task in tasks:
        if text := text_of(task.metadata.get("licence_text")):
            name = safe_name(re.sub(r"\W+", "-", text_of(task.metadata.get("licence")) or "source").lower())
            texts.setdefault(name, set()).add(text)
    return {
        f"licences/{name}{f'.{number}' if number > 1 else ''}.txt": text
        for name, group in texts.items()
        for number, text in enumerate(sorted(group), 1)
    }


def _validation(manifest: Sequence[ManifestRow], left_out: Sequence[Mapping[str, Any]]) -> list[str]:
    counts = Counter(f"kept: {each.validation}" for each in manifest)
    counts += Counter(f"left out: {row.get('cause') or _UNKNOWN}" for row in left_out)
    parts = [
        _table(("Outcome", "Tasks"), sorted(counts.items())),
        "Verified means that `soundproof tasks validate` saw the reference score 1 and its cheats score 0. "
        "An unverified task has no reference, and may be impossible.",
    ]
    if times := [each.oracle_grade_seconds for each in manifest if each.oracle_grade_seconds is not None]:
        parts.append(
            f"Grading a reference took a median of {statistics.median(times):.3g} s, and at most "
            f"{max(times):.3g} s, on the machine that validated it."
        )
    if flags := Counter(flag for each in manifest for flag in each.flags):
        parts.append(_table(("Flag", "Tasks"), sorted(flags.items())))
    if left_out:
        rows = sorted(tuple(str(row.get(key) or "") for key in ("id", "cause", "detail")) for row in left_out)
        parts.append(_table(("Left out", "Cause", "Detail"), [(*row[:2], row[2][:200]) for row in rows]))
    return parts


def _exposure(manifest: Sequence[ManifestRow]) -> list[str]:
    dates = Counter(each.public_since or _UNKNOWN for each in manifest)
    parts = [
        _table(("Proofs public since", "Tasks"), sorted(dates.items())),
        "A model trained after such a date may have seen the proofs. This dataset also holds proofs under "
        "`solution/`, and rubrics and expected answers under `tests/`. Harbor gives neither to a policy.",
    ]
    if exposed := sum(each.original_in_image for each in manifest):
        parts.append(
            f"**The agent can read the original proof of {exposed:,} of these tasks.** The image holds the "
            "module that each comes from, as part of the toolchain or a dependency, or because another task "
            "imports it. The grader refuses an import of it, but cannot tell a copied proof from a found "
            "one. The manifest marks them `original_in_image`."
        )
    return parts


def _sources(tasks: Sequence[Task], manifest: Sequence[ManifestRow]) -> list[str]:
    origins = Counter(
        tuple(value or _UNKNOWN for value in (each.repository or each.source, each.commit, each.licence))
        for each in manifest
    )
    rows = [(*origin, count) for origin, count in sorted(origins.items())]
    parts = [
        _table(("Source", "Commit", "Licence", "Tasks"), rows),
        "Statements, proofs and rubrics keep their source's licence; the texts that came with them are in "
        "`licences/`. Check any licence that is not recorded before you publish. Soundproof, in `image/`, "
        "is under Apache-2.0.",
        "## Citing\n\nCite each source above, with its commit.",
    ]
    for citation in sorted({text for task in tasks if (text := text_of(task.metadata.get("citation")))}):
        parts.append("\n".join(f"    {line}" for line in citation.splitlines()))
    return parts


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *([_plain(str(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _plain(text: str) -> str:
    """One line that Markdown shows as it is."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text).split())
    return re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", line)
