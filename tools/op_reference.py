#!/usr/bin/env python3
"""Print docs/ops.md, from the dialects that the parser knows."""

from collections.abc import Iterator

from iree_lite.dialects import new_context

OPENING = """\
# The ops that are read

Every op here can be interpreted and compiled, and a test runs each. Any other gets
`operation '...' is unknown or not supported`, but for the part of the `llvm` dialect that the tools print.
[Input](input.md), [IREE syntax](iree-syntax.md) and [IREE's phases](iree-phases.md) give the details.
This page is generated: `.venv/bin/python tools/op_reference.py > docs/ops.md`.

| Dialect | Ops |
|---|---|"""
UNLISTED = {"builtin.unregistered", "iree_lite.rounded", "iree_codegen.ukernel.generic"}
"""The first two are never written by these names. The last is only read to be refused by name."""


def listed_ops() -> dict[str, list[str]]:
    """For each dialect, the names of its ops without the dialect's own."""
    context = new_context()
    dialects = (context.get_dialect(name) for name in sorted(context.registered_dialect_names))
    return {
        dialect.name: sorted(
            op.name.partition(".")[2] for op in dialect.operations if op.name not in UNLISTED
        )
        for dialect in dialects
        if dialect.name not in ("llvm", "transform") and any(dialect.operations)
    }


def lines() -> Iterator[str]:
    yield OPENING
    for dialect, names in listed_ops().items():
        yield f"| {dialect} | {', '.join(f'`{name}`' for name in names)} |"


if __name__ == "__main__":
    print("\n".join(lines()))
