"""The rows of a run so far, without duplicates, and the counts for its manifest."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from soundproof.lab.validity.data.grow import SeedRows
from soundproof.lab.validity.rows import LabelledFile


@dataclass
class Dataset:
    """The rows made so far, with counts of what was dropped or got no label."""

    rows: list[LabelledFile] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    unlabelled: Counter[str] = field(default_factory=Counter)
    compared: int = 0
    disagreements: list[dict[str, Any]] = field(default_factory=list)
    compiled: int = 0
    """Files that Lean compiled in this run."""
    prefixes: int = 0
    _texts: set[str] = field(default_factory=set)

    def add(self, family: SeedRows) -> list[LabelledFile]:
        """Returns the rows that are new."""
        seed, label = family.seed, family.label
        self.unlabelled.update(family.unlabelled)
        if seed.must_compile and label.valid is False:
            self.dropped["library theorems that do not compile on their own"] += 1
        if seed.given is not None and label.valid is not None:
            self.compared += 1
            if seed.given.valid != label.valid:
                found = {"place": seed.place, "given": seed.given.valid, "lean": label.valid}
                self.disagreements.append(found | {"message": label.message})
        new = []
        for row in family.rows:
            if (text := re.sub(r" +$", "", row.lean, flags=re.MULTILINE).strip("\n")) in self._texts:
                self.dropped["duplicates"] += 1
            else:
                self._texts.add(text)
                new.append(row)
        return new

    def counts(self) -> dict[str, Any]:
        def by(key: Callable[[LabelledFile], str]) -> dict[str, dict[str, int]]:
            pairs = Counter((key(row), row.valid) for row in self.rows)
            return {
                name: {"valid": pairs[name, True], "invalid": pairs[name, False]} for name, _ in sorted(pairs)
            }

        return {
            "rows": len(self.rows),
            "valid": sum(row.valid for row in self.rows),
            "theorems": len({row.theorem for row in self.rows}),
            "by_split": by(lambda row: row.split),
            "by_source": by(lambda row: row.source),
            "by_mutation": by(lambda row: row.mutation or "none"),
            "dropped": dict(self.dropped),
            "unlabelled": dict(self.unlabelled),
            "compared": self.compared,
            "disagreements": self.disagreements,
        }
