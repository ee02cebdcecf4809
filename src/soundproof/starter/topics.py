"""The built-in sets' files: a folder has one `TOPIC.toml` of `[[task]]` tables for each topic."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from importlib import resources
from typing import Literal, Self

from soundproof.core.task import Value


class Entry(Value):
    """The keys that every table has. A subclass adds those of its set."""

    topic: str
    name: str
    difficulty: Literal["easy", "medium", "hard"]

    @property
    def id(self) -> str:
        return f"{self.topic}/{self.name}"

    @classmethod
    def read(cls, folder: str) -> Iterator[Self]:
        files = (resources.files("soundproof.starter") / folder).iterdir()
        for file in sorted(files, key=lambda file: file.name):
            if file.name.endswith(".toml"):
                for table in tomllib.loads(file.read_text(encoding="utf-8"))["task"]:
                    yield cls(topic=file.name.removesuffix(".toml"), **table)
