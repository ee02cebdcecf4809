"""The Open Reward Standard, as the `openreward` client speaks it."""
