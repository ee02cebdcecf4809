"""Running Lean: the toolchain, the project, the sandbox and the warm parents."""
