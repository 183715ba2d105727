"""Programs with dynamic sizes: at the smallest ones, at ones that do not fit together, and from C."""

import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli.compile import main as compile_command

WEIGHTS = np.random.default_rng(0).integers(-2, 3, (8, 8)).astype(np.float32)
NETWORK = f"""
!x = tensor<?x?x8xf32>
!rows = tensor<?x8xf32>
!scores = tensor<?x?x?xf32>
func.func @network(%x: !x, %y: !x) -> !scores {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %w = arith.constant dense<{WEIGHTS.tolist()}> : tensor<8x8xf32>
  %b = tensor.dim %x, %c0 : !x
  %s = tensor.dim %x, %c1 : !x
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : !x into !rows
  %n = tensor.dim %rows, %c0 : !rows
  %e = tensor.empty(%n) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%e : !rows) -> !rows
  %first = linalg.matmul ins(%rows, %w : !rows, tensor<8x8xf32>) outs(%zeros : !rows) -> !rows
  %second = linalg.matmul ins(%first, %w : !rows, tensor<8x8xf32>) outs(%zeros : !rows) -> !rows
  %q = tensor.expand_shape %second [[0, 1], [2]] output_shape [%b, %s, 8] : !rows into !x
  %f = tensor.empty(%b, %s, %s) : !scores
  %start = linalg.fill ins(%zero : f32) outs(%f : !scores) -> !scores
  %r = linalg.batch_matmul_transpose_b ins(%q, %y : !x, !x) outs(%start : !scores) -> !scores
  return %r : !scores
}}
"""


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float32)


@pytest.fixture(scope="module")
def network():
    return iree_lite.compile(NETWORK, guard_pages=True)


@pytest.mark.parametrize("batch, length", [(0, 5), (2, 0), *((1, n) for n in range(1, 8)), (3, 7), (1, 300)])
def test_one_object_serves_every_size(network, batch, length):
    x, y = numbers(batch, length, 8), numbers(batch, length, 8)[..., ::-1]
    np.testing.assert_array_equal(network(x, y), x @ WEIGHTS @ WEIGHTS @ y.swapaxes(1, 2))


@pytest.mark.parametrize("other, axis", [((1, 5, 8), 0), ((2, 4, 8), 1), ((2, 0, 8), 1)])
def test_sizes_that_differ_are_named(network, other, axis):
    with pytest.raises(
        iree_lite.CompileError, match=rf"status 1: the sizes must satisfy arg.\.shape\[{axis}\] =="
    ):
        network(numbers(2, 5, 8), numbers(*other))


WINOGRAD = "output_tile_size(6) kernel_size(3) image_dimensions([1, 2])"
MISFITS = {
    "window": (
        "%r = linalg.conv_1d ins(%a, %b : !a, !b) outs(%c : !c) -> !c",
        ("?", "?", "?"),
        [(6,), (3,), (5,)],
    ),
    "concatenation": (
        "%r = tensor.concat dim(0) %a, %b : (!a, !b) -> !c",
        ("?x?", "?x?", "?x?"),
        [(2, 9), (2, 8), (0, 0)],
    ),
    "slice": ("%r = tensor.extract_slice %a[2] [4] [1] : !a to !c", ("?", "1", "4"), [(5,), (1,), (4,)]),
    "cast": ("%r = tensor.cast %a : !a to !c", ("?", "1", "4"), [(3,), (1,), (4,)]),
    "pad": (
        """%zero = arith.constant 0.0 : f32
        %r = tensor.pad %a low[1] high[0] { ^bb0(%i: index): tensor.yield %zero : f32 } : !a to !c""",
        ("?", "1", "4"),
        [(2,), (1,), (4,)],
    ),
    "winograd": (
        f"%r = iree_linalg_ext.winograd.output_transform {WINOGRAD} ins(%a : !a) outs(%c : !c) -> !c",
        ("8x8x1x?x1x1", "1", "1x?x6x1"),
        [(8, 8, 1, 2, 1, 1), (1,), (1, 6, 6, 1)],
    ),
    "winograd_input": (
        f"%r = iree_linalg_ext.winograd.input_transform {WINOGRAD} ins(%a : !a) outs(%c : !c) -> !c",
        ("1x?x8x1", "1", "8x8x1x?x1x1"),
        [(1, 8, 8, 1), (1,), (8, 8, 1, 2, 1, 1)],
    ),
    "loop": (
        """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %trips = tensor.dim %b, %c0 : !b
        %r = scf.for %i = %c0 to %trips step %c1 iter_args(%sum = %c) -> !c {
          %next = linalg.add ins(%a, %sum : !a, !c) outs(%sum : !c) -> !c
          scf.yield %next : !c
        }""",
        ("?", "?", "?"),
        [(3,), (2,), (40,)],
    ),
}


@pytest.mark.parametrize("name", MISFITS)
def test_sizes_that_do_not_fit_give_a_status(name):
    body, types, shapes = MISFITS[name]
    aliases = "".join(f"!{letter} = tensor<{sizes}xf32>\n" for letter, sizes in zip("abc", types))
    text = f"{aliases}func.func @f(%a: !a, %b: !b, %c: !c) -> !c {{\n{body}\nreturn %r : !c\n}}"
    with pytest.raises(iree_lite.CompileError, match="status 1"):
        iree_lite.compile(text, guard_pages=True)(*(numbers(*shape) for shape in shapes))


def test_an_empty_slice_may_be_longer_than_its_source():
    text = """func.func @f(%a: tensor<?x?xf32>, %n: index) -> tensor<9x?xf32> {
      %r = tensor.extract_slice %a[0, 0] [9, %n] [1, 1] : tensor<?x?xf32> to tensor<9x?xf32>
      return %r : tensor<9x?xf32>
    }"""
    program = iree_lite.compile(text, guard_pages=True)
    assert program(numbers(2, 3), 0).shape == (9, 0)
    with pytest.raises(iree_lite.CompileError, match="status 1"):
        program(numbers(2, 3), 1)


def test_whole_tiles_half_tiles_and_a_last_row_each_prefetch_the_weights():
    weights = f'dense<"0x{numbers(384, 384).tobytes().hex()}">'
    text = NETWORK.replace(f"dense<{WEIGHTS.tolist()}>", weights).replace("8x8x", "384x384x")
    text = text.replace("x8xf32", "x384xf32").replace("%s, 8]", "%s, 384]")
    result = CliRunner().invoke(compile_command, ["--cpu=x86-64-v3", "--compile-to=memory"], input=text)
    first_dispatch = result.stdout.split("func.func")[1]
    assert first_dispatch.count("locality<2>") == 3


CALLER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "network.h"

static int mallocs;
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) { return mallocs++, __real_malloc(size); }

int main(void) {
  static float data[2][50][8] = {{{1, 2, 3}}, {{4, 5}, {6}}};
  iree_lite_memref_3d_f32 x = {0, **data, 0, {2, 50, 8}, {400, 8, 1}}, own, given;
  int status = _mlir_ciface_network(&own, &x, &x);
  printf("%d %d\\n", status, mallocs);

  int64_t bytes = _mlir_ciface_network_workspace_bytes(&x, &x);
  char *workspace = memset(__real_malloc(bytes + 1), 0x55, bytes + 1);
  mallocs = 0;
  status = _mlir_ciface_network_with_workspace(&given, workspace, &x, &x);
  printf("%d %d %d\\n", status, mallocs, workspace[bytes] == 0x55);
  printf("%d\\n", memcmp(own.aligned, given.aligned, 2 * 50 * 50 * sizeof(float)));

  x.sizes[0] = x.sizes[1] = (int64_t)1 << 31; /* Their products wrap around. */
  printf("%d\\n", _mlir_ciface_network(&own, &x, &x));
}
"""


def test_a_call_allocates_its_result_and_at_most_one_workspace(tmp_path):
    (tmp_path / "network.mlir").write_text(NETWORK)
    (tmp_path / "main.c").write_text(CALLER)
    flags = ["--cpu=host", "-o", str(tmp_path / "network.o"), f"--header={tmp_path / 'network.h'}"]
    assert CliRunner().invoke(compile_command, [str(tmp_path / "network.mlir"), *flags]).exit_code == 0
    subprocess.run(["cc", "-Werror", "main.c", "network.o", "-Wl,--wrap=malloc"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["0 2", "0 1 1", "0", "2"]


def test_sizes_that_only_a_branch_uses_are_checked_there():
    add = iree_lite.compile(
        """func.func @f(%x: tensor<4xf32>, %y: tensor<?xf32>, %adds: i1) -> tensor<4xf32> {
          %r = scf.if %adds -> tensor<4xf32> {
            %sum = linalg.add ins(%x, %y : tensor<4xf32>, tensor<?xf32>)
                outs(%x : tensor<4xf32>) -> tensor<4xf32>
            scf.yield %sum : tensor<4xf32>
          } else {
            scf.yield %x : tensor<4xf32>
          }
          return %r : tensor<4xf32>
        }""",
        guard_pages=True,
    )
    assert np.array_equal(add(numbers(4), numbers(4), True), 2 * numbers(4))
    assert np.array_equal(add(numbers(4), numbers(3), False), numbers(4))
    with pytest.raises(iree_lite.CompileError, match="status 1"):
        add(numbers(4), numbers(3), True)
