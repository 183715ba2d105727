"""Rewrite a 3x3 convolution of stride 1 as Winograd's F(6x6, 3x3), which takes a fifth of the multiplies.

                                     %u = winograd.filter_transform %filter
    %r = conv(%image, %filter)  =>   %v = winograd.input_transform %image
           outs(%init)               %m = 64 matrix products of %v and %u
                                     %y = winograd.output_transform %m
                                     %r = %init + (%y cropped to the result's size)

The convolution is found by its maps and body, in any layout. Narrow floats are widened to f32 first.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.dialects.builtin import AnyFloat, ModuleOp, f32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, apply_map, loop_indices
from iree_lite.analysis.values import MAX_SIZE, Facts, Slice, bits_of, bytes_of, element_of, is_integer
from iree_lite.dialects.linalg_ext import (
    INPUT_TILE,
    KERNEL,
    OUTPUT_TILE,
    WinogradFilterOp,
    WinogradInputOp,
    WinogradOutputOp,
)
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.generics import why_pinned
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options, Target


@dataclass(frozen=True)
class Convolution:
    op: linalg.StructuredOp
    image: int
    filter: int
    """Operand numbers."""
    loops: dict[str, int]
    """The loop for each of H, W, C, F, the window's Y and X, and N if there is one."""
    image_axes: str
    filter_axes: str
    """A letter for each axis."""


def _steps(op: linalg.StructuredOp, number: int) -> list[dict[Any, int]]:
    """For each axis of an operand, how far each loop moves along it. Anything else is under the key None."""
    forms = apply_map(op.maps[number], loop_indices([Index(MAX_SIZE)] * len(op.iterators)))
    return [
        {getattr(atom, "key", None): factor for atom, factor in form.terms.items()}
        | ({None: 1} if form.offset else {})
        for form in forms
    ]


def as_convolution(op: linalg.StructuredOp) -> Convolution | str | None:
    """A 2-D convolution that can be rewritten, the reason why one cannot, or None for any other op."""
    free = structured.independent_loops(op)
    if free is None or not structured.factors(op) or is_integer(element_of(op.outputs[0].type)):
        return None
    image = 0 if any(len(axis) > 1 for axis in _steps(op, 0)) else 1
    axes, taps = _steps(op, image), [structured.plain_dim(expr) for expr in op.maps[1 - image].results]
    windows = [axis for axis in axes if len(axis) > 1]
    if len(windows) != 2:
        return None
    if any(len(axis) != 2 or None in axis or set(axis.values()) != {1} for axis in windows):
        return "its strides and dilations are not all 1"
    names: dict[object, str] = {}
    for window, (position, tap) in zip(windows, ("HY", "WX")):
        names |= {dim: position if dim in free else tap for dim in window}
    plain = [structured.plain_dim(e) for e, axis in zip(op.maps[image].results, axes) if len(axis) < 2]
    names |= {dim: "N" if dim in free else "C" for dim in plain}
    names |= {dim: "F" for dim in taps if dim not in names and dim in free}
    if (
        None in (*plain, *taps)
        or len(names) != len(op.iterators)
        or "".join(sorted(names.values())) not in ("CFHNWXY", "CFHWXY")
    ):
        return "it is not one filter bank over all the channels"
    filter_axes = "".join(names[dim] for dim in taps)
    image_axes = "".join(next(names[dim] for dim in axis if names[dim] not in "YX") for axis in axes)
    loops = {letter: dim for dim, letter in names.items() if isinstance(dim, int)}
    if sorted(filter_axes) != list("CFXY") or len(set(image_axes)) != len(image_axes):
        return "it is not one filter bank over all the channels"
    if any(op.loop_sizes[loops[letter]] != KERNEL for letter in "YX"):
        return f"its window is not {KERNEL}x{KERNEL}"
    if not structured.on_tensors(op) or 0 in op.loop_sizes:
        return "it is on memrefs, or has no elements"
    return why_pinned(op) or Convolution(op, image, 1 - image, loops, image_axes, filter_axes)


def why_slower(conv: Convolution, target: Target) -> str | None:
    """Compare rough cycle counts. The transformed filter is 7 times the size, and has to come from memory."""
    domain = structured.domain(conv.op, Facts())
    if any(domain[dim].terms for letter, dim in conv.loops.items() if letter != "N"):
        return "its sizes are not known, so Winograd may be slower"
    # A dynamic batch counts as 1, where Winograd gains least.
    size = {"N": 1} | {letter: domain[dim].constant or 1 for letter, dim in conv.loops.items()}
    lanes = target.vector_bytes // max(bytes_of(conv.op.outputs[0].type), 4)
    channels, filters = (-(-size[letter] // lanes) for letter in "CF")
    tiles = size["N"] * prod(-(-size[letter] // OUTPUT_TILE) for letter in "HW")
    direct = size["N"] * size["H"] * size["W"] * size["C"] * filters * KERNEL**2 / 2
    fetch = target.vector_bytes / 4 + 4 * (
        not isinstance(conv.op.operands[conv.filter].owner, arith.ConstantOp)
    )
    winograd = INPUT_TILE**2 * (
        size["C"] * filters * (tiles * 0.6 + fetch) + tiles * (channels + filters) * 8
    )
    return None if winograd < direct else "the transforms would cost more than they save"


def _laid_out(
    b: Builder, value: SSAValue, axes: str, layouts: tuple[str, ...], element: Attribute
) -> tuple[SSAValue, str]:
    """An operand in the given element type and in one of the layouts that its transform takes."""
    layout = axes if axes in layouts else next(layout for layout in layouts if len(layout) == len(axes))
    value = shaped.transpose(b, value, [axes.index(letter) for letter in layout])
    if element_of(value.type) != element:
        same, wide = AffineMap.identity(len(axes)), shaped.empty(b, b.facts.shape(value), element)
        [value] = shaped.generic(
            b, [(value, same)], [(wide, same)], lambda xs: [converted(b, xs[0], element)]
        ).results
    return value, layout


def _picking(loops: str, axes: str) -> AffineMap:
    return AffineMap(len(loops), 0, tuple(AffineDimExpr(loops.index(letter)) for letter in axes))


def rewrite(conv: Convolution) -> None:
    op, b = conv.op, Builder(conv.op)
    init, domain = op.outputs[0], structured.domain(op, b.facts)
    narrow = element_of(init.type)
    element = narrow if isinstance(narrow, AnyFloat) and bits_of(narrow) >= 32 else f32
    size = {letter: domain[dim] for letter, dim in conv.loops.items()}
    # a and b are the axes within a tile; h and w count tiles.
    size |= dict.fromkeys("ab", Index(INPUT_TILE)) | {x.lower(): size[x].ceildiv(OUTPUT_TILE) for x in "HW"}
    batch = "N" * ("N" in size)

    def blank(axes: str) -> SSAValue:
        return shaped.empty(b, [size[letter] for letter in axes], element)

    taps, layout = _laid_out(b, op.operands[conv.filter], conv.filter_axes, ("YXCF", "FCYX"), element)
    [taps] = b.insert(
        WinogradFilterOp(taps, blank("abCF"), [layout.index(letter) for letter in "YX"])
    ).results
    used = Slice.whole([size[letter] + (KERNEL - 1) * (letter in "HW") for letter in conv.image_axes])
    image = shaped.extract_slice(b, op.operands[conv.image], used)
    image, layout = _laid_out(b, image, conv.image_axes, ("NHWC", "NCHW", "HWC", "CHW"), element)
    spatial = [layout.index(letter) for letter in "HW"]
    [image] = b.insert(WinogradInputOp(image, blank(f"ab{batch}hwC"), spatial)).results

    loops = f"ab{batch}hwFC"
    [sums] = shaped.generic(
        b,
        [(image, _picking(loops, f"ab{batch}hwC")), (taps, _picking(loops, "abCF"))],
        [(shaped.fill(b, b.constant(0.0, element), blank(loops[:-1])), _picking(loops, loops[:-1]))],
        lambda xs: [b.binary(arith.AddfOp, xs[2], b.binary(arith.MulfOp, xs[0], xs[1]))],
        [*["parallel"] * (len(loops) - 1), "reduction"],
    ).results

    loops = f"{batch}HWF"
    whole = [size[letter.lower()] * OUTPUT_TILE if letter in "HW" else size[letter] for letter in loops]
    spatial = [loops.index(letter) for letter in "HW"]
    [result] = b.insert(WinogradOutputOp(sums, shaped.empty(b, whole, element), spatial)).results
    result = shaped.extract_slice(b, result, Slice.whole([size[letter] for letter in loops]))
    renamed: dict[int | None, AffineExpr] = {
        dim: AffineDimExpr(loops.index(letter)) for letter, dim in conv.loops.items() if letter in loops
    }
    written = AffineMap(
        len(loops), 0, tuple(renamed.get(structured.plain_dim(e), e) for e in op.maps[2].results)
    )
    total = shaped.generic(
        b,
        [(result, AffineMap.identity(len(loops))), (init, written)],
        [(shaped.empty(b, b.facts.shape(init), narrow), written)],
        lambda xs: [converted(b, b.binary(arith.AddfOp, converted(b, xs[1], element), xs[0]), narrow)],
    )
    remark(op, "rewritten as a Winograd convolution")
    replace(op, total.results)


@dataclass(frozen=True)
class ConvToWinograd(Pass):
    """Rewrite 3x3 convolutions of stride 1 as Winograd convolutions, which round differently.

    With `if-faster`, only those that it should speed up.
    """

    name = "conv-to-winograd"
    if_faster: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            found = as_convolution(op)
            if isinstance(found, Convolution) and self.if_faster:
                found = why_slower(found, options.target) or found
            if isinstance(found, Convolution):
                rewrite(found)
            elif found is not None:
                missed(op, f"not rewritten as a Winograd convolution: {found}")
