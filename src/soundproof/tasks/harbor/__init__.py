"""Tasks as a Harbor dataset, and the commands that run inside its sandboxes."""

from soundproof.tasks.harbor.export import Exported, export_harbor
from soundproof.tasks.harbor.settings import HarborSettings

__all__ = ["Exported", "HarborSettings", "export_harbor"]
