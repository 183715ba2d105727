#!/usr/bin/env python3
"""Print docs/passes.md, from the passes' own docstrings and options."""

import inspect
import sys
import textwrap
from collections.abc import Iterator

from iree_lite.passes.syntax import default_settings
from iree_lite.pipeline import COMPILE_PIPELINE, PASSES, find_pass

OPENING = """\
# Passes

Each pass is a flag of `iree-lite-opt`. [Commands](commands.md) says how to give it options.
This page is generated: `.venv/bin/python tools/pass_reference.py > docs/passes.md`.

## The pipeline of iree-lite-compile
"""


def sections() -> Iterator[str]:
    yield OPENING
    yield (
        textwrap.fill(", ".join(f"`{step}`" for step in COMPILE_PIPELINE), 110, break_on_hyphens=False) + "\n"
    )
    for name in PASSES:
        cls = find_pass(name)
        yield f"## --{name}\n"
        yield f"{inspect.getdoc(cls)}\n"
        if settings := default_settings(cls):
            yield f"Options, with their defaults: {', '.join(f'`{setting}`' for setting in settings)}.\n"
        if drawing := inspect.getdoc(sys.modules[cls.__module__]):
            yield f"```\n{drawing}\n```\n"


if __name__ == "__main__":
    print("\n".join(sections()), end="")
