// Operators that pad and crop.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Padding.h"
#include "ir/frontend/onnx/Operator.h"

namespace tw::onnx {
namespace {

/// The axes that the node names, or else all.
Expected<SmallVector<int64_t>> paddedAxes(const Call &call) {
  auto all = llvm::to_vector(llvm::seq(call.rank()));
  return checkAxes(TW_TRY(call.constantList("axes", 3, all)), call.rank());
}

Expected<Value> importPad(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(paddedAxes(call));
  Shape pads = TW_TRY(call.list("pads", 1));
  if (pads.size() != 2 * axes.size())
    return invalid("needs {} pads for {} axes, not {}", 2 * axes.size(), axes.size(), pads.size());
  Shape before(call.rank(), 0);
  Shape after(call.rank(), 0);
  for (auto [number, axis] : llvm::enumerate(axes)) {
    before[axis] = saturate(pads[number]);
    after[axis] = saturate(pads[number + axes.size()]);
  }

  StringRef mode = call.text("mode", "constant");
  if (mode != "constant") {
    Border border = llvm::StringSwitch<Border>(mode)
                        .Case("edge", Border::Edge)
                        .Case("reflect", Border::Reflect)
                        .Default(Border::Wrap);
    return padFromBorder(call.graph, call.input(0), border, before, after);
  }
  Value fill = call.input(2);
  if (!fill || typeOf(fill).getNumElements() == 0)
    fill =
        TW_TRY(call.graph.cast(call.graph.scalar(DType::F32, call.real("value", 0)), call.dtype()));
  return call.graph.pad(call.input(0), fill, before, after);
}

/// If the sizes differ by an odd number, the extra element is added or removed at the end.
Expected<Value> importCenterCropPad(const Call &call) {
  SmallVector<int64_t> axes = TW_TRY(paddedAxes(call));
  Shape sizes = TW_TRY(call.graph.measureSizes(call.input(1)));
  if (sizes.size() != axes.size())
    return invalid("needs a size for each of {} axes, not {}", axes.size(), toString(sizes));
  Formula cropped = call.operand(0);
  Shape before(call.rank(), 0);
  Shape after(call.rank(), 0);
  for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
    const Expr &given = call.shape()[axis];
    Expr kept = min(given, size);
    cropped = cropped.slice(axis, floorDiv(given - kept, 2), kept);
    before[axis] = floorDiv(max(size - given, 0), 2);
    after[axis] = size - kept - before[axis];
  }
  return cropped.then(&GraphBuilder::pad, call.scalar(0), before, after);
}

} // namespace

std::vector<Operator> padOperators() {
  AttributeRule mode = choice("mode", {"constant", "reflect", "edge"});
  return {
      {"Pad",
       firstOpset,
       1,
       importPad,
       {mode, required({"pads", Attribute::Ints}), {"value", Attribute::Float}}},
      {"Pad", 11, {2, 3}, importPad, {mode}},
      movingElements({"Pad",
                      18,
                      {2, 4},
                      importPad,
                      {choice("mode", {"constant", "reflect", "edge", "wrap"})}}),
      {"CenterCropPad", 18, 2, importCenterCropPad, {{"axes", Attribute::Ints}}},
  };
}

} // namespace tw::onnx
