"""Maps ONNX Runtime's execution providers to Tenweld's devices."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tenweld._errors import ResourceError, UsageError
from tenweld._machine import info
from tenweld._session.options import NO_CPU_FALLBACK, unsupported

CPU, CUDA, TENWELD = "CPUExecutionProvider", "CUDAExecutionProvider", "TenweldExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]

# The options that are read here, and then those that only tune ONNX Runtime.
_KNOWN_OPTIONS = {
    CPU: {"arena_extend_strategy", "use_arena"},
    TENWELD: {"device", "precision"},
    CUDA: {"device_id", "use_tf32", "user_compute_stream"}
    | {
        "arena_extend_strategy",
        "cudnn_conv1d_pad_to_nc1d",
        "cudnn_conv_algo_search",
        "cudnn_conv_use_max_workspace",
        "do_copy_in_default_stream",
        "enable_cuda_graph",
        "enable_skip_layer_norm_strict_mode",
        "fuse_conv_bias",
        "gpu_mem_limit",
        "has_user_compute_stream",
        "prefer_nhwc",
        "sdpa_kernel",
        "tunable_op_enable",
        "tunable_op_max_tuning_duration_ms",
        "tunable_op_tuning_enable",
        "use_ep_level_unified_stream",
    },
}


@dataclass(frozen=True)
class Placement:
    """The provider that a session has, and what it means to `compile`."""

    provider: str
    options: dict[str, str]
    device: str = "cpu"
    precision: str | None = None


def get_available_providers() -> list[str]:
    """The providers that a session can have here. It opens the GPUs' drivers."""
    return [CUDA, CPU, TENWELD] if _has_cuda() else [CPU, TENWELD]


def get_device() -> str:
    """Gives "GPU" if there is a CUDA device to run on, and otherwise "CPU"."""
    return "GPU" if _has_cuda() else "CPU"


def choose_provider(
    providers: Providers | None, provider_options: ProviderOptions | None, may_use_cpu: bool
) -> Placement:
    """The first provider that is available, or else the CPU, as in ONNX Runtime."""
    placement = Placement(CPU, {})
    for name, options in _to_pairs(providers, provider_options):
        if name in _KNOWN_OPTIONS and (name != CUDA or _has_cuda()):
            placement = _place(name, options)
            break
        reason = "there is no usable CUDA device" if name == CUDA else "Tenweld does not have it"
        warnings.warn(f"the provider {name} is skipped, since {reason}", stacklevel=4)
    if placement.device in ("cpu", "auto") and not may_use_cpu:
        raise ResourceError(f'the session would use the CPU, which "{NO_CPU_FALLBACK}" forbids')
    return placement


def _has_cuda() -> bool:
    return any(gpu.device.startswith("cuda") and not gpu.problem for gpu in info().gpus)


def _to_pairs(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> list[tuple[str, dict[str, str]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence | None):
        raise UsageError(f'providers must be a list, such as ["{CPU}"], not {providers!r}')
    entries: list[Any] = list(providers or [])
    if provider_options:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(entries):
            raise UsageError("provider_options must be a list with a dict for each provider")
        entries = list(zip(entries, provider_options, strict=True))
    pairs = []
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as options):
                pairs.append((name, {str(key): str(value) for key, value in options.items()}))
            case _:
                raise UsageError(f"a provider is a name, or a name and a dict, not {entry!r}")
    return pairs


def _place(name: str, options: dict[str, str]) -> Placement:
    for key in options:
        if key not in _KNOWN_OPTIONS[name]:
            raise unsupported(f'the option "{key}" of {name}')
    if name != CUDA:
        return Placement(name, options, options.get("device", "cpu"), options.get("precision"))
    # Both of these handles are CUDA's default stream, which sessions use.
    if options.get("user_compute_stream", "0") not in ("0", "1"):
        raise unsupported("user_compute_stream", "use session.model.enqueue(inputs, stream=...)")
    options = {"device_id": "0"} | options
    precision = "tf32" if options.get("use_tf32") in ("1", "True") else None
    return Placement(name, options, f"cuda:{options['device_id']}", precision)
