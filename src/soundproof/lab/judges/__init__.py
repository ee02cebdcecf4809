"""Testing a judge before training on it: against known grades, and against known tricks."""
