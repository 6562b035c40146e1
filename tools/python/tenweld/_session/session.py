"""`InferenceSession`: a compiled model behind ONNX Runtime's interface."""

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tenweld._arguments import to_dict, to_integer
from tenweld._errors import ModelError, UsageError
from tenweld._model import Model
from tenweld._model.compile import compile
from tenweld._model.sources import FileSource, read_source
from tenweld._session.binding import IOBinding
from tenweld._session.foreign_options import is_onnxruntime, read_foreign_options, refuse_adapters
from tenweld._session.header import Header, ModelMetadata, read_header
from tenweld._session.memory import adopt
from tenweld._session.options import RunOptions, SessionOptions, read_options, unsupported
from tenweld._session.providers import CPU, ProviderOptions, Providers, choose_provider
from tenweld._session.signature import NodeArg, Signature
from tenweld._session.values import OrtValue, tensor_of

# Keyword arguments of ONNX Runtime's session that cannot change a result.
_TUNING_ARGUMENTS = ("disabled_optimizers", "enable_fallback")

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seeds the random operators of each session that is made from now on."""
    global _seed
    _seed = to_integer("seed", seed) % 2**63


class _Termination:
    """Shows `RunOptions.terminate` to a model as the event that cancels its run."""

    def __init__(self, run_options: RunOptions) -> None:
        self._run_options = run_options

    def is_set(self) -> bool:
        return bool(self._run_options.terminate)


class InferenceSession:
    """Compiles an ONNX model, and runs it as `onnxruntime.InferenceSession` would.

    Any number of threads may run one session at once.

    Args:
        path_or_bytes: The path of an ONNX file, or its bytes.
        sess_options: A `SessionOptions` of Tenweld's or of ONNX Runtime's.
        providers: Names of execution providers, or pairs of a name and its options. The first that
            is available chooses the device. By default, the CPU.
        provider_options: The options of each provider, if `providers` holds only names.
    """

    def __init__(
        self,
        path_or_bytes: FileSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **tuning: object,
    ) -> None:
        for name in tuning:
            if name not in _TUNING_ARGUMENTS:
                raise unsupported(f"the argument {name} of InferenceSession")
        data, is_path = read_source(path_or_bytes)
        self._source: str | bytes = os.fsdecode(data) if is_path else data
        # Libraries read this attribute of ONNX Runtime's sessions, though it is private.
        self._model_path = os.fsdecode(data) if is_path else None
        self._header = self._read_header(data, is_path)
        self._options = SessionOptions() if sess_options is None else sess_options
        if isinstance(self._options, SessionOptions):
            self._settings = read_options(self._options, self._header)
        elif is_onnxruntime(self._options, "SessionOptions"):
            self._settings = read_foreign_options(self._options, self._header)
        else:
            raise UsageError(f"sess_options must be a SessionOptions, not {sess_options!r}")
        self._compile(providers, provider_options)

    @property
    def model(self) -> Model:
        """The compiled model, for what ONNX Runtime's interface lacks."""
        return self._model

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """A list of the named outputs, or of all. Each is an array, or a ZipMap's list of dicts."""
        names = self._signature.select(output_names)
        return self._signature.results(names, self._run(input_feed, run_options))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = self._signature.select(output_names)
        for name in names:
            self._signature.require_tensor(name)
        outputs = self._run(input_dict_ort_values, run_options)
        return [OrtValue(adopt(outputs[name])) for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which calls `callback(results, user_data, error)`.

        The error is a message, and is empty after a successful run.
        """
        names, feed = self._signature.select(output_names), to_dict("input_feed", input_feed)

        def work() -> None:
            try:
                results, message = self.run(names, feed, run_options), ""
            except Exception as error:  # A caller that is not called back would wait for ever.
                results, message = [], str(error) or repr(error)
            callback(results, user_data, message)

        threading.Thread(target=work, name="tenweld-run-async").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise UsageError("iobinding must come from this session's io_binding()")
        iobinding._run(self._to_cancel(run_options))

    def get_inputs(self) -> list[NodeArg]:
        return self._signature.inputs()

    def get_outputs(self) -> list[NodeArg]:
        return self._signature.outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._signature.optional_inputs()

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._header.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        """The provider that runs the model. As in ONNX Runtime, the list ends with the CPU's."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = {self._placement.provider: dict(self._placement.options)}
        options.setdefault(CPU, {})
        return options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Compiles the model again, from its source. No run may be in progress."""
        self._compile(providers, provider_options)

    def disable_fallback(self) -> None:
        """A session never changes its provider after a failed run, so this always holds."""

    def _read_header(self, data: bytes, is_path: bool) -> Header:
        try:
            header = read_header(data, is_path)
            if header.outputs:
                return header
        except ModelError:
            pass
        # The compiler can say what is wrong, or which other format the file has.
        compile(self._source)
        raise ModelError(f"{self._model_path or 'model'}: a session needs an ONNX model")

    def _compile(self, providers: Providers | None, options: ProviderOptions | None) -> None:
        settings = self._settings
        placement = choose_provider(providers, options, settings.may_use_cpu)
        model = compile(
            self._source,
            placement.device,
            settings.dims,
            placement.precision,
            threads=settings.threads,
            seed=_seed,
        )
        self._signature = Signature(self._header, model, settings.dims)
        self._model, self._placement = model, placement

    def _run(self, feed: Mapping[str, Any], run_options: RunOptions | None) -> dict[str, Any]:
        inputs = {}
        for name, value in to_dict("input_feed", feed).items():
            tensor = value if type(value) is np.ndarray else tensor_of(value)
            # ONNX Runtime takes None for an input that is left out.
            if value is not None:
                inputs[name] = value if tensor is None else tensor
        return self._model.run(inputs, cancel=self._to_cancel(run_options))

    def _to_cancel(self, run_options: RunOptions | None) -> Any:
        if run_options is None:
            return None
        if not isinstance(run_options, RunOptions):
            if not is_onnxruntime(run_options, "RunOptions"):
                raise UsageError(f"run_options must be a RunOptions, not {run_options!r}")
            # An adapter can only override initializers that are inputs.
            if self._model.optional_inputs:
                refuse_adapters(run_options)
        return _Termination(run_options)
