"""The fuzzer's programs, with the sizes and the types of real ones."""

import re
from math import prod
from random import Random

import numpy as np
from fuzzer.programs import LARGE, WEIGHTED, write
from fuzzer.writer import Writer

from bench.programs import Program

_EXTENTS = (1, 2, 3, 4, 7, 8, 14, 16, 28, 32, 33, 56, 64, 77, 100, 128, 197, 256, 384, 512, 768, 1000, 1024)
_FEWEST_ELEMENTS, _MOST_ELEMENTS = 1 << 14, 1 << 20
_ELEMENTS = (*["f32"] * 9, *["i32"] * 3, "bf16", "f16", "f64", "i8", "i16", "i64")
_NOT_FOR_IREE = ("buffer", "transfer", "forall", "map_store", "custom_op")
"""Recipes of ops that IREE does not take in a function on tensors."""
_TIMED_ELSEWHERE = ("state", "quantized_product", "group_product", "exported_attention")
"""Recipes for parts of models, which the benchmarks of models time."""
_VIEW = re.compile(r"(%\w+) = (?:flow\.)?tensor\.(?:bitcast|cast|\w+_shape|reshape|extract_slice) (%\w+)")


class _LargeWriter(Writer):
    @property
    def max_elements(self) -> int:
        return _MOST_ELEMENTS

    def elements(self, inexact: bool = False) -> tuple[str, ...]:
        return _ELEMENTS

    def extent(self) -> int:
        return self.one(*_EXTENTS)

    def shape(self, rank: int) -> tuple[int, ...]:
        if rank < 2:
            return (self.between(_FEWEST_ELEMENTS, _MOST_ELEMENTS // 4),) * rank
        while True:
            sizes = tuple(self.extent() for _ in range(rank))
            if _FEWEST_ELEMENTS <= prod(sizes) <= _MOST_ELEMENTS:
                return sizes


def viewing_results(text: str) -> list[bool]:
    """For each result, whether it only shows the bytes of an argument or a constant."""
    [parameters] = re.findall(r"func\.func @main\((.*?)\) ->", text)
    views = {*re.findall(r"%\w+", parameters), *re.findall(r"(%\w+) = arith\.constant", text)}
    for result, source in _VIEW.findall(text):
        if source in views:
            views.add(result)
    return [name in views for name in re.findall(r"%\w+", text.rpartition("return")[2])]


def random_program(seed: int, number: int) -> tuple[str, Program]:
    """The names of a program's recipes, and the program. Its index arguments are scalars."""
    random = Random(f"{seed} {number}")
    recipes = [name for name in WEIGHTED if name not in (*_NOT_FOR_IREE, *_TIMED_ELSEWHERE)]
    while True:
        names = random.choices(recipes, k=random.randint(1, 3))
        if random.random() < 0.07:
            names = [random.choice([name for name in LARGE if name not in _TIMED_ELSEWHERE])]
        if "directed_rounding" in names:  # IREE ignores rounding modes, and so does less work.
            continue
        writer = _LargeWriter(_EXTENTS[-1], dynamic_share=random.choice([0, 0, 0, 0, 0.5]), config_share=0)
        writer.is_finite = True
        steps = [(name, random.randbytes(8).hex()) for name in names]
        made = write(writer, steps, random.randbytes(8).hex(), is_dispatch=False)
        largest = max((prod(x.shape) for x in (*writer.arguments, *writer.tensors)), default=0)
        if made is not None and _FEWEST_ELEMENTS <= largest <= 16 * _MOST_ELEMENTS:
            break
    tensors = made.inputs[: len(writer.arguments)]
    inputs = [*tensors, *map(np.int64, writer.numbers.values())]
    return " ".join(names), Program(made.text, inputs=lambda _: inputs)
