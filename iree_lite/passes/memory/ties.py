"""Results that are tied to arguments, in a function that takes descriptors.

    func @f(%c: tensor<?xf32> {iree.abi.output = 0})      func @f_in_place(%m: memref<?xf32>) {
        -> tensor<?xf32> {                                  %c = to_tensor %m restrict writable
      ...                                            =>     ...
      return %new                                           materialize_in_destination %new in %m
    }                                                     }
                                                          func @f(%c) { %m = a copy of %c; call; return %m }

Such a function returns its results on the heap, so a caller cannot ask for one in place by passing a buffer
twice. It calls the second entry point instead.
"""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, StringAttr, TensorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.arguments import OUTPUT, marks_of, ties
from iree_lite.analysis.signature import IN_PLACE_SUFFIX, UNUSED
from iree_lite.analysis.values import Facts, element_of
from iree_lite.dialects.upstream import func, memref
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find
from iree_lite.support.diagnostics import missed


def _why_not_in_place(function: func.FuncOp, number: int, position: int, is_plain: bool) -> str | None:
    argument, result = (
        function.function_type.inputs.data[position],
        function.function_type.outputs.data[number],
    )
    is_only_storage = is_plain and UNUSED in marks_of(function)[0][position]
    if not isinstance(result, TensorType) or (argument != result and not is_only_storage):
        return "they are not tensors of one type"
    if is_plain:
        return None
    if function.is_declaration or function.sym_visibility == StringAttr("private"):
        return "the function is not public"
    name = StringAttr(function.sym_name.data + IN_PLACE_SUFFIX)
    if function.parent and any(op.get_attr_or_prop("sym_name") == name for op in function.parent.ops):
        return f"there is a @{name.data} already"
    facts = Facts()
    shapes = {facts.shape(end.operands[number]) for end in find(function, func.ReturnOp)}
    return None if shapes == {facts.shape(function.args[position])} else "their sizes may differ"


def check_ties(function: func.FuncOp, is_plain: bool) -> None:
    """Drop each tie whose result cannot be written over its argument."""
    marks = marks_of(function)[0]
    for number, position in ties(function).items():
        if reason := _why_not_in_place(function, number, position, is_plain):
            missed(function, f"result {number} is not written over argument {position}: {reason}")
            marks[position] = {key: value for key, value in marks[position].items() if key != OUTPUT}
            function.arg_attrs = ArrayAttr(map(DictionaryAttr, marks))


def _dictionaries(marks: Sequence[Mapping[str, Attribute]]) -> ArrayAttr[DictionaryAttr] | None:
    kept = [{key: value for key, value in each.items() if key != OUTPUT} for each in marks]
    return ArrayAttr(map(DictionaryAttr, kept)) if any(kept) else None


def _update_in_place(body: Region, tied: Mapping[int, int]) -> None:
    """Turn the tied arguments into dense memrefs, and store their results there."""
    entry = body.blocks[0]
    assert entry.first_op is not None
    b = Builder(entry.first_op)
    for position in tied.values():
        argument = entry.args[position]
        uses = list(argument.uses)
        buffer = Rewriter.replace_value_with_new_type(argument, views.dense_type(argument.type))
        contents = shaped.to_tensor(b, buffer, "restrict", "writable")
        for use in uses:
            use.operation.operands[use.index] = contents
    for end in [block.last_op for block in body.blocks if isinstance(block.last_op, func.ReturnOp)]:
        for number, position in tied.items():
            shaped.materialize(Builder(end), end.operands[number], entry.args[position], "restrict")
        end.operands = [value for number, value in enumerate(end.operands) if number not in tied]


def split_in_place(function: func.FuncOp, type: FunctionType) -> func.FuncOp:
    """Move a function's body to `f_in_place`, which is returned. The function itself gets `type`."""
    tied, (marks, result_marks) = ties(function), marks_of(function)
    others = [number for number in range(len(result_marks)) if number not in tied]
    body = function.detach_region(function.body)
    _update_in_place(body, tied)
    results = [function.function_type.outputs.data[number] for number in others]
    name = function.sym_name.data + IN_PLACE_SUFFIX
    twin = Builder(function).insert(func.FuncOp(name, (body.blocks[0].arg_types, results), body))
    twin.arg_attrs, twin.res_attrs = _dictionaries(marks), _dictionaries([result_marks[n] for n in others])

    block = Block([end := func.ReturnOp()], arg_types=type.inputs.data)
    end.location = function.location
    function.add_region(Region(block))
    function.function_type = type
    for new, old in zip(block.args, body.blocks[0].args):
        new.name_hint = old.name_hint
    b, arguments = Builder(end), list[SSAValue](block.args)
    for position in tied.values():
        source = arguments[position]
        arguments[position] = views.allocate(b, b.facts.shape(source), element_of(source.type))
        b.create(memref.CopyOp, [source, arguments[position]])
    returned = iter(b.insert(func.CallOp(name, arguments, [type.outputs.data[n] for n in others])).results)
    end.operands = [arguments[tied[n]] if n in tied else next(returned) for n in range(len(result_marks))]
    return twin
