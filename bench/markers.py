"""Puts results in the docs."""

import os
import re
import statistics
from pathlib import Path


def docs_folder() -> Path:
    return Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")) / "docs"


def rewrite(page: Path, section: str, text: str) -> None:
    """Replaces what lies between the section's two markers."""
    begin, end = f"<!-- begin {section} -->", f"<!-- end {section} -->"
    rewritten, count = re.subn(
        f"{begin}.*{end}", lambda _: f"{begin}\n\n{text}\n\n{end}", page.read_text(), flags=re.S
    )
    if count != 1:
        raise LookupError(f"{page} lacks the markers {begin} and {end}")
    page.write_text(rewritten)


def ratio_row(title: str, times: list[tuple[float, float]], unit: float, target: float) -> str:
    """A table's row, from our seconds and the peer's in each round."""
    ratios = [their / our for our, their in times]
    ratio = statistics.median(ratios)
    cells = [
        title,
        *(f"{statistics.median(side) / unit:,.0f}" for side in zip(*times, strict=True)),
        f"{ratio:.2f}" if ratio >= target else f"**{ratio:.2f}**",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{target:g}",
    ]
    return f"| {' | '.join(cells)} |"
