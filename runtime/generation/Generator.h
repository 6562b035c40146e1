// What a `tw_generator` is: the models, and what each of their inputs is for.

#pragma once

#include "runtime/core/Model.h"

struct tw_generator {};

namespace tw::rt {

/// A decoder whose inputs all have a known use.
struct Decoder {
  enum Role : uint8_t {
    Tokens,
    Mask,
    Positions,
    CachePositions,
    TokenTypes,
    EncoderMask,
    EncoderStates,
    Cache,
    Settings,
    Sizes
  };

  static FailureOr<Decoder> of(Model &model);
  bool takes(Role role) const { return std::ranges::count(roles, role) > 0; }
  /// The output that continues the cache `input`, or null.
  const char *sourceOf(std::string_view input) const;

  Model *model = nullptr;
  /// For each input.
  std::vector<Role> roles;
  int64_t vocabulary = 0;
  bool padsRight = false;
};

/// Immutable once it is made.
class Generator final : public tw_generator {
public:
  /// tenweld/generate.h explains these two.
  struct Parts {
    Model *decoder = nullptr, *reader = nullptr, *encoder = nullptr;
  };
  struct Settings {
    int64_t contextLength = 0;
    std::vector<int64_t> stopTokens;
    std::optional<int64_t> startToken;
  };

  static FailureOr<std::unique_ptr<Generator>> create(Parts parts, Settings settings);

  /// True if shorter prompts can be padded on the left, and so be read together with longer ones.
  bool padsLeft() const;

  Settings settings;
  Decoder decoder;
  std::optional<Decoder> reader;
  Model *encoder = nullptr;
  /// The decoder's caches.
  std::vector<tw_state_pair> pairs;
  /// The models, unless they are the caller's.
  std::vector<std::unique_ptr<Model>> owned;
};

} // namespace tw::rt
