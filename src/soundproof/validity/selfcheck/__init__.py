"""The public task's gates, tried on an export."""

from soundproof.validity.selfcheck.gates import run_gates
from soundproof.validity.selfcheck.report import Report
from soundproof.validity.serve.settings import Demands

__all__ = ["Demands", "Report", "run_gates"]
