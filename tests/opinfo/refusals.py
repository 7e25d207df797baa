"""What each form of an operator leaves out, and in which dtypes. Counts do not matter."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from comparison import MATCHES, REFUSED, Case
from forms import Form

LIST = Path("tests/opinfo/refusals.txt")
REFRESH = "tools/refresh"
HEADING = f"# Form | outcome | dtypes; with a *, others of its samples match. From `{REFRESH}`.\n"


def lines_for(form: Form, results: Iterable[tuple[Case, str]]) -> list[str]:
    dtypes: dict[str, set[str]] = defaultdict(set)
    for case, outcome in results:
        dtypes[outcome].add(str(case.dtype).removeprefix("torch."))
    matching = {dtype for outcome in MATCHES for dtype in dtypes.pop(outcome, ())}
    dtypes.pop(REFUSED, None)
    return [
        f"{form} | {outcome} | " + " ".join(d + "*" * (d in matching) for d in sorted(left_out))
        for outcome, left_out in dtypes.items()
    ]


def changes(lines: list[str], operators: set[str] | None) -> list[str]:
    """For these operators, or for all."""
    listed = LIST.read_text().splitlines()[1:]
    expected = [line for line in listed if operators is None or line.split()[0] in operators]
    found = [f"{LIST.name} lacks: {line}" for line in lines if line not in expected]
    found += [f"{LIST.name} still has: {line}" for line in expected if line not in lines]
    return [*found, f"if that is meant, run {REFRESH}"] if found else []


def write(lines: list[str]) -> None:
    path = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"]) / LIST
    path.write_text(HEADING + "".join(f"{line}\n" for line in sorted(lines)))
