"""Programs that grow in one respect each, to show that compile time is linear and that no walk recurses.

Each function takes a count and returns a module with the public function `@f`.
"""

from collections.abc import Callable, Sequence

MATRIX = "tensor<64x100xf32>"
WEIGHTS = "tensor<100x100xf32>"
ROW = "tensor<16xf32>"
DYNAMIC = "tensor<?xf32>"
IDENTITY = "affine_map<(i, j) -> (i, j)>"


def _function(arguments: str, lines: Sequence[str], result: str, type: str, name: str = "@f") -> str:
    header = f"func.func {name}({arguments}) -> {type} {{"
    return "\n".join([header, *lines, f"return {result} : {type}", "}\n"])


def _chain(count: int, type: str, link: Callable[[str, str, int], str], arguments: str = "") -> str:
    """A function that goes from %t0 to its result by `count` of `link(result, operand, number)`."""
    lines = [link(f"%t{i + 1}", f"%t{i}", i) for i in range(count)]
    return _function(f"%t0: {type}{arguments}", lines, f"%t{count}", type)


def _scalar_ops(count: int) -> list[str]:
    return [f"%v{i + 1} = arith.{('mulf', 'addf')[i % 2]} %v{i}, %v0 : f32" for i in range(count)]


def _generic(result: str, operand: str, body: Sequence[str]) -> str:
    """An elementwise op whose body goes from %v0 to its last value."""
    return f"""{result}_empty = tensor.empty() : {MATRIX}
      {result} = linalg.generic {{indexing_maps = [{IDENTITY}, {IDENTITY}],
        iterator_types = ["parallel", "parallel"]}}
        ins({operand} : {MATRIX}) outs({result}_empty : {MATRIX}) {{
      ^bb0(%v0: f32, %out: f32):
        {" ".join(body)}
        linalg.yield %v{len(body)} : f32
      }} -> {MATRIX}"""


def functions(count: int) -> str:
    body = [_generic("%t1", "%t0", _scalar_ops(2))]
    names = ["@f", *(f"@f{i}" for i in range(1, count))]
    return "".join(_function(f"%t0: {MATRIX}", body, "%t1", MATRIX, name) for name in names)


def arguments(count: int) -> str:
    lines = ["%s0 = arith.constant 0.0 : f32", "%zero = arith.constant 0 : index"]
    for i in range(count):
        lines += [
            f"%e{i} = tensor.extract %a{i}[%zero] : {ROW}",
            f"%s{i + 1} = arith.addf %s{i}, %e{i} : f32",
        ]
    return _function(", ".join(f"%a{i}: {ROW}" for i in range(count)), lines, f"%s{count}", "f32")


def elementwise_ops(count: int) -> str:
    def link(new: str, old: str, i: int) -> str:
        return f"{new} = arith.{('mulf', 'addf')[i % 2]} {old}, %t0 : {MATRIX}"

    return _chain(count, MATRIX, link)


def generics(count: int) -> str:
    return _chain(count, MATRIX, lambda new, old, _: _generic(new, old, ["%v1 = arith.negf %v0 : f32"]))


def matmuls(count: int) -> str:
    def link(new: str, old: str, _: int) -> str:
        return f"{new} = linalg.matmul ins({old}, %w : {MATRIX}, {WEIGHTS}) outs(%t0 : {MATRIX}) -> {MATRIX}"

    return _chain(count, MATRIX, link, f", %w: {WEIGHTS}")


def body_ops(count: int) -> str:
    return _function(f"%t0: {MATRIX}", [_generic("%t1", "%t0", _scalar_ops(count))], "%t1", MATRIX)


def scalar_ops(count: int) -> str:
    return _function("%v0: f32", _scalar_ops(count), f"%v{count}", "f32")


def _index_chain(count: int) -> list[str]:
    """From the index %i0 to the last one, which is the same if the count is even."""
    steps = [f"%i{i + 1} = arith.{('addi', 'subi')[i % 2]} %i{i}, %one : index" for i in range(count)]
    return ["%one = arith.constant 1 : index", *steps]


def index_ops(count: int) -> str:
    lines = ["%i0 = arith.constant 3 : index", *_index_chain(count)]
    lines += [f"%s = tensor.extract_slice %t[%i{count}] [4] [1] : {ROW} to tensor<4xf32>"]
    return _function(f"%t: {ROW}", lines, "%s", "tensor<4xf32>")


def body_index_ops(count: int) -> str:
    body = ["%i0 = linalg.index 1 : index", "%row = linalg.index 0 : index", *_index_chain(count)]
    extract = f"%v{len(body) + 1} = tensor.extract %t0[%row, %i{count}] : {MATRIX}"
    return _function(f"%t0: {MATRIX}", [_generic("%t1", "%t0", [*body, extract])], "%t1", MATRIX)


def slices(count: int) -> str:
    """Each takes its size from the one before."""

    def link(new: str, old: str, i: int) -> str:
        return f"""%zero{i} = arith.constant 0 : index
          %n{i} = tensor.dim {old}, %zero{i} : {DYNAMIC}
          {new} = tensor.extract_slice {old}[0] [%n{i}] [1] : {DYNAMIC} to {DYNAMIC}"""

    return _chain(count, DYNAMIC, link)


def insert_slices(count: int) -> str:
    def link(new: str, old: str, i: int) -> str:
        return f"{new} = tensor.insert_slice %part into {old}[{i % 13}] [4] [1] : tensor<4xf32> into {ROW}"

    return _chain(count, ROW, link, ", %part: tensor<4xf32>")


def reshapes(count: int) -> str:
    square = "tensor<4x4xf32>"

    def link(new: str, old: str, i: int) -> str:
        return f"""%square{i} = tensor.expand_shape {old} [[0, 1]] output_shape [4, 4] : {ROW} into {square}
          {new} = tensor.collapse_shape %square{i} [[0, 1]] : {square} into {ROW}"""

    return _chain(count // 2, ROW, link)


def pads(count: int) -> str:
    """Each pads one element in front, and a slice drops the last."""
    longer = "tensor<17xf32>"

    def link(new: str, old: str, i: int) -> str:
        return f"""%padded{i} = tensor.pad {old} low[1] high[0] {{
            ^bb0(%i: index): tensor.yield %border : f32
          }} : {ROW} to {longer}
          {new} = tensor.extract_slice %padded{i}[{i % 2}] [16] [1] : {longer} to {ROW}"""

    return _chain(count, ROW, link, ", %border: f32")


def nested_insert_slices(count: int) -> str:
    """Each result is the source of the next, so all could be built in the last one's buffer."""

    def link(new: str, old: str, i: int) -> str:
        return f"""%empty{i} = tensor.empty() : {ROW}
          {new} = tensor.insert_slice {old} into %empty{i}[0] [16] [1] : {ROW} into {ROW}"""

    return _chain(count, ROW, link)


def _concat(lines: Sequence[str], operands: Sequence[str]) -> str:
    whole = f"tensor<64x{100 * len(operands)}xf32>"
    types = ", ".join([MATRIX] * len(operands))
    concat = f"%r = tensor.concat dim(1) {', '.join(operands)} : ({types}) -> {whole}"
    return _function(f"%t0: {MATRIX}, %t1: {MATRIX}", [*lines, concat], "%r", whole)


def concat_operands(count: int) -> str:
    return _concat([], [f"%t{i % 2}" for i in range(count)])


def computed_concat_operands(count: int) -> str:
    lines = [f"%x{i} = arith.{('mulf', 'addf', 'subf')[i % 3]} %t0, %t1 : {MATRIX}" for i in range(count)]
    return _concat(lines, [f"%x{i}" for i in range(count)])


def switch_cases(count: int) -> str:
    cases = [
        f"case {i} {{ %c{i} = arith.constant {i}.5 : f32\nscf.yield %c{i} : f32 }}" for i in range(count)
    ]
    lines = ["%r = scf.index_switch %i -> f32", *cases, "default { scf.yield %x : f32 }"]
    return _function("%i: index, %x: f32", lines, "%r", "f32")


def calls(count: int) -> str:
    """Each function calls the next."""

    def caller(name: str, callee: int) -> str:
        lines = [f"%y = call @f{callee}(%x) : (f32) -> f32", "%z = arith.negf %y : f32"]
        return _function("%x: f32", lines, "%z", "f32", name)

    callers = [caller(f"private @f{i}", i + 1) for i in range(1, count)]
    return "".join([caller("@f", 1), *callers, _function("%x: f32", [], "%x", "f32", f"private @f{count}")])


def blocks(count: int) -> str:
    lines = [f"%v{i + 1} = arith.negf %v{i} : f32\ncf.br ^b{i}\n^b{i}:" for i in range(count)]
    return _function("%v0: f32", lines, f"%v{count}", "f32")


def blocks_on_tensors(count: int) -> str:
    lines = [f"%t{i + 1} = arith.negf %t{i} : {ROW}\ncf.br ^b{i}\n^b{i}:" for i in range(count)]
    return _function(f"%t0: {ROW}", lines, f"%t{count}", ROW)


def ops_on_a_constant(count: int) -> str:
    lines = ["%t0 = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>"]
    lines += [f"%t{i + 1} = arith.negf %t{i} : tensor<2xf32>" for i in range(count)]
    return _function("", lines, f"%t{count}", "tensor<2xf32>")


def literal_elements(count: int) -> str:
    type = f"tensor<{count}xf32>"
    elements = ", ".join(f"{i % 1999 / 7 - 100:.6e}" for i in range(count))
    return _function("", [f"%c = arith.constant dense<[{elements}]> : {type}"], "%c", type)


def nested_loops(depth: int) -> str:
    """Loops of one trip inside each other, which carry a tensor."""
    lines = ["%zero = arith.constant 0 : index", "%one = arith.constant 1 : index"]
    for i in range(depth):
        lines += [f"%r{i} = scf.for %i{i} = %zero to %one step %one iter_args(%t{i + 1} = %t{i}) -> {ROW} {{"]
    lines += [f"%r{depth} = arith.negf %t{depth} : {ROW}"]
    lines += [f"scf.yield %r{i} : {ROW} }}" for i in range(depth, 0, -1)]
    return _function(f"%t0: {ROW}", lines, "%r0", ROW)


def nested_branches(depth: int) -> str:
    lines = [f"%r{i} = scf.if %c -> {ROW} {{" for i in range(depth)]
    lines += [f"%r{depth} = arith.negf %t : {ROW}"]
    lines += [f"scf.yield %r{i} : {ROW} }} else {{ scf.yield %t : {ROW} }}" for i in range(depth, 0, -1)]
    return _function(f"%t: {ROW}, %c: i1", lines, "%r0", ROW)
