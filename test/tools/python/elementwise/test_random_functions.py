"""Random functions of scalars, with jumps and variables that may be unset, against Python."""

import os
import random
import runpy

import numpy as np
import pytest

import tenweld

COUNT = int(os.environ.get("TENWELD_RANDOM_FUNCTIONS", "80"))
VARIABLES = ["u", "v", "w"]
RANGES = ["a", "b", "3", "20", "a, b", "0, 4, a - 1"]


def indented(lines):
    return ["    " + line for line in lines]


class Writer:
    """`known` has the variables that some path has set. Sums stay small, so none overflows."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def chance(self, share):
        return self.random.random() < share

    def atom(self, known):
        return self.random.choice(["a", "b", "s", self.random.randint(0, 4), *sorted(known) * 2])

    def test(self, known):
        comparison = self.random.choice(["<", ">", "==", "!="])
        return f"{self.random.choice('abs')} {comparison} {self.atom(known)}"

    def number(self, known):
        x, y = self.atom(known), self.atom(known)
        return self.random.choice([x, f"({x} + {y}) % 7", f"({x} if {self.test(known)} else {y})"])

    def assignment(self, known):
        name, value = self.random.choice(VARIABLES), self.number(known)
        known.add(name)
        return [f"{name} = {value}"]

    def branch(self, known, depth, in_loop):
        before = set(known)
        lines = [f"if {self.test(known)}:", *self.block(known, depth, in_loop)]
        if in_loop and self.chance(0.3):
            lines += indented(["continue"])
        elif self.chance(0.4 if in_loop else 0.2):
            leaves_loop = in_loop and self.chance(0.7)
            lines += indented(["break" if leaves_loop else f"return {self.number(known)}"])
            known &= before
        elif self.chance(0.6):
            lines += ["else:", *self.block(before, depth, in_loop)]
        return lines

    def loop(self, known, depth, in_loop):
        counter = self.random.choice([*VARIABLES, f"i{depth}"])
        known.add(counter)
        lines = [f"for {counter} in range({self.random.choice(RANGES)}):"]
        lines += self.block(known, depth, True)
        if self.chance(0.3):
            test = self.test(known)
            lines += indented([f"if {test}:", *indented([*self.assignment(known), "break"])])
        if self.chance(0.2):
            lines += ["else:", *self.block(known, depth, in_loop)]
        return lines

    def block(self, known, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            if depth and self.chance(0.6):
                lines += (self.loop if self.chance(0.6) else self.branch)(known, depth - 1, in_loop)
            elif self.chance(0.7):
                lines += self.assignment(known)
            else:
                lines += [f"s = (2 * s + {self.number(known)}) % 101"]
        return indented(lines)

    def module(self):
        """`preset` is `function`, but starts with `x` in each variable."""
        known = set()
        body = ["    s = b", *self.block(known, 3, False), f"    return s + {self.number(known)}"]
        presets = indented(f"{name} = x" for name in [*VARIABLES, "i0", "i1", "i2"])
        return "\n".join(["def function(a, b):", *body, "def preset(a, b, x):", *presets, *body])


def outcome(function, *args, failures):
    try:
        return np.asarray(function(*args)).item()
    except failures:
        return None


@pytest.mark.parametrize("seed", range(COUNT))
def test_as_python(seed, tmp_path):
    path = tmp_path / "random_function.py"
    path.write_text(Writer(seed).module())
    names = runpy.run_path(str(path))
    compiled = tenweld.elementwise(names["function"])
    for a, b in np.ndindex(4, 4):
        expected = outcome(names["function"], a, b, failures=(UnboundLocalError, ValueError))
        result = outcome(compiled, np.array([a]), np.array([b]), failures=tenweld.InputError)
        if expected is not None or result is None:
            assert result == expected, (a, b)
        else:
            # A mistake that the result does not depend on need not be found.
            presets = {outcome(names["preset"], a, b, x, failures=ValueError) for x in (0, 3, 50)}
            assert presets <= {result, None}, (a, b)
