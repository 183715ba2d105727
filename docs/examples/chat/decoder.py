"""A Llama-style decoder in linalg, with its keys and values in mutable globals.

    prefill(tokens, position, count) -> logits    takes a chunk of tokens, of which the first `count` are real
    decode(token, position) -> logits             takes one

`position` is the number of tokens before these. Passing a smaller one forgets the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from writer import Value, Writer, listed, maps, typed


@dataclass(frozen=True)
class Model:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float
    weights: Mapping[str, Value]
    """A matrix is rows x columns. A quantized one is rows x groups x columns, beside NAME_scales."""
    context: int
    cache_element: str
    rounds_activations: bool
    """Whether what is multiplied by a quantized matrix is first rounded to 8 bits, group by group."""

    def cache(self, name: str) -> Value:
        return Value(f"@{name}", self.cache_element, (self.kv_heads, self.context, self.head_size))


class Forward(Writer):
    """One function. Its tensors have a row `m` for each token."""

    def __init__(self, model: Model, rows: int) -> None:
        super().__init__()
        self.model, self.rows = model, rows
        self.position = Value("%position", "index")
        self.rounded: dict[Value, tuple[Value, Value]] = {}

    def load(self, variable: Value) -> Value:
        return self.define(f"util.global.load {variable} :", variable.element, variable.shape)

    def weight(self, name: str) -> Value:
        return self.load(self.model.weights[name])

    def require_below(self, value: Value, limit: int, message: str) -> None:
        holds = self.compare("arith.cmpi ult", value, self.constant(limit, "index"))
        self.line(f'cf.assert {holds}, "{message}"')

    def embed(self, tokens: Value) -> Value:
        table = self.weight("embedding")
        scales = self.weight("embedding_scales") if len(table.shape) == 3 else None

        def element(token: Value, _: Value) -> Value:
            row = self.cast("arith.index_cast", token, "index")
            at = [row, *(self.define(f"linalg.index {n} :", "index") for n in range(1, len(table.shape)))]
            factors = []
            for each in filter(None, (table, scales)):
                factors.append(self.fresh(each.element))
                self.line(
                    f"{factors[-1]} = tensor.extract {each}[{listed(at[: len(each.shape)])}] : {each.type}"
                )
            return self.product(*factors)

        rows = self.empty([self.rows, *table.shape[1:]])
        x = self.generic(element, tokens.at("m"), rows.at("m, g, k" if scales else "m, k"))
        return self.merge(x, 1, 2) if scales else x

    def normalize(self, x: Value, gain: str) -> Value:
        rows, width = x.shape
        squares = self.generic(
            lambda x, total: self.apply("arith.addf", total, self.product(x, x)),
            *(x.at("m, k"), self.zeros([rows]).at("m")),
        )

        def inverse_root(total: Value) -> Value:
            mean = self.apply("arith.divf", total, self.constant(width))
            return self.apply("math.rsqrt", self.apply("arith.addf", mean, self.constant(self.model.epsilon)))

        factors = self.map(inverse_root, squares.at("m"))
        return self.map(self.product, x.at("m, k"), factors.at("m"), self.weight(gain).at("k"))

    def round_to_bytes(self, x: Value) -> tuple[Value, Value]:
        """Each group as integers from -127 to 127, and its scale."""
        peaks = self.generic(
            lambda x, peak: self.apply("arith.maxnumf", peak, self.apply("math.absf", x)),
            *(x.at("m, g, k"), self.zeros(x.shape[:2]).at("m, g")),
        )
        scales = self.map(lambda peak: self.product(peak, self.constant(1 / 127)), peaks.at("m, g"))

        def inverse(peak: Value) -> Value:
            return self.apply(
                "arith.divf", self.constant(127), self.apply("arith.maxnumf", peak, self.constant(1e-30))
            )

        def rounded(x: Value, factor: Value) -> Value:
            return self.cast("arith.fptosi", self.apply("math.roundeven", self.product(x, factor)), "i8")

        factors = self.map(inverse, peaks.at("m, g"))
        return self.map(rounded, x.at("m, g, k"), factors.at("m, g"), element="i8"), scales

    def linear(self, x: Value, name: str, residual: Value | None = None) -> Value:
        w = self.weight(name)
        rows, columns = x.shape[0], w.shape[0]
        total = (residual or self.zeros([rows, columns])).at("m, n")
        if len(w.shape) == 2:
            return self.sum_of_products(x.at("m, k"), w.at("n, k"), total)

        scales = self.weight(f"{name}_scales")
        if not self.model.rounds_activations:
            x = self.split(x, 1, *w.shape[1:])
            w = self.map(self.product, w.at("n, g, k"), scales.at("n, g"))
            return self.sum_of_products(x.at("m, g, k"), w.at("n, g, k"), total)

        def multiply_add(x: Value, w: Value, total: Value) -> Value:
            product = self.apply("arith.muli", *(self.cast("arith.extsi", each, "i32") for each in (x, w)))
            return self.apply("arith.addi", total, product)

        if x not in self.rounded:
            self.rounded[x] = self.round_to_bytes(self.split(x, 1, *w.shape[1:]))
        x, x_scales = self.rounded[x]
        sums = self.zeros([rows, columns, w.shape[1]], "i32")
        sums = self.generic(multiply_add, x.at("m, g, k"), w.at("n, g, k"), sums.at("m, n, g"))
        return self.sum_of_products(sums.at("m, n, g"), scales.at("n, g"), x_scales.at("m, g"), total)

    def rotations(self) -> tuple[Value, Value]:
        """RoPE's cosine and sine for each token and pair. The sine is negated for the first of a pair."""

        def angle(frequency: Value, _: Value) -> Value:
            position = self.apply("arith.addi", self.position, self.define("linalg.index 0 :", "index"))
            return self.product(self.cast("arith.index_cast", position, "i32"), frequency)

        angles = self.empty([self.rows, 2, self.model.head_size // 2])
        angles = self.generic(angle, self.weight("frequencies").at("s, i"), angles.at("m, s, i"))
        return tuple(
            self.map(lambda x, op=op: self.apply(op, x), angles.at("m, s, i"))
            for op in ("math.cos", "math.sin")
        )

    def rotate(self, heads: Value, cos: Value, sin: Value) -> Value:
        """Each element of a head's first half turns with its partner in the second."""
        halves = self.split(heads, 2, 2, self.model.head_size // 2)
        turned = self.map(
            lambda x, c, partner, s: self.apply("arith.addf", self.product(x, c), self.product(partner, s)),
            *(halves.at("m, h, s, i"), cos.at("m, s, i"), halves.at("m, h, 1 - s, i"), sin.at("m, s, i")),
        )
        return self.merge(turned, 2, 2)

    def by_head(self, heads: Value) -> Value:
        """Keys or values as a cache holds them."""
        element = self.model.cache_element
        new = self.empty([self.model.kv_heads, self.rows, self.model.head_size], element)
        return self.generic(
            lambda x, _: self.cast("arith.truncf", x, element), heads.at("m, h, f"), new.at("h, m, f")
        )

    def remember(self, new: Value, name: str) -> Value:
        """Append to a cache, and return its filled part."""
        cache = self.model.cache(name)
        updated = self.insert(new, self.load(cache), 1, self.position)
        self.line(f"util.global.store {updated}, {cache} : {cache.type}")
        return self.slice(
            updated, 1, 0, self.apply("arith.addi", self.position, self.constant(self.rows, "index"))
        )

    def attend(self, queries: Value, keys: Value, values: Value) -> Value:
        """A group `g` of query heads shares each head `h` of keys. No token sees a later one."""
        model = self.model
        queries = self.split(queries, 1, model.kv_heads, model.heads // model.kv_heads)
        loops = ["h", "g", "m", "t", "f", "c"]
        indexing = maps(loops, "m, h, g, f", "h, t, f", "h, t, c", "", "m, h, g, c")
        inputs = [queries, keys, values, self.constant(model.head_size**-0.5)]
        head = f"iree_linalg_ext.attention <indexing_maps = [{indexing}]>"
        head += f" ins({typed(inputs)}) outs({typed([self.empty(queries.shape)])})"
        result = self.fresh("f32", queries.shape)
        with self.region(result, head, ["f32"]) as (score,):
            if self.rows > 1:
                query, key = (self.define(f"iree_linalg_ext.index {loops.index(n)} :", "index") for n in "mt")
                is_seen = self.compare("arith.cmpi sle", key, self.apply("arith.addi", self.position, query))
                score = self.apply("arith.select", is_seen, score, self.constant(-inf))
            self.line(f"iree_linalg_ext.yield {typed([score])}")
        return self.merge(result, 1, 3)

    def attention(self, x: Value, layer: int, cos: Value, sin: Value) -> Value:
        heads, kv_heads = self.model.heads, self.model.kv_heads
        qkv = self.linear(self.normalize(x, f"attention_norm{layer}"), f"qkv{layer}")
        qkv = self.split(qkv, 1, heads + 2 * kv_heads, self.model.head_size)
        queries = self.rotate(self.slice(qkv, 1, 0, heads), cos, sin)
        keys = self.by_head(self.rotate(self.slice(qkv, 1, heads, kv_heads), cos, sin))
        values = self.by_head(self.slice(qkv, 1, heads + kv_heads, kv_heads))
        return self.attend(
            queries, self.remember(keys, f"keys{layer}"), self.remember(values, f"values{layer}")
        )

    def feed_forward(self, x: Value, layer: int) -> Value:
        def gated(gate: Value, up: Value) -> Value:
            divisor = self.apply(
                "arith.addf", self.constant(1), self.apply("math.exp", self.apply("arith.negf", gate))
            )
            return self.product(self.apply("arith.divf", gate, divisor), up)

        normalized = self.normalize(x, f"mlp_norm{layer}")
        gate, up = (self.linear(normalized, f"{name}{layer}").at("m, n") for name in ("gate", "up"))
        return self.linear(self.map(gated, gate, up), f"down{layer}", x)

    def logits(self, tokens: Value, last: int | Value) -> Value:
        """Those of the token in row `last`."""
        model = self.model
        self.require_below(
            self.position, model.context - self.rows + 1, "the tokens do not fit in the context"
        )
        x, rotations = self.embed(tokens), self.rotations()
        for layer in range(model.layers):
            mixed = self.attention(x, layer, *rotations)
            if (
                layer == model.layers - 1 and self.rows > 1
            ):  # The other rows have left all that is needed of them.
                x, mixed = self.slice(x, 0, last, 1), self.slice(mixed, 0, last, 1)
            x = self.feed_forward(self.linear(mixed, f"output{layer}", x), layer)
        head = "head" if "head" in model.weights else "embedding"
        return self.merge(self.linear(self.normalize(x, "final_norm"), head), 0, 2)

    def function(self, name: str, arguments: list[Value], result: Value) -> str:
        self.line(f"return {typed([result])}")
        signature = f"@{name}({listed([f'{each}: {each.type}' for each in arguments])}) -> {result.type}"
        return "\n".join([f"func.func {signature} {{", *self.lines, "}"])


def prefill(model: Model, chunk: int) -> str:
    f, tokens, count = Forward(model, chunk), Value("%tokens", "i32", (chunk,)), Value("%count", "index")
    last = f.apply("arith.subi", count, f.constant(1, "index"))
    f.require_below(last, chunk, f"the count must be from 1 to {chunk}")
    return f.function("prefill", [tokens, f.position, count], f.logits(tokens, last))


def decode(model: Model) -> str:
    f, token = Forward(model, 1), Value("%token", "i32", (1,))
    return f.function("decode", [token, f.position], f.logits(token, 0))


def module(model: Model, chunk: int) -> str:
    parts = [
        f'util.global private {weight} = #flow.parameter.named<"{name}"> : {weight.type}'
        for name, weight in model.weights.items()
    ]
    caches = (model.cache(f"{kind}{layer}") for layer in range(model.layers) for kind in ("keys", "values"))
    parts += [f"util.global private mutable {cache} : {cache.type}" for cache in caches]
    return "\n".join([*parts, decode(model), prefill(model, chunk), ""])
