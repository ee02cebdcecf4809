"""Finding the tasks that are fit to train on."""

from soundproof.tasks.validate.run import Validation, validate_tasks

__all__ = ["Validation", "validate_tasks"]
