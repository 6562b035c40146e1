/* Tenweld's C API for generating tokens with a decoder or an encoder-decoder. The rules at the top
 * of tenweld/runtime.h hold here too. To make a generator from ONNX files, see tenweld/compiler.h.
 */

#ifndef TENWELD_GENERATE_H
#define TENWELD_GENERATE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include "tenweld/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any number of threads may use one generator at once. */
typedef struct tw_generator tw_generator;

typedef struct tw_tokens {
  const int64_t *ids;
  size_t count;
} tw_tokens;

typedef struct tw_generator_parts {
  size_t struct_size;
  /* A model that was compiled with `generates`, and takes the cache of the tokens before. */
  tw_model *decoder;
  /* Null, or a second such model that reads the whole prompt and gives the first cache. */
  tw_model *prompt_reader;
  /* Null, or the model whose first output is the decoder's "encoder_hidden_states". */
  tw_model *encoder;
  /* The most tokens that the decoder can read, or 0 for no limit. */
  int64_t context_length;
  /* The tokens that end a sequence, unless a generation has its own. */
  tw_tokens stop_tokens;
  /* The decoder's first token, where the prompts are the encoder's. */
  int64_t start_token;
} tw_generator_parts;

/* The models must outlive the generator. On success the caller frees `*generator`. */
TW_API tw_error *tw_generator_create(const tw_generator_parts *parts, tw_generator **generator);
/* Accepts null. Its generations must be freed first. */
TW_API void tw_generator_free(tw_generator *generator);

typedef struct tw_generate_options {
  size_t struct_size;
  /* The most new tokens for each prompt. */
  size_t max_new_tokens;
  /* Null selects the generator's. */
  const tw_tokens *stop_tokens;
  /* 0 picks the likeliest token. Otherwise the logits are divided by this, and a token is drawn. */
  float temperature;
  /* Draws only among this many of the likeliest tokens, unless it is 0. */
  size_t top_k;
  /* And among the fewest of those whose chances add up to this share, unless it is 0. */
  float top_p;
  /* The same seed draws the same tokens for the same prompts. */
  uint64_t seed;
  /* The encoder's inputs, with a row for each prompt. Without them the prompts are the encoder's.
   */
  const tw_tensor *encoder_inputs;
  size_t encoder_input_count;
} tw_generate_options;

/* A batch of sequences under way, with their cache. It is for one thread at a time. */
typedef struct tw_generation tw_generation;

/* The prompts may differ in length. This runs the encoder, if there is one. On success the caller
 * frees `*generation`. */
TW_API tw_error *tw_generator_start(const tw_generator *generator, const tw_tokens *prompts,
                                    size_t prompt_count, const tw_generate_options *options,
                                    tw_generation **generation);

/* Sets one of `tokens` for each prompt: its next token, or -1 if it has none this time. A stop
 * token is not given. All are -1 only once every sequence has ended. A call that fails may be
 * repeated. */
TW_API tw_error *tw_generation_next(tw_generation *generation, int64_t *tokens);
/* Accepts null. */
TW_API void tw_generation_free(tw_generation *generation);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
