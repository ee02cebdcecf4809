"""What a policy sees of a task, and the tools that it may call."""
