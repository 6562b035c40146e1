// The errors are estimated as variances, for weights that are independent of each other and of the
// pixels. Their unit is the variance of one rounding of a term. On normal, rectified, sparse,
// smooth and heavy-tailed pixels, with 32 to 512 channels, the ratio of the two estimates was
// between 0.9 and 1.25 times that of the measured errors.

#include "codegen/cpu/winograd/PatchCheck.h"

#include "ir/analysis/Stencil.h"

#include <cmath>

namespace tw::cpu::winograd {
namespace {

/// Twice the plain sum's error, less what the estimates may be off by.
constexpr double worstRatio = 1.8;
/// Over a window's energy. This is an error of 1.5e-6 of a typical result from that window.
constexpr double worstVariance = 3600;

/// Of a window's energy, that one value may have. A result that rests on a single term can be far
/// smaller than the estimates take it to be, if that term's weight is small.
constexpr double largestShare = 0.375;

// Fitted to measured errors: what the transforms add for each point, and for each pixel.
constexpr double roundingsOfPoint = 5, roundingsOfPixel = 2.75;

/// The terms that a plain product adds one after another, on average. It takes up to 1024 at a
/// time, in whole rows of the window or in equal pieces of one.
int64_t plainRun(int64_t channels) {
  constexpr int64_t longest = 1024;
  int64_t row = taps * channels;
  if (2 * row > longest)
    return row / llvm::divideCeilSigned(row, longest);
  return taps * row <= longest ? taps * row : 5 * row / 3;
}

/// Between these, and with weights of at most 2^40, nothing overflows or loses bits as a denormal.
constexpr double leastEnergy = 0x1p-100, mostEnergy = 0x1p100;

/// Of a row of the pixels' energies. A vector of four can start at any pixel of a window.
constexpr int64_t rowStride = 8;

Val sumOfLanes(Val vector) { return reduceLanes(vector, std::plus()); }

/// The lanes, one for each window of `row`, whose centres are like both their neighbours in a line,
/// or like the centre two or three pixels on. That finds a pattern where the border leaves a patch
/// no equal windows, and upsampling by two gives neither.
Val findPatterns(const Pixels &pixels, Ptr energies, int64_t row) {
  auto centres = [&](int64_t down, int64_t across) {
    return (energies + ((row + 1 + down) * rowStride + 1 + across)).load(patchSide);
  };
  auto repeats = [&](int64_t down, int64_t across) {
    return eq(centres(0, 0), centres(down, across));
  };
  Val found = repeats(0, -1) & repeats(0, 1);
  for (int64_t across : {-1, 0, 1})
    found = found | (repeats(-1, -across) & repeats(1, across));
  for (int64_t period = 2; period < patchSide; ++period) {
    found = found | (repeats(0, period) & firstLanes(pixels.columns - period, patchSide));
    if (row + period < patchSide)
      found = found | (repeats(period, 0) & (pixels.rows > row + period));
  }
  return found;
}

/// For each window of `row`, a number that equal windows share and others hardly ever do.
Val fingerprints(Ptr energies, int64_t row) {
  Val sum = energies.emitter().constant(0, DType::F32, patchSide);
  for (int64_t tap = 0; tap < taps * taps; ++tap)
    sum = mulAdd((energies + ((row + tap / taps) * rowStride + tap % taps)).load(patchSide),
                 std::sqrt(static_cast<double>(tap + 2)), sum);
  return sum;
}

/// The lanes of `row` that equal another lane of it, or any lane of `earlier`.
Val findEqual(Val row, ArrayRef<Val> earlier) {
  auto turned = [&](int32_t by) {
    return permute(row, row, llvm::to_vector(llvm::seq<int32_t>(by, by + int32_t{patchSide})));
  };
  Val found = eq(row, turned(1)) | eq(row, turned(2));
  for (Val other : earlier)
    for (int32_t by = 0; by < patchSide; ++by)
      found = found | eq(other, turned(by));
  return found;
}

} // namespace

void measureChannels(Ptr scales, int64_t channels, llvm::function_ref<Ptr(Val)> weightsAt) {
  Emitter &e = scales.emitter();
  Var largest(e.constant(0, DType::F32));
  e.loop(0, channels, 1, [&](Val channel) {
    Val sum = e.constant(0, DType::F32, Stencil::sampledFilters);
    for (int64_t tap = 0; tap < taps * taps; ++tap) {
      Val weights = convert(weightsAt(channel + tap * channels).load(sum.lanes()), DType::F32);
      sum = mulAdd(weights, weights, sum);
    }
    (scales + channel).store(sumOfLanes(sum));
    largest.set(maximum((scales + channel).load(), largest.get()));
  });
  Val factor = 1 / largest.get();
  e.loop(0, channels, 1, [&](Val at) { (scales + at).store((scales + at).load() * factor); });
}

PatchCheck::PatchCheck(const Pixels &pixels, Ptr scales, int64_t channels, int64_t blockK,
                       int64_t lanes)
    : e(pixels.rows.emitter()), scales(scales), channels(channels), blockK(blockK), lanes(lanes),
      patchEnergy(e.constant(0, DType::F32)), spectrum(e.constant(0, DType::F32, lanes)),
      strongestLane(spectrum.get()) {
  Ptr energies = measurePixels(pixels);
  auto triples = llvm::map_to_vector(llvm::seq(side), [&](int64_t row) {
    Ptr first = energies + row * rowStride;
    return first.load(patchSide) + (first + 1).load(patchSide) + (first + 2).load(patchSide);
  });
  Val total = e.constant(0, DType::F32, patchSide);
  Val weakest = constantLike(total, infinity);
  Val repeats = e.constant(false, DType::Bool, patchSide);
  SmallVector<Val> prints;
  for (int64_t row = 0; row < patchSide; ++row) {
    Val isWindow = firstLanes(pixels.columns, patchSide) & (pixels.rows > row);
    Val windows = triples[row] + triples[row + 1] + triples[row + 2];
    total = total + select(isWindow, windows, 0);
    weakest = minimum(weakest, select(isWindow, windows, infinity));
    Val inRow = select(isWindow, fingerprints(energies, row), std::nan(""));
    repeats = repeats | (isWindow & findPatterns(pixels, energies, row)) | findEqual(inRow, prints);
    prints.push_back(inRow);
  }
  weakestWindow = reduceLanes(weakest, emit::minimum);
  promising = (patchEnergy.get() < mostEnergy) & (weakestWindow > leastEnergy) & ~anyLane(repeats) &
              ~anyLane(strongestLane.get() > weakestWindow * largestShare);

  // Each term that is not zero rounds a running sum, which holds half of the energy on average.
  Val roundings = shareOfNonZeros(pixels) * (plainRun(channels) / 2) + 1;
  plainVariance = sumOfLanes(total) / convert(pixels.rows * pixels.columns, DType::F32) * roundings;
}

Ptr PatchCheck::measurePixels(const Pixels &pixels) {
  Ptr energies = e.stackArray(DType::F32, side * rowStride);
  e.loop(0, side, 1, [&](Val row) {
    auto sums = llvm::map_to_vector(llvm::seq(side),
                                    [&](int64_t) { return Var(e.constant(0, DType::F32, lanes)); });
    auto starts = llvm::map_to_vector(
        llvm::seq(side), [&](int64_t column) { return pixels.at(row, e.constant(column)); });
    forEachVector(pixels.channels, lanes, [&](const Lanes &range) {
      for (auto [start, sum] : llvm::zip_equal(starts, sums)) {
        Val values = convert((start + range.first).load(lanes, range.mask), DType::F32);
        sum.set(mulAdd(values * values, scalesOf(range), sum.get()));
      }
    });
    SmallVector<Val> inRow(rowStride, e.constant(0, DType::F32));
    for (auto [column, sum] : llvm::enumerate(sums)) {
      inRow[column] = sumOfLanes(sum.get());
      strongestLane.set(maximum(sum.get(), strongestLane.get()));
    }
    Val vector = emit::vectorOf(inRow);
    (energies + row * rowStride).store(vector);
    patchEnergy.set(patchEnergy.get() + sumOfLanes(vector));
  });
  return energies;
}

/// Among the windows' centres. A channel whose weights are next to nothing counts as zeros.
Val PatchCheck::shareOfNonZeros(const Pixels &pixels) const {
  constexpr double faint = 0x1p-24;
  Var count(e.constant(0, DType::I32, lanes));
  e.loop(0, pixels.rows, 1, [&](Val row) {
    Ptr first = pixels.at(row + 1, e.constant(1));
    forEachVector(pixels.channels, lanes, [&](const Lanes &range) {
      Val sum = e.constant(0, DType::I32, lanes);
      for (int64_t column = 0; column < patchSide; ++column) {
        Ptr pixel = first + minimum(pixels.columns - 1, column) * channels;
        Val values = convert((pixel + range.first).load(lanes, range.mask), DType::F32);
        sum = sum + convert(ne(values, 0), DType::I32);
      }
      count.set(count.get() + select(scalesOf(range) > faint, sum, 0));
    });
  });
  return convert(sumOfLanes(count.get()), DType::F32) /
         convert(pixels.rows * (patchSide * channels), DType::F32);
}

Val PatchCheck::scalesOf(const Lanes &range) const {
  return (scales + range.first).load(lanes, range.mask);
}

void PatchCheck::addPoints(const Lanes &range, Val row, ArrayRef<Val> points) const {
  Val sum = points[0] * points[0] * amplification[0];
  sum = mulAdd(points[1] * points[1], amplification[1], sum);
  for (size_t pair : {2, 4})
    sum = mulAdd(mulAdd(points[pair], points[pair], points[pair + 1] * points[pair + 1]),
                 amplification[pair], sum);
  StringRef bytes(reinterpret_cast<const char *>(amplification.data()), sizeof(amplification));
  Val ofRow = (e.table("winograd.amplification", bytes, DType::F32) + row).load();
  spectrum.set(mulAdd(sum, scalesOf(range) * ofRow, spectrum.get()));
}

Val PatchCheck::isSafe() const {
  int64_t termsInRow = std::min(blockK, channels) + channels / blockK;
  Val variance =
      mulAdd(sumOfLanes(spectrum.get()), static_cast<double>(termsInRow) / 2 + roundingsOfPoint,
             patchEnergy.get() * roundingsOfPixel);
  return promising & (variance <= plainVariance * (worstRatio * worstRatio)) &
         (variance <= weakestWindow * worstVariance);
}

} // namespace tw::cpu::winograd
