"""Soundproof's own routes."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, BeforeValidator

from soundproof.serve.guards import while_connected
from soundproof.serve.queue import GradingQueue
from soundproof.serve.wire import AsciiJSON, ClientSecrets
from soundproof.task import Attempt, Task
from soundproof.verdict import Verdict


def _null_is_empty(row: Any) -> Any:
    """A policy that wrote nothing earns 0, and must not spoil the rest of its request."""
    return row | {"proof": ""} if isinstance(row, dict) and row.get("proof", "") is None else row


class GradeRequest(BaseModel):
    attempts: list[Annotated[Attempt, BeforeValidator(_null_is_empty)]]


class GradeResponse(BaseModel):
    verdicts: list[Verdict]


class PublicTask(BaseModel):
    """The fields of a task that a policy may see."""

    id: str
    kind: Literal["lean", "informal"]
    prompt: str
    source: str | None = None
    problem: str | None = None
    challenge: str | None = None
    context: str | None = None

    @classmethod
    def of(cls, task: Task, prompt: str) -> Self:
        shown = {"id", "kind", "source", *(("challenge", "context") if task.kind == "lean" else ("problem",))}
        return cls(prompt=prompt, **task.model_dump(include=shown))


class TaskPage(BaseModel):
    tasks: list[PublicTask]
    total: int


class Health(BaseModel):
    status: Literal["ok"] = "ok"


_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The body, or the number of attempts, is over the limit."},
    429: {"description": "The queue is full. Wait for `Retry-After` seconds."},
}


def api_routes(queue: GradingQueue, tasks: Sequence[Task]) -> APIRouter:
    router = APIRouter(tags=["Soundproof"])

    def public(task: Task) -> PublicTask:
        return PublicTask.of(task, queue.engine.prompt(task.id))

    @router.post("/v1/grade", response_model=GradeResponse, responses=_REFUSALS)
    async def grade(body: GradeRequest, request: Request, secrets: ClientSecrets) -> Response:
        """One verdict for each attempt, in order. One that could not be graded has a null reward."""
        verdicts = await while_connected(request, queue.start(body.attempts, secrets))
        return AsciiJSON({"verdicts": [verdict.model_dump() for verdict in verdicts]})

    @router.get("/v1/tasks")
    async def list_tasks(
        offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
    ) -> TaskPage:
        """A page of tasks, in the order of their file."""
        return TaskPage(tasks=[*map(public, tasks[offset : offset + limit])], total=len(tasks))

    @router.get("/v1/tasks/{task_id:path}")
    async def get_task(task_id: str) -> PublicTask:
        if task_id not in queue.engine.tasks:
            raise HTTPException(404, f"there is no task with the id {task_id!r}")
        return public(queue.engine.tasks[task_id])

    @router.get("/health")
    async def health() -> Health:
        return Health()

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counters and gauges in Prometheus's text format."""
        return Response(generate_latest(queue.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
