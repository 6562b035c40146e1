#include "runtime/generation/Generator.h"

#include "runtime/generation/Sampler.h"

#include <array>

namespace tw::rt {
namespace {

using enum Decoder::Role;

constexpr auto usualNames = std::to_array<std::pair<std::string_view, Decoder::Role>>({
    {"input_ids", Tokens},
    {"decoder_input_ids", Tokens},
    {"attention_mask", Mask},
    {"decoder_attention_mask", Mask},
    {"position_ids", Positions},
    {"cache_position", CachePositions},
    {"token_type_ids", TokenTypes},
    {"encoder_attention_mask", EncoderMask},
    {"encoder_hidden_states", EncoderStates},
    {sampler::settings, Settings},
    {sampler::sizes, Sizes},
});

/// What follows "past" or "present" in the name of a cache: ".0.key".
std::optional<std::string_view> cacheSuffix(std::string_view name, std::string_view stem) {
  constexpr std::string_view more = "_key_values";
  if (!name.starts_with(stem))
    return std::nullopt;
  name.remove_prefix(stem.size());
  return name.substr(name.starts_with(more) ? more.size() : 0);
}

} // namespace

FailureOr<Decoder> Decoder::of(Model &model) {
  Decoder decoder{&model};
  for (const tw_tensor_info &input : model.signature.inputs()) {
    const auto *usual =
        std::ranges::find(usualNames, input.name, [](auto entry) { return entry.first; });
    if (usual == usualNames.end() && !cacheSuffix(input.name, "past"))
      return fail(TW_ERROR_MODEL,
                  "a generator does not know what to give the decoder's input \"{}\"; bind it, or "
                  "run the model through a state",
                  input.name);
    Role role = decoder.roles.emplace_back(usual == usualNames.end() ? Cache : usual->second);
    if (role == Sizes && input.rank == sampler::SizeCount) {
      decoder.vocabulary = input.dims[sampler::Vocabulary].size;
      decoder.padsRight = input.dims[sampler::PadsRight].size != 0;
    }
  }
  std::span<const tw_tensor_info> outputs = model.signature.outputs();
  if (decoder.vocabulary <= 0 || outputs.empty() ||
      std::string_view(outputs.front().name) != sampler::token)
    return fail(TW_ERROR_USAGE, "a generator needs a decoder that was compiled with --generate");
  if (!decoder.takes(Tokens))
    return fail(TW_ERROR_MODEL, "the decoder has no input \"input_ids\"");
  return decoder;
}

const char *Decoder::sourceOf(std::string_view input) const {
  for (const tw_tensor_info &output : model->signature.outputs().subspan(1))
    if (cacheSuffix(output.name, "present") == cacheSuffix(input, "past"))
      return output.name;
  return nullptr;
}

FailureOr<std::unique_ptr<Generator>> Generator::create(Parts parts, Settings settings) {
  auto generator = std::make_unique<Generator>();
  generator->settings = std::move(settings);
  generator->encoder = parts.encoder;
  const Decoder &decoder = generator->decoder = TW_RT_TRY(Decoder::of(*parts.decoder));
  std::optional<Decoder> &reader = generator->reader;
  if (parts.reader)
    reader = TW_RT_TRY(Decoder::of(*parts.reader));
  const Decoder &first = reader ? *reader : decoder;
  if (!parts.encoder &&
      (first.takes(Decoder::EncoderStates) || decoder.takes(Decoder::EncoderMask)))
    return fail(TW_ERROR_MODEL, "the decoder needs an encoder; name the folder that holds both");

  for (size_t index = 0; index < decoder.roles.size(); ++index) {
    if (decoder.roles[index] != Decoder::Cache)
      continue;
    const char *name = parts.decoder->signature.inputs()[index].name;
    if (!first.sourceOf(name))
      return fail(TW_ERROR_MODEL, "no output gives the decoder's input \"{}\"", name);
    generator->pairs.push_back({name, decoder.sourceOf(name)});
  }
  if (generator->pairs.empty())
    return fail(TW_ERROR_MODEL,
                "the decoder has no cache; export it with its past keys and values");
  return generator;
}

bool Generator::padsLeft() const {
  auto suits = [](const Decoder &each) {
    return each.takes(Decoder::Mask) && each.takes(Decoder::Positions) && !each.padsRight;
  };
  return suits(decoder) && (!reader || suits(*reader));
}

} // namespace tw::rt
