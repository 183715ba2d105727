"""Give an op the `versions` of its schedule: copies for small sizes, of which a branch picks one at run time.

    %m = matmul(%a : ?x?, %b : ?x?)       %r = scf.if (%n == 1) { relu(matmul(%a : ?x?, %b : ?x1)) }
    %r = relu(%m)                    =>        else if (%m <= 8) { relu(matmul(%a[0 : min(%m, 8)], %b)) }
                                               else { the ops as they were }

The limits are in the copies' shapes, so that the scheduler and all later passes see them as any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import KEY, Sizes, set_schedule
from iree_lite.analysis.values import Facts, Slice, element_of
from iree_lite.dialects.upstream import tensor
from iree_lite.extensions import loop_nest_ops, tiler_for
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.fused_tiles import FusedTileBuilder
from iree_lite.passes.schedule.configure import Configure
from iree_lite.passes.schedule.versions import bounded, initial_schedule, version_group, why_no_versions
from iree_lite.rewrite import shaped
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options


class _VersionBuilder(FusedTileBuilder):
    def __init__(self, root: Tiler) -> None:
        super().__init__(version_group(root), replace(root.schedule, versions=()))
        self.results = self.group.exported
        self.places = [shaped.empty_like(self.b, result) for result in self.results]
        """All versions write here, so that the branch has no results in memory."""
        self.copies: list[list[Operation]] = []
        """The ops of each version."""

    def _narrowed(self, value: SSAValue, sizes: Sequence[Index]) -> SSAValue:
        """An operand from outside the group, at the sizes that it has in a version."""
        b = self.b
        if isinstance(value.owner, tensor.EmptyOp):
            return shaped.empty(b, sizes, element_of(value.type))
        is_spread = structured.spread_value(value.owner) is not None
        if is_spread and (view := tiler_for(value.owner, b.facts)):  # So that the whole is never stored.
            box = view.box(dict(zip(view.result_loops(0), ((Index(), size) for size in sizes))))  # pyright: ignore
            tile = view.tile(b, box, lambda n, part: self._narrowed(view.op.operands[n], part.sizes))
            return tile if isinstance(tile, SSAValue) else tile.results[0]

        # A cast, unlike a slice, also tells the later passes what the strides are.
        shape = [new if old.terms and not new.terms else old for old, new in zip(b.facts.shape(value), sizes)]
        value = shaped.fitted(b, value, shape) if shape != list(b.facts.shape(value)) else value
        is_cut = any(new != old and new.high < old.high for old, new in zip(shape, sizes))
        return (
            shaped.extract_slice(b, value, Slice.whole(sizes)) if is_cut else shaped.fitted(b, value, sizes)
        )

    def _copies(self, limits: Sizes) -> list[SSAValue]:
        """The group's results from copies of its ops that have no schedules yet."""
        b = self.b
        new_sizes = {size: bounded(size, n) for size, n in zip(self.root.sizes, limits) if n and size.terms}
        copies: dict[SSAValue, SSAValue] = {}
        self.copies.append([])

        def fetch(op: Operation, number: int, part: Slice) -> SSAValue:
            value = op.operands[number]
            return (
                shaped.fitted(b, copies[value], part.sizes)
                if value in copies
                else self._narrowed(value, part.sizes)
            )

        for tiler in (member.tiler for member in self.group.members):
            op, sizes = tiler.op, [new_sizes.get(size, size) for size in tiler.sizes]
            for number, value in enumerate(op.operands):  # A producer's limits hold for the loops on it.
                if value in copies:
                    axes = zip(tiler.operand_loops(number) or (), b.facts.shape(copies[value]))
                    for dim, size in axes:
                        if dim is not None and size.high < sizes[dim].high:
                            sizes[dim] = size
            b.location = op.location
            copy = tiler.tile(b, Slice.whole(sizes), partial(fetch, op))
            assert isinstance(copy, Operation)
            copy.attributes.update(op.attributes)
            set_schedule(copy, initial_schedule(tiler))
            copies.update(zip(op.results, copy.results))
            self.copies[-1].append(copy)
        return self._placed([copies[result] for result in self.results])

    def _originals(self) -> list[SSAValue]:
        copies: dict[SSAValue, SSAValue] = {}
        for member in self.group.members:
            copy = self.b.clone(member.tiler.op, copies)
            if member.tiler is self.root:
                set_schedule(copy, self.root_schedule)
        return self._placed([copies[result] for result in self.results])

    def _placed(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        b, placed = self.b, []
        for value, place in zip(values, self.places):
            box = Slice.whole(b.facts.shape(place))
            operands = [shaped.cast(b, value, place.type), place]
            placed += shaped.slice_op(b, tensor.InsertSliceOp, operands, box, [place.type]).results
        return placed

    def _first_that_applies(self, versions: Sequence[Sizes]) -> list[SSAValue]:
        if not versions:
            return self._originals()
        limits, *others = versions
        slack = [limit - size for size, limit in zip(self.root.sizes, limits) if limit]
        slack += [size - 1 for size, limit in zip(self.root.sizes, limits) if limit == 1]
        if any(form.high < 0 for form in slack):
            return self._first_that_applies(others)
        return self.b.branch(
            self.b.all_nonnegative(slack),
            partial(self._copies, limits),
            partial(self._first_that_applies, others),
        )

    def build(self) -> None:
        for place in self.places:  # If a result's place is known before the branch, it is computed there.
            shaped.dynamic_values(self.b, self.b.facts.shape(place))
        results = self._first_that_applies(self.root.schedule.versions)
        self.replace_group(self.results, results)


@dataclass(frozen=True)
class SplitVersions(Pass):
    """Branch between copies of an op and its consumers, one for each of its lowering_config's `versions`.

    Each copy gets a schedule for its own sizes, as from --configure.
    """

    name = "split-versions"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in loop_nest_ops(module):
            tiler = tiler_for(op, Facts()) if KEY in op.attributes else None
            if tiler is None or not tiler.schedule.versions:
                continue
            if reason := why_no_versions(tiler):
                missed(op, f"it gets no versions: {reason}")
                set_schedule(op, replace(tiler.schedule, versions=()))
                continue
            builder = _VersionBuilder(tiler)
            if not builder.results:
                continue
            for limits in tiler.schedule.versions:
                remark(op, f"has a version for loops of at most {'x'.join(str(n or '?') for n in limits)}")
            builder.build()
            for copies in builder.copies:
                Configure().schedule(copies, options)
