"""Held-out pass@1 as a table and a plot, with 95% intervals from resampling the tasks."""

import numpy as np
from matplotlib.figure import Figure


def rates(rewards):
    return np.array([np.mean(each) for each in rewards.values()]) * 100


def interval(values):
    """The mean, and the ends of its interval."""
    means = np.random.default_rng(0).choice(values, (5000, len(values))).mean(axis=1)
    return values.mean(), *np.percentile(means, [2.5, 97.5])


def spell(values):
    return "{:.0f} [{:.0f}, {:.0f}]".format(*interval(values))


def summarise(points):
    """The last point, and its gain over the warm start on the same tasks."""
    last = points[-1]
    lines = [f"{last['stage']}, step {last['step']}, after {last['minutes']:.1f} minutes"]
    for how in ("sampled", "greedy"):
        if how in last:
            lines.append(f"  pass@1 {how}: {spell(rates(last[how]))}")
            if last["stage"] == "GRPO":
                lines[-1] += f", a gain of {spell(rates(last[how]) - rates(points[1][how]))}"
    families = {}
    for name, rewards in last["sampled"].items():
        families.setdefault(name.partition("/")[0], []).extend(rewards)
    lines.append("  " + ", ".join(f"{name} {np.mean(each):.0%}" for name, each in families.items()))
    return "\n".join(lines)


def plot(points, path):
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    warm = max(points[-1]["step"], 1) / 4
    steps = [-warm, *(point["step"] for point in points[1:])]
    mean, low, high = np.array([interval(rates(point["sampled"])) for point in points]).T
    axes.axvspan(-warm, 0, color="0.92")
    axes.text(-warm / 2, 96, "supervised\nwarm start", ha="center", va="top")
    axes.errorbar(steps, mean, [mean - low, high - mean], marker="o", capsize=3, clip_on=False)
    axes.set_xticks(steps, ["base", *map(str, steps[1:])])
    axes.set(xlabel="GRPO steps", ylabel="Held-out pass@1 (%)", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
