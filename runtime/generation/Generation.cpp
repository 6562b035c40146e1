#include "runtime/generation/Generation.h"

#include "runtime/generation/Sampler.h"
#include "runtime/support/Arguments.h"

#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

namespace tw::rt {
namespace {

/// A long prompt is read in pieces of this many tokens, over all sequences. That is enough for
/// products to run at their peak, and it bounds the working memory.
constexpr int64_t tokensInPiece = 512;

Failure checkOptions(const tw_generate_options &options) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    return fail(TW_ERROR_USAGE, "the temperature must be 0 or more, not {}", options.temperature);
  if (std::isnan(options.top_p) || options.top_p < 0 || options.top_p > 1)
    return fail(TW_ERROR_USAGE, "top_p must lie between 0 and 1, not {}", options.top_p);
  if (options.stop_tokens)
    TW_RT_TRY(checkArray(options.stop_tokens->ids, options.stop_tokens->count, "stop tokens"));
  return checkArray(options.encoder_inputs, options.encoder_input_count, "the encoder's inputs");
}

/// From 0 up to 1. It depends on nothing else, so a step that is repeated draws the same.
float randomPoint(uint64_t seed, size_t sequence, size_t step) {
  std::seed_seq mixer{seed, seed >> 32, uint64_t{sequence}, uint64_t{step}};
  uint32_t bits = 0;
  mixer.generate(&bits, &bits + 1);
  constexpr int digits = std::numeric_limits<float>::digits;
  return static_cast<float>(bits >> (32 - digits)) / (1 << digits);
}

} // namespace

Generation::Generation(const Generator &generator, const tw_generate_options &options)
    : generator(generator), options(options), stopTokens(generator.settings.stopTokens) {
  if (const tw_tokens *own = options.stop_tokens)
    stopTokens.assign(own->ids, own->ids + own->count);
}

FailureOr<std::unique_ptr<Generation>> Generation::start(const Generator &generator,
                                                         std::span<const tw_tokens> prompts,
                                                         const tw_generate_options &options) {
  TW_RT_TRY(checkOptions(options));
  std::span<const tw_tensor> given(options.encoder_inputs, options.encoder_input_count);
  if (!generator.encoder && !given.empty())
    return fail(TW_ERROR_USAGE, "the encoder's inputs are given, but the model has no encoder");
  auto generation = std::make_unique<Generation>(generator, options);
  TW_RT_TRY(generation->takePrompts(prompts, generator.encoder && given.empty()));
  if (generator.encoder)
    TW_RT_TRY(generation->encode(given, prompts));
  generation->cache = TW_RT_TRY(State::create(*generator.decoder.model, generator.pairs));
  generation->cache->promiseToAppend();
  return generation;
}

Failure Generation::takePrompts(std::span<const tw_tokens> prompts, bool areEncoders) {
  if (prompts.empty())
    return fail(TW_ERROR_INPUT, "there is no prompt");
  const Generator::Settings &settings = generator.settings;
  if (areEncoders && !settings.startToken)
    return fail(TW_ERROR_MODEL, "no config.json gives the model's decoder_start_token_id");
  int64_t vocabulary = generator.decoder.vocabulary;
  size_t longest = std::ranges::max(prompts, {}, &tw_tokens::count).count;
  if (!areEncoders && settings.contextLength > 0 &&
      std::cmp_greater(longest, settings.contextLength))
    return fail(TW_ERROR_INPUT, "a prompt has {} tokens, but the model's context holds {}", longest,
                settings.contextLength);
  for (auto [ids, count] : prompts) {
    TW_RT_TRY(checkArray(ids, count, "a prompt's tokens"));
    if (count == 0)
      return fail(TW_ERROR_INPUT, "prompt {} is empty", sequences.size());
    for (int64_t id : std::span(ids, count))
      if (id < 0 || id >= vocabulary)
        return fail(TW_ERROR_INPUT, "prompt {} has the token {}, but the model's run from 0 to {}",
                    sequences.size(), id, vocabulary - 1);
    Sequence &sequence = sequences.emplace_back(Sequence{.hasEnded = options.max_new_tokens == 0});
    if (areEncoders) {
      sequence.tokens = {settings.startToken.value_or(0)};
      continue;
    }
    sequence.padding = generator.padsLeft() ? static_cast<int64_t>(longest - count) : 0;
    sequence.tokens.resize(sequence.padding);
    sequence.tokens.insert(sequence.tokens.end(), ids, ids + count);
  }
  return nullptr;
}

Failure Generation::encode(std::span<const tw_tensor> given, std::span<const tw_tokens> prompts) {
  Model &encoder = *generator.encoder;
  std::span<const tw_tensor_info> ports = encoder.signature.inputs();
  auto width = static_cast<int64_t>(std::ranges::max(prompts, {}, &tw_tokens::count).count);
  inputs.resize(ports.size());
  views.assign(given.begin(), given.end());
  for (size_t index = 0; given.empty() && index < ports.size(); ++index) {
    std::string_view name = ports[index].name;
    if (name != "input_ids" && name != "attention_mask")
      return fail(TW_ERROR_INPUT, "the encoder's input \"{}\" is not given", name);
    inputs[index].fill(ports[index].dtype, std::ssize(prompts), width,
                       [&](size_t row, size_t column) -> int64_t {
                         if (column >= prompts[row].count)
                           return 0;
                         return name == "input_ids" ? prompts[row].ids[column] : 1;
                       });
    views.push_back(inputs[index].view(ports[index].name));
  }
  std::vector<HostTensor> results(encoder.signature.outputs().size());
  TW_RT_TRY(encoder.run(views, {HostTensor::allocate, &results}));
  if (results.empty() || results.front().shape.size() < 2 ||
      results.front().shape.front() != std::ssize(prompts))
    return fail(TW_ERROR_INPUT, "the encoder's inputs need a row for each of the {} prompts",
                prompts.size());
  encoderStates = std::move(results.front());

  encoderMask.assign(prompts.size() * encoderStates.shape[1], 1);
  for (const tw_tensor &mask : views) {
    size_t size = tw_dtype_size(mask.dtype);
    if (!mask.name || std::string_view(mask.name) != "attention_mask" ||
        bytesOf(mask) != encoderMask.size() * size)
      continue;
    for (size_t place = 0; place < encoderMask.size(); ++place) {
      std::span element(static_cast<const uint8_t *>(mask.data) + place * size, size);
      encoderMask[place] = std::ranges::max(element) != 0 ? 1 : 0;
    }
  }
  return nullptr;
}

void Generation::prepareSampler(HostTensor &tensor) const {
  std::array<float, sampler::SettingCount> settings{1, 1, 0};
  if (options.temperature > 0)
    settings[sampler::InverseTemperature] =
        std::min(1 / options.temperature, std::numeric_limits<float>::max());
  if (options.top_p > 0)
    settings[sampler::TopP] = options.top_p;
  tensor.dtype = TW_F32;
  tensor.shape.assign({std::ssize(sequences), sampler::SettingCount});
  tensor.bytes.resize(sequences.size() * sizeof(settings));
  for (size_t row = 0; row < sequences.size(); ++row) {
    if (options.temperature > 0)
      settings[sampler::RandomPoint] = randomPoint(options.seed, row, sequences[row].generated);
    std::memcpy(&tensor.bytes[row * sizeof(settings)], settings.data(), sizeof(settings));
  }
}

void Generation::prepareInputs(const Decoder &decoder, int64_t count, bool hasState) {
  std::span<const tw_tensor_info> ports = decoder.model->signature.inputs();
  inputs.resize(std::max(inputs.size(), ports.size()));
  outputs.resize(std::max(outputs.size(), decoder.model->signature.outputs().size()));
  views.clear();
  int64_t batch = std::ssize(sequences);
  for (size_t index = 0; index < ports.size(); ++index) {
    const tw_tensor_info &port = ports[index];
    HostTensor &tensor = inputs[index];
    auto fill = [&](int64_t columns, const auto &element) {
      tensor.fill(port.dtype, batch, columns, element);
    };
    switch (decoder.roles[index]) {
    case Decoder::Tokens:
      fill(count, [&](size_t row, int64_t step) { return sequences[row].tokens[length + step]; });
      break;
    case Decoder::Mask:
      tensor.fillMask(port.dtype, batch, length + count,
                      [&](size_t row) { return sequences[row].padding; });
      break;
    case Decoder::Positions:
      fill(count, [&](size_t row, int64_t step) {
        return std::max<int64_t>(length + step - sequences[row].padding, 0);
      });
      break;
    case Decoder::CachePositions:
      tensor.fill(port.dtype, 1, count, [&](size_t, int64_t step) { return length + step; });
      tensor.shape.assign({count});
      break;
    case Decoder::TokenTypes:
      fill(count, [](size_t, int64_t) { return 0; });
      break;
    case Decoder::EncoderMask: {
      int64_t width = std::ssize(encoderMask) / batch;
      fill(width, [&](int64_t row, int64_t place) { return encoderMask[row * width + place]; });
      break;
    }
    case Decoder::EncoderStates:
      views.push_back(encoderStates.view(port.name));
      continue;
    case Decoder::Cache:
      if (hasState)
        continue;
      // The half of a merged decoder that reads the prompt never looks at these.
      tensor = {port.dtype};
      for (tw_dim dim : std::span(port.dims, std::max<int64_t>(port.rank, 0)))
        tensor.shape.push_back(std::max<int64_t>(dim.size, 0));
      tensor.bytes.resize(bytesOf(tensor.view(nullptr)).value_or(0));
      break;
    case Decoder::Settings:
      prepareSampler(tensor);
      break;
    case Decoder::Sizes: {
      int64_t all = decoder.vocabulary;
      bool cuts = options.top_p > 0 && options.top_p < 1;
      auto topK = static_cast<int64_t>(std::min<size_t>(options.top_k, all));
      int64_t sorted = options.temperature > 0 ? topK : 1;
      sorted = sorted == 0 && cuts ? all : sorted;
      tensor.dtype = TW_U8;
      tensor.shape.assign({sorted, sorted == 0 ? all : 0, all, decoder.padsRight ? 1 : 0, 0});
    }
    }
    views.push_back(tensor.view(port.name));
  }
}

Failure Generation::readPrompt(const Decoder &reader, int64_t count) {
  prepareInputs(reader, count, /*hasState=*/false);
  TW_RT_TRY(reader.model->run(views, {HostTensor::allocate, &outputs}));
  std::span<const tw_tensor_info> ports = reader.model->signature.outputs();
  for (const tw_state_pair &pair : generator.pairs) {
    auto source = std::ranges::find(ports, reader.sourceOf(pair.input), &tw_tensor_info::name);
    TW_RT_TRY(cache->set(outputs[source - ports.begin()].view(pair.input)));
  }
  outputs.resize(1);
  return nullptr;
}

Failure Generation::feed(int64_t count) {
  int64_t limit = generator.settings.contextLength;
  if (limit > 0 && length + count > limit)
    return fail(TW_ERROR_INPUT, "the model's context of {} tokens is full", limit);
  if (generator.reader && length == 0) {
    TW_RT_TRY(readPrompt(*generator.reader, count));
  } else {
    prepareInputs(generator.decoder, count, /*hasState=*/true);
    TW_RT_TRY(cache->run(views, {HostTensor::allocate, &outputs}));
  }
  if (outputs.front().bytes.size() != sequences.size() * sizeof(int64_t))
    return fail(TW_ERROR_MODEL, "the decoder does not give one token for each sequence");
  length += count;
  return nullptr;
}

bool Generation::takePicks(int64_t *tokens) {
  bool hasAny = false;
  for (size_t row = 0; row < sequences.size(); ++row) {
    Sequence &sequence = sequences[row];
    if (std::ssize(sequence.tokens) > length)
      continue;
    int64_t &pick = sequence.tokens.emplace_back();
    std::memcpy(&pick, &outputs.front().bytes[row * sizeof(pick)], sizeof(pick));
    sequence.hasEnded |= std::ranges::count(stopTokens, pick) > 0;
    if (sequence.hasEnded)
      continue;
    tokens[row] = pick;
    hasAny = true;
    sequence.hasEnded = ++sequence.generated == options.max_new_tokens;
  }
  return hasAny;
}

Failure Generation::next(int64_t *tokens) {
  std::fill_n(tokens, sequences.size(), -1);
  while (!std::ranges::all_of(sequences, &Sequence::hasEnded)) {
    int64_t count = INT64_MAX;
    for (const Sequence &sequence : sequences)
      count = std::min(count, std::ssize(sequence.tokens) - length);
    if (!generator.reader)
      count = std::min(count, std::max<int64_t>(tokensInPiece / std::ssize(sequences), 1));
    TW_RT_TRY(feed(count));
    if (takePicks(tokens))
      break;
    if (isCancelled())
      return cancelled();
  }
  return nullptr;
}

} // namespace tw::rt
