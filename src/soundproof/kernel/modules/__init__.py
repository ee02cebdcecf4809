"""Building a submission of several files, each in a sandboxed fork of a warm parent."""

from soundproof.kernel.modules.budget import Cores
from soundproof.kernel.modules.builder import ModuleBuilder
from soundproof.kernel.modules.cache import ModuleCache
from soundproof.kernel.modules.graph import SubmissionModule, library_headers, read_modules

__all__ = ["Cores", "ModuleBuilder", "ModuleCache", "SubmissionModule", "library_headers", "read_modules"]
