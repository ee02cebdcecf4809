"""The options of the commands that compile with Lean and give no reward."""

from dataclasses import dataclass

from soundproof.cli import options


@dataclass(frozen=True)
class Compiling:
    workers: options.Workers = None
    project: options.Project = None
    timeout: options.Timeout = None
    memory: options.Memory = None
    sandbox: options.Sandbox = options.SandboxMode.auto
    no_sandbox: options.NoSandbox = False

    def lean(self) -> options.Lean:
        return options.Lean(**vars(self))
