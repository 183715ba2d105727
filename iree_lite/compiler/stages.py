"""The stages that --compile-to names, as stretches of the compiler's list of passes."""

from collections.abc import Collection, Iterator, Sequence

from iree_lite.passes.base import Pass

STAGES = {
    "normalize": "unpack-elements",
    "graph": "fuse-elementwise",
    "schedule": "configure",
    "tile": "collapse-loops",
    "vector": "vectorize",
    "memory": "prefetch",
    "llvm": "convert-to-llvm",
}
"""Each stage with the pass that ends it."""
LAST_WHOLE_PROGRAM_PASS = "annotate-dispatches"
"""The later passes give the same code for a dispatch whether or not they see the rest of the module."""


def within(stages: Collection[str], steps: Sequence[Pass]) -> Iterator[Pass]:
    remaining = iter(steps)
    for stage, last in STAGES.items():
        for step in remaining:
            if stage in stages:
                yield step
            if step.name == last:
                break
