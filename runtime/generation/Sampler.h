// The inputs and the output that the compiler adds to a decoder, so that it picks its next token.

#pragma once

#include <cstdint>

namespace tw::rt::sampler {

/// `f32[batch, SettingCount]`
constexpr const char *settings = "tenweld.settings";
enum Setting : uint8_t { InverseTemperature, TopP, RandomPoint, SettingCount };

/// A u8 tensor without elements. Its sizes are these numbers, so that no step has to read them.
constexpr const char *sizes = "tenweld.sizes";
enum Size : uint8_t {
  /// The candidates are this many of the likeliest tokens, and then the first `Unsorted` of all.
  Sorted,
  Unsorted,
  /// The model fixes the rest.
  Vocabulary,
  /// 1 if the model takes a mask to mean padding on the right, and otherwise 0.
  PadsRight,
  Zero,
  SizeCount
};

/// `i64[batch]`
constexpr const char *token = "tenweld.token";

} // namespace tw::rt::sampler
