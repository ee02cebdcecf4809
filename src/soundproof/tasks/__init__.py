"""Files of tasks, and of the attempts and verdicts that go with them."""

from soundproof.tasks.read import TaskFile, load_attempts, load_tasks, load_verdicts, read_tasks

__all__ = ["TaskFile", "load_attempts", "load_tasks", "load_verdicts", "read_tasks"]
