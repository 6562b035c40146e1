"""Generating tokens."""

import threading

import numpy as np
import onnx
import pytest
from decoders import CONCAT, CONTEXT, FORMS, VOCABULARY, WIDTH, Reference, build, save

import tenweld
from commands import cli

PROMPTS = [[3, 1, 4, 1, 5, 9, 2, 6], [7], [20, 30, 11]]


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def text(request):
    return request.param


def by_prompt(steps):
    return [[token for token in column if token is not None] for column in zip(*steps, strict=True)]


def test_greedy_tokens_alone_and_in_a_batch(text, device, tmp_path):
    generator = tenweld.Generator(save(tmp_path, text), device.name)
    expected = [Reference(text).greedy(prompt, 12) for prompt in PROMPTS]
    assert [list(generator.generate(prompt, 12)) for prompt in PROMPTS] == expected
    assert by_prompt(generator.generate_batch(PROMPTS, 12)) == expected


def test_a_long_prompt_and_a_full_context(text, tmp_path):
    generator = tenweld.Generator(save(tmp_path, text) / "model.onnx")
    prompt = np.random.default_rng(0).integers(0, VOCABULARY, CONTEXT - 2)
    tokens = generator.generate(prompt)
    assert [next(tokens) for _ in range(3)] == Reference(text).greedy(prompt, 3)
    with pytest.raises(tenweld.InputError, match="context of 700 tokens is full"):
        next(tokens)
    with pytest.raises(tenweld.InputError, match="701 tokens, but the model's context holds 700"):
        generator.generate([0] * (CONTEXT + 1))


def test_stop_tokens(tmp_path):
    tokens = Reference(CONCAT).greedy(PROMPTS[0], 9)
    generator = tenweld.Generator(save(tmp_path, CONCAT, eos_token_id=[tokens[4]]))
    assert list(generator.generate(PROMPTS[0], 9)) == tokens[: tokens.index(tokens[4])]
    assert list(generator.generate(PROMPTS[0], 9, stop_tokens=[])) == tokens
    assert list(generator.generate(PROMPTS[0], 9, stop_tokens=tokens[:1])) == []
    assert list(generator.generate(PROMPTS[0], 0)) == []


@pytest.mark.parametrize(
    ("top_k", "top_p"), [(None, None), (4, None), (None, 0.6), (6, 0.7), (99, 1)]
)
def test_draws_follow_their_chances(top_k, top_p, tmp_path):
    logits = Reference(CONCAT).run(PROMPTS[0])[0][0, -1]
    order = np.argsort(-logits)[:top_k]
    weights = np.exp(logits[order] / 1.5)
    weights[np.cumsum(weights) - weights >= (top_p or 1) * weights.sum()] = 0
    chances = np.bincount(order, weights / weights.sum(), VOCABULARY)

    generator, count = tenweld.Generator(save(tmp_path, CONCAT)), 20_000
    options = {"temperature": 1.5, "top_k": top_k, "top_p": top_p, "seed": 1}
    (tokens,) = generator.generate_batch([PROMPTS[0]] * count, 1, **options)
    counts = np.bincount(tokens, minlength=VOCABULARY)
    assert (np.abs(counts - count * chances) <= 5 * np.sqrt(count * chances)).all()


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.9}], ids=str)
def test_an_infinite_or_nan_logit_takes_all_of_the_chance(options, tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21]>
        g (int64[b, s] input_ids, float[b, n] "past.0") => (logits, "present.0") {
            logits = Gather(table, input_ids)  seen = Cast<to = 1>(input_ids)
            "present.0" = Concat<axis = 1>("past.0", seen) }"""
    )
    table = np.float32([[0, 0, np.inf, 0], [0, 0, 0, np.nan]] * 2)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "model.onnx")
    steps = tenweld.Generator(tmp_path).generate_batch([[0], [1]], 1, temperature=1, **options)
    assert list(next(steps)) == [2, 3]


def test_a_seed_repeats_the_draws(device, tmp_path):
    generator = tenweld.Generator(save(tmp_path, CONCAT), device.name)
    runs = [
        list(generator.generate([1], 20, None, 2.0, seed=seed)) for seed in (1, 1, 2, None, None)
    ]
    assert runs[0] == runs[1]
    assert len(set(map(tuple, runs))) == 4


def test_a_compiled_file(tmp_path):
    save(tmp_path, CONCAT)
    cli("compile", tmp_path / "model.onnx", "--generate", "-o", tmp_path / "chat.twm")
    tokens = tenweld.Generator(tmp_path / "chat.twm").generate(PROMPTS[0], 5)
    assert list(tokens) == Reference(CONCAT).greedy(PROMPTS[0], 5)
    cli("compile", tmp_path / "model.onnx", "-o", tmp_path / "plain.twm")
    with pytest.raises(tenweld.UsageError, match="compiled with --generate"):
        tenweld.Generator(tmp_path / "plain.twm")


# The decoder adds the sum of the encoder's visible states to each of its tokens.
ENCODER = """g (int64[batch, n] input_ids, int64[batch, n] attention_mask) => (last_hidden_state) {
    last_hidden_state = Gather(table, input_ids) }"""
SEEN = "int64[batch, n] encoder_attention_mask, int64[batch, length] input_ids"
OWN, OTHER = '"present.0.decoder.key"', '"present.0.encoder.key"'
PAST_OWN, PAST_OTHER = (name.replace("present", "past_key_values") for name in (OWN, OTHER))
START = "axis = Constant<value_ints = [1]>()  words = Gather(table, input_ids)"
END = "bent = Sin(x)  logits = MatMul(bent, head)"
FIRST = f"""g ({SEEN}, float[batch, n, {WIDTH}] encoder_hidden_states)
    => (logits, {OWN}, {OTHER}) {{
    {START}  real = Cast<to = 1>(encoder_attention_mask)  row = Unsqueeze(real, axis)
    {OTHER} = MatMul(row, encoder_hidden_states)  {OWN} = Identity(words)
    sum = ReduceSum({OWN}, axis)  x = Add(sum, {OTHER})  {END} }}"""
LATER = f"""g ({SEEN}, float[batch, past, {WIDTH}] {PAST_OWN},
    float[batch, 1, {WIDTH}] {PAST_OTHER})
    => (logits, {OWN}) {{ {START}  {OWN} = Concat<axis = 1>({PAST_OWN}, words)
    sum = ReduceSum({OWN}, axis)  x = Add(sum, {PAST_OTHER})  {END} }}"""


def test_an_encoder_decoder(device, tmp_path):
    parts = {"encoder": ENCODER, "decoder": FIRST, "decoder_with_past": LATER}
    for name, part in parts.items():
        save(tmp_path, part, f"{name}_model.onnx", decoder_start_token_id=2)
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in build(FIRST).graph.initializer}

    def greedy(prompt, ids):
        for _ in range(6):
            ids.append(
                int((np.sin(weights["table"][prompt + ids].sum(0)) @ weights["head"]).argmax())
            )
        return ids[-6:]

    generator = tenweld.Generator(tmp_path, device.name)
    assert by_prompt(generator.generate_batch(PROMPTS, 6)) == [greedy(p, [2]) for p in PROMPTS]
    given = {"input_ids": np.array(PROMPTS[:1]), "attention_mask": np.ones((1, 8), np.int64)}
    assert list(generator.generate([5, 6], 6, encoder_inputs=given)) == greedy(PROMPTS[0], [5, 6])
    with pytest.raises(tenweld.InputError, match="a row for each of the 3 prompts"):
        generator.generate_batch(PROMPTS, encoder_inputs=given)
    with pytest.raises(tenweld.ModelError, match="needs an encoder"):
        tenweld.Generator(tmp_path / "decoder_model.onnx")


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        ([1, VOCABULARY], {}, tenweld.InputError, "token 37, but the model's run from 0 to 36"),
        ([-1], {}, tenweld.InputError, "token -1"),
        ([2**70], {}, tenweld.InputError, "out of range"),
        ([], {}, tenweld.InputError, "prompt 0 is empty"),
        ("Hello", {}, tenweld.InputError, "list of token ids"),
        (b"\1\2", {}, tenweld.InputError, "list of token ids"),
        ([1], {"temperature": -1}, tenweld.UsageError, "temperature must be 0 or more"),
        ([1], {"top_p": 0}, tenweld.UsageError, "top_p must be above 0"),
        ([1], {"top_k": 0}, tenweld.UsageError, "top_k"),
        ([1], {"encoder_inputs": {"x": np.ones(1)}}, tenweld.UsageError, "has no encoder"),
    ],
)
def test_bad_calls(prompt, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        tenweld.Generator(save(tmp_path, CONCAT)).generate(prompt, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("position_ids", "where", 'what to give the decoder\'s input "where"'),
        ("logits", "scores2", 'needs an output "logits"'),
        ("present.0.key", "keys2", 'no output gives the decoder\'s input "past_key_values.0.key"'),
    ],
)
def test_a_name_that_has_no_place(old, new, message, tmp_path):
    with pytest.raises(tenweld.ModelError, match=message):
        tenweld.Generator(save(tmp_path, CONCAT.replace(old, new)))


@pytest.mark.parametrize(("place", "path"), [(".", "onnx/"), ("onnx", "model.onnx"), ("onnx", ".")])
def test_settings_lie_above_the_folder_onnx(place, path, tmp_path, monkeypatch):
    save(tmp_path, CONCAT, eos_token_id=Reference(CONCAT).greedy(PROMPTS[0], 1))
    (tmp_path / "onnx").mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "onnx" / "model.onnx")
    monkeypatch.chdir(tmp_path / place)
    assert list(tenweld.Generator(path).generate(PROMPTS[0], 5)) == []


def test_a_folder_without_a_model_or_with_broken_settings(tmp_path):
    with pytest.raises(tenweld.ModelError, match=r"has no model\.onnx"):
        tenweld.Generator(tmp_path)
    (save(tmp_path, CONCAT) / "config.json").write_text("{")
    with pytest.raises(tenweld.ModelError, match=r"config\.json: "):
        tenweld.Generator(tmp_path)


def test_cancelling(tmp_path):
    stop = threading.Event()
    tokens = tenweld.Generator(save(tmp_path, CONCAT)).generate([1], cancel=stop)
    next(tokens)
    stop.set()
    with pytest.raises(tenweld.CancelledError):
        next(tokens)
