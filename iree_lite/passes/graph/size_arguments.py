"""Give a dispatch its dynamic sizes as arguments, and a map that says how its shapes follow from them.

    call @d(%x : ?x?x64, %rows)              call @d(%b, %s, %x) {sizes = ()[b, s] -> (b, s, ...)}
      tensor.empty(%rows)             =>       tensor.empty(b * s)

The arguments are the factors of the sizes, in the order of their first use, so equal layers get equal maps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr
from xdsl.ir import Block, SSAValue

from iree_lite.analysis.index import Index, Symbol, apply_map, factors_of
from iree_lite.analysis.size_map import to_size_map
from iree_lite.analysis.values import MAX_SIZE, Facts, static_shape
from iree_lite.rewrite.builder import INDEX, Builder


@dataclass(frozen=True)
class SizeArguments:
    sizes: Sequence[Index]
    """What the call passes first."""
    others: Sequence[SSAValue]
    """The inputs that it still passes after those."""
    map: AffineMapAttr | None
    """None if there is nothing to say."""


def _factors(form: Index) -> list[Index] | None:
    """What a form is a polynomial in, if each of those is a valid size."""
    factors = [factor for atom in form.terms for factor in factors_of(Index(0, {atom: 1}))]
    return factors if all(factor.low >= 0 and factor.high <= MAX_SIZE for factor in factors) else None


def add_size_arguments(
    block: Block, inputs: Sequence[SSAValue], results: Sequence[SSAValue], facts: Facts
) -> SizeArguments:
    """Change the body of a dispatch, which has an argument for each input. `facts` are the caller's."""
    dynamic_sizes = [
        size
        for value in (*inputs, *results)
        for static, size in zip(static_shape(value), facts.shape(value))
        if static == DYNAMIC_INDEX
    ]
    sizes: list[Index] = []
    for size in dynamic_sizes:
        factors = _factors(size)
        sizes += [size] if factors is None else factors

    rebuilt: dict[SSAValue, Index] = {}
    others: list[SSAValue] = []
    for value, argument in zip(inputs, block.args):
        form = facts.size(value) if value.type == INDEX else None
        if form is not None and (form in sizes or _factors(form) is not None):
            rebuilt[argument] = form
            sizes += _factors(form) or ()
        else:
            others.append(value)
    sizes = list(dict.fromkeys(sizes))

    assert block.first_op is not None
    b = Builder(block.first_op)
    symbols = [Index.of(Symbol(block.insert_arg(INDEX, n), 0, MAX_SIZE)) for n in range(len(sizes))]
    for argument, form in rebuilt.items():
        argument.replace_all_uses_with(b.index(*apply_map(to_size_map([form], sizes), symbols)))
        block.erase_arg(argument)  # pyright: ignore
    has_map = bool(sizes or dynamic_sizes)
    return SizeArguments(sizes, others, AffineMapAttr(to_size_map(dynamic_sizes, sizes)) if has_map else None)
