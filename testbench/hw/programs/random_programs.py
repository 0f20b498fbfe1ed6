"""Random NumPy programs, as source text, and arguments for them.

Their results are fixed to the bit: floats are summed only where the sum is exact, and zeros lose their sign
after a minimum or maximum.
"""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

FLOATS, INTEGERS = ("float64", "float32"), ("int64", "int32", "uint8")


class Length(NamedTuple):
    """`max(base - less, 0)`. The base is n, m, a small constant, or the index of a loop."""

    base: str
    less: int = 0


class Variable(NamedTuple):
    name: str
    dtype: str
    shape: tuple[Length, ...]


N, M = Length("n"), Length("m")
ARGUMENTS = [
    Variable("a", "float64", (N,)),
    Variable("b", "float64", (N,)),
    Variable("c", "float32", (M,)),
    Variable("p", "int64", (N,)),
    Variable("q", "int32", (M,)),
    Variable("u", "uint8", (N,)),
    Variable("A", "float64", (N, M)),
    Variable("S", "float64", (N, N)),
    Variable("K", "int64", (N, M)),
]
CASTS = ["abcpquASK", "abcpquASK", "a", "abp", "aS", "pK", "aAp"]
"""The arguments that one program uses. The fewer they are, the more its accesses collide."""
SLICES = {0: [":", ":", ":", "::-1"], 1: ["1:", ":-1", ":0:-1"], 2: ["1:-1", "2:", ":-2"]}


def arguments(seed, n, m, *, ragged=False):
    """`at` has m indices into n elements. If `ragged`, some are out of range, or `b` is too long."""
    rng = np.random.default_rng(seed)
    arrays = []
    for name, dtype, shape in ARGUMENTS:
        lengths = [{"n": n, "m": m}[length.base] + (ragged and name == "b" and seed % 2) for length in shape]
        if dtype in FLOATS:
            arrays.append(rng.normal(0, 2, lengths).astype(dtype))
        else:
            large = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, lengths, dtype)
            arrays.append(
                np.where(rng.random(lengths) < 0.2, large, rng.integers(-9, 10, lengths).astype(dtype))
            )
    reach = max(n + 2 * ragged, 1)
    return [*arrays, rng.integers(-reach, reach, m), int(rng.integers(0, 4)), np.float64(rng.normal())]


def program(random, statements=8):
    """The source of a function `f`."""
    writer = _Writer(random)
    writer.block(random.randint(1, statements))
    made = [variable.name for variable in writer.variables if variable not in ARGUMENTS]
    results = [name for name in made[:-1] if writer.chance(0.3)] + made[-1:]
    names = ", ".join(variable.name for variable in ARGUMENTS)
    head = [f"def f({names}, at, k, s):", "    n, m = A.shape"]
    return "\n".join([*head, *writer.lines, f"    return {', '.join(results)},", ""])


class _Writer:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.lines, self.depth, self.serial = [], 1, 0
        names = self.pick(CASTS)
        self.variables = [Variable("s", "float64", ()), *(x for x in ARGUMENTS if x.name in names)]
        self.indices = {}  # of the loops around: the length that each runs within, and its margin
        self.loops = 0

    def chance(self, share):
        return self.random.randrange(100) >= 100 * (1 - share)

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def define(self, dtype, shape, text):
        self.variables.append(Variable(self.fresh("t"), dtype, shape))
        self.line(f"{self.variables[-1].name} = {text}")

    def recent(self, choices):
        """Prefers the later ones, so that statements feed each other."""
        return self.pick(choices[-2:] if self.chance(0.5) else choices)

    def dtype(self):
        return self.recent(self.variables).dtype if self.chance(0.7) else self.pick(self.variables).dtype

    def shape(self):
        shapes = [variable.shape for variable in self.variables if variable.shape]
        if self.chance(0.1):
            return (Length(self.pick("23")),)
        return tuple(self.shortened(length) for length in self.recent(shapes))

    def shortened(self, length):
        inside = [index for index, (base, _) in self.indices.items() if Length(base) == length]
        if inside and self.chance(0.2):
            return Length(self.pick(inside))
        return length._replace(less=self.pick([1, 2])) if length in (N, M) and self.chance(0.3) else length

    def size(self, shape):
        return (
            "(" + "".join(f"max({base} - {less}, 0), " if less else f"{base}, " for base, less in shape) + ")"
        )

    # Views

    def index(self, length):
        inside = [(index, margin) for index, (base, margin) in self.indices.items() if base == length.base]
        if not inside or self.chance(0.1):
            return self.pick(["0", "-1", "0", "1", "k", *self.indices])
        index, margin = self.pick(inside)
        near = [f"{index} {sign} {step}" for step in range(1, margin + 1) for sign in "--+"]
        far = [f"{index} - 1", f"-1 - {index}", f"{index} // 2", f"at[{index} % m] % {length.base}"]
        return self.pick(far if self.chance(0.15) else [index, index, *near])

    def slice(self, own, wanted):
        if own.base == wanted.base and wanted.less >= own.less:
            return self.pick(SLICES[wanted.less - own.less])
        if wanted.base in self.indices and own == Length(self.indices[wanted.base][0]):
            return f":{wanted.base}"
        return None

    def view(self, variable, shape):
        """A view or an element of the variable with that shape, or None."""
        name, own = variable.name, variable.shape
        if len(own) == 2 and self.chance(0.3):
            name, own = f"{name}.T", own[::-1]
        if len(shape) > len(own):
            return None
        kept = range(len(own)) if len(shape) == len(own) else [self.random.randrange(len(own))][: len(shape)]
        wanted = dict(zip(kept, shape, strict=True))
        parts = [self.slice(x, wanted[at]) if at in wanted else self.index(x) for at, x in enumerate(own)]
        if None in parts:
            return None
        return name if set(parts) <= {":"} else f"{name}[{', '.join(parts)}]"

    def existing(self, dtype, shape):
        views = [self.view(variable, shape) for variable in self.variables if variable.dtype == dtype]
        views = [view for view in views if view]
        return self.recent(views) if views else None

    def target(self, *, is_element):
        """The text, dtype and shape of something to assign to."""
        variable = self.recent([variable for variable in self.variables if variable.shape])
        shape = () if is_element else tuple(map(self.shortened, variable.shape))
        shape = (self.pick(shape),) if len(shape) == 2 and self.chance(0.3) else shape
        text = self.view(variable, shape)
        if text is None:
            text, shape = variable.name, variable.shape
        if self.chance(0.5):  # so that the value often reads it
            self.variables.append(variable)
        return text, variable.dtype, shape

    # Expressions

    def leaf(self, dtype, shape):
        for other in [dtype] * self.chance(0.9) + [self.pick(INTEGERS)]:
            if view := self.existing(other, shape):
                return view if other == dtype else f"{view}.astype(np.{dtype})"
        if len(shape) == 1 and shape[0].base.isdigit():
            return f"np.array([{', '.join(self.value(dtype, (), 0) for _ in range(int(shape[0].base)))}])"
        if len(shape) == 1 and self.chance(0.5):
            return f"np.arange({self.size(shape)}[0]).astype(np.{dtype})"
        return f"np.full({self.size(shape)}, 3, np.{dtype})" if shape else f"np.{dtype}(3)"

    def operand(self, dtype, shape, depth):
        """Something that broadcasts to the shape."""
        if self.chance(0.2):
            counters = list(self.indices) if dtype.endswith("64") else []
            return self.pick([*counters, *(["0.5", "3.0", "-1.25"] if dtype in FLOATS else ["1", "3", "77"])])
        if shape and self.chance(0.15):
            return self.value(dtype, (), depth)
        if len(shape) == 2 and self.chance(0.3):
            at = self.random.randrange(2)
            return f"{self.value(dtype, shape[at : at + 1], depth)}{['[:, None]', ''][at]}"
        return self.value(dtype, shape, depth)

    def condition(self, shape, depth):
        dtype = self.dtype()
        left, right = self.value(dtype, shape, depth), self.operand(dtype, shape, 0)
        test = f"({left} {self.pick(['<', '>', '>=', '!='])} {right})"
        return f"({test} {self.pick('&|')} {self.condition(shape, 0)})" if self.chance(0.15) else test

    def operator(self, dtype):
        return self.pick(
            ["+", "-", "*", "+", "/"] if dtype in FLOATS else ["+", "-", "*", "^", "&", "//", "%"]
        )

    def value(self, dtype, shape, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(dtype, shape)
        forms = [self.binary] * 8 + [self.unary, self.choice, self.choice, self.reduced, self.product]
        forms += [self.rearranged, self.gathered] if shape else []
        return self.pick(forms)(dtype, shape, depth - 1)

    def binary(self, dtype, shape, depth):
        operands = [self.value(dtype, shape, depth), self.operand(dtype, shape, depth)]
        return "(" + f" {self.operator(dtype)} ".join(operands[:: self.pick([1, -1])]) + ")"

    def unary(self, dtype, shape, depth):
        forms = ["np.sqrt(abs({}))", "(-{})", "np.floor({})"] if dtype in FLOATS else ["(~{})", "({} >> 2)"]
        return self.pick(forms).format(self.value(dtype, shape, depth))

    def choice(self, dtype, shape, depth):
        x, y = self.value(dtype, shape, depth), self.value(dtype, shape, depth - 1)
        if self.chance(0.4):
            return f"(np.{self.pick(['minimum', 'maximum'])}({x}, {y}) + 0)"
        test = self.condition(shape, depth - 1)
        return f"np.where({test}, {x}, {y})" if shape else f"({x} if {test} else {y})"

    def exact(self, dtype, shape, depth):
        """Numbers whose sums and products do not round."""
        if dtype in INTEGERS:
            return self.value(dtype, shape, depth)
        return f"({self.value(self.pick(INTEGERS), shape, depth)} % 8 + 1).astype(np.{dtype})"

    def reduced(self, dtype, shape, depth):
        if len(shape) == 2:
            return self.binary(dtype, shape, depth)
        at = self.random.randint(0, len(shape))
        whole = (*shape[:at], self.pick(self.shape()), *shape[at:]) if shape else self.shape()
        axis = f"axis={at}" if shape else ""
        if self.chance(0.25):
            return f"({self.value(dtype, whole, depth)}.{self.pick(['min', 'max'])}({axis}) + 0)"
        if self.chance(0.15):
            return f"{self.value(self.pick(INTEGERS), whole, depth)}.argmax({axis}).astype(np.{dtype})"
        if not shape and self.chance(0.3):
            return f"{self.exact(dtype, whole, depth)}[{self.condition(whole, 0)}].sum().astype(np.{dtype})"
        return f"{self.exact(dtype, whole, depth)}.sum({axis}).astype(np.{dtype})"

    def product(self, dtype, shape, depth):
        inner, at = self.pick(self.shape()), self.random.randint(0, 1) if len(shape) == 1 else 1
        left, right = (*shape[:at], inner), (inner, *shape[at:])
        return f"({self.exact(dtype, left, depth)} @ {self.exact(dtype, right, depth)})"

    def rearranged(self, dtype, shape, depth):
        forms = ["{}.copy()", "{}[::-1]", f"np.roll({{}}, {self.pick(['1', '-1', 'k'])}, axis=0)"]
        forms += [f"np.cumsum({{}}, axis=-1).astype(np.{dtype})"] * (dtype in INTEGERS)
        forms += [f"{{}}.ravel()[::-1].reshape({self.size(shape)})", "np.triu({})"] * (len(shape) == 2)
        if shape[0] in (Length("n", 1), Length("m", 1)) and self.chance(0.6):
            return f"np.diff({self.value(dtype, (Length(shape[0].base), *shape[1:]), depth)}, axis=0)"
        if self.chance(0.25):
            x, y = self.value(dtype, shape, depth), self.value(dtype, shape, depth)
            return f"np.concatenate([{x}[:k], {y}[k:]])"
        return self.pick(forms).format(self.value(dtype, shape, depth))

    def gathered(self, dtype, shape, depth):
        source = self.value(dtype, (N, *shape[1:]), depth)
        return f"{source}[{self.positions(shape[:1])}]"

    def positions(self, shape):
        """Indices into n elements."""
        part = self.slice(M, shape[0])
        return f"at[{part}]" if part else f"{self.value('int64', shape, 0)} % n"

    # Statements

    def block(self, count):
        for _ in range(count):
            forms = [self.new, self.new, self.assign, self.assign, self.rebind, self.alias, self.element]
            forms += [self.scalar, self.masked, self.scatter, self.swap, self.out]
            forms += [self.element] * 12 + [self.scalar] * 4 if self.indices else []
            forms += [self.counted] * 4 + [self.steps, self.branch, self.branch] if self.depth < 4 else []
            forms += [self.leave] if self.loops else []
            self.pick(forms)()

    @contextmanager
    def suite(self, head):
        known = len(self.variables)
        self.line(head)
        self.depth += 1
        yield
        self.block(self.random.randint(1, 3))
        self.depth -= 1
        del self.variables[known:]

    def new(self):
        dtype, shape = self.dtype(), self.shape()
        self.define(dtype, shape, self.binary(dtype, shape, self.random.randint(0, 2)))

    def alias(self):
        text, dtype, shape = self.target(is_element=False)
        self.define(dtype, shape, self.pick([text, text, f"{text}.copy()", f"np.zeros_like({text})"]))

    def rebind(self):
        name, dtype, shape = self.recent(self.variables)
        self.line(f"{name} = {self.value(dtype, shape, self.random.randint(0, 2))}")

    def swap(self):
        one = self.recent(self.variables)
        other = self.pick([variable for variable in self.variables if variable[1:] == one[1:]])
        self.line(f"{one.name}, {other.name} = {other.name}, {self.value(one.dtype, one.shape, 1)}")

    def update(self, text, dtype, value):
        self.line(f"{text} {self.operator(dtype) if self.chance(0.4) else ''}= {value}")

    def assign(self):
        text, dtype, shape = self.target(is_element=False)
        self.update(f"{text}[...]" if text[-1] != "]" else text, dtype, self.operand(dtype, shape, 2))

    def out(self):
        text, dtype, shape = self.target(is_element=False)
        where = f", where={self.condition(shape, 0)}" if self.chance(0.3) else ""
        self.line(
            f"np.add({self.value(dtype, shape, 1)}, {self.operand(dtype, shape, 0)}, out={text}{where})"
        )

    def element(self):
        text, dtype, _ = self.target(is_element=True)
        self.update(text, dtype, self.value(dtype, (), self.random.randint(0, 2)))

    def scalar(self):
        name, dtype, _ = self.pick([variable for variable in self.variables if not variable.shape])
        if self.chance(0.5):
            self.update(name, dtype, self.value(dtype, (), 2))
        else:
            dtype = self.dtype()
            self.define(dtype, (), self.value(dtype, (), 2))

    def masked(self):
        text, dtype, shape = self.target(is_element=False)
        mask = self.fresh("mask")
        self.line(f"{mask} = {self.condition(shape, 1)}")
        both = f"{text}[{mask}] {self.operator(dtype)} {self.leaf(dtype, shape)}[{mask}]"
        self.update(f"{text}[{mask}]", dtype, self.pick([both, self.leaf(dtype, ())]))

    def scatter(self):
        name, dtype, _ = self.pick([variable for variable in self.variables if variable.shape == (N,)])
        shape = (self.pick(self.shape()),)
        positions, value = self.positions(shape), f"({self.value(dtype, shape, 1)} + 1)"
        if self.chance(0.4):
            self.line(f"np.add.at({name}, {positions}, {value})")
        else:
            self.update(f"{name}[{positions}]", dtype, value)

    def counted(self):
        index, base, margin = self.fresh("i"), self.pick("nnm"), self.pick([0, 0, 1, 2])
        ranges = [f"{margin}, {base} - {margin}"] * 3 + [f"{base} - {margin + 1}, {margin - 1}, -1"]
        ranges += [f"{margin}, {base} - {margin}, 2", f"{margin}, min(3, {base})"]
        ranges += [f"{outer} + 1, {base}" for outer in self.indices]
        self.loops += 1
        with self.suite(f"for {index} in range({self.pick(ranges)}):"):
            self.indices[index] = (base, margin)
        self.loops -= 1
        del self.indices[index]

    def steps(self):
        self.loops += 1
        if self.chance(0.7):
            with self.suite(f"for _ in range({self.pick(['k', 'k', '3', '1'])}):"):
                pass
        else:
            counter = self.fresh("turns")
            self.line(f"{counter} = 0")
            with self.suite(f"while {counter} < 3 and {self.condition((), 0)}:"):
                self.line(f"{counter} += 1")
        self.loops -= 1

    def test(self):
        tests = [f"{index} {self.pick(['> 0', '< k', '% 2', '+ 1 < n'])}" for index in self.indices]
        return self.pick([self.condition((), 1), "k > 1", *tests])

    def branch(self):
        with self.suite(f"if {self.test()}:"):
            pass
        if self.chance(0.4):
            with self.suite("else:"):
                pass

    def leave(self):
        self.line(f"if {self.test()}:")
        self.line(f"    {self.pick(['break', 'continue'])}")
