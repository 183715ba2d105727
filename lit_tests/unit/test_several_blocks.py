"""Functions of several blocks, as IREE's frontends leave control flow."""

import random

import numpy as np
import pytest

import iree_lite
from iree_lite.support.diagnostics import CompileError

LOOP = """
util.func private @power(%x: !t, %n: i32) -> !t {
  %one = arith.constant 1 : i32
  cf.br ^test(%one, %x : i32, !t)
^test(%i: i32, %p: !t):
  %more = arith.cmpi slt, %i, %n : i32
  cf.cond_br %more, ^step, ^done
^step:
  %q = arith.mulf %p, %x : !t
  %j = arith.addi %i, %one : i32
  cf.br ^test(%j, %q : i32, !t)
^done:
  util.return %p : !t
}
"""
CALLERS = {
    "func.func": """
func.func @f(%x: !t, %n: i32) -> !t {
  %y = util.call @power(%x, %n) : (!t, i32) -> !t
  return %y : !t
}""",
    "two returns": """
util.func public @f(%view: !hal.buffer_view, %n: i32) -> !hal.buffer_view {
  %one = arith.constant 1 : i32
  %size = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import %view : !hal.buffer_view -> !t SIZE
  %plain = arith.cmpi eq, %n, %one : i32
  cf.cond_br %plain, ^same, ^other
^same:
  %a = hal.tensor.export %x : !t SIZE -> !hal.buffer_view
  util.return %a : !hal.buffer_view
^other:
  %y = util.call @power(%x, %n) : (!t, i32) -> !t
  %b = hal.tensor.export %y : !t SIZE -> !hal.buffer_view
  util.return %b : !hal.buffer_view
}""",
    "fences": """
util.func public @f$async(%view: !hal.buffer_view, %n: i32, %wait: !hal.fence, %signal: !hal.fence)
    -> !hal.buffer_view {
  %size = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> !t SIZE
  cf.switch %n : i32, [default: ^other, 1: ^join(%x : !t)]
^other:
  %y = util.call @power(%x, %n) : (!t, i32) -> !t
  cf.br ^join(%y : !t)
^join(%z: !t):
  %ready = hal.tensor.barrier join(%z : !t) => %signal : !hal.fence
  %out = hal.tensor.export %ready : !t SIZE -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}
util.func public @f(%view: !hal.buffer_view, %n: i32) -> !hal.buffer_view {
  %none = util.null : !hal.fence
  %out = util.call @f$async(%view, %n, %none, %none)
    : (!hal.buffer_view, i32, !hal.fence, !hal.fence) -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}""",
}


@pytest.mark.parametrize("size", ["5", "?"])
@pytest.mark.parametrize("caller", CALLERS)
def test_results(caller, size):
    text = f"!t = tensor<{size}xf32>" + LOOP + CALLERS[caller].replace("SIZE", "{%size}" * (size == "?"))
    program, x = iree_lite.compile(text), np.arange(5, dtype=np.float32)
    for n in (1, 3):
        np.testing.assert_array_equal(program(x, n), x**n)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            """util.func @f(%x: !t) -> !hal.buffer_view {
              %a = hal.tensor.export %x : !t -> !hal.buffer_view
              cf.br ^end(%a : !hal.buffer_view)
            ^end(%b: !hal.buffer_view):
              util.return %b : !hal.buffer_view
            }""",
            ":6:.*a block cannot take a buffer view",
        ),
        (
            """util.func private @g(%x: !t) -> !hal.buffer_view {
              %a = hal.tensor.export %x : !t -> !hal.buffer_view
              util.return %a : !hal.buffer_view
            }
            util.func @f(%x: !t) -> !hal.buffer_view {
              %a = util.call @g(%x) : (!t) -> !hal.buffer_view
              util.return %a : !hal.buffer_view
            }""",
            ":7:.*a call cannot pass buffer views",
        ),
    ],
)
def test_buffer_views_stay_at_the_edge(text, message):
    with pytest.raises(CompileError, match=message):
        iree_lite.compile("!t = tensor<5xf32>\n" + text)


def random_graph(seed, size):
    """Blocks that each update a tensor and a hash. They branch on the hash, forward or to a dominator."""
    rng, count = random.Random(seed), 7
    lines = [
        f"!t = tensor<{size}xi32>",
        "func.func @f(%x: !t, %seed: i32) -> (!t, i32) {",
        *(f"%c{n} = arith.constant {n} : i32" for n in (1, 3, 5, 40)),
        "cf.br ^b0(%x, %seed, %c40 : !t, i32, i32)",
    ]
    dominators = {0: {0}}
    for n in range(count):
        above = sorted(dominators.get(n, {n}))
        forward = [rng.randrange(n + 1, min(n + 3, count) + 1) for _ in range(3)]
        kind = rng.choice(["br", "cond_br", "cond_br", "loop", "loop", "switch"])
        edges = [f"^b{m}(%u{n}, %g{n}, %rest{n} : !t, i32, i32)" for m in (*forward, rng.choice(above))]
        for m in forward[: {"cond_br": 2, "switch": 3}.get(kind, 1)] if n in dominators else ():
            dominators[m] = dominators.get(m, {*above, m}) & {*above, m}
        lines += [
            f"^b{n}(%t{n}: !t, %h{n}: i32, %fuel{n}: i32):",
            f"%u{n} = arith.{rng.choice(['addi', 'muli', 'xori'])} %t{n}, %t{rng.choice(above)} : !t",
            f"%m{n} = arith.muli %h{n}, %c5 : i32",
            f"%g{n} = arith.addi %m{n}, %fuel{n} : i32",
            f"%rest{n} = arith.subi %fuel{n}, %c3 : i32",
            f"%k{n} = arith.remui %g{n}, %c3 : i32",
            f"%p{n} = arith.cmpi {'sgt, %rest' if kind == 'loop' else 'eq, %k'}{n}, %c1 : i32",
            {
                "br": f"cf.br {edges[0]}",
                "cond_br": f"cf.cond_br %p{n}, {edges[0]}, {edges[1]}",
                "loop": f"cf.cond_br %p{n}, {edges[3]}, {edges[0]}",
                "switch": f"cf.switch %k{n} : i32, [default: {edges[0]}, 1: {edges[1]}, 2: {edges[2]}]",
            }[kind],
        ]
    return "\n".join([*lines, f"^b{count}(%t: !t, %h: i32, %fuel: i32):", "return %t, %h : !t, i32", "}"])


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_match_the_interpreter(seed):
    function = iree_lite.compile(random_graph(seed, "3?"[seed % 2])).only
    for start in range(6):
        function.check(np.array([3, -7, 11], np.int32), start)


def test_a_loop_with_two_entries_is_refused():
    text = """func.func @f(%x: tensor<2xf32>, %c: i1) -> tensor<2xf32> {
      cf.cond_br %c, ^a, ^b
    ^a:
      cf.cond_br %c, ^end, ^b
    ^b:
      cf.br ^a
    ^end:
      return %x : tensor<2xf32>
    }"""
    with pytest.raises(CompileError, match=r":6:.*a single entry"):
        iree_lite.compile(text)
