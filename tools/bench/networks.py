"""Networks of any size with seeded weights, in the idioms that IREE's ONNX importer leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

import numpy as np


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}f32>"


def _typed(*tensors: Tensor) -> str:
    return f"{', '.join(each.name for each in tensors)} : {', '.join(each.type for each in tensors)}"


def _map(loops: Sequence[int], shape: Sequence[int]) -> str:
    """An operand's last axes follow the last loops, and its unit axes are broadcast."""
    axes = enumerate(shape, len(loops) - len(shape))
    indices = ", ".join(f"d{dim}" if size == loops[dim] else "0" for dim, size in axes)
    return f"affine_map<({', '.join(f'd{dim}' for dim in range(len(loops)))}) -> ({indices})>"


class Network:
    """With `resources`, weights are `dense_resource` blobs instead of hex literals."""

    def __init__(self, shape: Sequence[int], resources: bool = False) -> None:
        self.input, self.resources = Tensor("%input", tuple(shape)), resources
        self.lines = ["%zero = arith.constant 0.0 : f32", "%lowest = arith.constant 0xFF800000 : f32"]
        self.blobs: list[str] = []
        self._numbers, self._random = count(), np.random.default_rng(0)

    def op(self, shape: Sequence[int], text: str) -> Tensor:
        """`TYPE` in the text stands for the result's."""
        result = Tensor(f"%t{next(self._numbers)}", tuple(shape))
        self.lines.append(f"{result.name} = {text.replace('TYPE', result.type)}")
        return result

    def weights(self, *shape: int, fan_in: int = 100) -> Tensor:
        data = self._random.normal(0, fan_in**-0.5, shape).astype("<f4").tobytes().hex()
        if not self.resources:
            return self.op(shape, f'arith.constant dense<"0x{data}"> : TYPE')
        self.blobs.append(f'w{len(self.blobs)}: "0x04000000{data}"')
        return self.op(shape, f"arith.constant dense_resource<w{len(self.blobs) - 1}> : TYPE")

    def number(self, value: float) -> Tensor:
        return self.op((), f"arith.constant dense<{value:e}> : TYPE")

    def empty(self, shape: Sequence[int]) -> Tensor:
        return self.op(shape, "tensor.empty() : TYPE")

    def filled(self, shape: Sequence[int], scalar: str = "%zero") -> Tensor:
        return self.op(shape, f"linalg.fill ins({scalar} : f32) outs({_typed(self.empty(shape))}) -> TYPE")

    def named(self, name: str, inputs: Sequence[Tensor], init: Tensor) -> Tensor:
        return self.op(init.shape, f"linalg.{name} ins({_typed(*inputs)}) outs({_typed(init)}) -> TYPE")

    def generic(self, body: str, inputs: Sequence[Tensor], init: Tensor | None = None) -> Tensor:
        """The body makes %r from %a, %b and so on. Given an `init`, it reduces the last axis."""
        loops = np.broadcast_shapes(*(each.shape for each in (*inputs, init or inputs[0])))
        kinds = ['"parallel"'] * (len(loops) - 1) + [
            '"reduction"' if init and init.shape != loops else '"parallel"'
        ]
        operands = [*inputs, init := init or self.empty(loops)]
        maps = ", ".join(_map(loops, each.shape) for each in operands)
        arguments = ", ".join(f"%{letter}: f32" for letter, _ in zip("abcd", operands))
        traits = f"{{indexing_maps = [{maps}], iterator_types = [{', '.join(kinds)}]}}"
        region = f"{{\n^bb0({arguments}):\n  {body}\n  linalg.yield %r : f32\n}}"
        text = f"linalg.generic {traits} ins({_typed(*inputs)}) outs({_typed(init)}) {region} -> TYPE"
        return self.op(init.shape, text)

    def each(self, name: str, *inputs: Tensor) -> Tensor:
        return self.generic(f"%r = {name} {', '.join(['%a', '%b'][: len(inputs)])} : f32", inputs)

    def reduce(self, name: str, x: Tensor, start: str = "%zero") -> Tensor:
        return self.generic(f"%r = {name} %a, %b : f32", [x], self.filled((*x.shape[:-1], 1), start))

    def reshape(self, x: Tensor, groups: str, *shape: int) -> Tensor:
        if len(shape) < len(x.shape):
            return self.op(shape, f"tensor.collapse_shape {x.name} {groups} : {x.type} into TYPE")
        return self.op(
            shape, f"tensor.expand_shape {x.name} {groups} output_shape {[*shape]} : {x.type} into TYPE"
        )

    def transpose(self, x: Tensor, *axes: int) -> Tensor:
        init = self.empty([x.shape[axis] for axis in axes])
        return self.op(
            init.shape, f"linalg.transpose ins({_typed(x)}) outs({_typed(init)}) permutation = {[*axes]}"
        )

    def text(self, result: Tensor, wrapped: bool = False) -> str:
        """A function `network`: plain, or in the wrappers of `iree-compile --compile-to=input`."""
        blobs = f"{{-# dialect_resources: {{builtin: {{{', '.join(self.blobs)}}}}} #-}}" * bool(self.blobs)
        fields = {
            "input": self.input.type,
            "body": "\n".join(self.lines),
            "name": result.name,
            "result": result.type,
        }
        return (_WRAPPED if wrapped else _PLAIN).format(**fields) + blobs


_PLAIN = """func.func @network(%input: {input}) -> {result} {{
{body}
return {name} : {result}
}}
"""
_WRAPPED = """util.func public @network$async(%view: !hal.buffer_view, %wait: !hal.fence, %signal: !hal.fence)
    -> !hal.buffer_view attributes {{iree.abi.model = "coarse-fences", iree.abi.stub}} {{
%input = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> {input}
{body}
%ready = hal.tensor.barrier join({name} : {result}) => %signal : !hal.fence
%output = hal.tensor.export %ready : {result} -> !hal.buffer_view
util.return %output : !hal.buffer_view
}}
util.func public @network(%view: !hal.buffer_view) -> !hal.buffer_view attributes {{iree.abi.stub}} {{
%none = util.null : !hal.fence
%forever = arith.constant -1 : i32
%first = arith.constant 0 : index
%device = hal.devices.get %first : !hal.device
%fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
%output = util.call @network$async(%view, %none, %fence)
    : (!hal.buffer_view, !hal.fence, !hal.fence) -> !hal.buffer_view
%status = hal.fence.await until([%fence]) timeout_millis(%forever) flags("None") : i32
util.return %output : !hal.buffer_view
}}
"""


def _padded(net: Network, x: Tensor, amount: int, border: str) -> Tensor:
    if not amount:
        return x
    edges, shape = [0, 0, amount, amount], (*x.shape[:2], *(size + 2 * amount for size in x.shape[2:]))
    region = f"{{\n^bb0(%n: index, %c: index, %h: index, %w: index):\n  tensor.yield {border} : f32\n}}"
    return net.op(shape, f"tensor.pad {x.name} low{edges} high{edges} {region} : {x.type} to TYPE")


def _window(name: str, stride: int) -> str:
    return f"{name} {{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"


def _strided(x: Tensor, channels: int, stride: int) -> tuple[int, ...]:
    return x.shape[0], channels, *(-(-size // stride) for size in x.shape[2:])


def _conv(net: Network, x: Tensor, channels: int, size: int, stride: int) -> Tensor:
    taps = net.weights(channels, x.shape[1], size, size, fan_in=x.shape[1] * size * size)
    bias, init = net.weights(channels), net.empty(_strided(x, channels, stride))
    init = net.op(
        init.shape, f"linalg.broadcast ins({_typed(bias)}) outs({_typed(init)}) dimensions = [0, 2, 3]"
    )
    return net.named(_window("conv_2d_nchw_fchw", stride), [_padded(net, x, size // 2, "%zero"), taps], init)


def _relu(net: Network, x: Tensor) -> Tensor:
    return net.generic("%p = arith.cmpf ugt, %a, %zero : f32\n  %r = arith.select %p, %a, %zero : f32", [x])


def resnet(net: Network, blocks: Sequence[tuple[int, int]], classes: int = 10) -> Tensor:
    """Each block has so many channels, and a stride."""
    x = _relu(net, _conv(net, net.input, blocks[0][0], 7, 2))
    window, init = net.empty((3, 3)), net.filled(_strided(x, x.shape[1], 2), "%lowest")
    x = net.named(_window("pooling_nchw_max", 2), [_padded(net, x, 1, "%lowest"), window], init)
    for channels, stride in blocks:
        y = _conv(net, _relu(net, _conv(net, x, channels, 3, stride)), channels, 3, 1)
        x = _relu(
            net, net.each("arith.addf", y, x if y.shape == x.shape else _conv(net, x, channels, 1, stride))
        )
    (batch, channels), area = x.shape[:2], x.shape[2:]
    x = net.named(_window("pooling_nchw_sum", 1), [x, net.empty(area)], net.filled((batch, channels, 1, 1)))
    x = net.reshape(net.each("arith.divf", x, net.number(prod(area))), "[[0], [1, 2, 3]]", batch, channels)
    matrix = net.transpose(net.weights(classes, channels, fan_in=channels), 1, 0)
    x = net.named("matmul", [x, matrix], net.filled((batch, classes)))
    return net.each("arith.addf", x, net.weights(classes))


def _product(net: Network, x: Tensor, y: Tensor) -> Tensor:
    return net.named("batch_matmul", [x, y], net.filled((*x.shape[:2], y.shape[2])))


def _linear(net: Network, x: Tensor, width: int) -> Tensor:
    batch, _, depth = x.shape
    matrix = net.weights(depth, width, fan_in=depth)
    maps = f"[{_map((batch, depth, width), matrix.shape)}, affine_map<(b, k, n) -> (b, k, n)>]"
    init, traits = net.empty((batch, depth, width)), 'iterator_types = ["parallel", "parallel", "parallel"]'
    operands = f"ins({_typed(matrix)}) outs({_typed(init)})"
    region = "{\n^bb0(%a: f32, %b: f32):\n  linalg.yield %a : f32\n}"
    matrix = net.op(
        init.shape, f"linalg.generic {{indexing_maps = {maps}, {traits}}} {operands} {region} -> TYPE"
    )
    return net.each("arith.addf", net.weights(width), _product(net, x, matrix))


def _layer_norm(net: Network, x: Tensor) -> Tensor:
    def mean(y: Tensor) -> Tensor:
        return net.each("arith.divf", net.reduce("arith.addf", y), net.number(x.shape[-1]))

    x = net.each("arith.subf", x, mean(x))
    variance = net.each("arith.addf", mean(net.each("arith.mulf", x, x)), net.number(1e-12))
    x = net.each("arith.divf", x, net.each("math.sqrt", variance))
    x = net.each("arith.mulf", x, net.weights(x.shape[-1], fan_in=1))
    return net.each("arith.addf", x, net.weights(x.shape[-1]))


def _attention(net: Network, x: Tensor, heads: int) -> Tensor:
    batch, tokens, width = x.shape

    def split(*axes: int) -> Tensor:
        y = net.reshape(_linear(net, x, width), "[[0], [1], [2, 3]]", batch, tokens, heads, width // heads)
        y = net.transpose(y, *axes)
        return net.reshape(y, "[[0, 1], [2], [3]]", batch * heads, *y.shape[2:])

    queries, keys, values = split(0, 2, 1, 3), split(0, 2, 3, 1), split(0, 2, 1, 3)
    y = net.reshape(_product(net, queries, keys), "[[0, 1], [2], [3]]", batch, heads, tokens, tokens)
    y = net.each("arith.divf", y, net.number((width // heads) ** 0.5))
    y = net.reshape(y, "[[0, 1, 2], [3]]", batch * heads * tokens, tokens)
    y = net.each("math.exp", net.each("arith.subf", y, net.reduce("arith.maximumf", y, "%lowest")))
    y = net.each("arith.divf", y, net.reduce("arith.addf", y))
    y = _product(net, net.reshape(y, "[[0, 1], [2]]", batch * heads, tokens, tokens), values)
    y = net.transpose(net.reshape(y, "[[0, 1], [2], [3]]", batch, heads, tokens, width // heads), 0, 2, 1, 3)
    return _linear(net, net.reshape(y, "[[0], [1], [2, 3]]", *x.shape), width)


def encoder(net: Network, hidden: Sequence[int], heads: int) -> Tensor:
    """A layer like BERT's for each width of its feed-forward part."""
    x = net.input
    for width in hidden:
        x = _layer_norm(net, net.each("arith.addf", _attention(net, x, heads), x))
        y = _linear(net, x, width)
        gate = net.each("math.erf", net.each("arith.divf", y, net.number(2**0.5)))
        y = net.each("arith.mulf", y, net.each("arith.addf", gate, net.number(1)))
        y = _linear(net, net.each("arith.mulf", y, net.number(0.5)), x.shape[-1])
        x = _layer_norm(net, net.each("arith.addf", y, x))
    return x
