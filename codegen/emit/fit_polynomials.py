"""Derives the numbers of the math library, and prints them as MathTables.h.

    python fit_polynomials.py | clang-format-22 --assume-filename=MathTables.h > MathTables.h

Each polynomial minimises the largest relative error of the function that it is part of.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

Real = Any
Function = Callable[[Real], Real]

mp.prec = 300
GRID_POINTS = 1000
MAX_EXCHANGES = 60
# A power of two. A lower root needs more terms, and a higher one more squarings and roundings.
ERF_ROOT = 4
# Covers the exponents of f64, and the window of six words that the reduction reads.
TURN_WORDS = 40
TURN_LEADING_ZERO_WORDS = 2


@dataclass
class Problem:
    """Find the polynomial p that minimises |weight * (p - target)| between low and high."""

    target: Function
    weight: Function
    low: Real
    high: Real


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` peaks of the error with alternating signs, the highest included."""
    runs = groupby(range(len(errors)), key=lambda i: bool(errors[i] > 0))
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def horner(coefficients: list[Real], x: Real) -> Real:
    total = mp.zero
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def remez(problem: Problem, terms: int) -> tuple[list[Real], Real]:
    """Remez's exchange on a grid. Gives the coefficients from the constant up, and the error."""
    middle, radius = (problem.low + problem.high) / 2, (problem.high - problem.low) / 2
    grid = [middle - radius * mp.cospi((i + mp.mpf(0.5)) / GRID_POINTS) for i in range(GRID_POINTS)]
    samples = [(x, problem.target(x), abs(problem.weight(x))) for x in grid]
    reference = [GRID_POINTS * (2 * i + 1) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        points = [samples[i] for i in reference]
        rows = [
            [x**power for power in range(terms)] + [(-1) ** row / weight]
            for row, (x, _, weight) in enumerate(points)
        ]
        *coefficients, level = mp.lu_solve(rows, [target for _, target, _ in points])
        errors = [weight * (horner(coefficients, x) - target) for x, target, weight in samples]
        previous, reference = reference, alternating_peaks(errors, terms + 1)
        if reference == previous:
            return coefficients, abs(level)
    raise ArithmeticError("the exchange does not settle")


# A little over ln 2 / 2 and pi / 4, since the nearest multiple is found with rounding errors.
EXP_RADIUS = mp.ln2 / 2 * 1.001
TRIG_RADIUS = mp.pi / 4 * 1.001
ATAN_RADIUS = mp.tan(mp.pi / 8) * 1.001
ATANH_RADIUS = (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)


def of_square(target: Function, weight: Function, radius: Real) -> Problem:
    """For a polynomial in x * x."""
    return Problem(lambda z: target(mp.sqrt(z)), lambda z: weight(mp.sqrt(z)), 0, radius**2)


EXP = Problem(lambda r: mp.expm1(r) / r, lambda r: r / mp.exp(r), -EXP_RADIUS, EXP_RADIUS)
EXPM1 = Problem(
    lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -EXP_RADIUS, EXP_RADIUS
)
LOG = of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3, lambda s: s**2 / 2, ATANH_RADIUS)
LONG_LOG = of_square(
    lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5, lambda s: s**4 / 2, ATANH_RADIUS
)
SIN = of_square(lambda r: (mp.sin(r) - r) / r**3, lambda r: r**3 / mp.sin(r), TRIG_RADIUS)
COS = of_square(lambda r: (mp.cos(r) - 1) / r**2, lambda r: r**2 / mp.cos(r), TRIG_RADIUS)
ATAN = of_square(lambda r: (mp.atan(r) - r) / r**3, lambda r: r**3 / mp.atan(r), ATAN_RADIUS)


def erf_problem(limit: float, bits: int) -> Problem:
    n = ERF_ROOT

    def weight(x: Real) -> Real:
        # The floor keeps the error of the root small beside the root, so that it stays linear.
        return x * (mp.erfc(x) + mp.ldexp(1, -bits)) / mp.root(mp.erfc(x), n) / mp.erf(x)

    return Problem(lambda x: n * (1 - mp.root(mp.erfc(x), n)) / x - 1, weight, 0, mp.mpf(limit))


def coarse_erf_weight(x: Real) -> Real:
    """The error is relative to erf x and, down to f32's rounding, to the 1 - erf x in a GELU."""
    return x * mp.erfc(x) * mp.ln2 / (mp.erf(x) * (mp.erfc(x) + mp.ldexp(1, -10)))


COARSE_ERF = Problem(lambda x: mp.log(mp.erfc(x), 2) / x, coarse_erf_weight, 0, mp.mpf(4))


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def split(value: Real, widths: list[int]) -> list[Real]:
    """Parts of these numbers of bits, whose sum is nearest to `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    return parts


def print_array(name: str, values: list[Real], comment: str) -> None:
    literals = ", ".join(float(value).hex() for value in values)
    print(f"/// {comment}\ninline constexpr std::array {name}{{{literals}}};")


def print_fit(name: str, formula: str, problem: Problem, terms: int, bits: int) -> None:
    coefficients, error = remez(problem, terms)
    comment = f"{formula}, with a relative error of {float(error):.1e}."
    print_array(name, [rounded(coefficient, bits) for coefficient in coefficients], comment)


def print_type(
    name: str, bits: int, exponent_bits: int, terms: dict[str, int], limit: float
) -> None:
    print(f"\nnamespace {name} {{")
    ln2 = split(mp.ln2, [bits - exponent_bits, bits])
    print_array("ln2", ln2, "ln 2 as a sum. The first part times an exponent is exact.")
    print("/// erf rounds to 1 from here on.")
    print(f"inline constexpr double erfLimit = {limit};")
    for function, formula, problem in [
        ("erf", "erf x = 1 - (1 - (x + x p(x)) / n)^n", erf_problem(limit, bits)),
        ("exp", "exp r = 1 + r p(r)", EXP),
        ("expm1", "exp r - 1 = r + r^2 p(r)", EXPM1),
        ("log", "2 atanh s = 2 s + s^3 p(s^2)", LOG),
        ("sin", "sin r = r + r^3 p(r^2)", SIN),
        ("cos", "cos r = 1 + r^2 p(r^2)", COS),
        ("atan", "atan r = r + r^3 p(r^2)", ATAN),
    ]:
        print_fit(function, formula, problem, terms[function], bits)
    print(f"}} // namespace {name}")


def print_turns() -> None:
    with mp.workprec(32 * TURN_WORDS + 64):
        digits = int(mp.ldexp(1 / (2 * mp.pi), 32 * (TURN_WORDS - TURN_LEADING_ZERO_WORDS)))
    words = ", ".join(f"{digits >> 32 * i & 0xFFFFFFFF:#010x}" for i in reversed(range(TURN_WORDS)))
    print(
        "/// The binary digits of 1 / (2 pi), highest first, of which this many precede the point."
    )
    print(f"inline constexpr int turnIntegerBits = {32 * TURN_LEADING_ZERO_WORDS};")
    print(f"inline constexpr std::array<uint32_t, {TURN_WORDS}> turnsPerRadian{{{words}}};")


def main() -> None:
    print("// Written by fit_polynomials.py. Coefficients go from the constant term up.\n")
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n")
    print("// NOLINTBEGIN(modernize-use-std-numbers): these only lie near such constants.")
    print("namespace tw::emit::tables {\n")
    print(f"/// The n of `erf`.\ninline constexpr int erfRoot = {ERF_ROOT};")
    f32_terms = {"erf": 10, "exp": 5, "expm1": 5, "log": 3, "sin": 3, "cos": 4, "atan": 4}
    f64_terms = {"erf": 28, "exp": 11, "expm1": 10, "log": 7, "sin": 6, "cos": 7, "atan": 11}
    print_type("f32", 24, 8, f32_terms, limit=4.0)
    print_type("f64", 53, 11, f64_terms, limit=6.0)
    print()
    print_fit("longLog", "2 atanh s = 2 s + 2/3 s^3 + s^5 p(s^2)", LONG_LOG, 8, 53)
    coarse, error = remez(COARSE_ERF, 5)
    comment = f"erf x = 1 - 2^(x p(x)) from 0 up, with a relative error of {float(error):.1e}."
    print_array("coarseErf", [rounded(each, 24) for each in coarse], comment)
    print_array("twoThirds", split(mp.mpf(2) / 3, [53, 53]), "2/3 as a sum.")
    half_pi = split(mp.pi / 2, [33, 33, 33, 53])
    print_array("halfPi", half_pi, "pi / 2 as a sum. All but the last part have 33 bits.")
    print_turns()
    print("\n} // namespace tw::emit::tables\n// NOLINTEND(modernize-use-std-numbers)")


if __name__ == "__main__":
    main()
