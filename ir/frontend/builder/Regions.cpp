// A fixed number of samples for each bin is gathered. Where a box's size decides how many pixels a
// bin reads, no shape can hold just those: each bin then visits every column, and then every row,
// under a mask.

#include "ir/frontend/builder/Regions.h"

#include "ir/frontend/builder/Taps.h"

namespace tw {
namespace {

/// The boxes along the rows (side 0) or the columns (side 1).
struct Side {
  Side(GraphBuilder &graph, const Regions &regions, int64_t side)
      : pixels(shapeOf(regions.images)[2 + side]), bins(regions.bins[side]),
        dtype(dtypeOf(regions.boxes)), start(Formula(graph, regions.boxes).slice(1, 1 - side, 1)),
        end(Formula(graph, regions.boxes).slice(1, 3 - side, 1)),
        bin(positions(graph, bins, 0, dtype)) {}

  Expr pixels;
  int64_t bins;
  DType dtype;
  /// `[R, 1]`
  Formula start, end;
  /// `[bins]`
  Formula bin;
};

/// A `Share` is what a pixel contributes to a bin. `Align` lines up `[R, bins, pixels]` with it.
using Align = llvm::function_ref<Formula(const Formula &)>;
using Share = std::function<Formula(const Formula &pixel, Align)>;

Formula foldAllPixels(GraphBuilder &graph, const Regions &regions, Fn fn, const Share &ofRow,
                      const Share &ofColumn) {
  // [R, C, H, column bins, W]
  Formula image = Formula(graph, regions.images)
                      .insertAxes(3)
                      .pick(0, Formula(graph, regions.imageOfBox).insertAxes({1, 2, 3, 4}))
                      .real();
  auto alignColumns = [](const Formula &table) { return table.insertAxes({1, 2}); };
  // [R, C, row bins, column bins, H]
  Formula rows = ofColumn(image, alignColumns).reduce(fn, 4).transpose({0, 1, 4, 3, 2});
  auto alignRows = [](const Formula &table) { return table.insertAxes({1, 3}); };
  return ofRow(rows, alignRows).reduce(fn, 4).dropAxes(4);
}

/// A sample up to one pixel outside the image reads its edge, and one beyond that reads zero.
Taps sampleTaps(GraphBuilder &graph, const Formula &position, const Expr &pixels) {
  Taps taps = tapsAround(graph, Coordinate::of(clamp(position, 0, pixels - 1)), Filter::linear());
  Formula isNear = (position >= -1) & (position <= pixels);
  taps.counts = isNear.insertAxes(0) & (taps.index >= 0);
  return taps.clamped(pixels);
}

Formula binSize(const Side &side, const RegionSampling &sampling) {
  return max(side.end - side.start, sampling.leastSize) / side.bins;
}

/// The taps of all of a bin's samples along one side, for a result of `[R, row bins, column bins,
/// C]`.
Taps binTaps(GraphBuilder &graph, const Regions &regions, const RegionSampling &sampling,
             int64_t number) {
  Side side(graph, regions, number);
  Formula size = binSize(side, sampling);
  Formula sample = positions(graph, sampling.samples, 2, side.dtype) + 0.5;
  Formula position = side.start + side.bin * size + sample * size / sampling.samples;
  Taps taps = sampleTaps(graph, position, side.pixels);
  auto inOneAxis = [&](const std::optional<Formula> &table) {
    return table->reshape({2 * sampling.samples, shapeOf(regions.boxes)[0], side.bins})
        .insertAxes({3 - number, 4});
  };
  return {inOneAxis(taps.index), inOneAxis(taps.weight), inOneAxis(taps.counts)};
}

/// With the channels last, each tap is a run of memory.
Formula alignFixed(GraphBuilder &graph, const Regions &regions, const RegionSampling &sampling) {
  Formula images = Formula(graph, regions.images).transpose({0, 2, 3, 1});
  Formula image = Formula(graph, regions.imageOfBox).insertAxes({1, 2, 3});
  std::array taps{binTaps(graph, regions, sampling, 0), binTaps(graph, regions, sampling, 1)};
  Formula pooled = foldTaps(sampling.fn, taps, [&](ArrayRef<Formula> at) {
    return images.pick({0, 1, 2}, {image, at[0], at[1]}).real();
  });
  if (sampling.fn == Fn::Add)
    pooled = pooled / sampling.samples / sampling.samples;
  return pooled.transpose({0, 3, 1, 2});
}

/// Works out the weight of each pixel in each bin. However large a box is, its samples lie more
/// than half a pixel apart, so the image's size bounds how many of them are near it.
Share adaptiveShare(GraphBuilder &graph, const Side &side, const RegionSampling &sampling) {
  Formula size = binSize(side, sampling);
  Formula count = ceil(size);
  Formula origin = side.start + side.bin * size;
  // The run of samples also takes in one on either side that is too far out, if there is one.
  Expr run = 2 * side.pixels + 8;
  Formula first = max(min(floor((-1 - origin) * count / size) - 2, count - run), 0);

  // [samples, R, bins, pixels]
  Formula sample = positions(graph, run, 2, side.dtype) + first;
  Formula position = (origin + (sample + 0.5) * size / count).insertAxes(3);
  Formula isTaken = (sample < count).insertAxes(3);
  Formula offset =
      clamp(position, 0, side.pixels - 1) - positions(graph, side.pixels, 0, side.dtype);
  Formula isRead = isTaken & (offset >= -1) & (offset < 1);
  Formula weight = select((position >= -1) & (position <= side.pixels), 1 - abs(offset), 0);
  auto overSamples = [&](Fn fn, double otherwise) {
    return select(isRead, weight, otherwise).reduce(fn, 0).dropAxes(0);
  };

  if (sampling.fn == Fn::Add)
    return [mean = overSamples(Fn::Add, 0) / max(count, 1).insertAxes(2)](const Formula &pixel,
                                                                          Align align) {
      return select(align(mean) == 0, 0, pixel * align(mean));
    };
  // Past the last pixel, a sample's second neighbour is that pixel again, with a weight of zero.
  Formula isLast = isRead & (offset == 0) & (position >= side.pixels - 1);
  Formula least = select(isRead, select(isLast, 0, weight), 1).reduce(Fn::Min, 0).dropAxes(0);
  return [least, most = overSamples(Fn::Max, -1)](const Formula &pixel, Align align) {
    return select(align(most) < 0, -infinity, pixel * select(pixel < 0, align(least), align(most)));
  };
}

/// `[R, 1, row bins, column bins]` from a tensor for each side that broadcasts to `[R, bins]`.
Formula onBothSides(const Formula &rows, const Formula &columns) {
  return rows.insertAxes({1, 3}) & columns.insertAxes({1, 2});
}

Formula alignAdaptive(GraphBuilder &graph, const Regions &regions, const RegionSampling &sampling) {
  Side rows(graph, regions, 0);
  Side columns(graph, regions, 1);
  Formula pooled = foldAllPixels(graph, regions, sampling.fn, adaptiveShare(graph, rows, sampling),
                                 adaptiveShare(graph, columns, sampling));
  return select(onBothSides(binSize(rows, sampling) > 0, binSize(columns, sampling) > 0), pooled,
                0);
}

/// Ties go away from zero.
Formula nearestPixel(const Formula &position) {
  return select(position < 0, ceil(position - 0.5), floor(position + 0.5));
}

} // namespace

Expected<Value> alignRegions(GraphBuilder &graph, const Regions &regions,
                             const RegionSampling &sampling) {
  return (sampling.samples > 0 ? alignFixed : alignAdaptive)(graph, regions, sampling)
      .to(dtypeOf(regions.images));
}

Expected<Value> maxOverRegions(GraphBuilder &graph, const Regions &regions) {
  SmallVector<Share, 2> shares;
  SmallVector<Formula, 2> hasPixels;
  for (int64_t number : {0, 1}) {
    Side side(graph, regions, number);
    Formula start = nearestPixel(side.start);
    Formula size = max(nearestPixel(side.end) - start + 1, 1) / side.bins;
    Formula low = max(floor(side.bin * size) + start, 0);
    Formula high = min(ceil((side.bin + 1) * size) + start, side.pixels);
    Formula pixel = positions(graph, side.pixels, 0, side.dtype);
    Formula isInBin = (low.insertAxes(2) <= pixel) & (pixel < high.insertAxes(2));
    shares.emplace_back([isInBin](const Formula &value, Align align) {
      return select(align(isInBin), value, -infinity);
    });
    hasPixels.push_back(low < high);
  }
  Formula pooled = foldAllPixels(graph, regions, Fn::Max, shares[0], shares[1]);
  return select(onBothSides(hasPixels[0], hasPixels[1]), pooled, 0).to(dtypeOf(regions.images));
}

} // namespace tw
