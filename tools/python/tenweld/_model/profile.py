"""What a run that is profiled reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, and the source nodes that were fused into it.

    `flops` counts the arithmetic in products, and `bytes` what is read and written.
    """

    __module__ = "tenweld._model"  # Stored pickles have this name.

    kernel: str
    nodes: tuple[str, ...]
    seconds: float
    flops: int
    bytes: int


@dataclass(frozen=True)
class Profile:
    """What one run did: its launches in order, and the memory for the values between them."""

    __module__ = "tenweld._model"

    launches: tuple[Launch, ...]
    arena_bytes: int
