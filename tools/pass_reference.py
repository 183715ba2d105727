#!/usr/bin/env python3
"""Print docs/passes.md, from the passes' own docstrings and options."""

import inspect
import sys
from collections.abc import Iterator

from iree_lite.passes.syntax import default_settings
from iree_lite.pipeline import PASSES, STAGES, find_pass

OPENING = """\
# Passes

Each pass is a flag of `iree-lite-opt`. [Commands](commands.md) says how to give it options.
This page is generated: `.venv/bin/python tools/pass_reference.py > docs/passes.md`.

## The pipeline of iree-lite-compile

| Stage | Passes |
|---|---|"""
CONDITIONS = """
Five of these wait for a flag: `drop-schedules` for `--reconfigure` or `--tile-sizes`, `round-to-bf16` and the
`fold-constants` after it for `--precision`, `conv-to-winograd` for `--winograd`, and `distribute`
for `--threads` or `--emit=iree`.
"""
HEADINGS = {
    "normalize": "Normalizing",
    "graph": "The whole program",
    "schedule": "Scheduling",
    "codegen": "Tiles and vectors",
    "memory": "Memory",
    "llvm": "Lowering to LLVM",
    "optional": "Outside the pipeline",
}
"""For each folder of passes."""


def link(step: str) -> str:
    return f"[`{step}`](#--{step.partition('{')[0]})"


def sections() -> Iterator[str]:
    yield OPENING
    for stage, steps in STAGES.items():
        yield f"| {stage} | {', '.join(map(link, steps))} |"
    yield CONDITIONS

    names: dict[str, list[str]] = {folder: [] for folder in HEADINGS}
    for name, place in PASSES.items():
        names[place.partition(".")[0]].append(name)

    drawn = set[str]()
    for folder, heading in HEADINGS.items():
        yield f"## {heading}\n"
        for name in names[folder]:
            cls = find_pass(name)
            yield f"### --{name}\n"
            yield f"{inspect.getdoc(cls)}\n"
            if settings := default_settings(cls):
                yield f"Options, with their defaults: {', '.join(f'`{setting}`' for setting in settings)}.\n"

            # A file's docstring of one line only repeats its passes' own.
            drawing = inspect.getdoc(sys.modules[cls.__module__]) or ""
            if "\n" in drawing and drawing not in drawn:
                drawn.add(drawing)
                yield f"```\n{drawing}\n```\n"


if __name__ == "__main__":
    print("\n".join(sections()), end="")
