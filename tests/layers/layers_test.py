"""Usage: layers_test.py PARTS NM

Fails if an include or an undefined symbol points up a layer. Bazel's visibility cannot see a symbol
that one layer declares and a higher one defines.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

Layers = list[tuple[str, list[str]]]

# The one exception: a flavor defines the functions that these headers declare.
CONTRACT, FLAVORS = "opdev/backend/", "flavors"
# Installed headers such as acl/acl.h are included without their first folder.
INCLUDE_ROOTS = ("", "opdev/", "api/")
SOURCES = (".c", ".cc", ".cuh", ".h", ".inc")


class Use(NamedTuple):
    user: str
    name: str
    providers: list[str]


def depth_of(path: str, layers: Layers) -> int:
    for depth, (_, packages) in enumerate(layers):
        folders = [package[2:-3] for package in packages if package.endswith("/...")]
        if path.startswith(tuple(folders)):
            return depth
    raise SystemExit(f"FAILED: {path} is in no layer")


def includes(texts: dict[str, str]) -> Iterator[Use]:
    for path, text in texts.items():
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
            found = [root + name for root in INCLUDE_ROOTS if root + name in texts]
            if name.startswith("aclnnop/"):  # Generated.
                found.append(f"api/{name}")
            if found:
                yield Use(path, name, found[:1])


def symbols(archives: Iterable[str], nm: str) -> Iterator[Use]:
    needed: list[tuple[str, str]] = []
    definers: dict[str, list[str]] = defaultdict(list)
    for archive in archives:
        listing = subprocess.check_output([nm, "--extern-only", "--demangle", archive], text=True)
        for address, name in re.findall(r"^([0-9a-f ]{16}) \S (.+)$", listing, re.MULTILINE):
            if address.isspace():
                needed.append((archive, name))
            else:
                definers[name].append(archive)
    return (Use(archive, name, definers[name]) for archive, name in needed if name in definers)


def upward(uses: Iterable[Use], layers: Layers) -> list[Use]:
    return [
        use
        for use in uses
        if all(depth_of(path, layers) < depth_of(use.user, layers) for path in use.providers)
    ]


def is_contract(use: Use, texts: dict[str, str], layers: Layers) -> bool:
    function = re.search(r"(\w+)(\[abi:\w+\])?\(", use.name)
    if not function or any(layers[depth_of(p, layers)][0] != FLAVORS for p in use.providers):
        return False
    # At the start of a line, so not a method.
    declaration = re.compile(rf"^[^\s/].*\b{function[1]}\(", re.MULTILINE)
    headers = (path for path in texts if path.startswith(CONTRACT) and path.endswith(".h"))
    return any(declaration.search(texts[path]) for path in headers)


def main(listing: str, nm: str) -> int:
    parts = json.loads(Path(listing).read_text())
    layers: Layers = parts["layers"]
    texts = {path: Path(path).read_text() for path in parts["sources"] if path.endswith(SOURCES)}
    problems = []
    for kind, uses in (
        ("includes", list(includes(texts))),
        ("needs", list(symbols(parts["archives"], nm))),
    ):
        if not upward(uses, layers[::-1]):
            problems.append(f"the check is blind: with the layers upside down, no file {kind} up")
        for use in upward(uses, layers):
            line = f"{use.user} {kind} {use.name}, from {use.providers[0]}"
            if kind == "needs" and is_contract(use, texts, layers):
                print(f"The back-end contract: {line}")
            else:
                problems.append(line)
    for problem in problems:
        print(f"FAILED: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
