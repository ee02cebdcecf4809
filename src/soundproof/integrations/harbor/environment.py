"""The sandbox as a Harbor environment."""

import asyncio
import os
import posixpath
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.options import EnvironmentOptions
from harbor.models.trial.config import ResourceMode
from harbor.utils.path_filter import filter_paths_by_patterns
from pydantic import Field

from soundproof.core.errors import InputError, SetupError, SoundproofError
from soundproof.integrations.harbor.bwrap import find_bwrap
from soundproof.integrations.harbor.image import Image, host_image
from soundproof.integrations.harbor.limits import Quota
from soundproof.integrations.harbor.sandbox import Sandbox

_DEFAULT_STORAGE_MB = 10_240
_LOGS = ("/logs/agent", "/logs/verifier", "/logs/artifacts")


class LocalOptions(EnvironmentOptions):
    """What `harbor run --ek NAME=VALUE` sets."""

    project: Path | None = Field(None, description="A built Lake project. Default: $SOUNDPROOF_PROJECT.")
    sources: bool = Field(False, description="Show Lean's sources, and the project's whole folder.")
    lean: bool = Field(True, description="Provide Lean. Prose tasks need none.")
    max_threads: int = Field(2048, ge=8, description="The most processes and threads in a sandbox.")


def _prepare(options: LocalOptions) -> Image:
    find_bwrap()
    project = options.project or os.environ.get("SOUNDPROOF_PROJECT")
    return host_image(Path(project) if project else None, lean=options.lean, sources=options.sources)


class Bubblewrap(BaseEnvironment):
    """Runs each trial in namespaces on this machine. Logs are copied out, never mounted."""

    options_model = LocalOptions
    _running: Sandbox | None = None

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True)

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        """Installing and compiling happen here, outside any trial's time limit."""
        try:
            _prepare(cls.parse_options(kwargs))
        except SoundproofError as error:
            raise SystemExit(str(error)) from None

    def _validate_definition(self) -> None:
        if not self.task_env_config.docker_image and (self.environment_dir / "Dockerfile").exists():
            raise InputError(
                f"{self.environment_dir} needs its Dockerfile built, which bubblewrap cannot do."
            )
        if self._host_mounts:
            raise InputError(
                "The bubblewrap environment takes no mounts. Give a project with --ek project=DIR."
            )

    @property
    def _sandbox(self) -> Sandbox:
        if self._running is None:
            raise SetupError("The environment is not running.")
        return self._running

    @property
    def _workdir(self) -> str:
        return self.task_env_config.workdir or "/workspace"

    def _inside(self, path: str) -> str:
        return posixpath.join(self._workdir, path)

    async def start(self, force_build: bool) -> None:
        image = await asyncio.to_thread(_prepare, self.options)
        quota = Quota(
            cpus=self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT),
            memory_mb=self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT),
            storage_mb=self._effective_storage_mb or _DEFAULT_STORAGE_MB,
            threads=self.options.max_threads,
        )
        self._running = Sandbox(image, quota, network=self._network_is_public)
        try:
            await self._running.start()
            for folder in (self._workdir, *_LOGS, *self._mount_targets()):
                self._running.files.make_folder(folder)
            await self._upload_environment_dir_after_start()
        except BaseException:
            await self.stop(delete=True)
            raise

    async def stop(self, delete: bool) -> None:
        sandbox, self._running = self._running, None
        if sandbox:
            for kill in dict.fromkeys(sandbox.kills):
                self.logger.warning("%s: %s", self.session_id, kill)
            await sandbox.stop()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """A sandbox has one user, so `user` is ignored."""
        folder, variables = self._inside(cwd or "."), self._merge_env(env) or {}
        status, stdout, stderr = await self._sandbox.run(command, folder, variables, timeout_sec)
        if callback := self._output_callback():
            for text, stream in ((stdout, "stdout"), (stderr, "stderr")):
                if text:
                    await callback(text, stream)
        return ExecResult(stdout=stdout, stderr=stderr, return_code=status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await asyncio.to_thread(self._sandbox.files.upload_file, Path(source_path), self._inside(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await asyncio.to_thread(self._sandbox.files.upload_folder, Path(source_dir), self._inside(target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await asyncio.to_thread(
            self._sandbox.files.download_file, self._inside(source_path), Path(target_path)
        )

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._download(source_dir, target_dir, lambda path: True)

    # Harbor's own versions of the next two unpack, on the host, an archive that the sandbox made.
    async def download_dir_with_exclusions(
        self, *, source_dir: str, target_dir: Path | str, exclude: list[str]
    ) -> None:
        def wanted(path: PurePosixPath) -> bool:
            # As for tar, a pattern can match any run of whole names.
            name = f"/./{path}/"
            return not any(fnmatchcase(name, f"*/{pattern.rstrip('/')}/*") for pattern in exclude)

        await self._download(source_dir, target_dir, wanted)

    async def download_dir_filtered(
        self,
        *,
        source_dir: str,
        target_dir: Path | str,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        protect: Sequence[str] | None = None,
    ) -> None:
        def wanted(path: PurePosixPath) -> bool:
            matches = filter_paths_by_patterns([str(path)], include=include, exclude=exclude)
            return bool(matches) or str(path) in (protect or ())

        await self._download(source_dir, target_dir, wanted)

    async def _download(
        self, source: str, target: Path | str, wanted: Callable[[PurePosixPath], bool]
    ) -> None:
        download = self._sandbox.files.download_folder
        if left := await asyncio.to_thread(download, self._inside(source), Path(target), wanted):
            self.logger.warning("Left %d entries of %s behind, such as %s", len(left), source, left[0])
