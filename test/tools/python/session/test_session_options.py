"""Each option is honoured or refused, whether it comes in Tenweld's object or in ONNX Runtime's."""

import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from session_models import AFFINE, OVERRIDABLE, X, Y, Z, assert_same, described, parse, to_bytes

import tenweld
import tenweld.onnxruntime as ort

CPU, CUDA, TENWELD = "CPUExecutionProvider", "CUDAExecutionProvider", "TenweldExecutionProvider"


@pytest.fixture(params=[ort, onnxruntime], ids=["tenweld", "onnxruntime"])
def api(request):
    return request.param


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_attributes_have_onnx_runtime_s_defaults(name):
    ours, theirs = getattr(ort, name)(), getattr(onnxruntime, name)()
    names = [each for each in dir(theirs) if each[0] != "_" and not callable(getattr(theirs, each))]
    assert names
    for each in names:
        default = getattr(theirs, each)
        assert getattr(ours, each) == getattr(default, "value", default), each
    with pytest.raises(AttributeError):
        ours.misspelt = 1


def test_threads_are_honoured_and_tuning_is_accepted(api):
    options = api.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = api.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = api.ExecutionMode.ORT_PARALLEL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    session = tenweld.InferenceSession(AFFINE, options)
    assert session.model.threads == 1
    assert session.get_session_options().get_session_config_entry("session.set_denormal_as_zero")
    assert_same(session.run(None, {"x": X}), [Y, Z])
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


def test_free_dimensions_are_fixed(api):
    model = parse("g (float[n, ?, k] x) => (float[n, ?, k] y) { y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    sessions = []
    for package, session in ((api, ort.InferenceSession), (onnxruntime, api.InferenceSession)):
        options = package.SessionOptions()
        options.add_free_dimension_override_by_name("n", 2)
        options.add_free_dimension_override_by_name("absent", 9)
        options.add_free_dimension_override_by_denotation("data_channel", 3)
        sessions.append(session(model.SerializeToString(), options))
    for session in sessions:
        assert described(session.get_inputs()) == [("x", "tensor(float)", [2, 3, "k"])]
        assert session.get_outputs()[0].shape == [2, 3, "k"]
    assert_same(sessions[0].run(None, {"x": X[..., None]}), [Z[..., None]])
    with pytest.raises(tenweld.InputError, match='"x"'):
        sessions[0].run(None, {"x": X[:1, :, None]})


def test_a_fixed_dimension_cannot_be_overridden(api):
    model = onnx.load_from_string(AFFINE)
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options = api.SessionOptions()
    options.add_free_dimension_override_by_denotation("DATA_CHANNEL", 4)
    with pytest.raises(tenweld.UsageError, match="overrid"):
        tenweld.InferenceSession(model, options)


WEIGHT = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([4, 5, 6]))
FILE = np.zeros(12, np.uint8)
REFUSED = {
    "enable_profiling": lambda options: setattr(options, "enable_profiling", True),
    "optimized_model_filepath": lambda options: setattr(options, "optimized_model_filepath", "o"),
    "denormal": lambda o: o.add_session_config_entry("session.set_denormal_as_zero", "1"),
    "context_enable": lambda options: options.add_session_config_entry("ep.context_enable", "1"),
    "add_initializer|replace weights": lambda options: options.add_initializer("w", WEIGHT),
    "external_init|replace weights": lambda o: o.add_external_initializers(["w"], [WEIGHT]),
    "in memory|replace weights": lambda options: (
        options.add_external_initializers_from_files_in_memory(["w.bin"], [FILE], [FILE.size])
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_option_that_cannot_be_honoured_is_refused(api, message):
    options = api.SessionOptions()
    with pytest.raises(tenweld.UsageError, match=message):
        REFUSED[message](options)
        tenweld.InferenceSession(AFFINE, options)


def test_unknown_entries_and_arguments_are_refused():
    with pytest.raises(tenweld.UsageError, match=r'"session\.new"'):
        ort.SessionOptions().add_session_config_entry("session.new", "1")
    with pytest.raises(tenweld.UsageError, match=r'"run\.new"'):
        ort.RunOptions().add_run_config_entry("run.new", "1")
    with pytest.raises(tenweld.UsageError, match="argument provider "):
        ort.InferenceSession(AFFINE, provider=CUDA)
    with pytest.raises(tenweld.UsageError, match="sess_options must be"):
        ort.InferenceSession(AFFINE, [CPU])
    with pytest.raises(tenweld.UsageError, match="run_options must be"):
        ort.InferenceSession(AFFINE).run(None, {"x": X}, {})


def test_terminate_stops_a_run(api):
    session = tenweld.InferenceSession(
        to_bytes("""
        g (float x) => (float y) <bool on = {1}> {
            y = Loop("", on, x) <body = step (int64 i, bool c, float a) => (bool d, float b) {
                b = Abs(a)
                d = GreaterOrEqual(b, a)
            }>
        }""")
    )
    options = api.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenweld.CancelledError):
        session.run(None, {"x": 1.0}, options)


def test_an_adapter_is_refused(api, tmp_path):
    session, options = tenweld.InferenceSession(OVERRIDABLE), api.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0")
    assert_same(session.run(None, {"x": X}, options), [Y])
    stored, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    stored.set_parameters({"w": WEIGHT})
    stored.export_adapter(str(tmp_path / "w.onnx_adapter"))
    adapter.Load(str(tmp_path / "w.onnx_adapter"))
    with pytest.raises(tenweld.UsageError, match="LoRA adapter"):
        options.add_active_adapter(adapter)
        session.run(None, {"x": X}, options)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": [CPU]},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"providers": (CPU, CUDA), "provider_options": [{}, {"device_id": 0}]},
    ],
)
def test_the_first_provider_chooses_the_device(arguments):
    session = tenweld.InferenceSession(AFFINE, **arguments)
    assert (session.get_providers(), session.model.device) == ([CPU], "cpu")


def test_a_provider_that_is_missing_is_skipped_with_a_warning(monkeypatch):
    monkeypatch.setattr("tenweld._session.providers._has_cuda", lambda: False)
    assert (ort.get_available_providers(), ort.get_device()) == ([CPU, TENWELD], "CPU")
    with pytest.warns(UserWarning) as caught:
        session = tenweld.InferenceSession(AFFINE, providers=["DmlExecutionProvider", CUDA])
    assert session.get_providers() == [CPU]
    assert [(each.filename, str(each.message).split()[2]) for each in caught] == [
        (__file__, "DmlExecutionProvider"),
        (__file__, CUDA),
    ]
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.warns(UserWarning), pytest.raises(tenweld.ResourceError, match="would use the CPU"):
        tenweld.InferenceSession(AFFINE, options, [CUDA])


def test_tenweld_s_provider_takes_any_device(device):
    session = tenweld.InferenceSession(AFFINE)
    session.set_providers([(TENWELD, {"device": device.name})])
    assert session.get_providers() == [TENWELD, CPU]
    assert session.model.device.startswith(device.name)
    assert_same(session.run(None, {"x": X}), [Y, Z])


@pytest.mark.devices("cuda")
def test_the_cuda_provider(device):
    assert (ort.get_available_providers()[0], ort.get_device()) == (CUDA, "GPU")
    session = tenweld.InferenceSession(AFFINE, providers=[CUDA, CPU])
    assert session.get_provider_options() == {CUDA: {"device_id": "0"}, CPU: {}}
    assert_same(session.run(None, {"x": X}), [Y, Z])
    assert tenweld.last_run().device == "cuda:0"


@pytest.mark.parametrize(
    ("providers", "options", "message"),
    [
        (CPU, None, "providers must be a list"),
        ([3], None, "a provider is a name"),
        ([CPU], [{}, {}], "a dict for each provider"),
        ([(CPU, {})], [{}], "a provider is a name"),
        ([(CPU, {"new": 1})], None, f'the option "new" of {CPU}'),
        ([(TENWELD, {"precision": "f3"})], None, "f3"),
        ([(CUDA, {"user_compute_stream": 4096})], None, "user_compute_stream"),
        ([(CUDA, {"gpu_external_alloc": 4096})], None, "gpu_external_alloc"),
    ],
)
def test_wrong_providers_are_refused(providers, options, message, monkeypatch):
    monkeypatch.setattr("tenweld._session.providers._has_cuda", lambda: True)
    with pytest.raises(tenweld.UsageError, match=message):
        tenweld.InferenceSession(AFFINE, None, providers, options)
