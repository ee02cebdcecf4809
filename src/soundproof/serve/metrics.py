"""Prometheus metrics. No label holds text from a task or a client."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)


class Metrics:
    """One server's figures, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.verdicts = Counter(
            "soundproof_verdicts",
            "Verdicts. The status `error` is a null reward.",
            ["purpose", "kind", "status", "reason"],
            registry=registry,
        )
        self.snippets = Counter(
            "soundproof_snippets", "Results on Kimina's routes.", ["status"], registry=registry
        )
        self.audits = Counter(
            "soundproof_screen_audits",
            "Audited attempts. An accepted one is a miss.",
            ["status"],
            registry=registry,
        )
        self.seconds = Histogram(
            "soundproof_grade_seconds", "From a request to its verdicts.", buckets=_SECONDS, registry=registry
        )
        self.tokens = Counter("soundproof_judge_tokens", "The judge's tokens.", ["part"], registry=registry)
        self.cost = Counter("soundproof_judge_cost", "The judge's cost, where known.", registry=registry)
        self.pending = Gauge("soundproof_pending", "Attempts waiting or being graded.", registry=registry)
        self.cancelled = Counter("soundproof_cancelled", "Attempts whose client left.", registry=registry)
        self.refused = Counter("soundproof_refused", "Requests answered with 429.", registry=registry)
        self.episodes = Gauge("soundproof_episodes", "Open episodes.", registry=registry)
        self.expired = Counter("soundproof_episodes_expired", "Episodes dropped as idle.", registry=registry)
