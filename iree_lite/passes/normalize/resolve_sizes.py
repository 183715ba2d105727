"""Work out which dynamic sizes are equal, check that once on entry, and spell each size one way.

    func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) {       %n = tensor.dim %x, 0
      %a = linalg.exp %x                                       cf.assert (tensor.dim %y, 0) == %n
      %b = linalg.exp %y outs(tensor.empty(dim %y))      =>    %a = linalg.exp %x
      %c = linalg.add %a, %b                                   %b = linalg.exp %y outs(tensor.empty(%n))

What each op needs of its sizes is either proved, or asserted and from then on known. So are the program's own
assertions. A check goes as early as its values allow, but not past an op with side effects: those cut a
function into *segments*. An op inside a loop or a branch may never run, so its sizes are compared there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, ModuleOp, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.assertions import BAD_SIZE, message_of
from iree_lite.analysis.equal_sizes import CheckedFacts, Relation
from iree_lite.analysis.index import Index, Symbol, cancelled
from iree_lite.analysis.lanewise import DIVISIONS, is_lanewise
from iree_lite.analysis.network import is_dispatch, uses_bindings
from iree_lite.analysis.size_rules import Rule, equal, size_rules
from iree_lite.analysis.structured import plain_dim
from iree_lite.analysis.updates import is_lasting_update
from iree_lite.analysis.values import (
    MAX_SIZE,
    Facts,
    constant_of,
    fits,
    is_array,
    is_integer,
    is_static,
    is_tensor,
    static_shape,
    value_of,
)
from iree_lite.dialects import util
from iree_lite.dialects.records import Record
from iree_lite.dialects.upstream import arith, cf, func, linalg, memref, scf, tensor
from iree_lite.extensions import extension_of
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.shape_tensors import scalarize_shape_tensors
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase_dead, find, replace
from iree_lite.rewrite.reshapes import folded_reshape
from iree_lite.rewrite.sizes import only_forgets
from iree_lite.rewrite.splitting import compound_dims
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

_SIZED_OPS = (
    tensor.EmptyOp | tensor.ExpandShapeOp | tensor.ExtractSliceOp | tensor.InsertSliceOp | tensor.PadOp
)
_QUOTIENTS = ("arith.divsi", "arith.divui", "arith.floordivsi", "arith.ceildivsi")


def _only_asserts(op: Operation) -> bool:
    """Whether an op has no side effect but that it may fail."""
    if isinstance(op, cf.AssertOp) or is_side_effect_free(op):
        return True
    is_on_tensors = op.dialect_name() == "linalg" and bool(op.results)
    return is_on_tensors and all(
        isinstance(x, cf.AssertOp) or is_side_effect_free(x) for x in all_ops(op)[1:]
    )


def _segments(block: Block) -> Iterator[list[Operation]]:
    """Runs of ops, of which only the last has side effects."""
    segment: list[Operation] = []
    for op in list(block.ops):
        segment.append(op)
        if op is block.last_op or not _only_asserts(op):
            yield segment
            segment = []


def _may_run_early(op: Operation) -> bool:
    """Whether an op gives one integer, and cannot fail whatever an assertion before it has ruled out."""
    if len(op.results) != 1 or not is_integer(op.results[0].type):
        return False
    if isinstance(op, tensor.ExtractOp):
        source, *indices = op.operands
        limits = zip(map(constant_of, indices), static_shape(source))
        return isinstance(source.owner, Block) and all(n is not None and 0 <= n < size for n, size in limits)
    return is_lanewise(op) and (op.name not in DIVISIONS or (constant_of(op.operands[1]) or 0) > 0)


def _rules_of(op: Operation, facts: Facts) -> Iterator[Rule]:
    yield from size_rules(op, facts)
    if (extension := extension_of(op)) and not all(map(is_static, op.operands)):
        yield from starmap(equal, extension(op, facts).equal_sizes())


def _assert(b: Builder, relation: Relation, message: str, unless_empty: Sequence[Index] = ()) -> None:
    if relation.is_equation:
        condition = b.cmpi("eq", *map(b.index, relation.sides))
    else:
        condition = b.all_nonnegative([relation.form]) or b.constant(1, i1)
    for count in dict.fromkeys(unless_empty):
        condition = b.binary(arith.OrIOp, condition, b.cmpi("eq", b.index(count), b.constant(0)))
    b.insert(cf.AssertOp(condition, message))


def _check_inside(outer: Operation, facts: CheckedFacts, known: frozenset[Relation] = frozenset()) -> None:
    """Assert the equations of the ops in a loop or a branch. Their offsets are trusted, as indices are."""
    if not isinstance(outer, scf.ForOp | scf.WhileOp | scf.IfOp):
        return
    for block in (block for region in outer.regions for block in region.blocks):
        checked = set(known)
        for op in list(block.ops):
            _check_inside(op, facts, frozenset(checked))
            for rule in _rules_of(op, facts):
                relation = Relation(facts.simplified(rule.relation.form), is_equation=True)
                if rule.relation.is_equation and not relation.holds and relation not in checked:
                    checked.add(relation)
                    _assert(Builder(op, facts), relation, f"{op.name}: {rule.problem}")


@dataclass(frozen=True)
class _Place:
    """A point of a segment that scalar ops are gathered at."""

    number: int
    """Of the op that it follows, or -1 at the start."""
    marker: Operation
    """A dead op that stays where it is, for the others to go before."""
    b: Builder


class _Resolver:
    """Resolves the sizes of one segment."""

    def __init__(self, segment: Sequence[Operation], facts: CheckedFacts) -> None:
        self.segment, self.facts = segment, facts
        self.numbers = {op: number for number, op in enumerate(segment)}
        self.start = self._new_place(-1, segment[0])
        self.places: dict[object, _Place] = {}
        """For an op, the first place where its results can be used."""
        self.checked: set[object] = set()

    def _new_place(self, number: int, before: Operation) -> _Place:
        marker = Builder(before).constant(0).owner
        assert isinstance(marker, Operation)
        return _Place(number, marker, Builder(marker, self.facts))

    def _place_after(self, values: Sequence[SSAValue]) -> _Place:
        """The earliest place where all these values are defined."""
        for op in (value.owner for value in values):
            if op not in self.places and isinstance(op, Operation) and op in self.numbers and op.next_op:
                self.places[op] = self._new_place(self.numbers[op], op.next_op)
        places = (self.places.get(value.owner, self.start) for value in values)
        return max(places, key=lambda place: place.number, default=self.start)

    def _place_for(self, *forms: Index) -> _Place:
        symbols = sorted({symbol for form in forms for symbol in form.symbols()}, key=self.facts.order)
        return self._place_after([value_of(symbol) for symbol in symbols])

    def _hoist(self, op: Operation) -> None:
        place = self.places[op] = self._place_after(op.operands)
        assert place.marker.parent is not None
        op.detach()
        place.marker.parent.insert_op_before(op, place.marker)

    def _value(self, form: Index) -> SSAValue:
        place = self._place_for(form)
        value = place.b.index(form)
        if value.owner not in self.numbers:
            self.places.setdefault(value.owner, place)
        return value

    def _require(
        self, op: Operation, relation: Relation, message: str, unless_empty: Sequence[Index]
    ) -> None:
        """Assert a relation that an op needs, unless it is known."""
        form = self.facts.simplified(relation.form)
        counts = [count for count in map(self.facts.simplified, unless_empty) if count.low <= 0]
        relation = Relation(form, relation.is_equation)
        if relation.holds or 0 in counts or (key := (relation, frozenset(counts))) in self.checked:
            return
        self.checked.add(key)
        b = self._place_for(form, *counts).b
        b.location = op.location
        _assert(b, relation, message, counts)
        if not counts:
            self.facts.learn(relation)

    def _assertion(self, op: cf.AssertOp) -> None:
        condition = op.operands[0]
        relation = self.facts.relation_of(condition)
        if relation and (relation.is_equation or fits(relation.form - relation.form.offset, 64)):
            self._require(op, relation, message_of(op), ())
        elif condition not in self.checked and not self.facts.outcome(condition):
            self.checked.add(condition)
            return self._hoist(op)
        op.detach()
        op.erase()

    def _cancel(self, op: Operation) -> None:
        """Replace a quotient such as `(b * s * 768) / (b * 768)`, which is how a reshape spells its -1."""
        dividend, divisor = map(self.facts.size, op.operands)
        are_sizes = all(isinstance(symbol.key, tuple) for symbol in dividend.symbols()) and dividend.low >= 0
        if not are_sizes or divisor.low < 0 or (quotient := cancelled(dividend, divisor)) is None:
            return
        value, place, type = self._value(quotient), self._place_for(quotient), op.results[0].type
        if type != INDEX:
            value = place.b.cast(arith.IndexCastOp, value, type)
            self.places.setdefault(value.owner, place)
        op.results[0].replace_all_uses_with(value)

    def check(self) -> None:
        """Gather the scalar arithmetic and the checks at the earliest places, and learn from the checks."""
        for op in self.segment:
            if isinstance(op, cf.AssertOp):
                self._assertion(op)
            elif _may_run_early(op):
                self._hoist(op)
            elif op.name in _QUOTIENTS and is_integer(op.results[0].type):
                self._cancel(op)
            elif isinstance(op, tensor.DimOp | memref.DimOp):
                shape, axis = self.facts.shape(op.operands[0]), constant_of(op.operands[1])
                if isinstance(axis, int) and 0 <= axis < len(shape):
                    op.results[0].replace_all_uses_with(self._value(shape[axis]))
            else:
                for rule in _rules_of(op, self.facts):
                    self._require(op, rule.relation, self._message(op, rule), rule.unless_empty)
                _check_inside(op, self.facts)

    def _message(self, op: Operation, rule: Rule) -> str:
        if rule.problem is None:
            return BAD_SIZE
        relation = Relation(self.facts.simplified(rule.relation.form), rule.relation.is_equation)
        wanted = None if relation.holds else relation.spelled()
        return f"{op.name}: {rule.problem}" if wanted is None else f"the sizes must satisfy {wanted}"

    def _state_range(self, symbol: Symbol) -> None:
        """If the checks have shown that a scalar is a valid size, say so in the IR, for the later passes."""
        if not isinstance(value := symbol.key, SSAValue) or symbol.low < 0 or symbol.high > MAX_SIZE:
            return
        if (plain := Facts().of(value)).low == symbol.low and plain.high == symbol.high:
            return
        place = self._place_after([value])
        bounds = util.IntAssumptionAttr(Record((("umin", symbol.low), ("umax", symbol.high))))
        operand, assumptions = place.b.index(Index.of(symbol)), ArrayAttr([ArrayAttr([bounds])])
        assume = place.b.create(util.AssumeIntOp, [operand], [INDEX], assumptions=assumptions)
        self.places[assume] = place
        self.facts.rename(symbol, self.facts.of(assume.results[0]))

    def respell(self) -> None:
        """Give ops their sizes and offsets in the form that is now the simplest."""
        for op in (op for op in self.segment if isinstance(op, _SIZED_OPS)):
            for number, operand in enumerate(op.operands):
                if operand.type == INDEX:
                    for symbol in sorted(self.facts.size(operand).symbols(), key=self.facts.order):
                        self._state_range(symbol)
                    op.operands[number] = self._value(self.facts.size(operand))


def _read_through_casts(op: linalg.GenericOp) -> None:
    """An input need not forget what is known of its shape, and the cast would be in the way of fusion."""
    if compound_dims(op):
        return
    for number, value in enumerate(op.inputs):
        if isinstance(value.owner, tensor.CastOp) and is_tensor(source := value.owner.source):
            axes = zip(map(plain_dim, op.maps[number].results), static_shape(source))
            agrees = (
                dim is not None and op.loop_sizes[dim] in (n, DYNAMIC_INDEX) for dim, n in axes if n >= 0
            )
            if only_forgets(source.type, value.type) and all(agrees):
                op.operands[number] = source


def resolve_sizes(block: Block) -> None:
    scalarize_shape_tensors(block)
    facts = CheckedFacts(block)
    for segment in _segments(block):
        resolver = _Resolver(segment, facts)
        resolver.check()
        resolver.respell()

    facts = CheckedFacts(block)
    for op in list(block.ops):  # A tensor.reshape went through one dimension, which can now be avoided.
        facts.learn_from(op)
        if isinstance(op, linalg.GenericOp):
            _read_through_casts(op)
        is_dynamic_expansion = isinstance(op, tensor.ExpandShapeOp) and not is_static(op.results[0])
        is_reshape = is_dynamic_expansion and isinstance(op.operands[0].owner, tensor.CollapseShapeOp)
        if is_reshape and (direct := folded_reshape(Builder(op, facts), op)) is not None:  # pyright: ignore
            replace(op, [direct])
    erase_dead(block.ops)


def _has_dynamic_sizes(block: Block) -> bool:
    """An update of the state at a varying offset counts too, so that a full cache gives a status."""
    if any(isinstance(op, tensor.InsertSliceOp) and op.offsets and is_lasting_update(op) for op in block.ops):
        return True
    values = (value for outer in block.ops for op in all_ops(outer) for value in (*op.operands, *op.results))
    return any(is_array(value) and not is_static(value) for value in values)


@dataclass(frozen=True)
class ResolveSizes(Pass):
    """Unify the dynamic sizes that must be equal, and assert on entry that all sizes fit together."""

    name = "resolve-sizes"

    def run(self, module: ModuleOp, options: Options) -> None:
        for function in find(module, func.FuncOp):
            is_dynamic = len(function.body.blocks) == 1 and _has_dynamic_sizes(function.body.block)
            if is_dynamic and not is_dispatch(function) and not uses_bindings(function):
                resolve_sizes(function.body.block)
