// Lets a loop add rows to a carried tensor without copying the earlier ones at each step.
//
//   %1 = tw.concat %carried, %rows along 0    =>    %0 = tw.extend %carried
//                                                   %1 = tw.scatter %rows to %0[the old length]
//                                                   along 0

#include "ir/dialect/Steps.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_GROWINPLACE
#include "passes/pipeline/Passes.h.inc"

namespace {

void grow(Value before, mlir::OpOperand &after) {
  auto concat = after.get().getDefiningOp<ConcatOp>();
  if (!concat || concat.getAxis() != 0 || concat.getInputs().front() != before ||
      !before.hasOneUse() || !concat->hasOneUse())
    return;
  OpBuilder builder(concat);
  Location location = concat.getLoc();
  TensorType type = concat.getType();
  auto axes = llvm::to_vector(llvm::seq(type.getRank()));
  axes.front() = GatherOp::indexed;
  Value longer = ExtendOp::create(builder, location, type, before);
  Expr start = shapeOf(before).front();
  for (Value rows : concat.getInputs().drop_front()) {
    TensorType single = type.withDtype(DType::I64).withShape(Shape(type.getRank(), 1));
    Value index = IotaOp::create(builder, location, single, start);
    longer = ScatterOp::create(builder, location, type, nullptr, longer, rows, index, axes,
                               builder.getI64IntegerAttr(0));
    start += shapeOf(rows).front();
  }
  after.set(longer);
  concat.erase();
}

struct GrowInPlace : impl::GrowInPlaceBase<GrowInPlace> {
  void runOnOperation() override {
    getOperation().walk([](IterateOp loop) {
      mlir::Block &body = loop.getBody();
      for (auto [after, before] :
           llvm::zip_first(body.getTerminator()->getOpOperands(), body.getArguments()))
        grow(before, after);
    });
  }
};

} // namespace
} // namespace tw
