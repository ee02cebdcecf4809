"""The modules that builds have made, which a later build of the same episode need not make again."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from soundproof.kernel.modules.graph import Module
from soundproof.kernel.modules.store import Store
from soundproof.lean.pool import Warm
from soundproof.lean.report import Report
from soundproof.lean.usage import Use


class Made(NamedTuple):
    offset: int
    report: Report
    used: Use
    """It is charged again to each build, so that limits end the same attempts."""


class Built:
    def __init__(self) -> None:
        self.store = Store()
        self.made: dict[bytes, Made] = {}

    @staticmethod
    def keys(parents: Mapping[Module, Warm]) -> dict[Module, bytes]:
        """A hash of each module's parent, path and text, and of its imports, which must come before it."""
        keys: dict[Module, bytes] = {}
        for module, warm in parents.items():
            facts = f"{warm.parent.process.pid} {module.path}\0{module.source}"
            own = hashlib.sha256(facts.encode(errors="surrogatepass")).digest()
            keys[module] = hashlib.sha256(b"".join([own, *(keys[each] for each in module.imports)])).digest()
        return keys

    def close(self) -> None:
        self.store.close()
