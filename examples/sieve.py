"""Keeps the primes of 2 to 1,000,001 and zeroes the rest, by trial division.

python examples/sieve.py [cpu | cuda | opencl]
"""

import sys
from typing import Any

import numpy as np

import tenweld


@tenweld.elementwise
def sieve(n: Any) -> Any:
    divisor = 2
    while divisor * divisor <= n:
        if n % divisor == 0:
            return 0
        divisor += 1
    return n


def main(device: str = "cpu") -> None:
    kept = tenweld.jit(sieve, device=device)(np.arange(2, 1_000_002, dtype=np.int32))
    print(f"{np.count_nonzero(kept)} primes, the last of which is {kept.max()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
