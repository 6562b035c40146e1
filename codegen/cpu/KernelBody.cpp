#include "codegen/cpu/KernelBody.h"

#include "codegen/cpu/lowbit/LowBitProducts.h"
#include "ir/dialect/Symbols.h"

namespace tw::cpu {

KernelBody::KernelBody(KernelOp kernel) : structure(kernel) {}

KernelNeeds KernelBody::emit(emit::Frame &frame) const {
  mlir::Attribute schedule = KernelOp(structure.kernel).getScheduleAttr();
  if (std::optional<Walk> walk = Walk::match(structure))
    return emitWalk(frame, *walk, cast<WalkScheduleAttr>(schedule));
  if (attention && isa<AttentionScheduleAttr>(schedule))
    return emitAttention(frame, *attention, cast<AttentionScheduleAttr>(schedule));
  if (stencil && isa<WinogradScheduleAttr>(schedule))
    return emitWinograd(frame, *stencil, cast<WinogradScheduleAttr>(schedule));
  if (products && isa<ProductScheduleAttr>(schedule))
    return emitProducts(frame, *products, cast<ProductScheduleAttr>(schedule));
  if (auto lowBit = dyn_cast<LowBitScheduleAttr>(schedule))
    return emitLowBitProducts(frame, lowBit);
  if (window && isa<WindowScheduleAttr>(schedule))
    return emitWindows(frame, *window, cast<WindowScheduleAttr>(schedule));
  if (rows && isa<RowsScheduleAttr>(schedule))
    return emitRows(frame, *rows, cast<RowsScheduleAttr>(schedule));
  return emitLoops(frame, cast<LoopsScheduleAttr>(schedule));
}

Symbols symbolsIn(KernelOp kernel, const llvm::StringMap<int64_t> &positions) {
  Symbols symbols;
  kernel->walk([&](Operation *op) {
    for (const Expr &expr : exprsInAttributes(op))
      expr.walk([&](const Expr::Atom &atom) {
        if (auto known = positions.find(atom.name);
            atom.kind == Expr::Atom::Symbol && known != positions.end())
          symbols.emplace(known->second, known->first());
      });
  });
  return symbols;
}

SmallVector<emit::Emitter::Parameter> kernelParameters() {
  using enum emit::Emitter::Parameter;
  return {Pointer, Pointer, Integer, Pointer, Pointer};
}

emit::Frame::Arguments readArguments(emit::Emitter &e, const Symbols &symbols) {
  enum : uint8_t { Buffers, Dims, Task, Scratch, Fault };
  emit::Frame::Arguments arguments{
      .buffer =
          [&e](int64_t position, DType dtype) {
            return e.pointerArgument(Buffers, DType::U8).loadPointer(position, dtype);
          },
      .alignment = 1,
      .task = e.integerArgument(Task),
      .scratch = e.pointerArgument(Scratch, DType::U8),
      .fault = e.pointerArgument(Fault, DType::U8),
      .claim =
          [&e](emit::Ptr word, int64_t site) {
            emit::Val isClear = eq(word.load(), 0);
            word.store(e.constant(site), isClear);
            return isClear;
          }};
  for (auto [position, symbol] : symbols)
    arguments.dims[symbol] = (e.pointerArgument(Dims, DType::I64) + position).load();
  return arguments;
}

} // namespace tw::cpu
