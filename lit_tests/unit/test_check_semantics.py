"""--check-semantics stops passes that are only wrong on rare values, and lets right ones through."""

from dataclasses import dataclass

import pytest

from iree_lite.passes.base import Pass
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.runtime.semantics import Miscompile, SemanticsCheck
from iree_lite.target.machines import Options, target_for

OPTIONS = Options(target_for("host"))
PICK = "\n%r = arith.select %p, %x, %y : !e"
ZERO, ONE = "%c = arith.constant 0.0 : f32\n", "%c = arith.constant 1 : i32\n"

# The element type, a body that makes %r from %x and %y, and what the wrong pass replaces in it.
WRONG = {
    "maximum ignores NaN": ("f32", "%r = arith.maximumf %x, %y : !e", "maximumf", "maxnumf"),
    "minnum keeps NaN": ("bf16", "%r = arith.minnumf %x, %y : !e", "minnumf", "minimumf"),
    "ogt as oge": ("f32", "%p = arith.cmpf ogt, %x, %y : !e" + PICK, "ogt", "oge"),
    "olt as ult": ("f16", "%p = arith.cmpf olt, %x, %y : !e" + PICK, "olt", "ult"),
    "une as one": ("f64", "%p = arith.cmpf une, %x, %y : !e" + PICK, "une", "one"),
    "a threshold moves": (
        "f32",
        "%c = arith.constant 6.0 : f32\n%p = arith.cmpf ogt, %x, %c : !e\n%r = arith.select %p, %y, %x : !e",
        *("ogt", "oge"),
    ),
    "x + 0 as x": ("f32", ZERO + "%r = arith.addf %x, %c : !e", "addf", "subf"),
    "x * 0 as 0": ("f32", ZERO + "%r = arith.mulf %x, %c : !e", "mulf %x", "mulf %c"),
    "x - x as 0": ("f32", ZERO + "%r = arith.subf %x, %x : !e", "%x, %x", "%c, %c"),
    "-x as 0 - x": ("f32", ZERO + "%r = arith.negf %x : !e", "negf %x", "subf %c, %x"),
    "round as roundeven": ("f32", "%r = math.round %x : !e", "round", "roundeven"),
    "isnan as isinf": ("f32", "%p = math.isnan %x : !e" + PICK, "isnan", "isinf"),
    "x + 1 > x as true": (
        "i32",
        ONE + "%n = arith.addi %x, %c : !e\n%p = arith.cmpi sgt, %n, %x : !e" + PICK,
        *("sgt", "ne"),
    ),
    "x * 2 / 2 as x": (
        "i32",
        ONE + "%n = arith.shli %x, %c : !e\n%r = arith.shrsi %n, %c : !e",
        *("shrsi %n, %c", "ori %x, %x"),
    ),
}
FORMS = {
    "scalars": "func.func @f(%x: !e, %y: !e) -> !e {\nBODY\nreturn %r : !e }",
    "tensors": """!t = tensor<5x7x!e>
    func.func @f(%a: !t, %b: !t) -> !t {
      %m = linalg.map ins(%a, %b : !t, !t) outs(%a : !t) (%x: !e, %y: !e, %o: !e) {
        BODY
        linalg.yield %r : !e
      }
      return %m : !t
    }""",
}
ARGMAX = """func.func @f(%a: tensor<40xf32>) -> tensor<index> {
  %lowest = arith.constant dense<-9.0> : tensor<f32>
  %none = arith.constant dense<-1> : tensor<index>
  %r:2 = linalg.generic {iterator_types = ["reduction"],
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>]}
      ins(%a : tensor<40xf32>) outs(%lowest, %none : tensor<f32>, tensor<index>) {
  ^bb0(%x: f32, %best: f32, %at: index):
    %i = linalg.index 0 : index
    %p = arith.cmpf ogt, %x, %best : f32
    %m = arith.select %p, %x, %best : f32
    %n = arith.select %p, %i, %at : index
    linalg.yield %m, %n : f32, index
  } -> (tensor<f32>, tensor<index>)
  return %r#1 : tensor<index>
}"""


def program(element, body, form):
    return f"!e = {element}\n" + FORMS[form].replace("BODY", body)


@dataclass(frozen=True)
class Become(Pass):
    name = "become"
    text: str = ""

    def run(self, module, options):
        module.detach_region(0)
        module.add_region(Driver().read(self.text, "wrong.mlir").detach_region(0))


def check(text, steps):
    driver = Driver()
    module = driver.read(text, "test.mlir")
    driver.after_pass.append(SemanticsCheck(module, OPTIONS, True, (), ()))
    driver.run(steps, module, OPTIONS)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_pass_is_caught(fault, form):
    element, body, old, new = WRONG[fault]
    with pytest.raises(Miscompile, match="--become changed the meaning of @f"):
        check(program(element, body, form), [Become(program(element, body.replace(old, new), form))])


def test_a_tie_in_a_reduction_is_caught():
    with pytest.raises(Miscompile):
        check(ARGMAX, [Become(ARGMAX.replace("ogt", "oge"))])


def test_our_passes_raise_no_alarm():
    # With a fused multiply-add, x * c - y * c is not 0 where x and y tie.
    cancels = """%c = arith.constant 0.1 : f32
      %u = arith.mulf %x, %c : f32
      %v = arith.mulf %y, %c : f32
      %d = arith.subf %u, %v : f32
      %r = arith.divf %c, %d : f32"""
    bodies = [("f32", cancels), *(case[:2] for case in WRONG.values())]
    for text in (ARGMAX, *(program(*body, "tensors") for body in bodies)):
        check(text, compile_steps())
