#include "runtime/core/Sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tw::rt {

/// Returns true on overflow, as the built-in functions do.
static bool apply(const SizeOp &op, const int64_t *sizes, int64_t &result) {
  if (op.kind == SizeOp::Constant) {
    result = op.constant;
    return false;
  }
  int64_t lhs = sizes[op.lhs];
  int64_t rhs = sizes[op.rhs];
  if (op.kind == SizeOp::Add)
    return __builtin_add_overflow(lhs, rhs, &result);
  if (op.kind == SizeOp::Mul)
    return __builtin_mul_overflow(lhs, rhs, &result);
  if (op.kind == SizeOp::Min || op.kind == SizeOp::Max) {
    result = op.kind == SizeOp::Min ? std::min(lhs, rhs) : std::max(lhs, rhs);
    return false;
  }

  // The processor traps on a divisor of zero, and on the lowest integer over -1.
  if (rhs == -1 && op.kind == SizeOp::FloorDiv)
    return __builtin_mul_overflow(lhs, rhs, &result);
  int64_t quotient = 0;
  int64_t remainder = rhs == 0 ? lhs : 0;
  if (rhs != 0 && rhs != -1) {
    quotient = lhs / rhs;
    remainder = lhs % rhs;
    if (remainder != 0 && (remainder < 0) != (rhs < 0)) {
      --quotient;
      remainder += rhs;
    }
  }
  result = op.kind == SizeOp::FloorDiv ? quotient : remainder;
  return false;
}

/// "batch is 2 and seq is 513", for the symbols that `isWanted` marks.
static std::string describeSymbols(const Executable &executable, std::span<const int64_t> sizes,
                                   const std::vector<bool> &isWanted) {
  std::vector<std::string> parts;
  for (size_t symbol = 0; symbol < executable.symbols.size(); ++symbol)
    if (isWanted[symbol])
      parts.push_back(fmt::format("{} is {}", executable.symbols[symbol], sizes[symbol]));
  return fmt::to_string(fmt::join(parts, " and "));
}

static Failure failedGuard(const Executable &executable, const Guard &guard,
                           std::span<const int64_t> sizes) {
  std::vector<bool> isUsed(sizes.size());
  isUsed[guard.lhs] = isUsed[guard.rhs] = true;
  for (size_t position = executable.sizeOps.size(); position-- > 0;) {
    const SizeOp &op = executable.sizeOps[position];
    if (isUsed[executable.symbols.size() + position] && op.kind != SizeOp::Constant)
      isUsed[op.lhs] = isUsed[op.rhs] = true;
  }
  std::string actual = describeSymbols(executable, sizes, isUsed);
  Failure failure = fail(TW_ERROR_INPUT, "{} needs {}, {}",
                         guard.node.empty() ? "the model" : fmt::format("node \"{}\"", guard.node),
                         guard.condition, actual.empty() ? "which is false" : "but " + actual);
  failure->isFailedGuard = true;
  return failure;
}

Failure impossibleSize(const Executable &executable, std::span<const int64_t> sizes) {
  std::vector<bool> isDimension(sizes.size(), true);
  for (const Loop &loop : executable.loops)
    isDimension[loop.counter] = false;
  std::string actual = describeSymbols(executable, sizes, isDimension);
  return fail(TW_ERROR_INPUT, "a size in the model is negative or overflows 64 bits{}",
              actual.empty() ? "" : " when " + actual);
}

/// The error for an axis whose symbol an earlier axis has given the size `first`.
static Failure unequalSizes(const Executable &executable, const TensorSpec &input, size_t axis,
                            int64_t first, int64_t second) {
  SizeRef symbol = input.dims[axis];
  auto earlier = std::ranges::find_if(executable.inputs, [&](const TensorSpec &other) {
    return std::ranges::count(other.dims, symbol) > 0;
  });
  Failure failure = fail(
      TW_ERROR_INPUT,
      "dimension \"{}\" is {} in input \"{}\" (axis {}), but {} in input \"{}\" (axis {})",
      executable.symbols[symbol], first, earlier->name,
      std::ranges::find(earlier->dims, symbol) - earlier->dims.begin(), second, input.name, axis);
  failure->isFailedGuard = true;
  return failure;
}

static Failure bindSymbols(const Executable &executable, std::span<const tw_tensor *const> inputs,
                           std::span<int64_t> symbols) {
  constexpr int64_t unbound = -1;
  std::ranges::fill(symbols, unbound);
  for (size_t input = 0; input < inputs.size(); ++input) {
    const TensorSpec &spec = executable.inputs[input];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      if (spec.dims[axis] >= symbols.size())
        continue;
      int64_t size = inputs[input]->shape[axis];
      int64_t before = std::exchange(symbols[spec.dims[axis]], size);
      if (before != unbound && before != size)
        return unequalSizes(executable, spec, axis, before, size);
    }
  }
  return nullptr;
}

Failure evaluateSizes(const Executable &executable, std::span<const tw_tensor *const> inputs,
                      std::vector<int64_t> &sizes) {
  size_t next = executable.symbols.size();
  sizes.resize(next + executable.sizeOps.size());
  TW_RT_TRY(bindSymbols(executable, inputs, std::span(sizes).first(next)));
  for (const Loop &loop : executable.loops)
    sizes[loop.counter] = 0;
  for (const SizeOp &op : executable.sizeOps)
    if (apply(op, sizes.data(), sizes[next++]))
      return impossibleSize(executable, sizes);

  for (const Guard &guard : executable.guards) {
    int64_t lhs = sizes[guard.lhs];
    int64_t rhs = sizes[guard.rhs];
    if (guard.isEquality ? lhs != rhs : lhs > rhs)
      return failedGuard(executable, guard, sizes);
  }
  return nullptr;
}

} // namespace tw::rt
