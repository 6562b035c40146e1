// What a `tw_generation` is: a batch of sequences under way.
//
// All sequences are fed in step. Where the model allows it, shorter prompts are padded on the left.
// Otherwise a longer prompt goes on being read, a token at a time, while the others generate.

#pragma once

#include "runtime/core/State.h"
#include "runtime/generation/Generator.h"
#include "runtime/generation/HostTensor.h"
#include "tenweld/generate.h"

struct tw_generation {};

namespace tw::rt {

class Generation final : public tw_generation {
public:
  static FailureOr<std::unique_ptr<Generation>> start(const Generator &generator,
                                                      std::span<const tw_tokens> prompts,
                                                      const tw_generate_options &options);
  Generation(const Generator &generator, const tw_generate_options &options);

  /// `tokens` has a place for each prompt.
  Failure next(int64_t *tokens);

private:
  struct Sequence {
    /// With the padding in front. Once it has ended, it goes on with tokens that no one gets.
    std::vector<int64_t> tokens;
    int64_t padding = 0;
    size_t generated = 0;
    bool hasEnded = false;
  };

  Failure takePrompts(std::span<const tw_tokens> prompts, bool areEncoders);
  Failure encode(std::span<const tw_tensor> given, std::span<const tw_tokens> prompts);
  /// Sets `views` to the inputs of `decoder` for the next `count` tokens.
  void prepareInputs(const Decoder &decoder, int64_t count, bool hasState);
  void prepareSampler(HostTensor &tensor) const;
  /// Feeds the next `count` tokens, and leaves the picks in the first of `outputs`.
  Failure feed(int64_t count);
  Failure readPrompt(const Decoder &reader, int64_t count);
  /// False if no sequence has a new token.
  bool takePicks(int64_t *tokens);

  const Generator &generator;
  /// Its pointers are not kept.
  const tw_generate_options options;
  std::vector<int64_t> stopTokens;
  std::vector<Sequence> sequences;
  State::Owned cache;
  /// The tokens of each sequence that the cache holds.
  int64_t length = 0;
  HostTensor encoderStates;
  std::vector<int64_t> encoderMask;
  std::vector<HostTensor> inputs, outputs;
  std::vector<tw_tensor> views;
};

} // namespace tw::rt
