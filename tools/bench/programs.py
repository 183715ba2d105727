"""The benchmark's programs, for any shape, each with what NumPy and PyTorch would do instead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

Shape = Sequence[int]


@dataclass(frozen=True)
class Program:
    text: str
    flops: int = 0
    numpy: Callable[..., Any] | None = None
    torch: Callable[..., Any] | None = None
    """Takes the torch module first."""
    index_limit: int = 100
    """Integer inputs are below this."""
    traffic: int = 0
    """The bytes read and written, if not all of the inputs are."""
    shapes: Sequence[Shape] = ()
    """The inputs' shapes, if the text leaves them dynamic."""
    inputs: Callable[[np.random.Generator], list[np.ndarray]] | None = None
    """Makes the inputs, if normal random numbers will not do."""
    dot: tuple[str, str] | None = None
    """The types that it multiplies, if its limit is the peak of a dot instruction."""
    tolerance: float = 2e-4
    """The error that a result may have, as a share of the largest."""
    parameters: Callable[[np.random.Generator], dict[str, np.ndarray]] | None = None
    """Makes the named parameters, if it has any."""


def tensor(shape: Sequence[int | str], element: str = "f32") -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


class Function:
    """Writes a function, and remembers the type of each value."""

    def __init__(self, **arguments: str) -> None:
        self.arguments, self.types = arguments, {f"%{name}": type for name, type in arguments.items()}
        self.lines = ["%zero = arith.constant 0.0 : f32"]

    def op(self, text: str, type: str) -> str:
        self.types[name := f"%t{len(self.lines)}"] = type
        self.lines.append(f"{name} = {text}")
        return name

    def op_with_results(self, text: str, *types: str) -> list[str]:
        names = [f"%t{len(self.lines)}_{number}" for number in range(len(types))]
        self.types.update(zip(names, types))
        self.lines.append(f"{', '.join(names)} = {text}")
        return names

    def typed(self, *values: str) -> str:
        return f"{', '.join(values)} : {', '.join(self.types[value] for value in values)}"

    def empty(self, type: str, *sizes: str) -> str:
        return self.op(f"tensor.empty({', '.join(sizes)}) : {type}", type)

    def dims(self, value: str) -> list[str]:
        axes = [n for n, size in enumerate(self.types[value][7:].split("x")[:-1]) if size == "?"]
        numbers = [self.op(f"arith.constant {axis} : index", "index") for axis in axes]
        return [self.op(f"tensor.dim {value}, {n} : {self.types[value]}", "index") for n in numbers]

    def named(self, name: str, inputs: Sequence[str], output: str) -> str:
        ins, type = f"ins({self.typed(*inputs)})" if inputs else "", self.types[output]
        return self.op(f"{name} {ins} outs({self.typed(output)}) -> {type}", type)

    def filled(self, type: str, number: str) -> str:
        element = type[7:-1].split("x")[-1]
        value = self.op(f"arith.constant {number} : {element}", element)
        return self.named("linalg.fill", [value], self.empty(type))

    def zeros(self, type: str) -> str:
        return self.filled(type, "0.0" if type.endswith("f32>") else "0")

    def pad(self, value: str, low: Shape, high: Shape, type: str) -> str:
        indices = ", ".join(f"%p{axis}: index" for axis in range(len(low)))
        body = f"{{ ^bb0({indices}): tensor.yield %zero : f32 }}"
        types = f"{self.types[value]} to {type}"
        return self.op(f"tensor.pad {value} low{list(low)} high{list(high)} {body} : {types}", type)

    def generic(self, axes: str, operands: Sequence[str], body: str) -> str:
        """`axes` is spelled as for einsum. The body gets %a, %b and so on, and gives %y."""
        maps = axes.replace("->", ",").lstrip(",").split(",")
        loops = list(dict.fromkeys(maps[-1] + "".join(maps)))
        indexing = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in maps)
        kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
        elements = [self.types[value][7:-1].split("x")[-1] for value in operands]
        arguments = ", ".join(f"%{name}: {element}" for name, element in zip("abcdef", elements))
        ins, type = f"ins({self.typed(*operands[:-1])})" if operands[1:] else "", self.types[operands[-1]]
        lines = [
            f"linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}",
            f"{ins} outs({self.typed(operands[-1])}) {{ ^bb0({arguments}):",
            *body.split("; "),
            f"linalg.yield %y : {elements[-1]} }} -> {type}",
        ]
        return self.op("\n    ".join(lines), type)

    def returning(self, *values: str) -> str:
        arguments = ", ".join(f"%{name}: {type}" for name, type in self.arguments.items())
        types = ", ".join(self.types[value] for value in values)
        lines = [f"func.func @kernel({arguments}) -> ({types}) {{", *self.lines]
        return "\n  ".join([*lines, f"return {self.typed(*values)}"]) + "\n}\n"


_TRUNCATE = "%y = arith.truncf %a : f32 to bf16"
_BIAS_AND_RELU = "%sum = arith.addf %a, %b : f32; %y = arith.maximumf %sum, %zero : f32"


def winograd_input(channels: int, side: int, padded: bool = False, config: str = "") -> Program:
    """With a pad, the 8x8 tile ends up innermost."""
    f, tiles = Function(x=tensor([1, channels, side, side])), -(-(side + 2 * padded - 2) // 6)
    image, grid = "%x", [1, tiles, tiles, channels]
    if padded:
        image = f.pad("%x", [0, 0, 1, 1], [0, 0, 1, 1], tensor([1, channels, side + 2, side + 2]))
    name = f"iree_linalg_ext.winograd.input_transform {config} output_tile_size(6) kernel_size(3)"
    wide = f.named(f"{name} image_dimensions([2, 3])", [image], f.empty(tensor([8, 8, *grid])))
    narrow = f.empty(tensor([*grid, 8, 8] if padded else [8, 8, *grid], "bf16"))
    return Program(
        f.returning(f.generic(f"ijnhwc->{'nhwcij' if padded else 'ijnhwc'}", [wide, narrow], _TRUNCATE))
    )


def _sized(shape: Shape, dynamic: bool) -> tuple[str, list[Shape]]:
    return (tensor("?" * len(shape)), [shape]) if dynamic else (tensor(shape), [])


def reverse(rows: int, columns: int, dynamic: bool = False) -> Program:
    type, shapes = _sized([rows, columns], dynamic)
    f = Function(x=type)
    sizes, one = f.dims("%x"), f.op("arith.constant 1 : index", "index")
    last = f.op(
        f"arith.subi {sizes[1]}, {one} : index" if dynamic else f"arith.constant {columns - 1} : index", ""
    )
    body = (
        f"%i = linalg.index 0 : index; %j = linalg.index 1 : index; %k = arith.subi {last}, %j : index; "
        f"%y = tensor.extract %x[%i, %k] : {type}"
    )
    text = f.returning(f.generic("->ij", [f.empty(type, *sizes)], body))
    return Program(text, 0, lambda x: x[:, ::-1].copy(), lambda _, x: x.flip(1), shapes=shapes)


def scale(rows: int, columns: int, dynamic: bool = False) -> Program:
    type, shapes = _sized([rows, columns], dynamic)
    f = Function(x=type)
    body = "%square = arith.mulf %a, %a : f32; %y = arith.addf %square, %a : f32"
    text = f.returning(f.generic("ij->ij", ["%x", f.empty(type, *f.dims("%x"))], body))
    return Program(text, 0, lambda x: x * x + x, shapes=shapes)


def pad(rows: int, columns: int, dynamic: bool = False) -> Program:
    type, shapes = _sized([rows, columns], dynamic)
    f = Function(x=type)
    text = f.returning(f.pad("%x", [1, 1], [1, 2], type if dynamic else tensor([rows + 2, columns + 3])))
    return Program(text, 0, lambda x: np.pad(x, [(1, 1), (1, 2)]), shapes=shapes)


def embedding(words: int, width: int, count: int) -> Program:
    f = Function(table=tensor([words, width]), ids=tensor([count], "i64"))
    body = (
        "%i = arith.index_cast %a : i64 to index; %j = linalg.index 1 : index; "
        f"%y = tensor.extract %table[%i, %j] : {f.types['%table']}"
    )
    text = f.returning(f.generic("i->ij", ["%ids", f.empty(tensor([count, width]))], body))
    return Program(
        text, 0, lambda t, i: t[i], lambda torch, t, i: torch.embedding(t, i), words, 8 * count * width
    )


def transpose_trunc(rows: int, columns: int) -> Program:
    f = Function(x=tensor([rows, columns]))
    result = f.generic("ji->ij", ["%x", f.empty(tensor([columns, rows], "bf16"))], _TRUNCATE)
    return Program(f.returning(result), torch=lambda _, x: x.T.contiguous().bfloat16())


def pad_reshape_scale(channels: int, side: int) -> Program:
    f, flat = Function(x=tensor([channels, side, side]), s=tensor([channels])), (side + 2) * (side + 3)
    padded = f.pad("%x", [0, 1, 1], [0, 1, 2], tensor([channels, side + 2, side + 3]))
    type = tensor([channels, flat])
    rows = f.op(f"tensor.collapse_shape {padded} [[0], [1, 2]] : {f.types[padded]} into {type}", type)
    text = f.returning(f.generic("ij,i->ij", [rows, "%s", f.empty(type)], "%y = arith.mulf %a, %b : f32"))
    return Program(text, 0, lambda x, s: np.pad(x, [(0, 0), (1, 1), (1, 2)]).reshape(-1, flat) * s[:, None])


def sum_squares(count: int) -> Program:
    f = Function(x=tensor([count]))
    body = "%square = arith.mulf %a, %a : f32; %y = arith.addf %square, %b : f32"
    text = f.returning(f.generic("i->", ["%x", f.zeros(tensor([]))], body))
    return Program(text, 0, lambda x: x @ x, lambda _, x: x @ x)


def gelu(rows: int, columns: int) -> Program:
    f = Function(x=tensor([rows, columns]))
    half, one, root = (f.op(f"arith.constant {value} : f32", "f32") for value in (0.5, 1.0, 0.707106769))
    body = (
        f"%z = arith.mulf %a, {root} : f32; %erf = math.erf %z : f32; %sum = arith.addf %erf, {one} : f32; "
        f"%half = arith.mulf %a, {half} : f32; %y = arith.mulf %sum, %half : f32"
    )
    text = f.returning(f.generic("ij->ij", ["%x", f.empty(f.types["%x"])], body))
    return Program(text, torch=lambda torch, x: torch.nn.functional.gelu(x))


def softmax(*shape: int) -> Program:
    f = Function(x=tensor(shape))
    text = f.returning(f.named(f"linalg.softmax dimension({len(shape) - 1})", ["%x"], f.empty(tensor(shape))))

    def numpy(x: np.ndarray) -> np.ndarray:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    return Program(text, 0, numpy, lambda _, x: x.softmax(-1))


def layernorm(rows: int, columns: int) -> Program:
    f = Function(x=tensor([rows, columns]), gain=tensor([columns]))
    count, small = (f.op(f"arith.constant {value} : f32", "f32") for value in (float(columns), "1.0e-05"))
    zeros = f.zeros(tensor([rows]))
    sums = f.generic("ij->i", ["%x", zeros], "%y = arith.addf %a, %b : f32")
    means = f.generic("i->i", [sums, f.empty(tensor([rows]))], f"%y = arith.divf %a, {count} : f32")
    centred = "%z = arith.subf %a, %b : f32; "
    body = f"{centred}%square = arith.mulf %z, %z : f32; %y = arith.addf %square, %c : f32"
    squares = f.generic("ij,i->i", ["%x", means, zeros], body)
    body = (
        f"{centred}%v = arith.divf %c, {count} : f32; %w = arith.addf %v, {small} : f32; "
        "%r = math.rsqrt %w : f32; %n = arith.mulf %z, %r : f32; %y = arith.mulf %n, %d : f32"
    )
    result = f.generic("ij,i,i,j->ij", ["%x", means, squares, "%gain", f.empty(f.types["%x"])], body)
    return Program(
        f.returning(result),
        numpy=lambda x, gain: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * gain,
        torch=lambda torch, x, gain: torch.layer_norm(x, [columns], gain),
    )


def matmul(m: int, n: int, k: int, element: str = "f32") -> Program:
    """Floats get a bias and a ReLU."""
    wide = "i32" if element == "i8" else "f32"
    f = Function(x=tensor([m, k], element), w=tensor([k, n], element), bias=tensor([n], wide))
    product = f.named("linalg.matmul", ["%x", "%w"], f.zeros(tensor([m, n], wide)))
    body = "%y = arith.addi %a, %b : i32" if wide == "i32" else _BIAS_AND_RELU
    text = f.returning(f.generic("ij,j->ij", [product, "%bias", f.empty(f.types[product])], body))

    def numpy(x: np.ndarray, w: np.ndarray, bias: np.ndarray) -> np.ndarray:
        total = x.astype(np.float32, copy=False) @ w.astype(np.float32, copy=False) + bias
        return total if wide == "i32" else np.maximum(total, 0)

    def torch(torch: Any, x: Any, w: Any, bias: Any) -> Any:
        return torch.addmm(bias, x, w).relu_()

    dot = {"i8": ("ui8", "si8"), "bf16": ("bf16", "bf16")}.get(element)
    return Program(text, 2 * m * n * k, numpy, torch if element == "f32" else None, dot=dot)


def convolution(layout: str, channels: int, filters: int, side: int, window: int, stride: int = 1) -> Program:
    """A padded convolution with a bias and a ReLU. With no `filters`, it is depthwise."""
    border, is_last = window // 2, layout == "nhwc"
    out, outputs = (side + 2 * border - window) // stride + 1, filters or channels

    def image(depth: int, size: int, batch: int = 1) -> list[int]:
        return [batch, size, size, depth] if is_last else [batch, depth, size, size]

    taps = [window, window, channels, filters] if is_last else [filters, channels, window, window]
    taps = [size for size in taps if size]
    name = f"conv_2d_{layout}_{'hwcf' if is_last else 'fchw'}"
    name = name if filters else f"depthwise_conv_2d_{layout}_{layout[1:]}"
    f = Function(x=tensor(image(channels, side)), w=tensor(taps), bias=tensor([outputs]))
    amounts = image(0, border, 0)
    padded = f.pad("%x", amounts, amounts, tensor(image(channels, side + 2 * border))) if border else "%x"
    steps = f"{{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
    sums = f.named(f"linalg.{name} {steps}", [padded, "%w"], f.zeros(tensor(image(outputs, out))))
    result = f.generic(f"{layout},c->{layout}", [sums, "%bias", f.empty(f.types[sums])], _BIAS_AND_RELU)

    def numpy(x: np.ndarray, w: np.ndarray, bias: np.ndarray) -> np.ndarray:
        x = np.pad(x[0] if is_last else x[0].transpose(1, 2, 0), [(border, border)] * 2 + [(0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(x, (window, window), (0, 1))[::stride, ::stride]
        spelled = ("yxcf" if is_last else "fcyx").replace("f", "f" * bool(filters))
        y = np.einsum(f"hwcyx,{spelled}->hw{'f' if filters else 'c'}", windows, w, optimize=True) + bias
        return np.maximum(y if is_last else y.transpose(2, 0, 1), 0)[None]

    def torch(torch: Any, x: Any, w: Any, bias: Any) -> Any:
        x, w = (x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)) if is_last else (x, w)
        return torch.conv2d(x, w, bias, stride, border).relu_()

    return Program(f.returning(result), 2 * out * out * prod(taps), numpy, torch if filters else None)
