// The functions of tenweld/generate.h.

#include "runtime/generation/Generation.h"
#include "runtime/support/Arguments.h"

using namespace tw::rt;

// NOLINTBEGIN(readability-identifier-naming): the C API names the parameters.

tw_error *tw_generator_create(const tw_generator_parts *parts, tw_generator **generator) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(generator, "generator"));
    tw_generator_parts given = TW_RT_TRY(readOptions(parts, "tw_generator_parts"));
    auto [ids, count] = given.stop_tokens;
    TW_RT_TRY(checkNotNull(given.decoder, "decoder"));
    TW_RT_TRY(checkArray(ids, count, "stop tokens"));
    Generator::Parts models{static_cast<Model *>(given.decoder),
                            static_cast<Model *>(given.prompt_reader),
                            static_cast<Model *>(given.encoder)};
    Generator::Settings settings{given.context_length, {ids, ids + count}, given.start_token};
    *generator = TW_RT_TRY(Generator::create(models, std::move(settings))).release();
    return nullptr;
  });
}

void tw_generator_free(tw_generator *generator) { delete static_cast<Generator *>(generator); }

tw_error *tw_generator_start(const tw_generator *generator, const tw_tokens *prompts,
                             size_t prompt_count, const tw_generate_options *options,
                             tw_generation **generation) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(generation, "generation"));
    TW_RT_TRY(checkNotNull(generator, "generator"));
    TW_RT_TRY(checkNotNull(options, "struct of options"));
    TW_RT_TRY(checkArray(prompts, prompt_count, "prompts"));
    tw_generate_options given = TW_RT_TRY(readOptions(options, "tw_generate_options"));
    const auto &source = *static_cast<const Generator *>(generator);
    *generation = TW_RT_TRY(Generation::start(source, {prompts, prompt_count}, given)).release();
    return nullptr;
  });
}

tw_error *tw_generation_next(tw_generation *generation, int64_t *tokens) {
  return atBoundary([&] {
    TW_RT_TRY(checkNotNull(generation, "generation"));
    TW_RT_TRY(checkNotNull(tokens, "array of tokens"));
    return static_cast<Generation *>(generation)->next(tokens);
  });
}

void tw_generation_free(tw_generation *generation) { delete static_cast<Generation *>(generation); }

// NOLINTEND(readability-identifier-naming)
