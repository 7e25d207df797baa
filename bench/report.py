"""Merges runs, and writes their results as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from contest import Result
from workloads import MEAN_TARGET, WORKLOADS

# By workload and variant. A workload as it stands has the variant "".
Results = dict[tuple[str, str], Result]

HEADINGS = ("Workload", "opzero, µs", "Best peer", "Its µs", "Ratio", "Range", "Target")
HEADINGS_OF_COSTS = ("Over floor", "Workspace")


def merge(runs: Sequence[Results]) -> Results:
    """Takes medians. Of several runs, a range is that of their ratios."""
    if len(runs) == 1:
        return runs[0]
    merged = {}
    for key in runs[0]:
        results = sorted((run[key] for run in runs), key=lambda result: result.ratio)
        floors = [result.over_floor for result in results if result.over_floor]
        merged[key] = replace(
            results[len(results) // 2],
            ours=statistics.median(result.ours for result in results),
            theirs=statistics.median(result.theirs for result in results),
            ratio=statistics.median(result.ratio for result in results),
            lowest=results[0].ratio,
            highest=results[-1].ratio,
            over_floor=statistics.median(floors) if floors else None,
        )
    return merged


def number(value: float) -> str:
    """Three digits, or more before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def size(count: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if count >= unit:
            return f"{count / unit:.0f} {name}"
    return str(count)


def against(ratio: float, target: float | None) -> str:
    text = f"{ratio:.2f}" if ratio < 10 else number(ratio)
    return f"**{text}**" if target and ratio < target else text


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def row(name: str, result: Result, target: float | None) -> str:
    return line(
        (
            name,
            number(result.ours * 1e6),
            result.peer,
            number(result.theirs * 1e6),
            against(result.ratio, target),
            f"{against(result.lowest, None)} to {against(result.highest, None)}",
            f"{target:g}" if target else "",
            number(result.over_floor) if result.over_floor else "",
            size(result.workspace),
        )
    )


def headline_ratios(results: Results) -> list[float]:
    """Those of the workloads that have a target, if all of them were run."""
    keys = [(name, "") for name, workload in WORKLOADS.items() if workload.target]
    return [results[key].ratio for key in keys] if all(key in results for key in keys) else []


def mean_ratio(results: Results) -> float | None:
    ratios = headline_ratios(results)
    return statistics.geometric_mean(ratios) if ratios else None


def workload_table(results: Results, with_targets: bool) -> str:
    lines = [line(HEADINGS + HEADINGS_OF_COSTS), "|---|--:|---|--:|--:|--:|--:|--:|--:|"]
    others: list[str] = []
    for (name, _), result in results.items():
        target = WORKLOADS[name].target if name in WORKLOADS else None
        (lines if target else others).append(row(name, result, target if with_targets else None))
    if mean := mean_ratio(results):
        target = MEAN_TARGET if with_targets else None
        cells = ("", "", "", against(mean, target), "", str(target or ""), "", "")
        lines.append(line(("*Geometric mean*", *cells)))
        median = against(statistics.median(headline_ratios(results)), None)
        lines.append(line(("*Median*", "", "", "", median, "", "", "", "")))
    return "\n".join(lines + others)


def variant_table(results: Results, variants: Sequence[str]) -> str:
    lines = [line(("Workload", *variants)), "|---|" + "--:|" * len(variants)]
    for name in dict.fromkeys(name for name, _ in results):
        found = (results.get((name, variant)) for variant in variants)
        lines.append(line((name, *(against(r.ratio, 1) if r else "" for r in found))))
    slower = sum(result.ratio < 1 for result in results.values())
    return "\n".join((*lines, "", f"Slower than PyTorch eager: {slower} of {len(results)}."))
