"""A verifiers taskset for any task file or server."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator

import verifiers.v1 as vf
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from verifiers.v1.clients import ModelContext
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.runtimes import ProgramResult, Runtime

from soundproof.core.task import Attempt
from soundproof.integrations.shared import NotGraded, TrainerSettings, shared_grader
from soundproof.llm.response import as_it_stands
from soundproof.rows.text import mended
from soundproof.session.grader import Grader
from soundproof.text.answer import reply_text

_log = logging.getLogger("soundproof")


class ProofTaskConfig(vf.TaskConfig, TrainerSettings):
    """On the task and not the taskset, since an environment server builds tasks from this alone."""

    source: str = "starter"


class ProofConfig(vf.TasksetConfig):
    task: ProofTaskConfig = ProofTaskConfig()


def _grader(config: ProofTaskConfig) -> Grader:
    return shared_grader(TrainerSettings(**config.model_dump(include=set(TrainerSettings.model_fields))))


class ProofTask(vf.Task[vf.TaskData, vf.State, ProofTaskConfig]):
    """Its data is saved in every trace, so it holds only the id and the prompt."""

    @vf.reward  # type: ignore[untyped-decorator]
    async def proof(self, trace: vf.Trace) -> float:
        grader = await asyncio.to_thread(_grader, self.config)
        reasoning = trace.assistant_messages[-1].reasoning_content if trace.assistant_messages else None
        proof = reply_text(trace.last_reply, reasoning=reasoning, cut_off=trace.is_truncated)
        verdict = await grader.agrade(as_it_stands(Attempt(task_id=self.data.id, proof=proof)))
        trace.info["verdict"] = verdict.model_dump(include={"status", "reason", "score"})
        if verdict.reward is None:
            # The message may quote a judge's server or a broken task, and an exception goes into the trace.
            cause = f"could not grade task {verdict.task_id!r} ({verdict.reason})"
            _log.error("%s: %s", cause, verdict.message)
            raise NotGraded(cause)
        trace.record_metric("accepted", verdict.status == "accepted")
        return verdict.reward


class ProofTaskset(vf.Taskset[ProofTask, ProofConfig]):
    def load(self) -> Iterator[ProofTask]:
        grader = _grader(self.config.task)
        for task_id in grader.tasks:
            data = vf.TaskData(id=task_id, name=task_id, prompt=mended(grader.prompt(task_id)))
            yield ProofTask(data, self.config.task)


class ReplyHarness(vf.Harness[vf.HarnessConfig]):
    """One reply and no tools. verifiers' own default is a shell, which on the host can read the task file."""

    APPENDS_SYSTEM_PROMPT = True
    SUPPORTS_RESUME = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: ModelContext,
        trace: vf.Trace,
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> ProgramResult:
        system, prompt = self.resolve_prompt(data)
        turns = [vf.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        opening = [vf.SystemMessage(content=system)] if system else []
        messages = [message_to_wire(message) for message in (*opening, *turns)]
        # The endpoint is verifiers' own relay, which records the reply and has the time limits.
        direct = DefaultAsyncHttpxClient(trust_env=False)
        async with AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None, http_client=direct) as client:
            await client.chat.completions.create(model=ctx.model, messages=messages)
        return ProgramResult(exit_code=0, stdout="", stderr="")
