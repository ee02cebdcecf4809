"""Finding the tasks that are fit to train on."""

from soundproof.tasks.validate.run import Validation, validate_tasks
from soundproof.tasks.validate.weigh import weigh_milestones

__all__ = ["Validation", "validate_tasks", "weigh_milestones"]
