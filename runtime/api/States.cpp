// The functions of tenweld/runtime.h for states.

#include "tenweld/runtime.h"

#include "runtime/core/Profile.h"
#include "runtime/core/State.h"
#include "runtime/support/Arguments.h"

using namespace tw::rt;

// NOLINTBEGIN(readability-identifier-naming): the C API names the parameters.

static Failure run(tw_state *state, const tw_tensor *inputs, size_t count, const Request &request) {
  TW_RT_TRY(checkNotNull(state, "state"));
  TW_RT_TRY(checkArray(inputs, count, "inputs"));
  if (!request.allocate)
    return fail(TW_ERROR_USAGE, "the output allocator is null");
  return static_cast<State *>(state)->run({inputs, count}, request);
}

tw_error *tw_state_create(tw_model *model, const tw_state_pair *pairs, size_t pair_count,
                          tw_state **state) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(state, "state"));
    TW_RT_TRY(checkNotNull(model, "model"));
    TW_RT_TRY(checkArray(pairs, pair_count, "pairs"));
    *state = TW_RT_TRY(State::create(*static_cast<Model *>(model), {pairs, pair_count})).release();
    return nullptr;
  });
}

void tw_state_free(tw_state *state) { delete static_cast<State *>(state); }

tw_error *tw_state_run(tw_state *state, const tw_tensor *inputs, size_t input_count,
                       tw_output_allocator allocate, void *user) {
  return atBoundary([&] { return run(state, inputs, input_count, {allocate, user}); });
}

tw_error *tw_state_profile(tw_state *state, const tw_tensor *inputs, size_t input_count,
                           tw_output_allocator allocate, void *user, tw_profile **profile) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(profile, "profile"));
    auto result = std::make_unique<tw_profile>();
    TW_RT_TRY(run(state, inputs, input_count, {allocate, user, result.get()}));
    *profile = result.release();
    return nullptr;
  });
}

void tw_state_reset(tw_state *state) { static_cast<State *>(state)->reset(); }

tw_error *tw_state_copy(const tw_state *state, tw_state **copy) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(copy, "copy"));
    TW_RT_TRY(checkNotNull(state, "state"));
    *copy = TW_RT_TRY(static_cast<const State *>(state)->copy()).release();
    return nullptr;
  });
}

tw_error *tw_state_truncate(tw_state *state, int64_t length) {
  return atBoundary([&] {
    TW_RT_TRY(checkNotNull(state, "state"));
    return static_cast<State *>(state)->truncate(length);
  });
}

tw_error *tw_state_set(tw_state *state, const tw_tensor *tensor) {
  return atBoundary([&] {
    TW_RT_TRY(checkNotNull(state, "state"));
    TW_RT_TRY(checkNotNull(tensor, "tensor"));
    return static_cast<State *>(state)->set(*tensor);
  });
}

tw_error *tw_state_get(const tw_state *state, const char *input, tw_output_allocator allocate,
                       void *user) {
  return atBoundary([&] {
    TW_RT_TRY(checkNotNull(state, "state"));
    if (!allocate)
      return fail(TW_ERROR_USAGE, "the output allocator is null");
    return static_cast<const State *>(state)->get(input, allocate, user);
  });
}

// NOLINTEND(readability-identifier-naming)
