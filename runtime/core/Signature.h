// A model's inputs and outputs as its users see them, and the checks of a call's inputs.

#pragma once

#include "runtime/support/Failure.h"

#include <optional>
#include <span>
#include <vector>

namespace tw::rt {

struct TensorInfo {
  struct Dim {
    /// -1 if it is not fixed.
    int64_t size = -1;
    /// Empty if it has none. Dimensions of inputs that share a name must have one size.
    std::string name;
  };

  /// "f32[batch, 4]"
  std::string typeText() const;

  std::string name;
  /// 0 for an output's type that is not known.
  tw_dtype dtype = 0;
  /// Absent if not even the rank is known.
  std::optional<std::vector<Dim>> dims;
};

/// Immutable, and so thread-safe.
class Signature {
public:
  Signature(std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs);
  Signature(Signature &&) = default;

  std::span<const tw_tensor_info> inputs() const { return std::span(views).first(numInputs); }
  std::span<const tw_tensor_info> outputs() const { return std::span(views).subspan(numInputs); }
  /// The inputs and then the outputs, as the constructor was given them.
  std::span<const TensorInfo> all() const { return tensors; }

  /// Checks `given`, and sets `ordered` to point to them in the model's order. Dimensions that
  /// share a name are left to the executable, which knows which of the inputs it reads.
  Failure match(std::span<const tw_tensor> given, bool needsData,
                std::vector<const tw_tensor *> &ordered) const;
  /// The same for the input at `index`.
  Failure check(size_t index, const tw_tensor &given, bool needsData = true) const;

private:
  Failure order(std::span<const tw_tensor> given, std::vector<const tw_tensor *> &ordered) const;
  std::string listInputs() const;

  size_t numInputs;
  /// The inputs and then the outputs. The views point into these.
  std::vector<TensorInfo> tensors;
  std::vector<std::vector<tw_dim>> dimViews;
  std::vector<tw_tensor_info> views;
};

/// The size of a tensor, unless a dimension is negative or the product overflows.
std::optional<int64_t> bytesOf(const tw_tensor &tensor);
/// "f32[2, 4]"
std::string typeTextOf(const tw_tensor &tensor);
/// Checks that an input describes a tensor at all. `name` is for the message.
Failure checkWellFormed(const tw_tensor &input, const std::string &name, bool needsData = true);

} // namespace tw::rt
