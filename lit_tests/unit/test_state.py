"""Mutable globals, tied results and named arguments, from Python and from C."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import iree_lite
from iree_lite import CompileError

DECODER = Path(__file__).parent / "Inputs" / "decoder.mlir"
TOKENS = np.random.default_rng(0).integers(-2, 3, (5, 1, 16)).astype(np.float32)

TIED = """
func.func @put(%cache: tensor<4x3xi32> {iree.abi.output = 0 : index}, %N: tensor<3xi32>, %at: index)
    -> tensor<4x3xi32> {
  %new = tensor.insert_slice %N into %cache[%at, 0] [1, 3] [1, 1] : tensor<3xi32> into tensor<4x3xi32>
  return %new : tensor<4x3xi32>
}
"""
DYNAMIC = """
util.global private mutable @total = 5 : i16
func.func @count(%class: tensor<?xf32> {iree.abi.name = "a \\"name\\" */"}, %step: i16)
    -> (i16, tensor<?xf32>) {
  %old = util.global.load @total : i16
  %new = arith.addi %old, %step : i16
  util.global.store %new, @total : i16
  %twice = arith.addf %class, %class : tensor<?xf32>
  return %new, %twice : i16, tensor<?xf32>
}
func.func @size(%x: tensor<?xf32>) -> index {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  return %size : index
}
"""


def decoded(tokens, gain):
    """What the last of these steps gives. All the numbers are small integers, so it is exact."""
    keys = np.cumsum(tokens[:, 0], axis=1) * gain
    return tokens[-1] @ keys.T @ keys


@pytest.fixture(scope="module", params=["compiled", "interpreted"])
def decoder(request):
    return (iree_lite.compile if request.param == "compiled" else iree_lite.interpret)(DECODER.read_text())


def test_functions_share_a_state_that_lasts_until_it_is_reset(decoder):
    for _ in range(2):
        decoder.reset()
        for count, token in enumerate(TOKENS, 1):
            np.testing.assert_array_equal(decoder["step"](token, 2.0), decoded(TOKENS[:count], 2))
            assert decoder["length"]() == count


def test_a_fork_goes_its_own_way(decoder):
    decoder.reset()
    decoder["step"](TOKENS[0], 1.0)
    fork = decoder.fork()
    np.testing.assert_array_equal(fork["step"](TOKENS[1], 1.0), decoded(TOKENS[[0, 1]], 1))
    np.testing.assert_array_equal(decoder["step"](TOKENS[2], 1.0), decoded(TOKENS[[0, 2]], 1))


def test_a_check_leaves_the_state_alone(decoder):
    decoder.reset()
    decoder["step"](TOKENS[0], 1.0)
    decoder["step"].check(TOKENS[1], gain_1=3.0)
    assert decoder["length"]() == 1


def test_a_check_compares_the_state():
    text = "util.global mutable @n = 0 : i32 func.func @set() { %x = arith.constant 1 : i32 "
    text += "util.global.store %x, @n : i32 return }"
    right, wrong = (
        iree_lite.interpret(text).only,
        iree_lite.compile(text.replace("constant 1", "constant 2")).only,
    )
    with pytest.raises(CompileError, match=r"the global @n at \[\] is 2 but should be 1"):
        iree_lite.Function(right.interface, wrong.runner).check()


def test_arguments_by_name(decoder):
    step = decoder["step"]
    decoder.reset()
    assert step.argument_names == ["token", "gain_1"]
    np.testing.assert_array_equal(step(gain_1=2.0, token=TOKENS[0]), decoded(TOKENS[:1], 2))
    with pytest.raises(CompileError, match=r"has no argument 'gain'\. Did you mean gain_1"):
        step(TOKENS[0], gain=1.0)
    with pytest.raises(CompileError, match="was given 'token' twice"):
        step(TOKENS[0], token=TOKENS[0])
    with pytest.raises(CompileError, match="also needs 'token'"):
        step(gain_1=1.0)


@pytest.mark.parametrize("load", [iree_lite.compile, iree_lite.interpret])
@pytest.mark.parametrize("rows", ["4", "?"])
def test_a_tied_argument_changes_only_if_asked(load, rows):
    put = load(TIED.replace("<4x", f"<{rows}x")).only
    cache, row = np.ones((4, 3), np.int32), np.int32([7, 8, 9])
    want = np.int32([[1, 1, 1], [1, 1, 1], row, [1, 1, 1]])
    np.testing.assert_array_equal(put(cache, row, 2), want)
    assert (cache == 1).all()
    assert np.shares_memory(put.in_place(cache, row, at=2), cache)
    np.testing.assert_array_equal(cache, want)
    with pytest.raises(CompileError, match="must be a writable array"):
        put.in_place(np.broadcast_to(row, (4, 3)), row, 2)


@pytest.mark.parametrize(
    ("type", "first", "second"),
    [
        ("i1", True, False),
        ("i4", -3, 7),
        ("ui8", 200, 3),
        ("bf16", 1.5, -2.0),
        ("index", 1 << 40, -1),
        ("complex<f32>", 1 + 2j, -3j),
    ],
)
def test_each_kind_of_element(type, first, second):
    text = f"""
    util.global private mutable @held : tensor<3x{type}>
    func.func @exchange(%new: tensor<3x{type}>) -> tensor<3x{type}> {{
      %old = util.global.load @held : tensor<3x{type}>
      util.global.store %new, @held : tensor<3x{type}>
      return %old : tensor<3x{type}>
    }}"""
    exchange = iree_lite.compile(text).only
    values = np.array([first, second, first]).astype(exchange.interface.parameters()[0].dtype)
    assert not exchange(values).any()
    exchange.check(values[[1, 0, 0]])
    np.testing.assert_array_equal(exchange(values[[1, 1, 1]]), values)


def run_c(folder, mlir, program, *flags):
    (folder / "in.mlir").write_text(mlir)
    headers = "".join(f"#include <{name}.h>\n" for name in ("assert", "pthread", "stdio", "stdlib", "string"))
    (folder / "main.c").write_text(f'{headers}#define N 3\n#include "in.h"\n{program}')
    commands = [
        ["iree-lite-compile", "in.mlir", "--cpu=host", "-o", "in.o", "--header=in.h", *flags],
        ["c++", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-x", "c++", "in.h"],
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pthread", "main.c", "in.o", "-o", "main"],
        ["./main"],
    ]
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_conversations_on_two_threads(tmp_path):
    program = r"""
    typedef struct { iree_lite_context context; float gain, output[16]; } conversation;
    static float token[16] = {1};

    static void *talk(void *data) {
      conversation *c = data;
      void *arguments[] = {token, &c->gain}, *results[] = {c->output};
      assert(!lm_initialize_state(&c->context));
      for (int i = 0; i < 4096; i++) assert(!lm_step_invoke(&c->context, arguments, results));
      assert(lm_step_invoke(&c->context, arguments, results) == 1);  /* The cache is full. */
      return 0;
    }

    int main(void) {
      conversation both[2];
      pthread_t threads[2];
      float output[16];
      int64_t length;
      for (int i = 0; i < 2; i++) {
        void *state = memset(malloc(lm_STATE_BYTES), 0xFF, lm_STATE_BYTES);
        both[i] = (conversation){{0, state, i ? malloc(lm_step_WORKSPACE_BYTES) : 0}, 1 + i, {0}};
        pthread_create(&threads[i], 0, talk, &both[i]);
      }
      assert(!lm_step(token, 3, output) && !lm_step(token, 3, output));
      for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);

      void *results[] = {&length};
      assert(!lm_length_invoke(0, 0, results) && length == 2 && output[15] == 18);
      assert(!lm_length_invoke(&both[1].context, 0, results) && length == 4096);
      assert(!lm_initialize_state(0) && !lm_length(&length) && length == 0);
      for (const iree_lite_value *v = lm_step_arguments; v->name; v++)
        printf("%s %s %d %d, ", v->name, v->type, v->rank, (int)v->bytes);
      printf("%s %d", lm_step_results[0].name, (int)lm_step_results[0].shape[1]);
    }"""
    output = run_c(tmp_path, DECODER.read_text(), program, "--symbol-prefix=lm_")
    assert output == "token f32 2 64, gain_1 f32 0 4, output 16"
    assert "int lm_step(const float *token, float gain_1, float *output);" in (tmp_path / "in.h").read_text()


def test_ties_and_descriptors_from_c(tmp_path):
    program = r"""
    int main(void) {
      int32_t cache[12] = {0}, copy[12], row[N] = {7, 8, 9};
      int64_t at = 3, size;
      assert(!put(cache, row, 0, copy) && copy[0] == 7 && cache[0] == 0);
      assert(!put(cache, row, 1, cache) && cache[3] == 7);
      assert(!put_invoke(0, (void *[]){cache, row, &at}, (void *[]){0}) && cache[3] == 7 && cache[11] == 9);
      assert(put(cache, row, 4, cache) == 1 && put(cache, row, -1, cache) == 1);
      assert(put_results[0].tied_argument == 0 && put_ARGUMENT_COUNT == 3);

      float x[] = {1, 2};
      int16_t step = -7, total;
      iree_lite_memref_1d_f32 in = {x, x, 0, {2}, {1}}, out;
      assert(!count_invoke(0, (void *[]){&in, &step}, (void *[]){&total, &out}));
      assert(total == -2 && out.sizes[0] == 2 && out.aligned[out.offset + 1] == 4);
      assert(!size_invoke(0, (void *[]){&out}, (void *[]){&size}) && size == 2);
      iree_lite_memref_2d_i32 rows = {cache, cache, 0, {4, 3}, {3, 1}};
      iree_lite_memref_1d_i32 new_row = {row, row, 0, {3}, {1}};
      assert(!_mlir_ciface_put_any_in_place(&rows, &new_row, 2) && cache[6] == 7);
      assert(count_results[1].is_descriptor && count_results[1].shape[0] == -1);
      printf("%s", count_arguments[0].name);
    }"""
    put_any = TIED.replace("<4x", "<?x").replace("@put", "@put_any")
    assert run_c(tmp_path, TIED + put_any + DYNAMIC, program) == 'a "name" */'


def test_a_step_has_dispatches_and_one_workspace_and_never_copies_the_cache():
    command = ["iree-lite-compile", str(DECODER), "--compile-to=memory"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    body = re.search(r"func.func @step_with_workspace.*?\n  }", text, re.DOTALL)[0]
    assert body.count("_matvec_like_") == 3
    assert "memref.alloc(" not in body and not re.search("memref.copy.*4096x16", body)
