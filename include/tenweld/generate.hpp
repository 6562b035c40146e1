// Tenweld's C++20 API for generating tokens, over tenweld/generate.h.
//
//   tenweld::Generator generator = tenweld::compileGenerator("smollm2/");
//   tenweld::Generation generation = generator.start({prompt}, {.maxNewTokens = 64});
//   while (generation.next())
//     show(generation.tokens()[0]);

#ifndef TENWELD_GENERATE_HPP
#define TENWELD_GENERATE_HPP

#include "tenweld/generate.h"
#include "tenweld/runtime.hpp"

#include <algorithm>

namespace tenweld {

/// The fields are those of `tw_generate_options`.
struct GenerateOptions {
  // NOLINTBEGIN(readability-redundant-member-init): a caller may leave any out without a warning.
  size_t maxNewTokens = 64;
  std::optional<std::vector<int64_t>> stopTokens{};
  float temperature = 0;
  size_t topK = 0;
  float topP = 0;
  uint64_t seed = 0;
  std::vector<View> encoderInputs{};
  // NOLINTEND(readability-redundant-member-init)
};

/// A batch of sequences under way. It is for one thread at a time, and its generator must outlive
/// it.
class Generation {
public:
  /// Takes ownership of a generation from the C API.
  Generation(tw_generation *generation, size_t promptCount)
      : handle(generation), latest(promptCount, -1) {}

  /// Takes a step, and returns false if every sequence had ended.
  bool next() {
    check(tw_generation_next(handle.get(), latest.data()));
    return std::ranges::max(latest) >= 0;
  }
  /// Each prompt's token in the last step, or -1 if it had none.
  std::span<const int64_t> tokens() const { return latest; }

private:
  detail::Handle<tw_generation, tw_generation_free> handle;
  std::vector<int64_t> latest;
};

/// Any number of threads may use one generator at once.
class Generator {
public:
  /// Takes ownership of a generator from the C API.
  explicit Generator(tw_generator *generator) : handle(generator) {}
  /// The models must outlive the generator. It sets `struct_size` itself.
  explicit Generator(tw_generator_parts parts) {
    parts.struct_size = sizeof(parts);
    handle.reset(detail::make<tw_generator>(tw_generator_create, &parts));
  }
  tw_generator *get() const { return handle.get(); }

  Generation start(List<std::vector<int64_t>> prompts, const GenerateOptions &options = {}) const {
    std::vector<tw_tokens> plainPrompts;
    for (const std::vector<int64_t> &prompt : prompts)
      plainPrompts.push_back({prompt.data(), prompt.size()});
    tw_tokens stops{};
    if (options.stopTokens)
      stops = {options.stopTokens->data(), options.stopTokens->size()};
    detail::TensorArray encoderInputs(options.encoderInputs);
    tw_generate_options plain{.struct_size = sizeof(tw_generate_options),
                              .max_new_tokens = options.maxNewTokens,
                              .stop_tokens = options.stopTokens ? &stops : nullptr,
                              .temperature = options.temperature,
                              .top_k = options.topK,
                              .top_p = options.topP,
                              .seed = options.seed,
                              .encoder_inputs = encoderInputs.data(),
                              .encoder_input_count = options.encoderInputs.size()};
    return {detail::make<tw_generation>(tw_generator_start, get(), plainPrompts.data(),
                                        prompts.size(), &plain),
            prompts.size()};
  }

private:
  detail::Handle<tw_generator, tw_generator_free> handle;
};

} // namespace tenweld

#endif
