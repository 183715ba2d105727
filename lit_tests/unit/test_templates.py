"""An op that is read by its likeness to an earlier one is what the parser would have made of it."""

import random
import re
from pathlib import Path

import pytest

from iree_lite.dialects import new_context
from iree_lite.support import parsing, templates
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module

SAMPLES = sorted((Path(__file__).parents[1] / "dialects/upstream/Inputs").glob("*.mlir"))
LAYER = """
  %e# = tensor.empty() : tensor<4xf32>
  %f# = linalg.fill ins(%x : f32) outs(%e# : tensor<4xf32>) -> tensor<4xf32>
  %g#:2 = linalg.generic {indexing_maps = [#id, #id, #id], iterator_types = ["parallel"]}
      ins(%f# : tensor<4xf32>) outs(%e#, %f# : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b#: f32, %c: f32):
    %m = arith.mulf %a, %x : f32
    %s# = arith.subf %m, %c : f32
    linalg.yield %s#, %m : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  %v# = tensor.extract %g##1[%i] : tensor<4xf32>
  %l# = affine.load %buffer[%i + %j] : memref<?xf32>
  cf.assert %ok, "%x is over %v#"
"""


def network(layers):
    body = "".join(re.sub(r"(?<=\w)#", str(10**number), LAYER) for number in range(layers))
    arguments = "%x: f32, %y: f32, %i: index, %j: index, %ok: i1, %buffer: memref<?xf32>"
    return f"#id = affine_map<(d) -> (d)>\nfunc.func @f({arguments}) {{{body}  return\n}}\n"


def outcome(text):
    try:
        return print_module(
            parsing.parse_module(new_context(), text, "in.mlir"), generic=True, locations=True
        )
    except CompileError as error:
        return str(error)


def require_same_without_templates(text, monkeypatch):
    found = outcome(text)
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "_MAX_TEMPLATES", 0)
        assert found == outcome(text), text


def test_later_layers_are_not_parsed(monkeypatch):
    made = []
    monkeypatch.setattr(templates.Repeat, "__del__", lambda self: made.append(self.op.name), raising=False)
    require_same_without_templates(network(5), monkeypatch)
    assert made.count("linalg.generic") == made.count("linalg.fill") == 3
    assert "cf.assert" not in made


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_every_syntax_repeats(sample, monkeypatch):
    ops, *metadata = sample.read_text().partition("{-#")
    aliases, body = re.split(r"(?m)^(?=[a-z])", ops, maxsplit=1)
    text = aliases + f"module {{\n{body}}}\n" * 3 + "".join(metadata)
    assert outcome(text).startswith('"builtin.module"')
    require_same_without_templates(text, monkeypatch)


def test_a_changed_name_gives_the_same_op_or_error(monkeypatch):
    text, choose = network(3), random.Random(0).choice
    names = [*templates.VALUE_NAME.finditer(text, text.index("%e100"))]
    others = sorted({name[0] for name in names} | {"%y", "%e1", "%g10", "%7", "%new"})
    for name in names:
        require_same_without_templates(
            text[: name.start()] + choose(others) + text[name.end() :], monkeypatch
        )


@pytest.mark.parametrize("more", ["-> tensor<4xf32>", 'loc("x")', "{flag}", ", %y"])
def test_an_op_may_go_on_where_its_template_ends(more, monkeypatch):
    fill = "linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)\n"
    text = f"func.func @f(%x: f32, %m: memref<4xf32>) {{\n{fill * 4}{more}\nreturn\n}}"
    require_same_without_templates(text, monkeypatch)
