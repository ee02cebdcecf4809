"""Runs a project's tactics as native code instead of interpreting them. See docs/toolchains.md."""
