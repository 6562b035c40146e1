// The errors are estimated as variances, for weights that are independent of each other and of the
// pixels. Their unit is the variance of one rounding of a term. On normal, rectified, sparse,
// smooth and heavy-tailed pixels, with 32 to 512 channels, the ratio of the two estimates was
// between 0.9 and 1.25 times that of the measured errors.

#include "codegen/cpu/winograd/PatchCheck.h"

namespace tw::cpu::winograd {
namespace {

/// Twice the plain sum's error, less what the estimates may be off by.
constexpr double worstRatio = 1.8;
/// Over a window's energy. This is an error of 1.5e-6 of a typical result from that window.
constexpr double worstVariance = 3600;

// Fitted to measured errors: what the transforms add for each point, and for each pixel.
constexpr double roundingsOfPoint = 5, roundingsOfPixel = 2.75;
/// The terms that a plain product adds in a row, on average.
constexpr int64_t plainRun = 640;

/// Between these, and with weights of at most 2^40, nothing overflows or loses bits as a denormal.
constexpr double leastEnergy = 0x1p-100, mostEnergy = 0x1p100;

/// Of a row of the pixels' energies. A vector of four can start at any pixel of a window.
constexpr int64_t rowStride = 8;

Val sumOfLanes(Val vector) { return reduceLanes(vector, std::plus()); }

/// The lanes, one for each window of `row`, whose centres have the energy of the centre two or
/// three pixels on, or of both their neighbours in a line. Upsampling by two gives neither.
Val findRepeats(const Pixels &pixels, Ptr energies, int64_t row) {
  auto centres = [&](int64_t down, int64_t across) {
    return (energies + ((row + 1 + down) * rowStride + 1 + across)).load(patchSide);
  };
  auto repeats = [&](int64_t down, int64_t across) {
    return eq(centres(0, 0), centres(down, across));
  };
  Val found = (repeats(-1, 0) & repeats(1, 0)) | (repeats(0, -1) & repeats(0, 1));
  for (int64_t period = 2; period < patchSide; ++period) {
    found = found | (repeats(0, period) & firstLanes(pixels.columns - period, patchSide));
    if (row + period < patchSide)
      found = found | (repeats(period, 0) & (pixels.rows > row + period));
  }
  return found;
}

} // namespace

PatchCheck::PatchCheck(const Pixels &pixels, int64_t channels, int64_t blockK, int64_t lanes)
    : e(pixels.rows.emitter()), channels(channels), blockK(blockK), lanes(lanes),
      patchEnergy(e.constant(0, DType::F32)), spectrum(e.constant(0, DType::F32, lanes)) {
  Ptr energies = measurePixels(pixels);
  auto triples = llvm::map_to_vector(llvm::seq(side), [&](int64_t row) {
    Ptr first = energies + row * rowStride;
    return first.load(patchSide) + (first + 1).load(patchSide) + (first + 2).load(patchSide);
  });
  Val total = e.constant(0, DType::F32, patchSide);
  Val weakest = constantLike(total, infinity);
  Val repeats = e.constant(false, DType::Bool, patchSide);
  for (int64_t row = 0; row < patchSide; ++row) {
    Val isWindow = firstLanes(pixels.columns, patchSide) & (pixels.rows > row);
    Val windows = triples[row] + triples[row + 1] + triples[row + 2];
    total = total + select(isWindow, windows, 0);
    weakest = minimum(weakest, select(isWindow, windows, infinity));
    repeats = repeats | (isWindow & findRepeats(pixels, energies, row));
  }
  weakestWindow = reduceLanes(weakest, emit::minimum);
  promising = (patchEnergy.get() < mostEnergy) & (weakestWindow > leastEnergy) & ~anyLane(repeats);

  // Each term that is not zero rounds a running sum, which holds half of the energy on average.
  Val roundings = shareOfNonZeros(pixels) * (std::min(taps * taps * channels, plainRun) / 2) + 1;
  plainVariance = sumOfLanes(total) / convert(pixels.rows * pixels.columns, DType::F32) * roundings;
}

Ptr PatchCheck::measurePixels(const Pixels &pixels) {
  Ptr energies = e.stackArray(DType::F32, side * rowStride);
  // An energy also tells pixels apart. With these it does so where a norm has made the sums equal.
  Val tilt = convert(e.laneNumbers(lanes, DType::I32), DType::F32) *
                 (0.0625 / static_cast<double>(lanes)) +
             1;
  e.loop(0, side, 1, [&](Val row) {
    auto sums = llvm::map_to_vector(llvm::seq(side),
                                    [&](int64_t) { return Var(e.constant(0, DType::F32, lanes)); });
    auto starts = llvm::map_to_vector(
        llvm::seq(side), [&](int64_t column) { return pixels.at(row, e.constant(column)); });
    forEachVector(pixels.channels, lanes, [&](const Lanes &range) {
      for (auto [start, sum] : llvm::zip_equal(starts, sums)) {
        Val values = convert((start + range.first).load(lanes, range.mask), DType::F32);
        sum.set(mulAdd(values, values, sum.get()));
      }
    });
    SmallVector<Val> inRow(rowStride, e.constant(0, DType::F32));
    for (auto [column, sum] : llvm::enumerate(sums))
      inRow[column] = sumOfLanes(sum.get() * tilt);
    Val vector = emit::vectorOf(inRow);
    (energies + row * rowStride).store(vector);
    patchEnergy.set(patchEnergy.get() + sumOfLanes(vector));
  });
  return energies;
}

/// Among the windows' centres.
Val PatchCheck::shareOfNonZeros(const Pixels &pixels) const {
  Var count(e.constant(0, DType::I32, lanes));
  Span centres = pixels.channels;
  centres.end = pixels.columns * channels;
  e.loop(0, pixels.rows, 1, [&](Val row) {
    Ptr first = pixels.at(row + 1, e.constant(1));
    forEachVector(centres, lanes, [&](const Lanes &range) {
      Val values = convert((first + range.first).load(lanes, range.mask), DType::F32);
      count.set(count.get() + convert(ne(values, 0), DType::I32));
    });
  });
  return convert(sumOfLanes(count.get()), DType::F32) /
         convert(pixels.rows * centres.end, DType::F32);
}

void PatchCheck::addPoints(Val row, ArrayRef<Val> points) const {
  Val sum = points[0] * points[0] * amplification[0];
  sum = mulAdd(points[1] * points[1], amplification[1], sum);
  for (size_t pair : {2, 4})
    sum = mulAdd(mulAdd(points[pair], points[pair], points[pair + 1] * points[pair + 1]),
                 amplification[pair], sum);
  StringRef bytes(reinterpret_cast<const char *>(amplification.data()), sizeof(amplification));
  Val ofRow = (e.table("winograd.amplification", bytes, DType::F32) + row).load();
  spectrum.set(mulAdd(sum, ofRow, spectrum.get()));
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
