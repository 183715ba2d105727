"""Group ops into dispatches: private functions that each hold one costly op and what fuses with it.

    %p = tensor.pad %x                       func.func private @f_dispatch_0(%x, %w, %bias, %skip) {
    %b = linalg.broadcast %bias                pad, broadcast, conv, add
    %c = linalg.conv_2d %p, %w outs(%b)  =>  }
    %r = linalg.add %c, %skip                %r = func.call @f_dispatch_0(%x, %w, %bias, %skip)

A contraction or a window starts a dispatch. Any other op, be it a bias, a norm or a rotary embedding, joins
its costliest producer that can still wait for the others. Pads, fills, broadcasts and widenings are copied
into each dispatch that reads them. Reshapes between dispatches stay in the caller, where they cost nothing.
Weights are arguments, so that layers of the same shape share one function. So are dynamic sizes.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.access import is_view
from iree_lite.analysis.equal_sizes import CheckedFacts
from iree_lite.analysis.network import (
    DISPATCH,
    UNCACHED_WEIGHTS,
    WEIGHT,
    calls_by_callee,
    is_dispatch,
    is_heavy,
    is_weight,
    moved_operand,
    splits_rows,
    uses_bindings,
)
from iree_lite.analysis.schedule import schedule_of
from iree_lite.analysis.size_map import SIZES
from iree_lite.analysis.structured import is_elementwise, spread_value
from iree_lite.analysis.updates import is_lasting_update, reads_global
from iree_lite.analysis.values import (
    RESHAPES,
    TYPICAL_SIZE,
    bytes_of,
    constant_of,
    is_array,
    is_static,
    is_tensor,
    static_shape,
)
from iree_lite.dialects.own import ViewAsWordsOp
from iree_lite.dialects.upstream import arith, func, linalg, tensor
from iree_lite.extensions import role_of
from iree_lite.extensions.base import Role
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.sink_updates import sink_updates
from iree_lite.passes.graph.size_arguments import add_size_arguments
from iree_lite.passes.normalize.cse import structure_key
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, needed_values, users
from iree_lite.rewrite.generics import accesses
from iree_lite.support.diagnostics import missed, remark
from iree_lite.support.recursion import reachable
from iree_lite.target.machines import Options

_RETYPES = tensor.CastOp | RESHAPES
_VIEWS = tensor.EmptyOp | tensor.ExtractSliceOp | ViewAsWordsOp | _RETYPES
_MAX_WIDENING_OPS = 8


@dataclass(eq=False)
class Group:
    number: int
    """Groups run in the order of their numbers."""
    work: int = 0
    """The trips of its contraction or window, if it has one. An extension op that contracts counts 1."""
    is_read: bool = False
    """Whether another group depends on it."""
    ops: list[Operation] = field(default_factory=list)
    views: list[Operation] = field(default_factory=list)
    """The ops that are copied, and need this group's results but no later one's."""


def why_stays(op: Operation) -> str | None:
    """Why an op cannot move into a dispatch."""
    values = [*needed_values(op), *op.results]
    if not all(is_tensor(value) for value in values if is_array(value)):
        return "it has a memref"
    if is_lasting_update(op):
        return "it updates the state or a tied argument in place"
    if isinstance(op, tensor.ConcatOp) and not is_static(op.results[0]):
        return "its size is only known once it is generalized"
    return None if is_side_effect_free(op) else "it has side effects"


def _is_read_through_maps(value: SSAValue) -> bool:
    """Whether each user could read the elements in any other order just as well."""
    ops = reachable(users(value), lambda op: users(op.results[0]) if isinstance(op, RESHAPES) else ())
    return all(isinstance(op, RESHAPES | linalg.StructuredOp) for op in ops)


def _widens(op: Operation) -> bool:
    """Whether an op does little more than widen a tensor, as dequantizing does."""
    if not isinstance(op, linalg.StructuredOp) or len(op.results) != 1 or not is_elementwise(op):
        return False
    body = list(op.body.block.ops)
    if len(body) > _MAX_WIDENING_OPS or not all(
        isinstance(x, linalg.YieldOp) or x.name.startswith("arith.") for x in body
    ):
        return False
    loops = {dim for dim, size in enumerate(op.loop_sizes) if size != 1}
    whole = [
        value for value, indexing in accesses(op) if loops <= indexing.used_dims() and value not in op.outputs
    ]
    whole = [value for value in whole if constant_of(value) is None]
    return len(whole) == 1 and bytes_of(whole[0].type) < bytes_of(op.results[0].type)


def _is_early_part(op: Operation) -> bool:
    """Whether an op inserts any part of a concatenation but the last. Apart, each would copy the whole."""
    if not isinstance(op, tensor.InsertSliceOp):
        return False
    later = op.results[0].get_user_of_unique_use()
    if not isinstance(later, tensor.InsertSliceOp) or later.parent is not op.parent:
        return False
    return later.dest is op.results[0] and isinstance(op.dest.owner, tensor.EmptyOp | tensor.InsertSliceOp)


def _is_copied(op: Operation) -> bool:
    """Whether an op costs nothing once it is fused with whatever reads it."""
    if isinstance(op, arith.ConstantOp):
        return not is_tensor(op.result) or constant_of(op.result) is not None
    if isinstance(op, _VIEWS) or role_of(op) is Role.PREPARES_WEIGHTS:
        return True
    source = moved_operand(op)
    if source is not None and (is_weight(source) or spread_value(source.owner)):
        return True
    if source is not None and splits_rows(source) and _is_read_through_maps(op.results[0]):
        return True
    is_staged = isinstance(op, linalg.StructuredOp) and schedule_of(op, len(op.iterators)).staged
    return is_view(op) or _widens(op) or is_staged or _is_early_part(op)


def _starts_group(op: Operation, latest: Group) -> bool:
    if role_of(op) is not Role.OTHER:
        return role_of(op) in (Role.FEEDS_CONTRACTION, Role.CONTRACTS)
    # The product of a Winograd convolution stays between its transforms.
    return is_heavy(op) and role_of(latest.ops[-1]) is not Role.FEEDS_CONTRACTION


def _host(producers: Sequence[Group]) -> Group | None:
    """The group that an op may join: the latest, or one that can move behind it as nothing has read it."""
    latest = max(producers, key=lambda group: group.number, default=None)
    choices = (group for group in producers if group is latest or not group.is_read)
    return max(choices, key=lambda group: (group.work, group.number), default=None)


def plan_groups(block: Block) -> Iterator[tuple[list[Group], Operation]]:
    """Runs of groups, each with the op that stays in the block and that they must run before."""
    groups: list[Group] = []
    source: dict[SSAValue, Group] = {}
    numbers = count()
    for op in block.ops:
        producers = [source[value] for value in needed_values(op) if value in source]
        is_work = isinstance(op, linalg.DestinationOp | tensor.InsertSliceOp | tensor.ConcatOp)
        if (reason := why_stays(op)) and is_work:
            missed(op, f"not put in a dispatch: {reason}")
        if reads_global(op) and not producers:  # The groups so far may just as well run after it.
            continue
        is_copied = _is_copied(op)
        if reason or op is block.last_op or (producers and not (is_work or is_copied)):
            yield sorted(groups, key=lambda group: group.number), op
            groups, source = [], {}
            continue
        if is_work and not is_copied:
            if (group := _host(producers)) is None or _starts_group(op, group):
                groups.append(group := Group(next(numbers)))
            elif any(other.number > group.number for other in producers):
                group.number = next(numbers)
            group.work += role_of(op) is Role.CONTRACTS
            group.ops.append(op)
            if isinstance(op, linalg.StructuredOp) and is_heavy(op):
                group.work += max(prod(TYPICAL_SIZE if n == DYNAMIC_INDEX else n for n in op.loop_sizes), 1)
        elif producers:
            (group := max(producers, key=lambda group: group.number)).views.append(op)
        else:
            continue
        source.update(dict.fromkeys(op.results, group))
        for other in producers:
            other.is_read |= other is not group


def _is_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, arith.ConstantOp)


class Outliner:
    def __init__(self, caller: func.FuncOp, taken: set[object]) -> None:
        self.caller, self.taken = caller, taken
        self.names = (f"{caller.sym_name.data}_dispatch_{number}" for number in count())
        self.known: dict[Hashable, str] = {}
        self.facts = CheckedFacts(caller.body.block)
        self.b = Builder(caller.body.block.ops.last or caller, self.facts)

    def outline(self, group: Group, before: Operation, wanted: set[SSAValue]) -> dict[SSAValue, SSAValue]:
        """Call a function of the group's ops. Returns what takes the place of each result that is wanted."""
        block, inputs, mapping = Block(), list[SSAValue](), dict[SSAValue, SSAValue]()

        inside: dict[SSAValue, bool] = {}

        def is_inside(value: SSAValue) -> bool:
            """Whether the op that makes a value is copied. A reshape is, if its source is in the function."""
            chain = []
            while value not in inside:
                chain.append(value)
                maker = value.owner
                if not isinstance(maker, Operation) or not _is_copied(maker) or why_stays(maker):
                    inside[value] = False
                elif (
                    not isinstance(maker, _RETYPES)
                    or maker.operands[0].owner in group.ops
                    or is_weight(maker.operands[0])
                ):
                    inside[value] = True
                else:
                    value = maker.operands[0]
            inside.update(dict.fromkeys(chain, inside[value]))
            return inside[value]

        def copy(root: Operation) -> None:
            """Clone an op into the function, after the ops that are copied for it."""
            pending = [(root, iter(needed_values(root)))]
            while pending:
                op, needed = pending[-1]
                value = next((value for value in needed if value not in mapping), None)
                if value is None:
                    block.add_op(op.clone(mapping))
                    pending.pop()
                elif isinstance(value.owner, Operation) and is_inside(value):
                    pending.append((value.owner, iter(needed_values(value.owner))))
                else:
                    inputs.append(value)
                    mapping[value] = block.insert_arg(value.type, len(block.args))

        for op in group.ops:
            copy(op)
        results = [result for op in group.ops for result in op.results if result in wanted]
        block.add_op(func.ReturnOp(*(mapping[result] for result in results)))
        types = [result.type for result in results]
        arguments = add_size_arguments(block, inputs, results, self.facts)
        b = self.b
        b.move_before(before)
        b.location = group.ops[0].location
        operands = [*map(b.index, arguments.sizes), *arguments.others]
        sizes = {} if arguments.map is None else {SIZES: arguments.map}

        marks = [DictionaryAttr({WEIGHT: UnitAttr()} if _is_constant(value) else {}) for value in operands]
        function = func.FuncOp("", (block.arg_types, types), Region(block), "private")
        function.arg_attrs = ArrayAttr(marks) if any(mark.data for mark in marks) else None
        function.attributes.update({DISPATCH: UnitAttr(), "no_inline": UnitAttr(), **sizes})
        function.location = b.location
        name = self._define(function)
        for op in group.ops:
            remark(op, f"put in the dispatch @{name}")
        call = b.insert(func.CallOp(name, operands, types))
        call.attributes.update(sizes)
        for old, new in zip(results, call.results):
            self.facts.same_shape(new, old)
        return dict(zip(results, call.results))

    def _define(self, function: func.FuncOp) -> str:
        """The name of the function, or of an equal one that is there already."""
        if name := self.known.get(key := structure_key(function, {})):
            function.drop_all_references()
            return name
        name = self.known[key] = next(name for name in self.names if StringAttr(name) not in self.taken)
        function.sym_name = StringAttr(name)
        self.taken.add(function.sym_name)
        assert self.caller.parent is not None
        self.caller.parent.insert_op_before(function, self.caller)
        return name


def _exported(group: Group) -> set[SSAValue]:
    """The results that are read outside the group, perhaps through ops that are copied."""
    members, block = set(group.ops), group.ops[0].parent
    assert block is not None

    def readers(values: Sequence[SSAValue]) -> set[Operation | None]:
        uses = (use for value in values for use in value.uses)
        return {block.find_ancestor_op_in_block(use.operation) for use in uses} - members

    def escapes(value: SSAValue) -> bool:
        ops = reachable(readers([value]), lambda op: readers(op.results) if op else ())
        return any(op is None or not _is_copied(op) or why_stays(op) for op in ops)

    return {result for op in group.ops for result in op.results if escapes(result)}


def form_dispatches(function: func.FuncOp, taken: set[object], least: int) -> None:
    block = function.body.block
    if sum(map(is_heavy, block.ops)) < least:
        return
    sink_updates(block)
    runs = list(plan_groups(block))
    if sum(bool(group.work) for groups, _ in runs for group in groups) < least:
        return
    outliner, ops = Outliner(function, taken), list(block.ops)
    for groups, end in runs:
        for group, wanted in [(group, _exported(group)) for group in groups]:
            for old, new in outliner.outline(group, end, wanted).items() if wanted else ():
                new.name_hint = old.name_hint
                old.replace_all_uses_with(new)
            for op in group.views:
                op.detach()
                block.insert_op_before(op, end)
        outliner.facts.learn_from(end)
    erase_dead(ops)


def mark_uncached_weights(module: ModuleOp, cache_bytes: int) -> None:
    """Tell each dispatch if the network's weights overflow the cache. Later passes see it by itself."""
    dispatches = calls_by_callee(module)
    bytes_per_run = sum(
        prod(static_shape(argument)) * bytes_of(argument.type) * len(calls)
        for dispatch, calls in dispatches.items()
        for argument in dispatch.args
        if is_weight(argument)
    )
    if bytes_per_run > cache_bytes:
        for dispatch in dispatches:
            dispatch.attributes[UNCACHED_WEIGHTS] = UnitAttr()


@dataclass(frozen=True)
class FormDispatches(Pass):
    """Outline groups of fused ops as private functions, of which equal ones are merged.

    A function with fewer than `least` contractions and windows is left whole.
    """

    name = "form-dispatches"
    least: int = 0

    def run(self, module: ModuleOp, options: Options) -> None:
        taken: set[object] = {op.get_attr_or_prop("sym_name") for op in module.ops}
        for function in [op for op in module.ops if isinstance(op, func.FuncOp)]:
            is_kernel = is_dispatch(function) or uses_bindings(function)
            if len(function.body.blocks) == 1 and not is_kernel:
                form_dispatches(function, taken, self.least)
        mark_uncached_weights(module, options.target.l2_bytes)
