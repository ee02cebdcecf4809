"""A Harbor agent that runs, for each task, the shell script of that name in a folder."""

from pathlib import Path

from harbor.agents.base import BaseAgent


class ScriptAgent(BaseAgent):
    def __init__(self, *args, scripts, **kwargs):
        super().__init__(*args, **kwargs)
        self._scripts = Path(scripts)

    @staticmethod
    def name():
        return "script"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        result = await environment.exec((self._scripts / environment.environment_name).read_text())
        (self.logs_dir / "said.txt").write_text(result.stdout + result.stderr)
