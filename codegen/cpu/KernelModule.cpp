#include "codegen/cpu/KernelModule.h"

#include "ir/Error.h"

namespace tw::cpu {

std::string symbolOf(KernelOp kernel) { return "kernel." + kernel.getSymName().str(); }

Expected<KernelModule> generateKernel(KernelOp kernel, ArrayRef<std::string> symbols) {
  KernelStructure structure(kernel);
  std::optional<Attention> attention = Attention::match(structure);
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  std::optional<RowProgram> rows = RowProgram::match(structure);

  mlir::Attribute schedule = kernel.getScheduleAttr();
  auto productSchedule = dyn_cast<ProductScheduleAttr>(schedule);
  if (productSchedule && products &&
      productSchedule.getLanes() * sizeOf(dtypeOf(products->front().lhs)) > rt::panelBytes)
    return makeError(ErrorKind::Model, "kernel @{}: a product's vectors can have at most {} bytes",
                     kernel.getSymName(), rt::panelBytes);

  emit::Emitter emitter(kernel.getContext());
  KernelModule result;
  emitter.function(symbolOf(kernel), emit::Frame::parameters, [&] {
    emit::Frame frame(emitter, structure, symbols);
    // The verifier has checked that the schedule suits the body.
    if (attention && isa<AttentionScheduleAttr>(schedule))
      result.needs = emitAttention(frame, *attention, cast<AttentionScheduleAttr>(schedule));
    else if (products && productSchedule)
      result.needs = emitProducts(frame, *products, productSchedule);
    else if (rows && isa<RowsScheduleAttr>(schedule))
      result.needs = emitRows(frame, *rows, cast<RowsScheduleAttr>(schedule));
    else
      result.needs = emitLoops(frame, cast<LoopsScheduleAttr>(schedule));
    result.scratchBytes = frame.scratchBytes();
  });
  result.module = emitter.takeModule();
  return result;
}

mlir::OwningOpRef<ModuleOp> generateTileFunction(mlir::MLIRContext *context,
                                                 const TileFunction &function) {
  emit::Emitter emitter(context);
  function.define(emitter);
  return emitter.takeModule();
}

} // namespace tw::cpu
