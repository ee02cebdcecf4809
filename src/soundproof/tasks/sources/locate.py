"""From what the user typed to files on disk."""

from __future__ import annotations

import re
from pathlib import Path

from soundproof.core.errors import InputError
from soundproof.tasks.sources import fineenvs, fineproofs

_HUB_NAME = re.compile(r"(hf://datasets/)?(?P<name>\w[\w.-]*/\w[\w.-]*)")
_FILE_NAME = re.compile(r"\.(csv|tsv|txt|json|jsonl|ndjson|parquet|gz|xlsx|lean)$", re.IGNORECASE)


def locate(source: str, revision: str | None = None) -> tuple[str, tuple[Path, ...]]:
    """A name to report and the files of a path, a Hugging Face dataset, or the word `fineproofs`."""
    path = Path(source)
    hub = _HUB_NAME.fullmatch(source)
    # A mistyped path is not sent to the Hub.
    if hub and (hub[1] or not (path.parent.exists() or _FILE_NAME.search(source))):
        if hub["name"].casefold() == fineenvs.HUB_NAME.casefold():
            download = f"hf download {fineenvs.HUB_NAME} --repo-type dataset --local-dir FOLDER"
            raise InputError(f"{source} is a tree of files: run `{download}` and import FOLDER")
        return _download(hub["name"], revision)
    if revision is not None:
        raise InputError(f"--revision needs a Hugging Face name, such as {fineproofs.HUB_NAME}")
    if source == "fineproofs" and not path.is_file():
        for place in fineproofs.DEFAULT_PLACES:
            if place.is_file():
                return str(place), (place,)
        places = " nor ".join(map(str, fineproofs.DEFAULT_PLACES))
        raise InputError(f"neither {places} exists; to download the set, import {fineproofs.HUB_NAME}")
    if not path.exists():
        raise InputError(f"cannot read {source}: no such file")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"cannot import {source}: it is not a regular file; save it first")
    return source, (path,)


def _download(name: str, revision: str | None) -> tuple[str, tuple[Path, ...]]:
    """The shards of a dataset's `train` split, or of its only one."""
    from huggingface_hub import snapshot_download

    try:
        root = Path(
            snapshot_download(name, repo_type="dataset", revision=revision, allow_patterns="*.parquet")
        )
    # The library raises its HTTP client's errors too, and which client that is depends on its version.
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"{name} is not a file here, and could not be downloaded from Hugging Face: {cause}"
        ) from None
    files = sorted(root.rglob("*.parquet"))
    shards = [file for file in files if re.search(r"(?<![a-z])train", str(file.relative_to(root)))] or files
    tables = {re.sub(r"[-_]?\d+(-of-\d+.*)?$", "", str(file.with_suffix(""))) for file in shards}
    if len(tables) != 1:
        found = f"several tables; import one of the files in {root}" if tables else "no Parquet file"
        raise InputError(f"{name} has {found}")
    return f"{name} at {root.name}", tuple(shards)
