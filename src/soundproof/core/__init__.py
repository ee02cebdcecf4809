"""The vocabulary that every other package shares: tasks, attempts, verdicts and errors."""
