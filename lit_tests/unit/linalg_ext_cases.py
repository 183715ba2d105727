"""Random programs of one LinalgExt op each, with inputs that they accept."""

import random

import ml_dtypes
import numpy as np

DTYPES = {
    **{"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16},
    **{"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64},
}


class Case:
    """`form` is static, dynamic, memref or fused; a fused op has elementwise ops before and after it."""

    def __init__(self, kind, seed, form="static", element=None):
        self.random, self.numbers = random.Random(f"{kind} {seed}"), np.random.default_rng(seed)
        self.form, self.element, self.name = form, element, f"{kind}_{seed}"
        self.inputs, self.types, self.elements, self.lines = [], {}, {}, []
        head, ins, outs, body = getattr(self, kind)()
        arguments = ", ".join(f"{name}: {type}" for name, type in self.types.items())
        if form == "fused":
            ins[0] = self.flipped(ins[0])
        op = f"iree_linalg_ext.{head} ins({self.typed(ins)}) outs({self.typed(outs)}) {body}"
        if form == "memref":
            self.text = f"func.func @{self.name}({arguments}) {{\n{op}\nreturn\n}}\n"
            return
        results, types = [f"%r#{n}" for n in range(len(outs))], ", ".join(map(self.types.get, outs))
        self.lines.append(f"%r:{len(outs)} = {op} -> {types}")
        for result, output in zip(results, outs):
            self.types[result], self.elements[result] = self.types[output], self.elements[output]
        if form == "fused":
            results[0] = self.flipped(results[0])
        lines = "\n".join([*self.lines, f"return {self.typed(results)}"])
        self.text = f"func.func @{self.name}({arguments}) -> ({types}) {{\n{lines}\n}}\n"

    def typed(self, names):
        return f"{', '.join(names)} : {', '.join(map(self.types.get, names))}"

    def flipped(self, name):
        new, type, element = f"%t{len(self.lines)}", self.types[name], self.elements[name]
        loops = ", ".join(f"d{n}" for n in range(type.replace("index", "").count("x")))
        same, kinds = (
            f"affine_map<({loops}) -> ({loops})>",
            str(["parallel"] * loops.count("d")).replace("'", '"'),
        )
        flip = "arith.negf %x" if "f" in element else "arith.xori %x, %one"
        self.lines.append(
            f"{new} = linalg.generic {{indexing_maps = [{same}, {same}], iterator_types = {kinds}}} "
            f"ins({name} : {type}) outs({name} : {type}) {{ ^bb0(%x: {element}, %o: {element}):\n"
            f"%one = arith.constant 1 : {'i1' if 'f' in element else element}\n"
            f"%y = {flip} : {element}\nlinalg.yield %y : {element} }} -> {type}"
        )
        self.types[new], self.elements[new] = type, element
        return new

    def argument(self, element, shape, values=None, fixed=0):
        """The last `fixed` sizes are never dynamic."""
        if values is None:
            values = (
                self.numbers.integers(-9, 9, shape) / 4
                if "f" in element
                else self.numbers.integers(-9, 9, shape)
            )
        name = f"%a{len(self.inputs)}"
        self.inputs.append(np.asarray(values > 0 if element == "i1" else values).astype(DTYPES[element]))
        is_dynamic = [self.form == "dynamic" and n < len(shape) - fixed for n in range(len(shape))]
        sizes = "".join("?x" if hidden else f"{size}x" for size, hidden in zip(shape, is_dynamic))
        self.types[name] = f"{'memref' if self.form == 'memref' else 'tensor'}<{sizes}{element}>"
        self.elements[name] = element
        return name

    def pick(self, *options):
        return self.random.choice(options)

    def any_element(self):
        return self.element or self.pick("f32", *DTYPES)

    def shape(self, rank):
        return [self.pick(1, 2, 3, 5, 19) for _ in range(rank)]

    def combiner(self, element):
        """Neither commutative nor associative."""
        update = f"%c = arith.sub{'f' if 'f' in element else 'i'} %p, %q : {element}"
        return f"{{ ^bb0(%p: {element}, %q: {element}):\n{update}\niree_linalg_ext.yield %c : {element} }}"

    def comparator(self, element, *others):
        rest = "".join(f", %p{n}: {other}, %q{n}: {other}" for n, other in enumerate(others))
        test = "cmpf o" if "f" in element else "cmpi s"
        test += self.pick("gt", "lt", *(["ge"] if others else []))
        return (
            f"{{ ^bb0(%p: {element}, %q: {element}{rest}):\n"
            f"%c = arith.{test}, %p, %q : {element}\niree_linalg_ext.yield %c : i1 }}"
        )

    def attention(self):
        element = self.element or self.pick("f32", "f32", "f16", "bf16", "f64")
        sizes = {"b": self.pick(1, 2), "m": self.pick(1, 3, 17, 70), "k": self.pick(1, 7, 40, 67, 130)}
        sizes |= {"f": self.pick(1, 8, 20), "n": self.pick(1, 5, 16), "g": 2, "j": 2, "e": 3}
        extra = self.pick("", "", "g", "j", "e", "gje")
        loops = [*"bmkfn", *extra]
        self.random.shuffle(loops)
        operands = ["bgmef", "bjkef", "bjkn", "", *self.pick([], ["bgmjk"], ["mk"], ["bk"]), "bgmn"]
        operands = [[loop for loop in axes if loop in loops] for axes in operands]
        for axes in operands if self.pick(True, False) else ():
            self.random.shuffle(axes)
        names = [self.argument(element, [sizes[loop] for loop in axes]) for axes in operands[:3]]
        names.append(self.argument(element, [], np.array(0.25)))
        self.types[names[-1]] = element
        for axes in operands[4:-1]:
            shape, kind = [sizes[loop] for loop in axes], self.pick(element, "i1", "i8")
            keeps = self.numbers.random(shape) < self.pick(0.03, 0.7)
            values = np.where(keeps, self.numbers.random(shape), -np.inf) if "f" in kind else keeps
            names.append(self.argument(kind, shape, values))
        output = self.argument(element, [sizes[loop] for loop in operands[-1]])
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in operands)
        distance = f"""%i = iree_linalg_ext.index {loops.index("m")} : index
            %j = iree_linalg_ext.index {loops.index("k")} : index
            %ahead = arith.cmpi sgt, %j, %i : index
            %never = arith.constant 0xFF800000 : f32
            %c = arith.select %ahead, %never, %s : f32
            iree_linalg_ext.yield %c : f32"""
        capped = "%c = math.tanh %s : f32\niree_linalg_ext.yield %c : f32"
        body = self.pick(*["iree_linalg_ext.yield %s : f32"] * 3, capped, distance)
        return f"attention <indexing_maps = [{maps}]>", names, [output], f"{{ ^bb0(%s: f32):\n{body} }}"

    def indexed(self):
        element, depth = self.any_element(), self.pick(1, 1, 2, 3)
        table, batch = self.shape(depth + self.pick(0, 1, 1, 2)), self.shape(self.pick(0, 1, 1, 2))
        axes = self.random.sample(range(depth), depth)
        numbers = np.stack([self.numbers.integers(0, table[axis], batch) for axis in axes], -1)
        keeps = self.numbers.random(batch) < 0.7 if self.pick(True, False, False) else None
        if keeps is not None:
            numbers[~keeps] = -100
        is_bare = bool(depth == 1 and batch and self.pick(True, False))
        numbers = numbers[..., 0] if is_bare else numbers
        picks = [self.argument(self.pick("i32", "i64", "i8", "index"), numbers.shape, numbers, not is_bare)]
        picks += [] if keeps is None else [self.argument(self.pick("i1", "i8"), batch, keeps)]
        return axes, self.argument(element, table), picks, self.argument(element, batch + table[depth:])

    def gather(self):
        axes, table, picks, slices = self.indexed()
        return f"gather dimension_map = {axes}", [table, *picks], [slices], ""

    def scatter(self):
        axes, table, picks, slices = self.indexed()
        head = f"scatter dimension_map = {axes} unique_indices(false)"
        return head, [slices, *picks], [table], self.combiner(self.elements[table])

    def rows(self):
        shape = self.shape(self.pick(1, 2, 2, 3))
        axis = self.random.randrange(len(shape))
        shape[axis] = self.pick(1, 2, 7, 16, 37)
        return self.any_element(), shape, axis

    def scan(self):
        element, shape, axis = self.rows()
        outputs = [self.argument(element, shape), self.argument(element, shape[:axis] + shape[axis + 1 :])]
        head = f"scan dimension({axis}) inclusive({self.pick('true', 'false')})"
        return head, [self.argument(element, shape)], outputs, self.combiner(element)

    def sort(self):
        element, shape, axis = self.rows()
        elements = [element, *self.pick([], ["i32"], ["f16", "i64"])]
        inputs, outputs = ([self.argument(each, shape) for each in elements] for _ in range(2))
        return f"sort dimension({axis}) is_stable(true)", inputs, outputs, self.comparator(*elements)

    def topk(self):
        element, shape, axis = self.rows()
        kept = [*shape[:axis], self.random.randint(1, min(shape[axis], 6)), *shape[axis + 1 :]]
        inputs = [
            self.argument(element, shape),
            *(self.argument("i32", shape) for _ in range(self.pick(0, 1))),
        ]
        outputs = [self.argument(element, kept), self.argument("i32", kept)]
        return f"topk dimension({axis})", inputs, outputs, self.comparator(element)

    def arg_compare(self):
        (element, shape, axis), index, base = self.rows(), self.pick("i32", "i64"), ""
        inputs = [
            self.argument(element, shape),
            *(self.argument(index, shape) for _ in range(self.pick(0, 1))),
        ]
        outputs = [self.argument(each, shape[:axis] + shape[axis + 1 :]) for each in (element, index)]
        if len(inputs) == 1 and self.pick(True, False):
            name = self.argument("index", [])
            self.types[name], base = "index", f"index_base({name} : index) "
        return f"arg_compare dimension({axis})", inputs, outputs, base + self.comparator(element)
