"""Seeded generators of a float and an integer stream, with random state, control flow and stages."""

import random
import runpy

HEADER = """
from collections import deque
import numpy as np

def stage(pairs):
    held = 0.0
    for n, (x, k) in enumerate(pairs):
        if {condition}:
            yield x - held, k
        held = x
        if k & 7 == 0:
            yield held, k + 1

def generator(xs, ks, *, gain=0.5, bound=3):
    a, b, i, j, at = 0.0, {start}, 0, 1, 0
    window, ring, v = {window}, np.zeros({length}), np.zeros(3)
"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = lambda *options: self.random.choice(options)

    def real(self, depth=2):
        if not depth:
            return self.pick("x", "x", "a", "b", "gain", "0.25", "ring[at]", "ring[k % len(ring)]", "v[1]")
        p, q = self.real(depth - 1), self.real(self.random.randrange(depth))
        choices = [f"({p} + {q})", f"({p} - {q})", f"0.5 * {p}", f"gain * {p}", f"max({p}, {q})", f"abs({p})"]
        return self.pick(*choices, f"({p} if {self.test()} else {q})", f"x * {p}", p)

    def whole(self):
        p, q = (self.pick("i", "j", "k", "bound", "3") for _ in range(2))
        return f"({p} {self.pick('+', '-', '^', '&', '|', '*')} {q}){self.pick(' >> 1', ' // 3', '')}"

    def test(self):
        return self.pick("x > a", "b < 0", "k & 1", "i > j", "k < bound", "x > 0 and i", "not j % 3")

    def word(self):
        return f"yield {self.real(1)}, int({self.whole()})"

    def block(self, depth, count):
        return [line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        def inner():
            return [f"    {line}" for line in self.block(depth - 1, self.pick(1, 2))]

        simple = [
            lambda: [f"{self.pick('a', 'b')} = 0.25 * {self.real()}"],
            lambda: ["a, b = b, a"],
            lambda: [f"{self.pick('i', 'j')} = int({self.whole()}) {self.pick('& 31', '% 10')}"],
            lambda: [f"ring[at] = 0.5 * {self.real(1)}", "at = (at + 1) % len(ring)"],
            lambda: ["window.append(x)", f"b = {self.pick('sum(window) / 4', 'window[0]', 'min(window)')}"],
            lambda: ["v = np.roll(v, 1)", "v[0] = x", "a = v[0] * 0.25 - v[2] * 0.5"],
            lambda: [self.word()],
        ]
        compound = [
            lambda: [f"if {self.test()}:", *inner()],
            lambda: [f"if {self.test()}:", *inner(), "else:", *inner()],
            lambda: [f"if {self.test()}:", "    continue"],
            lambda: ["for _ in range(2):", *inner()],
        ]
        rare = [
            lambda: ["for _ in range(k & 3):", *inner()],
            lambda: ["if k & 3 == 1:", "    x, k = next(it, (0.5, 2))"],
            lambda: ["if i == 9 and k == 5:", "    break"],
        ]
        return self.pick(*simple * 2, *compound * 2 * bool(depth), *rare * (depth > 1))()

    def source(self):
        header = HEADER.format(
            condition=self.pick("n % 3", "x > held", "True"),
            start=self.pick("1.0", "gain"),
            window=self.pick("deque(maxlen=3)", "deque([0.0] * 4, maxlen=4)"),
            length=self.pick(3, 8, 40),
        )
        body = [self.word(), *self.block(2, self.pick(2, 3, 4))]
        body = body[1:] + body[:1] if self.pick(0, 1) else body
        lines = [
            f"it = {self.pick('zip(xs, ks)', 'zip(xs, ks)', 'stage(zip(xs, ks))')}",
            *["yield b, 0"] * self.pick(0, 0, 1),
            "for x, k in it:",
            *(f"    {line}" for line in body),
            *["yield a, i"] * self.pick(0, 0, 1),
        ]
        return header + "".join(f"    {line}\n" for line in lines)


def random_generator(seed, folder):
    path = folder / f"generator_{seed}.py"
    path.write_text(_Writer(seed).source())
    return runpy.run_path(str(path))["generator"]
