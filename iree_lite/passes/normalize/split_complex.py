"""Turn each complex scalar and tensor into two real ones, so that later passes compute on floats alone.

    func @f(%z: tensor<4xcomplex<f32>>)          %pairs = iree_lite.view_as_real %z : ... to tensor<4x2xf32>
      %s = tensor.extract_slice %z          =>   %re, %im = %pairs[:, 0], %pairs[:, 1]
      %r = generic ins(%s) {complex.exp}         %s_re, %s_im = tensor.extract_slice of each
                                                 %r:2 = generic ins(%s_re, %s_im) {math.exp, cos, sin}

An op that only moves elements is made once for each part. One that passes values through, such as a loop or
a generic, takes both parts in the place of each. What is laid out in memory for someone else keeps its
complex type: arguments, results, bindings and memrefs. A complex scalar there becomes a tensor of rank 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    FunctionType,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from iree_lite.analysis.values import bits_of, bytes_of, element_of, integers, is_tensor
from iree_lite.dialects.flow_host import TensorBitcastOp
from iree_lite.dialects.own import pairs_type
from iree_lite.dialects.upstream import arith, func, linalg
from iree_lite.dialects.upstream.common import with_element
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.composites import decompose_composites
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.complex_views import as_complex, as_real, put_together, take_apart
from iree_lite.rewrite.editing import erase_dead, find, replace
from iree_lite.rewrite.generics import generalize_named
from iree_lite.rewrite.terms import Term
from iree_lite.support.cfg import postorder
from iree_lite.support.constants import missing_blob
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options, Target

# Prefixes of the names of ops, by how they are split.
_MOVES = (
    *("tensor.", "memref.load", "memref.store", "arith.select", "ub.poison", "linalg.pack", "linalg.unpack"),
    *("bufferization.alloc_tensor", "iree_linalg_ext.gather", "iree_linalg_ext.scatter"),
    "iree_linalg_ext.scan",
)
_PASSES_THROUGH = ("linalg.generic", "scf.", "cf.br", "cf.cond_br")
_STAYS_WHOLE = (
    *("func.call", "func.return", "flow.dispatch.tensor.", "iree_tensor_ext.dispatch.tensor."),
    *("bufferization.to_", "bufferization.materialize_in_destination", "iree_lite.view_as_"),
)


def _is_complex(type: Attribute) -> bool:
    return isinstance(element_of(type), ComplexType)


def _is_split(type: Attribute) -> bool:
    return _is_complex(type) and not isinstance(type, MemRefType)


def _part_type(type: Any) -> Any:
    return with_element(type, element_of(type).element_type)  # pyright: ignore


def _flat_types(types: Sequence[Attribute]) -> list[Attribute]:
    return [flat for type in types for flat in ([_part_type(type)] * 2 if _is_split(type) else [type])]


def _boundary_type(type: Attribute) -> Attribute:
    return TensorType(type, []) if isinstance(type, ComplexType) else type


def _has_parts(op: Operation) -> bool:
    """Whether an op has an operand or a result that is split. An op that loops over a memref splits it."""
    test = _is_complex if isinstance(op, linalg.DestinationOp) else _is_split
    return any(map(test, (*op.operand_types, *op.result_types)))


def _stays_whole(op: Operation) -> bool:
    return op.name.startswith(_STAYS_WHOLE)


def _in_dominance_order(region: Region) -> list[Block]:
    reachable = postorder(region.blocks[0])[::-1] if region.blocks else []
    return list(dict.fromkeys([*reachable, *region.blocks]))


def _constant_parts(b: Builder, op: Operation) -> list[SSAValue]:
    value: Any = op.properties["value"]
    type = _part_type(op.results[0].type)
    if isinstance(value, ArrayAttr):
        literals = list(value.data)
    elif isinstance(value, DenseIntOrFPElementsAttr):
        word: Any = {1: "B", 2: "H", 4: "I", 8: "Q"}[bytes_of(type)]
        words = memoryview(value.data.data).cast(word)
        literals = [DenseIntOrFPElementsAttr(type, BytesAttr(words[part::2].tobytes())) for part in (0, 1)]
    else:
        raise CompileError(op, missing_blob(value))
    return [b.create(arith.ConstantOp, [], [type], value=literal).results[0] for literal in literals]


def _bitcast(operand: Sequence[Term], type: Attribute) -> Sequence[Term]:
    """Between a complex number and a scalar of its width, whose low half is the real part."""
    if len(operand) == 2 and _is_complex(type):
        return operand
    if len(operand) == 2:
        low, high = (part.bits().to(arith.ExtUIOp, IntegerType(bits_of(type))) for part in operand)
        return [(low | high << bits_of(type) // 2).as_float(type)]
    if not _is_complex(type):
        return operand
    bits, part = operand[0].bits(), _part_type(type)
    halves = (bits, bits >> bits_of(part))
    return [half.to(arith.TruncIOp, IntegerType(bits_of(part))).as_float(part) for half in halves]


def _bitcast_pairs(op: TensorBitcastOp) -> None:
    """Make a bitcast of complex tensors work on their views as pairs of floats."""
    b, source, type = Builder(op), op.source, op.result.type
    source = as_real(b, source) if _is_complex(source.type) else source
    types = [pairs_type(type) if _is_complex(type) else type]
    result = _rebuilt(b, op, [source, *op.operands[1:]], types).results[0]
    replace(op, [as_complex(b, result) if _is_complex(type) else result])


class _Splitter:
    """Splits one function. New ops go before the old ones, which are erased at the end."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.parts: dict[SSAValue, Sequence[SSAValue]] = {}
        self.old_ops: list[Operation] = []
        self.old_arguments: list[BlockArgument] = []
        self.other_parts: list[tuple[Operation, BlockArgument]] = []
        """In the copy of an op that works on one part, the arguments that stand for the other part."""

    def function(self, function: func.FuncOp) -> None:
        entry, *others = _in_dominance_order(function.body)
        entry_ops = list(entry.ops)
        b = Builder(entry_ops[0])
        for argument in entry.args:
            if isinstance(argument.type, ComplexType):
                self.old_arguments.append(argument)
                self._receive(b, argument, entry.insert_arg(_boundary_type(argument.type), argument.index))
            elif _is_split(argument.type):
                self._receive(b, argument, argument)
        for op in entry_ops:
            self._op(op)
        self._blocks(others)

        self._erase_old()
        erase_dead([function])
        for op, argument in self.other_parts:
            if argument.first_use:
                raise CompileError(op, f"{op.name} only supports a body that keeps the complex parts apart")
            argument.block.erase_arg(argument)

    def _erase_old(self, kept_ops: int = 0, kept_arguments: int = 0) -> None:
        """Erase what has been replaced, except for so many of the earliest ops and block arguments."""
        for op in self.old_ops[kept_ops:]:
            op.detach()
            op.drop_all_references()
        for argument in self.old_arguments[kept_arguments:]:
            argument.block.erase_arg(argument)
        del self.old_ops[kept_ops:], self.old_arguments[kept_arguments:]

    def _blocks(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            for argument in block.args:
                if _is_split(argument.type):
                    type = _part_type(argument.type)
                    self.parts[argument] = [block.insert_arg(type, argument.index) for _ in range(2)]
                    self.old_arguments.append(argument)
            for op in list(block.ops):
                self._op(op)

    def _op(self, op: Operation) -> None:
        if not _has_parts(op):
            for region in op.regions:
                self._blocks(_in_dominance_order(region))
            return
        b = Builder(op)
        self.old_ops.append(op)
        if op.name in ("arith.constant", "complex.constant"):
            self._define(op, _constant_parts(b, op))
        elif op.name.startswith("complex."):
            self._compute(b, op)
        elif _stays_whole(op):
            self._keep_whole(b, op)
        elif op.name.startswith(_PASSES_THROUGH) or op.name.endswith(".yield"):
            self._pass_through(b, op)
        elif op.name.startswith(_MOVES):
            self._once_for_each_part(b, op)
        else:
            raise CompileError(op, f"{op.name} is not supported on complex numbers")

    def _flat(self, b: Builder, value: SSAValue, memrefs: bool = False) -> Sequence[SSAValue]:
        """What stands for a value: its two parts, or itself. A memref is only taken apart on request."""
        if _is_split(value.type):
            return self.parts[value]
        return take_apart(b, value) if memrefs and _is_complex(value.type) else [value]

    def _define(self, op: Operation, values: Sequence[SSAValue]) -> None:
        """Let new values stand for an op's results: two for each complex one."""
        remaining = iter(values)
        for result in op.results:
            if _is_split(result.type):
                self.parts[result] = list(islice(remaining, 2))
            else:
                result.replace_all_uses_with(next(remaining))

    def _receive(self, b: Builder, old: SSAValue, whole: SSAValue) -> None:
        parts = take_apart(b, whole)
        self.parts[old] = parts if is_tensor(old) else [shaped.load(b, part, []) for part in parts]

    def _compute(self, b: Builder, op: Operation) -> None:
        # The formulas load the math dialect, which most programs never need.
        from iree_lite.passes.normalize.complex_formulas import FORMULAS, Complex

        operands = [[Term(b, self.target, part) for part in self._flat(b, value)] for value in op.operands]
        if op.name == "complex.bitcast":
            result = _bitcast(operands[0], op.results[0].type)
        else:
            result = FORMULAS[op.name](*(Complex(*terms) if terms[1:] else terms[0] for terms in operands))
        self._define(op, [term.value for term in ([result] if isinstance(result, Term) else result)])

    def _keep_whole(self, b: Builder, op: Operation) -> None:
        operands = list(op.operands)
        for number, value in enumerate(op.operands):
            if _is_split(value.type):
                whole = put_together(b, self.parts[value])
                operands[number] = shaped.cast(b, whole, _boundary_type(value.type))
        new = _rebuilt(b, op, operands, list(map(_boundary_type, op.result_types)))
        for old, whole in zip(op.results, new.results):
            if _is_split(old.type):
                self._receive(b, old, whole)
            else:
                old.replace_all_uses_with(whole)

    def _pass_through(self, b: Builder, op: Operation) -> None:
        is_generic = isinstance(op, linalg.GenericOp)
        groups = [self._flat(b, value, memrefs=is_generic) for value in op.operands]
        regions = [op.detach_region(region) for region in op.regions]
        # A loop gets its body only when that is finished, as questions about sizes follow its yields.
        earlier = len(self.old_ops), len(self.old_arguments)
        for region in regions:
            self._blocks(_in_dominance_order(region))
        self._erase_old(*earlier)

        operands = [value for group in groups for value in group]
        new = _rebuilt(b, op, operands, _flat_types(op.result_types), regions)
        if "operandSegmentSizes" in op.properties:
            widths = iter(map(len, groups))
            counts = [sum(islice(widths, count)) for count in integers(op, "operandSegmentSizes")]
            new.properties["operandSegmentSizes"] = shaped.segments(*counts)
        if is_generic:
            maps = [indexing for indexing, group in zip(op.indexing_maps, groups) for _ in group]
            new.properties["indexing_maps"] = ArrayAttr(maps)
        self._define(op, new.results)

    def _once_for_each_part(self, b: Builder, op: Operation) -> None:
        groups = [self._flat(b, value, memrefs=True) for value in op.operands]
        types = [_part_type(type) if _is_split(type) else type for type in op.result_types]
        copies = []
        for part in (0, 1):
            operands = [group[part % len(group)] for group in groups]
            copies.append(_rebuilt(b, op, operands, types, [region.clone() for region in op.regions]))
            for region in copies[-1].regions:
                self._narrow_to_part(op, region.block, part)
        results = zip(op.results, *(copy.results for copy in copies))
        self._define(op, [new for old, *pair in results for new in pair[: 1 + _is_split(old.type)]])

    def _narrow_to_part(self, op: Operation, block: Block, part: int) -> None:
        """Make a block that takes and yields complex numbers work on one part alone."""
        arguments = [argument for argument in block.args if _is_split(argument.type)]
        old_end = block.last_op
        self._blocks([block])
        new_end = old_end and old_end.prev_op
        assert new_end is not None
        new_end.operands = [new_end.operands[part]]
        self.other_parts += [(op, cast(BlockArgument, self.parts[each][1 - part])) for each in arguments]


def _rebuilt(
    b: Builder,
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    regions: Sequence[Region] = (),
) -> Operation:
    new = b.create(type(op), operands, types, regions, **op.properties)
    new.attributes.update(op.attributes)
    new.successors = list(op.successors)
    return new


def _needs_splitting(op: Operation) -> bool:
    """False for all that this pass leaves behind."""
    if any(isinstance(type, ComplexType) for type in (*op.operand_types, *op.result_types)):
        return True
    return _has_parts(op) and not _stays_whole(op) and op.name not in ("tensor.dim", "tensor.cast")


@dataclass(frozen=True)
class SplitComplex(Pass):
    """Turn each complex scalar and tensor into two real ones, and complex ops into real arithmetic."""

    name = "split-complex"

    def run(self, module: ModuleOp, options: Options) -> None:
        for function in find(module, func.FuncOp):
            inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
            has_scalar = any(isinstance(type, ComplexType) for type in inputs + outputs)
            if has_scalar and not function.body.blocks:
                raise CompileError(function, "a declared function cannot take or return a complex scalar")
            if has_scalar:
                function.function_type = FunctionType.from_lists(
                    list(map(_boundary_type, inputs)), list(map(_boundary_type, outputs))
                )
            if has_scalar or any(map(_needs_splitting, all_ops(function))):
                decompose_composites(function)
                for op in filter(_has_parts, find(function, TensorBitcastOp)):
                    _bitcast_pairs(op)
                for op in reversed(list(find(function, linalg.StructuredOp))):
                    if any(map(_is_complex, op.operand_types)):
                        generalize_named(op)
                _Splitter(options.target).function(function)
