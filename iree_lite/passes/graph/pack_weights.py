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
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp, bf16
from xdsl.ir import Block, SSAValue

from iree_lite.analysis.equal_sizes import CheckedFacts
from iree_lite.analysis.network import window_loops
from iree_lite.analysis.values import Facts, is_integer
from iree_lite.dialects.upstream import linalg
from iree_lite.extensions import extension_of
from iree_lite.passes.base import Pass
from iree_lite.passes.graph import lookups
from iree_lite.passes.graph.decoding import stored_elements
from iree_lite.passes.graph.group_products import merge_group_products
from iree_lite.passes.graph.lookups import Reader, contents_key
from iree_lite.passes.graph.scalar_terms import Element
from iree_lite.passes.graph.term_constants import TermFolder
from iree_lite.passes.graph.weight_products import Product, weight_product
from iree_lite.passes.graph.weight_rewrite import pack_for_dot, rewrite_product, widened_element
from iree_lite.rewrite import editing
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options

MIN_WEIGHTS = 1024
"""Fewer weights than this are not worth a layout of their own."""
MIN_STREAMED_WEIGHTS = 1 << 14
"""Fewer are too short to read as several streams."""


def _takes_whole_sequences(block: Block) -> bool:
    facts = CheckedFacts(block)
    for op in block.ops:
        facts.learn_from(op)
        if (extension := extension_of(op)) and extension(op, facts).spans_whole_sequences():
            return True
    return False


def _is_streamed(product: Product, takes_whole_sequences: Callable[[Block], bool]) -> bool:
    """Whether a large matrix multiplies one row, or well may. The time is then that of fetching it."""
    if product.weight_count < MIN_STREAMED_WEIGHTS or any(size.low > 1 for size in product.row_sizes):
        return False
    if all(size == 1 for size in product.row_sizes):
        return True
    block = product.op.parent
    return block is not None and not window_loops(product.op) and not takes_whole_sequences(block)


def _is_for_dot(product: Product, options: Options) -> bool:
    """Whether the factors are integers, or both bf16 and the scheduler has an instruction for them."""
    elements = [widened_element(factor) for factor in (product.weight, product.activation)]
    is_bf16 = all(element and element.type == bf16 for element in elements)
    has_instruction = dot_group(options.target, "bf16", "bf16", options.strict_fp) > 1
    return is_integer(product.total.type) or (is_bf16 and has_instruction)


def _keys_of_several_shapes(products: Sequence[Product]) -> set[Hashable]:
    """The constants that contractions of different shapes read. Each would pack them in its own way."""
    shapes: dict[Hashable, set[Hashable]] = defaultdict(set)
    for product in products:
        if product.is_constant:
            shapes[product.key].add((tuple(product.op.loop_sizes), tuple(product.op.maps)))
    return {key for key, found in shapes.items() if len(found) > 1}


def _twins(
    tables: Sequence[SSAValue], products: Sequence[Product]
) -> dict[Hashable, tuple[Hashable, Callable[[Reader], Reader]]]:
    """By their keys, the tables that are a product's constant in another form: its key, and an adapter."""
    weights = {product.key: product.main.source for product in products if product.is_constant}
    others = {contents_key(table): table for table in tables if contents_key(table) not in weights}
    return {
        own: (key, adapted)
        for own, table in others.items()
        for key, weight in weights.items()
        if (adapted := lookups.as_twin(table, weight))
    }


def pack_weights(module: ModuleOp, options: Options) -> None:
    readers: dict[Hashable, Reader] = {}
    folder = TermFolder()
    merge_group_products(module, options.target, readers, folder)

    facts = Facts()
    found = (weight_product(op, facts) for op in editing.find(module, linalg.StructuredOp))
    products = [x for x in found if x and x.weight_count >= MIN_WEIGHTS]
    tables = [stored_elements(lookup.term)[0].source for lookup in lookups.find_lookups(module, facts)]
    twins = _twins(tables, products)
    tied = {*map(contents_key, tables), *(key for key, _ in twins.values())}
    by_several_rows = {product.key for product in products if product.rows > 1}
    shared = _keys_of_several_shapes(products)
    is_uncached = sum(4 * x.weight_count for x in products if x.is_constant) > options.target.l2_bytes
    takes_whole_sequences = cache(_takes_whole_sequences)

    def rewrite_for(product: Product) -> Callable[[Product], None] | None:
        # With one row the time is that of the memory, and look-ups are faster in plain blocks than in words.
        is_tied_matvec = product.key in tied - by_several_rows and not is_integer(product.total.type)
        if _is_for_dot(product, options) and not is_tied_matvec:
            is_plain = isinstance(widened_element(product.weight) or product.weight, Element)
            is_shared = is_plain and (product.key in shared or product.key in tied)
            return (
                partial(pack_for_dot, options=options, readers=readers, folder=folder) if is_shared else None
            )
        is_streamed = is_uncached and product.is_constant and _is_streamed(product, takes_whole_sequences)
        if product.is_narrow or is_streamed or product.key in shared or product.key in tied:
            return partial(rewrite_product, options=options, readers=readers, folder=folder)
        return None

    chosen = [product.op for product in products if rewrite_for(product)]
    for op in chosen:
        product = weight_product(op, Facts())  # An earlier rewrite may have replaced its operands.
        if product and (rewrite := rewrite_for(product)):
            rewrite(product)
    for own, (key, adapted) in twins.items():
        if key in readers:
            readers[own] = adapted(readers[key])
    for lookup in lookups.find_lookups(module, Facts()) if tables else ():
        lookups.redirect(lookup, readers)
    editing.erase_dead([module] if chosen or readers else [])


@dataclass(frozen=True)
class PackWeights(Pass):
    """Pack narrow and shared weights once, and decode narrow ones inside the contractions that read them."""

    name = "pack-weights"

    def run(self, module: ModuleOp, options: Options) -> None:
        pack_weights(module, options)
