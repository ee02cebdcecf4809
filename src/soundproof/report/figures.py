"""A run's figures: as numbers for JSON, and as labelled text for the page and the terminal."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from math import comb
from statistics import fmean, pstdev

from soundproof.audit.estimate import estimate, ratio
from soundproof.report.details import Json, tone
from soundproof.report.source import Source

_SPENDING = {
    "wall_seconds": ("Wall clock", "{:,.1f} s"),
    "grading_seconds": ("Grading, all workers", "{:,.1f} s"),
    "reused": ("Verdicts reused", "{:,.0f}"),
    "prompt_tokens": ("Prompt tokens", "{:,.0f}"),
    "completion_tokens": ("Completion tokens", "{:,.0f}"),
    "policy_cost": ("Policy cost", "{:,.4f}"),
    "judge_tokens": ("Judge tokens", "{:,.0f}"),
    "judge_cost": ("Judge cost", "{:,.4f}"),
    "cut_off": ("Replies cut off", "{:,.0f}"),
    "lost_samples": ("Lost to the endpoint", "{:,.0f}"),
}


def _means(tasks: Sequence[dict[str, float]], names: Sequence[str]) -> Json:
    """Each figure's mean over the tasks, with the interval from resampling them."""
    figures = {name: ratio(name, "tasks", "nothing was graded") for name in names}
    return {
        name: asdict(each) for name, each in estimate([t | {"tasks": 1} for t in tasks], figures, 0).items()
    }


@functools.lru_cache(maxsize=2)
def numbers(run: Source) -> Json:
    groups = [rewards for rewards in run.rewards.values() if rewards]
    # Stopping at a success biases pass@k, and a k above a task's samples has no estimate.
    stopped = run.info and run.info.settings.stop_at_success
    most = min(map(len, groups), default=0)
    ks = [] if stopped else sorted({2**i for i in range(most.bit_length())} | ({most} - {0}))
    tasks = [
        {"mean": fmean(g)} | {str(k): 1 - comb(len(g) - g.count(1), k) / comb(len(g), k) for k in ks}
        for g in groups
    ]
    means = _means(tasks, ["mean", *map(str, ks)])
    entries = list(run.entries())
    return {
        "tasks": len(run.samples),
        "graded_tasks": len(groups),
        "attempts": len(entries),
        "mean_reward": means["mean"],
        "pass_at_k": [{"k": k, **means[str(k)]} for k in ks],
        "tasks_with_signal": sum(min(g) < max(g) for g in groups),
        "refused": sum(tone(each.outcome, each.status) == "refused" for each in entries),
        "nulls": sum(each.reward is None for each in entries),
        "reasons": dict(Counter(each.outcome for each in entries).most_common()),
        "wall_seconds": run.info.seconds if run.info else None,
        **run.totals,
    }


def _estimated(label: str, figure: Json, form: str) -> Json:
    value, low, high = (
        None if figure[n] is None else format(figure[n], form) for n in ("value", "low", "high")
    )
    return {"label": label, "value": value or "–", "note": low and f"95%: {low} to {high}"}


def _share(label: str, part: int, whole: int, noun: str) -> Json:
    value = "–" if not whole else "<0.1%" if 0 < part < whole / 2000 else f"{part / whole:.1%}"
    return {"label": label, "value": value, "note": f"{part:,} of {whole:,} {noun}"}


def of_run(run: Source) -> Json:
    found = numbers(run)
    curve = found["pass_at_k"]
    about = [f"{found['tasks']:,} tasks", f"{found['attempts']:,} attempts"]
    if info := run.info:
        about = [info.settings.model, *about, *(f"{name} {each}" for name, each in info.versions.items())]
        about += ["stopped at each first success, which biases the mean"] * info.settings.stop_at_success
    return {
        "name": run.name,
        "about": about,
        "pass_at_k": curve,
        "headline": [
            _estimated("Mean reward", found["mean_reward"], ".3f"),
            *(_estimated(f"pass@{each['k']}", each, ".1%") for each in curve[:1] + curve[1:][-1:]),
            _share("Learning signal", found["tasks_with_signal"], found["graded_tasks"], "tasks"),
            _share("Compiled but refused", found["refused"], found["attempts"], "attempts"),
            _share("Nulls", found["nulls"], found["attempts"], "attempts"),
        ],
        "spending": [
            {"label": label, "value": form.format(found[name])}
            for name, (label, form) in _SPENDING.items()
            if found.get(name)
        ],
    }


def of_task(run: Source, name: str) -> Json | None:
    if name not in run.samples:
        return None
    rewards, outcomes = run.rewards[name], Counter(e.outcome for sample in run.samples[name] for e in sample)
    return {
        "attempts": outcomes.total(),
        "graded": len(rewards),
        "accepted": rewards.count(1),
        "mean": fmean(rewards) if rewards else None,
        "std": pstdev(rewards) if rewards else None,
        "reasons": outcomes.most_common(),
    }


def change(runs: Sequence[Source]) -> Json | None:
    """From the first run to the second, paired by task."""
    if len(runs) < 2:
        return None
    a, b = (run.rewards for run in runs)
    changes = [round(fmean(b[name]) - fmean(a[name]), 9) for name in a if a[name] and b.get(name)]
    return {
        **_means([{"mean_reward": each} for each in changes], ["mean_reward"]),
        "shared_tasks": len(changes),
        "better": sum(each > 0 for each in changes),
        "worse": sum(each < 0 for each in changes),
    }


def comparison(runs: Sequence[Source]) -> list[Json]:
    if not (found := change(runs)):
        return []
    shares = (
        _share(name.title(), found[name], found["shared_tasks"], "tasks") for name in ("better", "worse")
    )
    return [_estimated("Change in reward", found["mean_reward"], "+.3f"), *shares]


def summary_lines(runs: Sequence[Source]) -> list[str]:
    def lines(items: list[Json]) -> list[str]:
        return [f"  {i['label']:<22}{i['value']:>9}  {i.get('note') or ''}".rstrip() for i in items]

    said = []
    for run in runs:
        shown = of_run(run)
        reasons = ", ".join(f"{count:,} {name}" for name, count in numbers(run)["reasons"].items())
        said += [f"{run.name}: {', '.join(shown['about'])}", *lines(shown["headline"] + shown["spending"])]
        said.append(f"  {'Reasons':<22}{reasons}")
    if changes := comparison(runs):
        said += [f"From {runs[0].name} to {runs[1].name}", *lines(changes)]
    return said
