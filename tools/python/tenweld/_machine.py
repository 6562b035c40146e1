"""What there is to run models on."""

from dataclasses import dataclass

from tenweld import _native
from tenweld._arguments import to_threads


@dataclass(frozen=True)
class Cpu:
    """The processor. A cache's size is 0 if the system does not tell it."""

    arch: str
    features: tuple[str, ...]
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    # How many threads the process may run at once.
    cores: int


@dataclass(frozen=True)
class Gpu:
    """A device of CUDA or of OpenCL. Some OpenCL devices are processors."""

    # What selects it in `compile`: "cuda:0", "opencl:1".
    device: str
    name: str
    driver: str
    # What its kernels are compiled to: "ptx", "spirv" or "opencl-c".
    language: str
    # For CUDA its compute capability, "sm_90".
    arch: str | None
    # Why models cannot run on it, if they cannot.
    problem: str | None
    compute_units: int
    memory_bytes: int
    max_allocation_bytes: int
    # The threads, and the shared (OpenCL: local) memory, of one group.
    max_group_size: int
    shared_bytes: int
    has_f64: bool


@dataclass(frozen=True)
class MissingApi:
    """Why "cuda" or "opencl" has no device, and what to do about it."""

    api: str
    reason: str
    fix: str


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    gpus: tuple[Gpu, ...]
    missing: tuple[MissingApi, ...]


@dataclass(frozen=True)
class LastRun:
    """Where a run was finished. `fallback` is the GPU's error, if the CPU had to take over."""

    device: str
    fallback: str | None


@dataclass(frozen=True)
class Ceilings:
    """The most that the CPU does: f32 multiply-adds counted as two, and a large copy."""

    flops_per_second: float
    bytes_per_second: float


def info() -> Machine:
    """Describes this machine. It opens the GPUs' drivers, and a missing one is no error."""
    cpu, gpus, missing = _native.describe_machine()
    return Machine(
        Cpu(*cpu), tuple(Gpu(*gpu) for gpu in gpus), tuple(MissingApi(*api) for api in missing)
    )


def last_run() -> LastRun | None:
    """Describes this thread's last successful run of any model, if there was one."""
    device, fallback = _native.last_run()
    return None if device is None else LastRun(device, fallback)


def measure_ceilings(threads: int | None = None) -> Ceilings:
    """Measures the ceilings on `threads` threads, in about a tenth of a second."""
    return Ceilings(*_native.measure_ceilings(to_threads(threads)))
