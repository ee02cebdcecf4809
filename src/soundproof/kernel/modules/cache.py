"""The modules that builds have made, which a later build of the same episode need not make again."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from soundproof.kernel.modules.graph import SubmissionModule
from soundproof.kernel.modules.store import Store
from soundproof.lean.pool import Warm
from soundproof.lean.report import Report
from soundproof.lean.usage import Use


class CompiledModule(NamedTuple):
    """Where a module lies in the store, with Lean's messages for it and the resources that it took."""

    offset: int
    report: Report
    used: Use
    """It is charged again to each build, so that limits end the same attempts."""


class ModuleCache:
    """The compiled modules of one attempt or episode, by the hashes that `keys` gives."""

    def __init__(self) -> None:
        self.store = Store()
        self.modules: dict[bytes, CompiledModule] = {}

    @staticmethod
    def keys(parents: Mapping[SubmissionModule, Warm]) -> dict[SubmissionModule, bytes]:
        """A hash of each module's parent, path and text, and of its imports, which must come before it."""
        keys: dict[SubmissionModule, bytes] = {}
        for module, warm in parents.items():
            facts = f"{warm.parent.process.pid} {module.path}\0{module.source}"
            own = hashlib.sha256(facts.encode(errors="surrogatepass")).digest()
            keys[module] = hashlib.sha256(b"".join([own, *(keys[each] for each in module.imports)])).digest()
        return keys

    def close(self) -> None:
        self.store.close()
