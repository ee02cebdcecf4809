"""Building a submission of several files, each in a sandboxed fork of a warm parent."""

from soundproof.kernel.modules.budget import Cores
from soundproof.kernel.modules.builder import Builder
from soundproof.kernel.modules.built import Built
from soundproof.kernel.modules.graph import Module, library_headers, read_modules

__all__ = ["Builder", "Built", "Cores", "Module", "library_headers", "read_modules"]
