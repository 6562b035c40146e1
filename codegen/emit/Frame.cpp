#include "codegen/emit/Frame.h"

#include "codegen/emit/Scalars.h"
#include "passes/target/Target.h"
#include "runtime/core/Executable.h"

namespace tw::emit {

Frame::Frame(Emitter &emitter, const KernelStructure &structure, Arguments given)
    : emitter(emitter), structure(structure), arguments(std::move(given)) {
  KernelOp kernel = structure.kernel;
  fallibleOps = kernel.getFallibleOps();
  for (mlir::BlockArgument argument : kernel.getBody()->getArguments())
    buffers[argument] =
        arguments.buffer(argument.getArgNumber(), cast<BufferType>(argument.getType()).getDtype());
}

Ptr Frame::extraBuffer(int64_t position, DType dtype) const {
  return arguments.buffer(buffers.size() + position, dtype);
}

unsigned Frame::orUnit(std::optional<unsigned> index) const {
  return index.value_or(structure.space.extents.size());
}

unsigned Frame::join(IndexSet indices) {
  if (indices.size() <= 1)
    return orUnit(indices.empty() ? std::nullopt : std::optional(indices.list().front()));
  joined.push_back(indices);
  return IndexSet::capacity + joined.size() - 1;
}

IndexSet Frame::membersOf(unsigned index) const {
  return index < IndexSet::capacity ? IndexSet::of(index) : joined[index - IndexSet::capacity];
}

Expr Frame::extent(unsigned index) const {
  if (index >= IndexSet::capacity)
    return structure.space.volume(membersOf(index));
  return index < structure.space.extents.size() ? structure.space.extents[index] : 1;
}

Val Frame::divide(const Expr::Atom &atom, Val lhs, Val rhs) const {
  Val divisor = select(eq(rhs, 0), 1, rhs);
  Val quotient;
  if (atom.lhs.isNonNegative() && atom.rhs.isNonNegative())
    quotient = bitcast(bitcast(lhs, DType::U64) / bitcast(divisor, DType::U64), DType::I64);
  else
    quotient = select(eq(rhs, -1), -lhs, floorDivide(lhs, select(eq(rhs, -1), 1, divisor)));
  return atom.kind == Expr::Atom::Mod ? lhs - quotient * rhs : select(eq(rhs, 0), 0, quotient);
}

Val Frame::evaluate(const Expr &expr, llvm::function_ref<Val(unsigned)> indexValue) const {
  auto evaluateAtom = [&](const Expr::Atom &atom) {
    if (atom.isLeaf())
      return atom.kind == Expr::Atom::Index ? indexValue(atom.index)
                                            : arguments.dims.lookup(atom.name);
    Val lhs = evaluate(atom.lhs, indexValue);
    Val rhs = evaluate(atom.rhs, indexValue);
    if (atom.isDivision())
      return divide(atom, lhs, rhs);
    return atom.kind == Expr::Atom::Min ? minimum(lhs, rhs) : maximum(lhs, rhs);
  };
  // With each index's stride gathered into one factor, LLVM keeps that out of the loops.
  if (!expr.asIndex())
    for (SmallVector<unsigned> indices = expr.indices().list();
         unsigned index : llvm::reverse(indices))
      if (std::optional<Expr> stride = expr.strideOf(index); stride && stride->indices().empty())
        return evaluate(expr.withIndex(index, 0), indexValue) +
               indexValue(index) * evaluate(*stride);
  Val sum = emitter.constant(expr.constantTerm());
  for (const Expr::Term &term : expr.terms()) {
    Val product = emitter.constant(term.coefficient);
    for (const Expr::AtomRef &atom : term.factors)
      product = product * evaluateAtom(*atom);
    sum = sum + product;
  }
  return sum;
}

Ptr Frame::allocate(DType dtype, const Expr &count) {
  Ptr start = arguments.scratch + evaluate(scratchUsed);
  scratchUsed += roundUp(count * sizeOf(dtype), cacheLineBytes);
  return start.as(dtype);
}

void Frame::reportFault(Operation *op, Val failed, Val index, Val size) const {
  const auto *site = llvm::find(fallibleOps, op);
  auto field = [&](size_t offset) { return (arguments.fault + offset).as(DType::I64); };
  emitter.when(anyLane(failed), [&] {
    emitter.when(arguments.claim(field(offsetof(rt::Fault, site)), site - fallibleOps.begin() + 1),
                 [&] {
                   if (!index)
                     return;
                   Val worst = reduceLanes(select(failed, index, INT64_MIN), maximum);
                   field(offsetof(rt::Fault, index)).store(worst);
                   field(offsetof(rt::Fault, size)).store(size);
                 });
  });
}

Val Frame::mayGoOn() const {
  Ptr site = (arguments.fault + offsetof(rt::Fault, site)).as(DType::I64);
  Val poll = (arguments.fault + offsetof(rt::Fault, index)).as(DType::I64).load();
  emitter.when(eq(site.load(), 0) & ~eq(poll, 0), [&] { emitter.callAt(poll, arguments.fault); });
  return eq(site.load(), 0);
}

} // namespace tw::emit
