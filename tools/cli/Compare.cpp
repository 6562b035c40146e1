// Element-by-element comparison, with tolerances that follow the reference's magnitude.

#include "tools/cli/Compare.h"

#include "ir/support/Error.h"
#include "ir/support/Try.h"
#include "tools/cli/Literal.h"

#include <cmath>
#include <limits>

namespace tw::cli {
namespace {

/// Magnitudes from here on are a mask's "minus infinity" rather than data, and would excuse any
/// error in the other elements.
template <typename T>
constexpr double sentinelMagnitude = std::is_same_v<T, Float16> ? 6e4 : 1e9;

template <typename T>
double meanMagnitudeOf(ArrayRef<T> values) {
  double sum = 0;
  double count = 0;
  for (T value : values) {
    if (std::abs(value) < sentinelMagnitude<T>) {
      sum += std::abs(value);
      ++count;
    }
  }
  return count > 0 ? sum / count : 0;
}

void record(Comparison &result, int64_t offset, double error, bool differs) {
  if (std::pair(differs, error) > std::pair(result.differences > 0, result.error)) {
    result.worst = offset;
    result.error = error;
  }
  result.differences += differs ? 1 : 0;
}

template <FloatElement T>
Comparison compareAs(ArrayRef<T> actual, ArrayRef<T> expected, const Tolerance &tolerance) {
  double relative = tolerance.relative.value_or(0);
  double absolute = tolerance.absolute.value_or(relative * meanMagnitudeOf(expected));
  Comparison result;
  for (int64_t offset = 0; offset < std::ssize(expected); ++offset) {
    double got = actual[offset];
    double wanted = expected[offset];
    if (std::isfinite(got) && std::isfinite(wanted)) {
      double error = std::abs(got - wanted);
      record(result, offset, error, error > absolute + relative * std::abs(wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      record(result, offset, std::numeric_limits<double>::infinity(), true);
    }
  }
  return result;
}

template <std::integral T>
Comparison compareAs(ArrayRef<T> actual, ArrayRef<T> expected, const Tolerance &) {
  Comparison result;
  for (int64_t offset = 0; offset < std::ssize(expected); ++offset) {
    auto [low, high] = std::minmax(actual[offset], expected[offset]);
    uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
    record(result, offset, static_cast<double>(distance), distance != 0);
  }
  return result;
}

/// A bool is read as its byte, which must be exactly 0 or 1.
DType storageOf(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

} // namespace

// Room for the rounding errors of a deep network whose sums are reordered. With 16-bit floats the
// graph also rounds after every op, where a kernel does not, so they get ten steps of the last bit.
double relativeToleranceOf(DType dtype) {
  if (isHalf(dtype))
    return dtype == DType::F16 ? 1e-2 : 8e-2;
  return dtype == DType::F32 ? 1e-4 : 1e-10;
}

double meanMagnitude(const Tensor &tensor) {
  return withCppType(tensor.dtype, [&]<typename T>(T) {
    if constexpr (FloatElement<T>)
      return meanMagnitudeOf<T>(tensor.elements<T>());
    return 0.0;
  });
}

Distance Distance::between(const Tensor &actual, const Tensor &expected) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Distance distance;
  double errors = 0;
  double products = 0;
  double actualSquares = 0;
  double expectedSquares = 0;
  for (int64_t offset : llvm::seq(expected.numElements())) {
    double got = numberAt(actual, offset);
    double wanted = numberAt(expected, offset);
    if (!std::isfinite(got) || !std::isfinite(wanted)) {
      if (got != wanted && !(std::isnan(got) && std::isnan(wanted)))
        return {infinity, infinity, 0};
      continue;
    }
    distance.worstError = std::max(distance.worstError, std::abs(got - wanted));
    errors += (got - wanted) * (got - wanted);
    products += got * wanted;
    actualSquares += got * got;
    expectedSquares += wanted * wanted;
  }
  if (errors > 0) {
    distance.relativeError = std::sqrt(errors / expectedSquares);
    distance.cosine = products == 0 ? 0 : products / std::sqrt(actualSquares * expectedSquares);
  }
  return distance;
}

bool isWithinReachOfTies(const Tensor &actual, const Tensor &expected, const Tensor &flipped) {
  // A flip makes others in the next layer, so in a deep model any two runs end about equally far
  // apart. These factors leave room for chance, of which the worst element has more.
  constexpr double normSlack = 2;
  constexpr double worstSlack = 4;
  if (formatType(actual) != formatType(expected) || formatType(flipped) != formatType(expected))
    return false;
  Distance found = Distance::between(actual, expected);
  Distance reach = Distance::between(flipped, expected);
  return std::isfinite(reach.worstError) && found.worstError <= worstSlack * reach.worstError &&
         found.relativeError <= normSlack * reach.relativeError;
}

Comparison compare(const Tensor &actual, const Tensor &expected, Tolerance tolerance) {
  if (!tolerance.relative)
    tolerance.relative = relativeToleranceOf(expected.dtype);
  return withCppType(storageOf(expected.dtype), [&]<typename T>(T) {
    return compareAs<T>(actual.elements<T>(), expected.elements<T>(), tolerance);
  });
}

Verdict judge(const Tensor &actual, const Tensor &expected, const Tolerance &tolerance) {
  std::string type = formatType(actual);
  if (type != formatType(expected))
    return {false, fmt::format("{} DIFFERS: the interpreter gives {}", type, formatType(expected))};
  Comparison result = compare(actual, expected, tolerance);
  if (result.differences == 0)
    return {true, fmt::format("{} agrees, worst error {:.3g}", type, result.error)};
  Shape position = delinearize(result.worst, Shape(actual.shape.begin(), actual.shape.end()));
  return {false, fmt::format("{} DIFFERS in {} of {} elements, worst error {:.3g} at {}: compiled "
                             "{}, interpreted {}",
                             type, result.differences, actual.numElements(), result.error,
                             toString(position), formatElement(actual, result.worst),
                             formatElement(expected, result.worst))};
}

bool allAgree(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected, const Tolerance &tolerance) {
  return llvm::equal(actual, expected, [&](const Tensor &got, const Tensor &wanted) {
    return judge(got, wanted, tolerance).agrees;
  });
}

bool areNear(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected, const Tolerance &tolerance) {
  // Independent errors grow with the root of their number, so this covers a model that is about ten
  // times as deep as the usual tolerance does.
  constexpr double slack = 3;
  return llvm::equal(actual, expected, [&](const Tensor &got, const Tensor &wanted) {
    double usual = std::max(tolerance.relative.value_or(0), relativeToleranceOf(wanted.dtype));
    return judge(got, wanted, {.relative = slack * usual}).agrees;
  });
}

Expected<bool> isRepeatable(ArrayRef<Tensor> first,
                            llvm::function_ref<Expected<SmallVector<Tensor>>()> run) {
  // A race may spoil only some runs, and a run is quick beside the interpreter.
  constexpr int repeats = 8;
  auto bytesOf = [](const Tensor &tensor) {
    return ArrayRef(tensor.data.get(), tensor.numBytes());
  };
  for (int repeat = 0; repeat < repeats; ++repeat) {
    SmallVector<Tensor> again = TW_TRY(run());
    if (!llvm::equal(llvm::map_range(first, bytesOf), llvm::map_range(again, bytesOf)))
      return false;
  }
  return true;
}

Expected<Tensor> poisonFor(const Tensor &expected) {
  Expected<Tensor> poison = Tensor::zeros(expected.dtype, expected.shape);
  if (!poison)
    return poison;
  withCppType(storageOf(expected.dtype), [&]<typename T>(T) {
    llvm::transform(expected.elements<T>(), poison->elements<T>().begin(), [](T value) -> T {
      if constexpr (FloatElement<T>)
        return std::isnan(value) ? T{} : std::numeric_limits<T>::quiet_NaN();
      else
        return value == 0 ? 1 : 0;
    });
  });
  return poison;
}

} // namespace tw::cli
