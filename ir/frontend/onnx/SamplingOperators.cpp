// Operators that read an image at positions which are data, or which overlap.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Padding.h"
#include "ir/frontend/builder/Regions.h"
#include "ir/frontend/builder/Taps.h"
#include "ir/frontend/onnx/Operator.h"
#include "ir/frontend/onnx/WindowAttributes.h"

#include <numeric>

namespace tw::onnx {
namespace {

/// The weighted sum at `taps`, which are for the last axes of `images`.
Formula interpolate(const Formula &images, ArrayRef<Taps> taps) {
  int64_t rank = typeOf(TW_TRY(images)).getRank();
  auto axes = llvm::to_vector(llvm::seq(rank - std::ssize(taps), rank));
  return foldTaps(Fn::Add, taps,
                  [&](ArrayRef<Formula> at) { return images.pick(axes, at).real(); });
}

//===------------------------------------------------------------------------------------------===//
// Grids, which run from -1 to 1 and name the last axis first
//===------------------------------------------------------------------------------------------===//

Taps gridTaps(const Call &call, const Formula &unit, const Expr &size) {
  bool alignsCorners = call.flag("align_corners");
  Formula position = alignsCorners ? (unit + 1) / 2 * (size - 1) : ((unit + 1) * size - 1) / 2;
  StringRef mode = call.text("mode");
  StringRef padding = call.text("padding_mode", "zeros");
  Filter filter = mode.ends_with("cubic") ? Filter::cubic(-0.75) : Filter::linear();
  Taps taps = mode == "nearest" ? Taps{round(position).to(DType::I64).insertAxes(0)}
                                : tapsAround(call.graph, Coordinate::of(position), filter);
  if (padding == "zeros")
    return taps.zeroOutside(size);
  Border reflection = alignsCorners ? Border::Reflect : Border::Mirror;
  taps.index = sourceOf(taps.index, size, padding == "border" ? Border::Edge : reflection);
  return taps;
}

Expected<Value> importGridSample(const Call &call) {
  TW_TRY(checkRankAtLeast(call.input(0), 3, "the input"));
  TW_TRY(checkRank(call.input(1), call.rank(), "the grid"));
  ArrayRef<Expr> shape = call.shape();
  int64_t rank = call.rank() - 2;
  Shape gridShape(shapeOf(call.input(1)));
  gridShape.front() = shape.front();
  gridShape.back() = rank;
  DType dtype = call.dtype();
  Formula grid = shaped(call.graph, call.input(1), gridShape, "the grid").real();

  bool isNearest = call.text("mode") == "nearest";
  if (!isNearest && !isFloat(dtype))
    return invalid("cannot interpolate {}", nameOf(dtype));
  SmallVector<Taps> taps;
  for (int64_t axis : llvm::seq(rank)) {
    Formula unit = grid.at(-1, rank - 1 - axis).insertAxes(1);
    Taps &along = taps.emplace_back(gridTaps(call, unit, shape[2 + axis]));
    if (along.weight)
      along.weight = along.weight->to(realTypeFor(dtype));
  }
  if (!isNearest)
    return interpolate(call.operand(0), taps).to(dtype);
  return foldTaps(Fn::Add, taps, [&](ArrayRef<Formula> at) {
    return call.operand(0).pick(llvm::to_vector(llvm::seq<int64_t>(2, call.rank())), at);
  });
}

Expected<Value> importAffineGrid(const Call &call) {
  Shape sizes = TW_TRY(call.graph.measureSizes(call.input(1)));
  if (sizes.size() != 4 && sizes.size() != 5)
    return invalid("needs 4 or 5 sizes, not {}", toString(sizes));
  int64_t rank = std::ssize(sizes) - 2;
  Formula theta = shaped(call.graph, call.input(0), {sizes[0], rank, rank + 1}, "theta").real();
  auto column = [&](int64_t number) {
    return theta.at(2, number).insertAxes(llvm::to_vector(llvm::seq<int64_t>(1, rank + 1)));
  };
  DType dtype = call.dtype();
  Formula grid = column(rank);
  for (int64_t number : llvm::seq(rank)) {
    const Expr &size = sizes[rank + 1 - number];
    Formula unit = (2 * positions(call.graph, size, number + 1, realTypeFor(dtype)) + (1 - size)) /
                   max(call.flag("align_corners") ? size - 1 : size, 1);
    grid = grid + column(number) * unit;
  }
  return grid.to(dtype);
}

//===------------------------------------------------------------------------------------------===//
// Regions
//===------------------------------------------------------------------------------------------===//

/// The second input, which has a row of `width` for each region.
Formula regionRows(const Call &call, int64_t width) {
  TW_TRY(checkRank(call.input(0), 4, "the input"));
  TW_TRY(checkRank(call.input(1), 2, "the regions"));
  return shaped(call.graph, call.input(1), {shapeOf(call.input(1))[0], width}, "the regions")
      .to(realTypeFor(call.dtype()));
}

Expected<Value> importRoiAlign(const Call &call) {
  Formula boxes = regionRows(call, 4) * call.real("spatial_scale", 1);
  bool isHalfPixel =
      call.node.opset >= 16 && call.text("coordinate_transformation_mode") != "output_half_pixel";
  Value corners = TW_TRY(isHalfPixel ? boxes - 0.5 : boxes);
  Value images = TW_TRY(
      shaped(call.graph, call.input(2), shapeOf(corners)[0], "the batch indices").to(DType::I64));
  std::array bins{call.integer("output_height", 1), call.integer("output_width", 1)};
  if (bins[0] < 1 || bins[1] < 1)
    return invalid("needs a positive output size, not [{}]", fmt::join(bins, ", "));
  return alignRegions(call.graph, {call.input(0), corners, images, bins},
                      {call.text("mode") == "max" ? Fn::Max : Fn::Add,
                       call.integer("sampling_ratio"), isHalfPixel ? -infinity : 1});
}

Expected<Value> importMaxRoiPool(const Call &call) {
  SmallVector<int64_t> bins = TW_TRY(numbersOf(call, "pooled_shape", 2, 1));
  Formula rows = regionRows(call, 5);
  Value boxes = TW_TRY(rows.slice(1, 1, 4) * call.real("spatial_scale", 1));
  Value images = TW_TRY(rows.at(1, 0).to(DType::I64));
  return maxOverRegions(call.graph, {call.input(0), boxes, images, {bins[0], bins[1]}});
}

//===------------------------------------------------------------------------------------------===//
// Windows
//===------------------------------------------------------------------------------------------===//

/// Each pixel gathers from the blocks that cover it, so nothing is scattered.
Expected<Value> importCol2Im(const Call &call) {
  TW_TRY(checkRank(call.input(0), 3, "the input"));
  Shape image = TW_TRY(call.graph.measureSizes(call.input(1)));
  Shape block = TW_TRY(call.graph.measureSizes(call.input(2)));
  size_t rank = image.size();
  if (rank == 0 || block.size() != rank)
    return invalid("cannot cover an image of {} with blocks of {}", toString(image),
                   toString(block));
  SmallVector<Slide> slides = TW_TRY(slidesWithTaps(call, block));
  Shape counts;
  for (auto [slide, size] : llvm::zip_equal(slides, image))
    counts.push_back(slide.windowsIn(size));
  ArrayRef<Expr> shape = call.shape();
  Expr channels = TW_TRY(divideEvenly(call.graph, shape[1], product(block), "elements of a block"));
  Shape flat{shape[0], channels, product(block) * product(counts)};
  flat.append(rank - 1, 1);
  Formula columns =
      shaped(call.graph, call.input(0), {shape[0], shape[1], product(counts)}, "the input")
          .reshape(flat);

  // Each axis adds its part of the offset among a channel's columns.
  Shape strides = stridesOf(joined({block, counts}));
  SmallVector<Taps> taps;
  for (auto [axis, slide] : llvm::enumerate(slides)) {
    Formula tap = positions(call.graph, slide.taps, std::ssize(flat));
    Formula start = positions(call.graph, image[axis], static_cast<int64_t>(rank - 1 - axis)) +
                    slide.before - tap * slide.dilation;
    Taps &along = taps.emplace_back(
        Taps{start / slide.stride, std::nullopt, start % slide.stride == 0}.zeroOutside(
            counts[axis]));
    along.index = tap * strides[axis] + along.index * strides[rank + axis];
  }
  return foldTaps(Fn::Add, taps, [&](ArrayRef<Formula> parts) {
    return columns.pick(2, std::accumulate(parts.begin() + 1, parts.end(), parts.front()));
  });
}

/// What each tap of each window reads: `[N, offset groups, channels in one, taps, windows...]`.
Formula deformedWindows(const Call &call, ArrayRef<Slide> slides, ArrayRef<Expr> windows) {
  GraphBuilder &graph = call.graph;
  ArrayRef<Expr> shape = call.shape();
  ArrayRef<Expr> kernel = shapeOf(call.input(1)).drop_front(2);
  int64_t rank = std::ssize(slides);
  int64_t groups = call.integer("offset_group", 1);
  Expr channels = TW_TRY(divideEvenly(graph, shape[1], groups, "offset groups"));
  DType dtype = realTypeFor(call.dtype());
  Expr taps = product(kernel);
  auto perTap = [&](size_t number, int64_t count, StringRef role) {
    return shaped(graph, call.input(number), joined({{shape[0], groups * taps * count}, windows}),
                  role)
        .to(dtype)
        .reshape(joined({{shape[0], groups, 1, taps, count}, windows}));
  };

  Formula offsets = perTap(2, rank, "the offsets");
  Shape tapAlong = delinearize(Expr::index(0), kernel);
  SmallVector<Taps> corners;
  for (int64_t axis : llvm::seq(rank)) {
    const Slide &slide = slides[axis];
    Formula tap(graph, graph.iota(DType::I64, tapAlong[axis], alongAxis(taps, rank)));
    Formula pixel = positions(graph, windows[axis], rank - 1 - axis) * slide.stride - slide.before +
                    tap * slide.dilation;
    Coordinate center = Coordinate::of(pixel.to(dtype) + offsets.at(4, axis));
    corners.push_back(tapsAround(graph, center, Filter::linear()).zeroOutside(shape[2 + axis]));
  }
  Formula samples = interpolate(
      call.operand(0).reshape(joined({{shape[0], groups, channels, 1}, shape.drop_front(2)})),
      corners);
  return call.input(4) ? samples * perTap(4, 1, "the mask").dropAxes(4) : samples;
}

Expected<Value> importDeformConv(const Call &call) {
  SmallVector<Slide> slides = TW_TRY(statedSlides(call, call.input(1)));
  ArrayRef<Expr> shape = call.shape();
  Shape windows;
  for (auto [slide, size] : llvm::zip_equal(slides, shape.drop_front(2)))
    windows.push_back(slide.windowsIn(size));

  int64_t groups = call.integer("group", 1);
  Shape kernel(shapeOf(call.input(1)));
  kernel[1] = TW_TRY(divideEvenly(call.graph, shape[1], groups, "groups"));
  Expr filters = TW_TRY(divideEvenly(call.graph, kernel[0], groups, "groups"));
  Expr depth = product(ArrayRef(kernel).drop_front());
  Formula weights = shaped(call.graph, call.input(1), kernel, "the weights");
  Formula columns = deformedWindows(call, slides, windows).to(call.dtype());
  Formula result = weights.reshape({groups, filters, depth})
                       .times(columns.reshape({shape[0], groups, depth, product(windows)}))
                       .reshape({shape[0], kernel[0], product(windows)});
  if (call.input(3))
    result = result + shaped(call.graph, call.input(3), kernel[0], "the bias").insertAxes(1);
  return result.reshape(joined({{shape[0], kernel[0]}, windows}));
}

} // namespace

std::vector<Operator> samplingOperators() {
  AttributeRule corners{"align_corners", Attribute::Int};
  std::vector<AttributeRule> grid{corners,
                                  choice("padding_mode", {"zeros", "border", "reflection"}),
                                  choice("mode", {"nearest", "bilinear", "bicubic"}),
                                  since(20, choice("mode", {"nearest", "linear", "cubic"}))};
  AttributeRule scale{"spatial_scale", Attribute::Float};
  std::vector<AttributeRule> align{
      choice("mode", {"avg", "max"}),
      {"output_height", Attribute::Int},
      {"output_width", Attribute::Int},
      {"sampling_ratio", Attribute::Int},
      scale,
      since(16, choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}))};
  std::vector<AttributeRule> windows{
      {"strides", Attribute::Ints}, {"dilations", Attribute::Ints}, {"pads", Attribute::Ints}};
  std::vector<AttributeRule> deform = windows;
  deform.insert(deform.end(), {{"kernel_shape", Attribute::Ints},
                               {"group", Attribute::Int},
                               {"offset_group", Attribute::Int}});
  return {
      {"GridSample", 16, 2, importGridSample, grid},
      only(isFloat, {"AffineGrid", 20, 2, importAffineGrid, {corners}}),
      only(isFloat, {"RoiAlign", 10, 3, importRoiAlign, align}),
      only(isFloat, {"MaxRoiPool",
                     firstOpset,
                     2,
                     importMaxRoiPool,
                     {scale, required({"pooled_shape", Attribute::Ints})}}),
      {"Col2Im", 18, 3, importCol2Im, windows},
      only(isFloat, {"DeformConv", 19, {3, 5}, importDeformConv, deform}),
  };
}

} // namespace tw::onnx
