"""The options of a session and of a run. Each is honoured, refused, or cannot change a result."""

import enum
import fnmatch
from dataclasses import dataclass, field
from typing import Any

from tenweld._arguments import to_integer, to_text
from tenweld._errors import UsageError
from tenweld._session.header import Header

NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"

# Entries that ask for what Tenweld does not do, each with the value that asks for nothing.
REFUSED_ENTRIES = {
    "ep.context_enable": "0",
    "session.collect_node_memory_stats_to_file": "",
    "session.compile_only": "0",
    "session.enable_moe_expert_counting": "0",
    "session.enable_moe_expert_statistics": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.model_external_initializers_file_folder_path": "",
    "session.record_ep_graph_assignment_info": "0",
    "session.set_denormal_as_zero": "0",
}
# Entries that tune ONNX Runtime's threads, memory and rewrites, or that allow it to approximate.
_TUNING_ENTRIES = (
    "mlas.*",
    "optimization.*",
    "session.*_op.*spin*",
    "session.*qdq*",
    "session.disable_aot_function_inlining",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.graph_optimizations_loop_level",
    "session.intra_op_thread_affinities",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.x64quantprecision",
)
_TUNING_RUN_ENTRIES = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.enable_memory_arena_shrinkage",
)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """ONNX Runtime's `SessionOptions`. docs/onnxruntime.md says what becomes of each."""

    intra_op_num_threads: int = 0

    # A session refuses these unless they have their defaults.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These cannot change a result.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        key, value = to_text("a key", key), to_text(f'the value of "{key}"', value)
        is_tuning = any(fnmatch.fnmatchcase(key, pattern) for pattern in _TUNING_ENTRIES)
        if not (is_tuning or key == NO_CPU_FALLBACK or REFUSED_ENTRIES.get(key) == value):
            raise unsupported(f'the session entry "{key}" = "{value}"')
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[to_text("a dimension's name", name)] = _to_size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        key = to_text("a denotation", denotation).lower()
        self._sizes_by_denotation[key] = _to_size(denotation, size)

    def add_initializer(self, name: str, value: object) -> None:
        raise unsupported("add_initializer", "put the tensor into the model")

    def add_external_initializers(self, names: object, values: object) -> None:
        raise unsupported("add_external_initializers", "save the data beside the model")

    def add_external_initializers_from_files_in_memory(self, *files: object) -> None:
        raise unsupported("external data in memory", "save the data beside the model")

    def register_custom_ops_library(self, path: str) -> None:
        raise unsupported("a library of custom operators")


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """ONNX Runtime's `RunOptions`. Setting `terminate` cancels the runs that were given it."""

    terminate: bool = False

    # These cannot change a result.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        if key not in _TUNING_RUN_ENTRIES:
            raise unsupported(f'the run entry "{key}"')
        self._entries[key] = to_text(f'the value of "{key}"', value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        raise unsupported("a LoRA adapter", "pass its tensors as inputs")


@dataclass(frozen=True)
class Settings:
    """All that a session's options mean to Tenweld."""

    threads: int | None
    # For `compile`.
    dims: dict[str, int]
    may_use_cpu: bool


def unsupported(what: str, advice: str = "") -> UsageError:
    return UsageError(f"{what} is not supported by Tenweld{advice and '; '}{advice}")


def read_attributes(options: Any) -> int | None:
    """Checks the attributes of our options or of ONNX Runtime's, and returns the thread count."""
    if options.enable_profiling:
        raise unsupported("enable_profiling", "use session.model.profile(inputs)")
    if options.optimized_model_filepath:
        raise unsupported("optimized_model_filepath", "use session.model.save(path)")
    # As in ONNX Runtime, anything below 1 is the default.
    return max(to_integer("intra_op_num_threads", options.intra_op_num_threads), 0) or None


def read_options(options: SessionOptions, header: Header) -> Settings:
    sizes = {}
    for port in header.inputs:
        for index, axis in enumerate(port.axes or ()):
            size = options._sizes_by_denotation.get(axis.denotation.lower())
            if isinstance(axis.size, str):
                size = options._sizes_by_name.get(axis.size, size)
            if size is not None:
                sizes[port.name, index] = size
    may_use_cpu = options._entries.get(NO_CPU_FALLBACK) != "1"
    return Settings(read_attributes(options), to_dims(sizes, header), may_use_cpu)


def to_dims(sizes: dict[tuple[str, int], int], header: Header) -> dict[str, int]:
    """From the sizes that are asked of some inputs' axes to those of named dimensions."""
    axes = {port.name: port.axes or () for port in header.inputs}
    dims: dict[str, int] = {}
    for (name, index), size in sizes.items():
        fixed = axes[name][index].size
        if not isinstance(fixed, int):
            fixed = dims.setdefault(fixed or f"{name}_dim{index}", size)
        if fixed != size:
            raise UsageError(
                f'axis {index} of input "{name}" has the size {fixed}, '
                f"and cannot be overridden with {size}"
            )
    return dims


def _to_size(name: str, size: int) -> int:
    return to_integer(f'the size of "{name}"', size, lowest=0)


class MissingEntryError(UsageError, RuntimeError):
    """Code that is written for ONNX Runtime catches `RuntimeError` to find an entry missing."""


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise MissingEntryError(f'the options have no entry "{key}"')
    return entries[key]
