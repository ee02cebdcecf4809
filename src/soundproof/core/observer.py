"""How a long job tells its caller about progress and problems."""


class Observer:
    """Subclass it to follow a job that works through many rows or tasks. This base class does nothing."""

    def begin(self, done: int, total: int | None) -> None:
        """The work starts, with `done` items kept from an earlier run. A pipe's `total` is unknown."""

    def advance(self) -> None:
        """One more item is finished."""

    def task_problem(self, message: str) -> None:
        """A task is unusable, or earlier work cannot be kept. Each such problem is reported once."""

    def row_problem(self, message: str) -> None:
        """Something is wrong with a row of the attempts."""
