"""Lay out the weights of contractions that are narrow or shared, and decode them where they are used.

    %w = generic ins(%q[n, k], %s[n, k / 32]) {sitofp, mulf}
    %r = generic ins(%x[m, k], %w[n, k]) outs([m, n])

The constants go into blocks of columns, as %Q[n / 16, k, n % 16], which serve any number of rows. With few
rows the weights are decoded in registers, eight to a trip, and their sum is scaled once:

    %r[m, n] += %S[n, g] * (%x[m, k] * sitofp(%Q[n, k]) + ... + %x[m, k + 7] * sitofp(%Q[n, k + 7]))

With many rows the decoding is an op of its own, which tiling runs on one block at a time. Weights that are
arguments stay where they are, and are decoded in the same way.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.graph import lookups
from iree_lite.passes.graph.decoding import stored_elements
from iree_lite.passes.graph.fold_constants import Folded
from iree_lite.passes.graph.group_products import merge_group_products
from iree_lite.passes.graph.lookups import Reader, contents_key
from iree_lite.passes.graph.weight_products import Product, weight_product
from iree_lite.passes.graph.weight_rewrite import is_widening, rewrite_product
from iree_lite.rewrite import editing
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options

MIN_WEIGHTS = 1024
"""Fewer weights than this are not worth a layout of their own."""
MIN_STREAMED_WEIGHTS = 1 << 14
"""Fewer are too short to read as several streams."""


def _has_one_row(product: Product) -> bool:
    """Whether a large matrix is read once, so that the time is that of fetching it."""
    is_static = not any(loop.size.terms for loop in product.parallel)
    return is_static and product.rows == 1 and product.weight_count >= MIN_STREAMED_WEIGHTS


def _is_for_dot(product: Product, options: Options) -> bool:
    """Whether both factors are bf16, and the scheduler has an instruction for them."""
    factors = (product.weight, product.activation)
    is_bf16 = all(is_widening(x) and x.operands[0].type.name == "bf16" for x in factors)  # pyright: ignore
    return is_bf16 and dot_group(options.target, "bf16", "bf16", options.strict_fp) > 1


def _shared_keys(products: Sequence[Product], tables: Sequence[SSAValue]) -> set[Hashable]:
    """The constants that contractions of different shapes read, or that are also looked up in."""
    shapes: dict[Hashable, set[Hashable]] = defaultdict(set)
    for product in products:
        shapes[contents_key(product.main.source)].add((tuple(product.op.loop_sizes), tuple(product.op.maps)))
    return {key for key, found in shapes.items() if len(found) > 1} | {*map(contents_key, tables)}


def pack_weights(module: ModuleOp, options: Options) -> None:
    readers: dict[Hashable, Reader] = {}
    earlier: Folded = {}
    merge_group_products(module, options.target, readers, earlier)

    facts = Facts()
    found = (weight_product(op, facts) for op in editing.find(module, linalg.StructuredOp))
    products = [x for x in found if x and x.weight_count >= MIN_WEIGHTS]
    tables = [stored_elements(lookup.term)[0].source for lookup in lookups.find_lookups(module, facts)]
    weights = {contents_key(x.main.source): x.main.source for x in products if x.is_constant}
    transposes = {
        table: weight
        for table in {contents_key(table): table for table in tables}.values()
        for weight in weights.values()
        if contents_key(table) not in weights and lookups.is_transpose(table, weight)
    }
    shared = _shared_keys(products, [*tables, *transposes.values()])
    twins = {contents_key(table): (table, contents_key(weight)) for table, weight in transposes.items()}

    is_uncached = sum(4 * x.weight_count for x in products if x.is_constant) > options.target.l2_bytes

    def wants_blocks(product: Product) -> bool:
        is_streamed = is_uncached and _has_one_row(product)
        return product.is_constant and (is_streamed or contents_key(product.main.source) in shared)

    chosen = [x.op for x in products if x.is_narrow or wants_blocks(x)]
    for op in chosen:
        product = weight_product(op, Facts())  # An earlier rewrite may have replaced its operands.
        if product is not None and not _is_for_dot(product, options):
            rewrite_product(product, options, readers, earlier)
    for key, (table, weight_key) in twins.items():
        if weight_key in readers:
            readers[key] = lookups.transposed(readers[weight_key], table)
    for lookup in lookups.find_lookups(module, Facts()) if tables else ():
        lookups.redirect(lookup, readers)
    editing.erase_dead([module] if chosen or readers else [])


@dataclass(frozen=True)
class PackWeights(Pass):
    """Pack narrow and shared weights once, and decode narrow ones inside the contractions that read them."""

    name = "pack-weights"

    def run(self, module: ModuleOp, options: Options) -> None:
        pack_weights(module, options)
