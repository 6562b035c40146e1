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

/// "batch is 2 and seq is 513", for the symbols that `wanted` follow from.
static std::string describeSymbols(const Executable &executable, std::span<const int64_t> sizes,
                                   std::span<const SizeRef> wanted) {
  std::vector<bool> isUsed(sizes.size());
  for (SizeRef size : wanted)
    isUsed[size] = true;
  for (size_t position = executable.sizeOps.size(); position-- > 0;) {
    const SizeOp &op = executable.sizeOps[position];
    if (isUsed[executable.symbols.size() + position] && op.kind != SizeOp::Constant)
      isUsed[op.lhs] = isUsed[op.rhs] = true;
  }
  std::vector<std::string> parts;
  for (size_t symbol = 0; symbol < executable.symbols.size(); ++symbol)
    if (isUsed[symbol])
      parts.push_back(fmt::format("{} is {}", executable.symbols[symbol], sizes[symbol]));
  return fmt::to_string(fmt::join(parts, " and "));
}

static Failure failedGuard(const Executable &executable, const Guard &guard,
                           std::span<const int64_t> sizes) {
  std::string actual = describeSymbols(executable, sizes, {{guard.lhs, guard.rhs}});
  // A condition in words names no size.
  bool isRelation = guard.condition.find('=') != std::string::npos || !guard.isFinal;
  Failure failure = fail(TW_ERROR_INPUT, "{} needs {}",
                         guard.node.empty() ? "the model" : fmt::format("node \"{}\"", guard.node),
                         guard.condition);
  if (isRelation)
    failure->message += actual.empty() ? ", which is false" : ", but " + actual;
  failure->isFailedGuard = !guard.isFinal;
  return failure;
}

static Failure impossibleSize(const Executable &executable, std::span<const int64_t> sizes,
                              std::string_view owner, std::span<const SizeRef> causes) {
  std::string actual = describeSymbols(executable, sizes, causes);
  return fail(TW_ERROR_INPUT, "a size in {} is negative or overflows 64 bits{}", owner,
              actual.empty() ? "" : " when " + actual);
}

/// The first launch whose memory or work follows from `size`.
static std::string describeUser(const Executable &executable, size_t size) {
  size_t symbols = executable.symbols.size();
  std::vector<bool> follows(symbols + executable.sizeOps.size());
  follows[size] = true;
  for (size_t later = size + 1; later < follows.size(); ++later) {
    const SizeOp &op = executable.sizeOps[later - symbols];
    follows[later] = op.kind != SizeOp::Constant && (follows[op.lhs] || follows[op.rhs]);
  }
  auto user = std::ranges::find_if(executable.launches, [&](const Launch &launch) {
    return follows[launch.tasks] || follows[launch.bytes] ||
           std::ranges::any_of(launch.claims, [&](Claim claim) { return follows[claim.bytes]; });
  });
  return user == executable.launches.end() ? "the model" : user->describe();
}

Failure impossibleSize(const Executable &executable, std::span<const int64_t> sizes) {
  std::vector<SizeRef> dims;
  for (const TensorSpec &input : executable.inputs)
    dims.insert(dims.end(), input.dims.begin(), input.dims.end());
  return impossibleSize(executable, sizes, "the model", dims);
}

Failure absurdSize(const Executable &executable, std::span<const int64_t> sizes,
                   std::string_view owner, std::span<const SizeRef> parts, int64_t bytes,
                   int64_t memoryBytes) {
  if (bytes < 0)
    return impossibleSize(executable, sizes, owner, parts);
  std::string actual = describeSymbols(executable, sizes, parts);
  return fail(TW_ERROR_INPUT, "{} needs {} bytes{}, but the device has {}", owner, bytes,
              actual.empty() ? "" : " when " + actual, memoryBytes);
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
  std::ranges::replace(symbols, unbound, 0);
  return nullptr;
}

Failure evaluateSizes(const Executable &executable, std::span<const tw_tensor *const> inputs,
                      std::vector<int64_t> &sizes, int64_t room) {
  size_t symbols = executable.symbols.size();
  sizes.resize(symbols + executable.sizeOps.size());
  // What a call never reaches counts as nothing.
  if (!executable.stretches.empty())
    std::ranges::fill(sizes, 0);
  TW_RT_TRY(bindSymbols(executable, inputs, std::span(sizes).first(symbols)));
  if (room > 0)
    sizes[executable.room] = room;
  return evaluateSpan(executable, executable.firstSpan(), sizes);
}

Failure evaluateSpan(const Executable &executable, const Span &span, std::vector<int64_t> &sizes) {
  // A guard says more than an overflow does, so one that the sizes so far decide comes first.
  size_t known = executable.symbols.size() + span.sizeOps.begin;
  const SizeOp *overflowing = nullptr;
  for (const SizeOp &op : span.sizeOps.of(executable.sizeOps)) {
    if (apply(op, sizes.data(), sizes[known])) {
      overflowing = &op;
      break;
    }
    ++known;
  }
  for (const Guard &guard : span.guards.of(executable.guards)) {
    int64_t lhs = sizes[guard.lhs];
    int64_t rhs = sizes[guard.rhs];
    if ((guard.isEquality ? lhs != rhs : lhs > rhs) && std::max(guard.lhs, guard.rhs) < known)
      return failedGuard(executable, guard, sizes);
  }
  if (overflowing)
    return impossibleSize(executable, sizes, describeUser(executable, known),
                          {{overflowing->lhs, overflowing->rhs}});
  return nullptr;
}

} // namespace tw::rt
