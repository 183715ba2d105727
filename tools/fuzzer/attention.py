"""A recipe for attention as exporters write it: two contractions, with masks and a softmax between them.

Each axis has a letter: the batch, heads, groups that share a head, m for queries, keys, features, and n for
the columns of the values.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

from fuzzer.scalars import binary
from fuzzer.structured import dims, generic
from fuzzer.writer import Number, Value, Writer, dynamic_axes, listed, typed

_LOWEST, _MINUS_INFINITY = "-3.40282347E+38", "0xFF800000"


class _Tensor(NamedTuple):
    value: Value
    axes: str


class _Layer:
    def __init__(self, w: Writer) -> None:
        self.w = w
        self.shape = {axis: w.one(1, 1, 2, 3) for axis in "bhg"}
        self.shape |= {axis: min(w.extent(), 40) or 1 for axis in "mfn"}
        self.shape["k"] = w.one(min(w.extent(), 70), w.between(60, 140))
        self.sizes: dict[str, Number] = {
            axis: w.number(size) if axis in "bmk" else size for axis, size in self.shape.items()
        }

    def number(self, text: object) -> Value:
        return Value(self.w.op(f"arith.constant {text} : f32"), "f32")

    def blank(self, axes: str, element: str = "f32") -> Value:
        return self.w.empty([self.shape[axis] for axis in axes], [self.sizes[axis] for axis in axes], element)

    def computed(
        self,
        axes: str,
        inputs: list[_Tensor],
        body: Callable[..., Value],
        start: str = "",
        element: str = "f32",
    ) -> _Tensor:
        """A generic. With `start` it reduces along the axes that the result lacks."""
        w, output = self.w, self.blank(axes, element)
        if start:
            fill = f"linalg.fill ins({self.number(start).name} : f32) outs({typed([output])})"
            output = w.define(output, f"{fill} -> {output.type}")
        loops = list(dict.fromkeys(axes + "".join(x.axes for x in inputs)))
        kinds = ["parallel" if loop in axes else "reduction" for loop in loops]
        operands = [(x, dims([*map(loops.index, named)])) for x, named in (*inputs, (output, axes))]
        count = len(inputs) + bool(start)
        [result] = generic(w, kinds, operands[:-1], operands[-1:], lambda xs: [body(*xs[:count])])
        return _Tensor(result, axes)

    def moved(self, x: _Tensor, axes: str) -> _Tensor:
        return x if x.axes == axes else self.computed(axes, [x], lambda element: element)

    def argument(self, axes: str, element: str = "f32") -> _Tensor:
        w = self.w
        axes = "".join(w.shuffled(axes)) if w.chance(0.4) else axes
        x = w.argument([self.shape[axis] for axis in axes], element)
        return _Tensor(w.cast(x, dynamic_axes(self.sizes[axis] for axis in axes)), axes)

    def scaled(self, x: _Tensor) -> _Tensor:
        op, factor = self.w.one(("mulf", 0.125), ("divf", 8.0))
        return self.computed(x.axes, [x], lambda element: binary(self.w, op, element, self.number(factor)))

    def _with_one_batch_axis(self, x: _Tensor, axes: str) -> Value:
        whole = self.moved(x, "bhg" + axes).value
        dynamic = frozenset(max(axis - 2, 0) for axis in whole.dynamic)
        merged = replace(whole, shape=(prod(whole.shape[:3]), *whole.shape[3:]), dynamic=dynamic)
        text = f"{whole.name} [[0, 1, 2], [3], [4]] : {whole.type} into {merged.type}"
        return self.w.define(merged, f"tensor.collapse_shape {text}")

    def product(self, left: _Tensor, right: _Tensor, row: str, inner: str, column: str) -> _Tensor:
        """One generic, or a batch_matmul between reshapes, for which the groups get copies of their head."""
        w, axes = self.w, "bhg" + row + column
        if w.chance(0.4):

            def multiply_add(x: Value, y: Value, total: Value) -> Value:
                return binary(w, "addf", total, binary(w, "mulf", x, y))

            return self.computed(axes, [left, right], multiply_add, "0.0")
        factors = (
            self._with_one_batch_axis(left, row + inner),
            self._with_one_batch_axis(right, inner + column),
        )
        zeros = self._with_one_batch_axis(self.computed(axes, [], lambda: self.number(0.0)), row + column)
        flat = w.define(
            zeros, f"linalg.batch_matmul ins({typed(factors)}) outs({typed([zeros])}) -> {zeros.type}"
        )
        sizes = [self.sizes[axis] for axis in axes]
        whole = Value("", "f32", tuple(self.shape[axis] for axis in axes), dynamic_axes(sizes))
        text = f"tensor.expand_shape {flat.name} [[0, 1, 2], [3], [4]] output_shape [{listed(sizes)}]"
        return _Tensor(w.define(whole, f"{text} : {flat.type} into {whole.type}"), axes)

    def _is_visible(self, axes: str) -> Value:
        """A causal comparison. Some rows may see no key."""
        w = self.w
        query, key = (w.op(f"linalg.index {axes.index(axis)} : index") for axis in "mk")
        last = w.op(f"arith.addi {query}, {w.index(w.number(w.one(0, 0, 5, 40)))} : index")
        return Value(w.op(f"arith.cmpi {w.one('sle', 'slt', 'sgt')}, {key}, {last} : index"), "i1")

    def masked(self, scores: _Tensor) -> _Tensor:
        w, hidden = self.w, self.w.one(_LOWEST, _MINUS_INFINITY)

        def chosen(keeps: Value, x: Value) -> Value:
            return w.define(x, f"arith.select {keeps.name}, {x.name}, {self.number(hidden).name} : f32")

        if w.chance(0.2):
            return self.computed(scores.axes, [scores], lambda x: chosen(self._is_visible(scores.axes), x))
        if w.chance(0.5):
            flags = self.computed("mk", [], lambda: self._is_visible("mk"), element="i1")
        else:
            flags = self.argument(w.one("bk", "mk", "bm", "bhgmk"), "i1")
        if w.chance(0.4):
            return self.computed(scores.axes, [flags, scores], chosen)
        mask = self.computed(flags.axes, [flags], lambda keeps: chosen(keeps, self.number(0.0)))
        mask = self.moved(mask, scores.axes) if w.chance(0.3) else mask
        return self.computed(scores.axes, [scores, mask], lambda x, y: binary(w, "addf", x, y))

    def softmax(self, scores: _Tensor) -> _Tensor:
        w, axes = self.w, scores.axes
        if w.chance(0.4):
            blank = self.blank(axes)
            operands = f"ins({typed([scores.value])}) outs({typed([blank])}) -> {blank.type}"
            return _Tensor(w.define(blank, f"linalg.softmax dimension(4) {operands}"), axes)
        larger = w.one("maximumf", "maxnumf")
        peak = self.computed(axes[:-1], [scores], lambda x, y: binary(w, larger, x, y), _MINUS_INFINITY)
        powers = self.computed(
            axes, [scores, peak], lambda x, y: w.define(x, f"math.exp {binary(w, 'subf', x, y).name} : f32")
        )
        total = self.computed(axes[:-1], [powers], lambda x, y: binary(w, "addf", x, y), "0.0")
        return self.computed(axes, [powers, total], lambda x, y: binary(w, "divf", x, y))

    def without_nans(self, weights: _Tensor) -> _Tensor:
        def body(x: Value) -> Value:
            is_nan = self.w.op(f"arith.cmpf une, {x.name}, {x.name} : f32")
            return self.w.define(x, f"arith.select {is_nan}, {self.number(0.0).name}, {x.name} : f32")

        return self.computed(weights.axes, [weights], body)


def exported_attention(w: Writer) -> list[Value]:
    w.is_finite = True
    layer = _Layer(w)
    query, key, value = map(layer.argument, ("bhgmf", "bhkf", "bhkn"))
    query, key = (layer.scaled(x) if w.chance(0.4) else x for x in (query, key))
    scores = layer.scaled(layer.product(query, key, "m", "f", "k"))
    for _ in range(w.one(0, 1, 1, 1, 2)):
        scores = layer.masked(scores)
    weights = layer.softmax(scores)
    weights = layer.without_nans(weights) if w.chance(0.3) else weights
    result = layer.moved(layer.product(weights, value, "m", "k", "n"), w.one("bhgmn", "bmhgn"))
    return [replace(result.value, bound=inf)]
