"""Constants that hold a term of other constants, however large: the packed copies of weights.

Equal layers have equal terms on other tables, and so share a recipe. Equal tables also share the result.
"""

from collections.abc import Hashable, Sequence

from xdsl.ir import Attribute, Block, Region, SSAValue

from iree_lite.analysis.index import loop_indices
from iree_lite.dialects.upstream import func
from iree_lite.passes.graph.decoding import parts_of, rewritten
from iree_lite.passes.graph.scalar_terms import Apply, Constant, Coordinate, Element, Term
from iree_lite.passes.graph.term_nests import Loop, stored
from iree_lite.passes.graph.weights import Recipe, literal_value, table_of
from iree_lite.passes.normalize.cse import attribute_key
from iree_lite.rewrite.builder import Builder


def _sources(parts: Sequence[Term]) -> list[SSAValue]:
    return list(dict.fromkeys(part.source for part in parts if isinstance(part, Element)))


def is_constant(term: Term) -> bool:
    """Whether a term reads nothing but tables."""
    return all(table_of(source) is not None for source in _sources(parts_of(term)))


def _recipe_key(parts: Sequence[Term], loops: Sequence[Loop]) -> Hashable:
    """All of a term's parts but the contents of their tables, and which `Loop` objects they are in."""
    sizes, tables = [loop.size for loop in loops], _sources(parts)
    numbered = dict(zip((loop.symbol for loop in loops), loop_indices(sizes)))
    numbers = {part: number for number, part in enumerate(parts) if not isinstance(part, Constant)}

    def operand(part: Term) -> Hashable:
        return (repr(part.value), part.type) if isinstance(part, Constant) else numbers[part]

    def key(part: Term) -> Hashable:
        if isinstance(part, Element):
            return tables.index(part.source), *(index.substitute(numbered) for index in part.position)
        if isinstance(part, Coordinate):
            return part.type, part.form.substitute(numbered)
        if isinstance(part, Apply):
            properties = frozenset((name, attribute_key(each)) for name, each in part.properties.items())
            return part.cls, part.type, properties, *map(operand, part.operands)
        return operand(part)

    return tuple(sizes), tuple(table.type for table in tables), *map(key, parts)


def _recipe(term: Term, loops: Sequence[Loop], tables: Sequence[SSAValue]) -> Recipe:
    block = Block([end := func.ReturnOp()], arg_types=[table.type for table in tables])
    arguments = dict(zip(tables, block.args))
    inside = rewritten(
        term, lambda x: Element(arguments[x.source], x.position) if isinstance(x, Element) else x
    )
    end.operands = [stored(Builder(end), inside, loops).source]
    function = func.FuncOp("fold", (block.arg_types, end.operand_types), Region(block))
    return Recipe(function, range(len(tables)), range(1))


class TermFolder:
    def __init__(self) -> None:
        self._recipes: dict[Hashable, Recipe] = {}
        self._literals: dict[Hashable, Attribute] = {}

    def stored(self, b: Builder, term: Term, loops: Sequence[Loop]) -> Element:
        """A constant with an axis for each loop, which holds a term that `is_constant`.

        Raises a CompileError if an element is undefined.
        """
        parts = parts_of(term)
        tables = _sources(parts)
        if (recipe := self._recipes.get(key := _recipe_key(parts, loops))) is None:
            recipe = self._recipes[key] = _recipe(term, loops, tables)
        if (key := (recipe.function, *map(table_of, tables))) not in self._literals:
            [[self._literals[key]]] = recipe.results([[*tables]])
        return Element(literal_value(b, self._literals[key]), tuple(loop.index for loop in loops))
