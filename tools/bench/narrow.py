"""Products with narrow weights, in the ways that exporters write them. The tests use these too."""

from dataclasses import dataclass
from math import prod

import ml_dtypes
import numpy as np

from bench.programs import Program, tensor

FLOATS = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}
INTEGERS = ("i8", "u8", "i4", "u4", "u2", "shifts", "halves", "words")
"""Besides plain types: bytes split by shifts, the two halves of a group stacked, and 8 to an i32."""


@dataclass(frozen=True)
class Layer:
    """`x[rows, depth]` times the transpose of `w[columns, depth]`, or else `w[depth, columns]`."""

    kind: str
    rows: int
    columns: int
    depth: int
    group: int = 0
    """How many weights share a scale. 0 gives one to each column."""
    zero: str = ""
    """The type of the zero points, if each group has one: i8 or f32."""
    scale: str = "f32"
    is_transposed: bool = True

    def _shape(self, last: int | None = None) -> tuple[int, ...]:
        group = self.group or self.depth
        inner = self.depth // group, group if last is None else last
        return (self.columns, *inner) if self.is_transposed else (*inner, self.columns)

    def stored(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and the element type of each stored tensor."""
        group, groups = self.group or self.depth, self._shape(1)
        if self.kind in FLOATS:
            return {"w": (self._shape(), self.kind)}
        per_element = {"i8": 1, "u8": 1, "u2": 4, "words": 8}.get(self.kind, 2)
        shape = self._shape(group // per_element)
        if self.kind in ("i4", "u4", "u2") and not self.is_transposed:
            shape = (*self._shape()[:2], self.columns // per_element)
        tensors = {"w": (shape, "i32" if self.kind == "words" else "i8"), "s": (groups, self.scale)}
        return tensors | ({"z": (groups, self.zero)} if self.zero else {})

    def arrays(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Contents for them. All products and sums are small multiples of 1/4, and so exact."""
        arrays = {}
        for name, (shape, element) in self.stored().items():
            if element in FLOATS:
                arrays[name] = (rng.integers(1, 5, shape, np.int8) / np.float32(4)).astype(FLOATS[element])
            elif name == "z":
                arrays[name] = rng.integers(0, 16, shape, np.int8)
            else:
                size = prod(shape) * int(element[1:]) // 8
                arrays[name] = np.frombuffer(rng.bytes(size), f"int{element[1:]}").reshape(shape)
        return arrays

    def _generic(self, name: str, inputs: list[tuple[str, str, str]], type: str, body: str) -> str:
        """`inputs` are the name, the type and the indices of each. The body defines %v."""
        loops = ", ".join(f"d{n}" for n in range(type.count("x")))
        maps = [f"affine_map<({loops}) -> ({indices or loops})>" for *_, indices in (*inputs, ("", "", ""))]
        elements = [each[:-1].rpartition("x")[2] for each in (*(type for _, type, _ in inputs), type)]
        arguments = ", ".join(f"%a{n}: {element}" for n, element in enumerate(elements))
        iterators = ", ".join(['"parallel"'] * type.count("x"))
        return f"""
  %{name}_init = tensor.empty() : {type}
  %{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{iterators}]}}
      ins({", ".join(each[0] for each in inputs)} : {", ".join(each[1] for each in inputs)})
      outs(%{name}_init : {type}) {{
  ^bb0({arguments}):
    {body}
    linalg.yield %v : {elements[-1]}
  }} -> {type}"""

    def _integers(self) -> tuple[str, str]:
        """The text that makes %q, which has one element for each weight, and the type of that element."""
        (shape, element), axis = self.stored()["w"], 2 if self.is_transposed else 1
        source = tensor(shape, element)
        if self.kind in ("i4", "u4", "u2"):
            narrow = f"i{self.kind[1]}"
            return f"\n  %q = flow.tensor.bitcast %w : {source} -> {tensor(self._shape(), narrow)}", narrow
        whole = tensor(self._shape(), element)
        if self.kind == "halves":
            constant = "%c = arith.constant {} : i8\n    %v = arith.{} %a0, %c : i8".format
            text = self._generic("low", [("%w", source, "")], source, constant(15, "andi"))
            text += self._generic("high", [("%w", source, "")], source, constant(4, "shrui"))
            return (
                f"{text}\n  %q = tensor.concat dim({axis}) %low, %high : ({source}, {source}) -> {whole}",
                "i8",
            )
        if self.kind not in ("shifts", "words"):
            return f"\n  %q = tensor.cast %w : {source} to {source}", element
        count = int(element[1:]) // 4
        split, shifts = (
            tensor((*shape[: axis + 1], count, *shape[axis + 1 :]), element),
            tensor((count,), element),
        )
        indices = ", ".join(f"d{n}" for n in range(4) if n != axis + 1)
        body = f"%c = arith.constant 15 : {element}\n    %t = arith.shrui %a0, %a1 : {element}"
        body += f"\n    %v = arith.andi %t, %c : {element}"
        text = f"\n  %by = arith.constant dense<{list(range(0, 4 * count, 4))}> : {shifts}"
        text += self._generic(
            "split", [("%w", source, indices), ("%by", shifts, f"d{axis + 1}")], split, body
        )
        groups = "[[0], [1], [2, 3]]" if self.is_transposed else "[[0], [1, 2], [3]]"
        return f"{text}\n  %q = tensor.collapse_shape %split {groups} : {split} into {whole}", element

    def decoding(self) -> str:
        """The text that makes %matrix from the stored tensors."""
        wide, stored = tensor(self._shape(), "f32"), self.stored()
        if self.kind == "f32":
            text = f"\n  %d = tensor.cast %w : {wide} to {wide}"
        elif self.kind in FLOATS:
            inputs = [("%w", tensor(*stored["w"]), "")]
            text = self._generic("d", inputs, wide, f"%v = arith.extf %a0 : {self.kind} to f32")
        else:
            text, element = self._integers()
            by_group = "d0, d1, 0" if self.is_transposed else "d0, 0, d2"
            inputs = [("%q", tensor(self._shape(), element), "")]
            inputs += [(f"%{name}", tensor(*stored[name]), by_group) for name in stored if name != "w"]
            extend = "extsi" if self.kind in ("i8", "i4") else "extui"
            lines = [f"%n = arith.{extend} %a0 : {element} to i32"]
            if element == "i32":
                lines = ["%n = arith.trunci %a0 : i32 to i16"]
            type = "i16" if element == "i32" else "i32"
            if self.zero == "i8":
                lines += [f"%z = arith.extsi %a2 : i8 to {type}"]
            else:
                lines += [f"%z = arith.constant {0 if self.zero or extend == 'extsi' else 8} : {type}"]
            lines += [f"%m = arith.subi %n, %z : {type}", f"%f = arith.sitofp %m : {type} to f32"]
            lines += ["%g = arith.subf %f, %a2 : f32"] * (self.zero == "f32")
            lines += [f"%t = arith.extf %a1 : {self.scale} to f32"] * (self.scale != "f32")
            factors = "%g" if self.zero == "f32" else "%f", "%a1" if self.scale == "f32" else "%t"
            lines += [f"%v = arith.mulf {', '.join(factors)} : f32"]
            text += self._generic("d", inputs, wide, "\n    ".join(lines).replace("%z", "%zero"))
        groups = "[[0], [1, 2]]" if self.is_transposed else "[[0, 1], [2]]"
        return f"{text}\n  %matrix = tensor.collapse_shape %d {groups} : {wide} into {self.matrix}"

    @property
    def matrix(self) -> str:
        return tensor((self.columns, self.depth) if self.is_transposed else (self.depth, self.columns), "f32")

    def text(self, is_constant: bool = False, name: str = "kernel") -> str:
        """A function of x and then of the stored tensors, unless those are named parameters."""
        x, y = tensor((self.rows, self.depth), "f32"), tensor((self.rows, self.columns), "f32")
        types = {key: tensor(*each) for key, each in self.stored().items()}
        arguments = "".join(f", %{key}: {type}" for key, type in types.items() if not is_constant)
        named = '\n  %{0} = flow.tensor.constant #flow.parameter.named<"{0}"> : {1}'.format
        constants = "".join(named(key, type) for key, type in types.items() if is_constant)
        indices = ("m, k", "n, k" if self.is_transposed else "k, n", "m, n")
        maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in indices)
        return f"""func.func @{name}(%x: {x}{arguments}) -> {y} {{{constants}{self.decoding()}
  %zeros = arith.constant dense<0.0> : {y}
  %y = linalg.matmul indexing_maps = [{maps}]
      ins(%x, %matrix : {x}, {self.matrix}) outs(%zeros : {y}) -> {y}
  return %y : {y}
}}
"""

    def program(self, is_constant: bool) -> Program:
        def inputs(rng: np.random.Generator) -> list[np.ndarray]:
            x = rng.standard_normal((self.rows, self.depth), np.float32)
            return [x] if is_constant else [x, *self.arrays(rng).values()]

        tensors = self.stored().values()
        traffic = sum(prod(shape) * np.dtype(FLOATS.get(x) or f"int{x[1:]}").itemsize for shape, x in tensors)
        flops = 2 * self.rows * self.columns * self.depth if self.rows > 1 else 0
        parameters = self.arrays if is_constant else None
        return Program(self.text(is_constant), flops, traffic=traffic, inputs=inputs, parameters=parameters)
