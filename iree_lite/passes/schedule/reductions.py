"""The register tiles that a reduction could have, each with its rough cost in cycles.

A tile is some vectors along the lane loop, times some rows of one or two other loops. There is no case
for a kind of op: a matmul, a convolution and a row sum differ only in how their accesses move.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from math import gcd, inf, prod

from iree_lite.analysis import structured
from iree_lite.analysis.network import has_neutral_padding, window_loops
from iree_lite.analysis.schedule import Schedule
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.blocks import block_tile, interleaved_parts, wants_whole_blocks
from iree_lite.passes.schedule.loads import LoadCost, load_cost
from iree_lite.passes.schedule.model import MemoryAccess, NestModel, Stride
from iree_lite.support.integers import ceil_div, even_step
from iree_lite.target.machines import Options

Tile = Mapping[int, int]
"""For the lane loop, how many vectors are in registers, and for some other loops, how many rows."""


@dataclass(frozen=True)
class _Window:
    """A depthwise window, whose neighbouring output rows can share their loads:

    for row: for tap: out[row, lanes] += in[row * stride + tap, lanes] * w[tap, lanes]
    """

    tap_loop: int
    row_loop: int
    stride: int


def _row_counts(size: int, most: int) -> list[int]:
    """The numbers of rows worth trying: the three largest that fit, and each evened out over the loop."""
    most = min(size, most)
    return sorted({rows for n in range(max(most - 2, 1), most + 1) for rows in (n, even_step(size, n))})


class _LaneChoice:
    """The costs and the best tile of a reduction, once one loop has been put across the lanes."""

    def __init__(self, model: NestModel, lane: int, options: Options, may_stage: bool) -> None:
        self.model, self.lane, self.target = model, lane, options.target
        self.may_stage = may_stage and structured.on_tensors(model.op)
        self.may_reorder = structured.may_reorder(model.op, options.strict_fp)
        self.lanes = model.lanes(lane, self.target)
        self.trips = [ceil_div(n, self.lanes) if dim == lane else n for dim, n in enumerate(model.sizes)]
        """Of each loop. The lane loop counts vectors."""
        self.blocks = block_tile(model, lane, self.trips, self.target)

    # The order of the reduction loops

    @cached_property
    def _memory_order(self) -> list[int]:
        """The reduction loops, ordered so that the leading operand is read in its order in memory.

        The leader is the largest vector operand that is not a weight. A weight can be packed in any order.
        """
        model, lane = self.model, self.lane
        if not self.may_reorder:
            return model.reduction

        def ease_of_reordering(read: MemoryAccess) -> tuple[bool, bool, int]:
            return read.is_weight, not read.depends_on(lane), -read.footprint

        leader = min(model.reads, key=ease_of_reordering, default=None)
        return sorted(
            model.reduction, key=lambda dim: (dim == lane, -leader.stride_bytes[dim] if leader else 0)
        )

    @cached_property
    def window(self) -> _Window | None:
        """The window that vectors of some operand slide through, if no other output needs those vectors."""
        model, lane = self.model, self.lane
        if not self.may_reorder or lane not in model.parallel:
            return None
        vector_reads = [read for read in model.reads if read.depends_on(lane) and model.reuse(read) == 1]
        for read, tap, row in product(vector_reads, reversed(self._memory_order), model.parallel):
            is_short = not model.domain[tap].terms and model.sizes[tap] <= tuning.MAX_TAPS
            tap_bytes, row_bytes = read.stride_bytes[tap], read.stride_bytes[row]
            if is_short and row != lane and read.depends_on(tap) and row_bytes in (tap_bytes, 2 * tap_bytes):
                return _Window(tap, row, row_bytes // max(tap_bytes, 1))
        return None

    @cached_property
    def reduction(self) -> list[int]:
        """The reduction loops, outermost first. A window's taps go innermost, to be unrolled."""
        tap_loop = self.window.tap_loop if self.window else None
        return sorted(self._memory_order, key=lambda dim: dim == tap_loop)

    # Staging

    @cached_property
    def loads(self) -> list[LoadCost]:
        may_pack = self.may_stage and self.lane in self.model.parallel
        return [
            load_cost(self.model, read, self.lane, self.reduction, self.target, may_pack)
            for read in self.model.reads
        ]

    @cached_property
    def strided_writes(self) -> list[MemoryAccess]:
        """The outputs whose lanes are not neighbours in memory."""
        writes = self.model.writes if self.lane in self.model.parallel else []
        return [write for write in writes if write.strides[self.lane] is not Stride.UNIT]

    def _leaves_out_padding(self, read: MemoryAccess, tile: Tile) -> bool:
        """Whether a tile can skip its points on the padding, by a few branches around a long inner loop."""
        model, innermost = self.model, self.reduction[-1]
        if read.operand != 0 or not has_neutral_padding(model.op) or self.lane not in model.parallel:
            return False
        is_long = innermost not in read.padded_loops and model.sizes[innermost] >= tuning.SKIPPED_TRIPS
        padded_rows = [dim for dim, count in tile.items() if dim in read.padded_loops and count > 1]
        return is_long and not read.depends_on(self.lane) and len(padded_rows) <= 1

    def _share_off_padding(self, tile: Tile) -> float:
        """The share of the trips that remain. A pad of one takes a third of those at both ends of a loop."""
        model = self.model
        if not model.reads or not self._leaves_out_padding(model.reads[0], tile):
            return 1
        sizes = [model.sizes[dim] for dim in model.parallel if dim in model.reads[0].padded_loops]
        return prod(1 - 2 / (3 * size) for size in sizes)

    def _is_worth_padding_once(self, read: MemoryAccess, tile: Tile) -> bool:
        """Whether a padded copy beats a version of the register tile with masks for the border."""
        if self._leaves_out_padding(read, tile):
            return False
        has_masked_lanes = self.lane in read.padded_loops and bool(window_loops(self.model.op))
        return bool(read.padded_loops) and (self.model.reuse(read) > 1 or has_masked_lanes)

    def staged_operands(self, tile: Tile) -> tuple[int, ...]:
        if not self.may_stage:
            return ()
        reads = [
            load.access
            for load in self.loads
            if load.packing_cycles is not None or self._is_worth_padding_once(load.access, tile)
        ]
        return tuple(each.operand for each in (*reads, *self.strided_writes) if each.operand is not None)

    # Costs

    @cached_property
    def fixed_cycles(self) -> float:
        """The time that no tile changes: packing, and totalling or transposing the results."""
        cycles = sum(load.packing_cycles or 0 for load in self.loads)
        result_vectors = prod(self.trips[dim] for dim in self.model.parallel)
        if self.lane in self.model.reduction:
            cycles += result_vectors * self.target.fma_latency
        elif self.strided_writes:
            cycles += result_vectors * (2 * tuning.TRANSPOSE_COST if self.may_stage else self.lanes)
        return cycles

    def _loads_per_step(self, access: MemoryAccess, tile: Tile) -> float:
        """How many vectors or scalars of an access one trip of the reduction loops takes."""
        if not any(map(access.depends_on, self.reduction)):  # It is loaded once, ahead of them.
            return 0
        count = prod(n for dim, n in tile.items() if access.depends_on(dim))
        if self.window is None or not access.depends_on(self.window.row_loop):
            return count
        rows, taps = tile.get(self.window.row_loop, 1), self.trips[self.window.tap_loop]
        distinct_rows = (rows - 1) * self.window.stride + taps
        return count * min(distinct_rows / (rows * taps), 1)

    def _step_cycles(self, tile: Tile) -> float:
        """The time of one trip of the reduction loops: that of its busiest resource, plus overheads."""
        target = self.target
        loads = shuffles = l2_bytes = 0.0
        for load in self.loads:
            count = self._loads_per_step(load.access, tile)
            loads += count * load.loads
            shuffles += count * load.shuffles
            l2_bytes += count * load.l2_bytes
        instructions_per_update = max(self.model.work - 1, 1)  # A multiply and an add fuse.
        arithmetic = prod(tile.values()) * instructions_per_update + shuffles
        bottleneck = max(
            arithmetic / target.fma_ports,
            loads / target.load_ports,
            l2_bytes / target.l2_bytes_per_cycle,
            target.fma_latency,
        )
        return bottleneck + loads * tuning.LOAD_ISSUE_CYCLES + tuning.LOOP_CYCLES

    def _has_cache_conflicts(self, tile: Tile) -> bool:
        """Whether the rows of an unpacked operand fall in one set of the L1 cache, and fill its ways."""
        page, usable_ways = self.target.page_bytes, self.target.l1_ways - 1
        return any(
            rows * gcd(load.access.stride_bytes[dim], page) > usable_ways * page
            for load in self.loads
            for dim, rows in tile.items()
            if load.access.depends_on(dim) and load.packing_cycles is None
        )

    def _whole_and_partial_tiles(self, tile: Tile) -> Iterator[tuple[int, Tile]]:
        """Each shape that the tile takes, with the tails of its loops, and how often."""
        per_loop = [[(self.trips[dim] // n, n), (1, self.trips[dim] % n)] for dim, n in tile.items()]
        for choice in product(*per_loop):
            if all(size for _, size in choice):
                yield prod(count for count, _ in choice), {dim: n for dim, (_, n) in zip(tile, choice)}

    def cycles(self, tile: Tile) -> float:
        """The estimated time of the whole op with this register tile."""
        lane = self.lane
        untiled = [dim for dim in range(len(self.trips)) if dim not in tile]
        reduction_trips = prod(self.trips[dim] for dim in untiled if dim in self.reduction)
        parallel_trips = prod(self.trips[dim] for dim in untiled if dim not in self.reduction)
        # If the lane loop reduces, all the tiles along it share one set of accumulators, and so one setup.
        setup_share = 1 / ceil_div(self.trips[lane], tile[lane]) if lane in self.reduction else 1

        total = 0.0
        for count, shape in self._whole_and_partial_tiles(tile):
            vectors = shape[lane]
            rows = prod(shape.values()) // vectors
            setup_cycles = tuning.TILE_CYCLES + rows * (vectors + tuning.ROW_ADDRESS_CYCLES)
            total += count * (reduction_trips * self._step_cycles(shape) + setup_cycles * setup_share)
        slowdown = tuning.CONFLICT_SLOWDOWN if self._has_cache_conflicts(tile) else 1
        dynamic_loops = sum(
            bool(self.model.domain[dim].terms) for dim, n in tile.items() if n > 1 or dim == lane
        )
        slowdown *= tuning.DYNAMIC_LOOP_HANDICAP**dynamic_loops
        return self.fixed_cycles + total * parallel_trips * slowdown * self._share_off_padding(tile)

    # The search

    def candidate_tiles(self) -> Iterator[Tile]:
        """A shortlist of tiles whose accumulators and operands fit in the registers."""
        model, lane, trips = self.model, self.lane, self.trips
        row_loops = [dim for dim in reversed(model.parallel) if dim != lane and trips[dim] > 1]
        row_loops = row_loops[: tuning.MAX_ROW_LOOPS]
        is_longer_than_fma = model.work > 2
        registers = self.target.vector_registers - tuning.SPARE_REGISTERS * (2 if is_longer_than_fma else 1)
        if self.window:  # The loads that rows share stay in registers too.
            registers //= 1 + self.window.stride
        most_for_code = max(tuning.TILE_CODE_BUDGET // max(model.work, 1), 1)
        most_accumulators = min(registers // len(model.writes), most_for_code)

        for vectors in range(1, min(trips[lane], most_accumulators, tuning.MAX_VECTORS) + 1):
            yield {lane: vectors}
            # Each vector of the operand along the lanes takes a register too.
            most_rows = min((registers - vectors) // len(model.writes), most_accumulators) // vectors
            for row in row_loops:
                for rows in _row_counts(trips[row], min(most_rows, tuning.MAX_ROWS)):
                    yield {lane: vectors, row: rows}
            # Two loops of rows: all of the inner one, or a small block if the lanes hold partial sums.
            for inner, outer in permutations(row_loops, 2):
                for inner_rows in (
                    {trips[inner], tuning.DOT_BLOCK_ROWS} if lane in self.reduction else {trips[inner]}
                ):
                    outer_rows = min(most_rows, tuning.MAX_ROWS_OF_TWO_LOOPS) // inner_rows
                    if inner_rows <= trips[inner] and outer_rows > 1:
                        yield {lane: vectors, inner: inner_rows, outer: even_step(trips[outer], outer_rows)}

    def best_tile(self) -> Tile:
        """The fastest of the candidates.

        If few rows reuse a panel, much of the time goes to loading it from L2, so fewer vectors are favoured.
        """
        if self.blocks:
            return self.blocks.tile
        panels = [
            load.access
            for load in self.loads
            if load.access.depends_on(self.lane) and load.l2_bytes
            if self.model.reuse(load.access) <= tuning.BRIEF_USE
        ]

        def penalty(panel: MemoryAccess, tile: Tile) -> float:
            bias = tuning.BRIEF_WEIGHT_BIAS if panel.is_weight else tuning.BRIEF_OPERAND_BIAS
            return bias / prod(rows for dim, rows in tile.items() if not panel.depends_on(dim))

        def biased_cycles(tile: Tile) -> float:
            return self.cycles(tile) * (1 + max((penalty(panel, tile) for panel in panels), default=0))

        tiles = list(self.candidate_tiles())
        if wants_whole_blocks(self.model, self.lane, self.target):
            tiles = [tile for tile in tiles if tile[self.lane] == self.trips[self.lane]] or tiles
        return min(tiles, key=biased_cycles)

    def tile_of(self, vector: Sequence[int]) -> Tile:
        """The tile that a schedule's `vector` sizes describe."""
        rows = {dim: min(vector[dim], self.trips[dim]) for dim in self.model.parallel if vector[dim] > 1}
        vectors = min(ceil_div(max(vector[self.lane], 1), self.lanes), self.trips[self.lane])
        return rows | {self.lane: vectors}

    # The schedule

    def _parallel_order(self, tile: Tile) -> list[int]:
        """The parallel loops, outermost first.

        If the operand along the lanes fits in the cache, the output is written in order. Otherwise the loops
        that pick a panel of that operand go outside, so that one panel serves all the other loops.
        """
        model, target = self.model, self.target
        panel = next(
            (read for read in model.reads if read.depends_on(self.lane) and model.reuse(read) > 1), None
        )
        if panel is None or self.lane in self.reduction:
            return model.parallel
        other_bytes = sum(access.footprint for access in model.accesses if access is not panel)
        if other_bytes > target.l2_bytes * tuning.L2_PANEL_SHARE:
            room = target.l2_bytes * tuning.L2_BLOCK_SHARE
        else:
            room = target.l1_bytes * tuning.L1_TILE_SHARE
        if panel.footprint <= room:
            return sorted(model.parallel, key=lambda dim: dim == model.writes[0].contiguous_loop)
        return sorted(model.parallel, key=lambda dim: (not panel.depends_on(dim), dim in tile))

    def _unrolled_steps(self, dim: int, accumulators: int) -> int:
        """How far to unroll the innermost reduction loop: all of a short one, and a long one by two."""
        trips, work, registers = self.trips[dim], self.model.work, self.target.vector_registers
        has_room_for_shared_loads = 2 * accumulators < registers
        is_short = trips * accumulators * work <= 2 * tuning.CODE_BUDGET
        if self.window or (is_short and has_room_for_shared_loads):
            return trips
        is_long = trips >= tuning.LONG_LOOP and trips % 2 == 0
        return 2 if is_long and work <= 2 and accumulators + tuning.HOISTED_LOADS < registers else 1

    def schedule(self, tile: Tile) -> Schedule:
        vector = [tile.get(dim, 1) for dim in range(len(self.trips))]
        vector[self.lane] *= self.lanes
        innermost = next((dim for dim in reversed(self.reduction) if self.trips[dim] > 1), self.lane)
        parts = None
        if self.may_reorder and not self.window:
            parts = interleaved_parts(self.model, self.lane, vector, self.reduction, self.target)
        is_streaming = parts or (self.blocks and self.blocks.is_streaming and tile == self.blocks.tile)
        if innermost != self.lane and not self.model.domain[innermost].terms and not parts:
            vector[innermost] = self._unrolled_steps(innermost, prod(tile.values()))
        return Schedule(
            stage=self.staged_operands(tile),
            order=(*self._parallel_order(tile), *self.reduction),
            vector=tuple(vector),
            lane=self.lane,
            lanes=self.lanes,
            interleave=parts,
            prefetch=0 if is_streaming else None,
        )


def reduction_candidates(
    model: NestModel, lane_loops: Collection[int], vector: Sequence[int], options: Options, may_stage: bool
) -> Iterator[tuple[float, Schedule]]:
    """For each loop that may go across the lanes, its best tile, or the tile `vector` if that is given."""
    may_reorder = structured.may_reorder(model.op, options.strict_fp)
    best = inf
    for lane in (*reversed(model.parallel), *(model.reduction if may_reorder else ())):
        if lane not in lane_loops or model.sizes[lane] == 1:
            continue
        choice = _LaneChoice(model, lane, options, may_stage)
        lower_bound = choice.fixed_cycles + prod(choice.trips) / options.target.fma_ports
        if lower_bound < best:
            tile = choice.tile_of(vector) if vector else choice.best_tile()
            cycles = choice.cycles(tile)
            best = min(best, cycles)
            yield cycles, choice.schedule(tile)


def ranked_candidates(model: NestModel, options: Options) -> list[tuple[float, Schedule]]:
    """For the tuner: the best tile of each shape, for every loop that may take the lanes. Fastest first."""
    may_reorder = structured.may_reorder(model.op, options.strict_fp)
    best: dict[object, tuple[float, Schedule]] = {}
    for lane in (*reversed(model.parallel), *(model.reduction if may_reorder else ())):
        if model.sizes[lane] > 1:
            choice = _LaneChoice(model, lane, options, may_stage=True)
            for tile in sorted(choice.candidate_tiles(), key=choice.cycles):
                if (shape := (*tile, tile[lane])) not in best:
                    best[shape] = choice.cycles(tile), choice.schedule(tile)
    return sorted(best.values(), key=lambda each: each[0])
