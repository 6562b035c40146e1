#include "codegen/cpu/Epilogue.h"

namespace tw::cpu {

Epilogue::Epilogue(Frame &frame, const Product &product, int64_t maxRows)
    : frame(frame), product(product),
      dots(llvm::map_range(product.withSiblings(), std::mem_fn(&Product::sum))), maxRows(maxRows),
      streams(frame.structure.slice(product.part->values(), dots)) {
  llvm::append_range(streams, product.part->stores);
  llvm::erase_if(streams, [&](Operation *op) {
    Expr offset = indexMapOf(op).value_or(0);
    return !isa<LoadOp, StoreOp>(op) || offset.strideOf(product.n) != 1 ||
           (offset.indices() & product.rows).empty();
  });
  tables = frame.allocate(DType::I64, (std::ssize(streams) + product.rows.size()) * maxRows);
}

void Epilogue::noteRow(const Point &point, Val row) const {
  size_t table = 0;
  for (Operation *op : streams)
    entry(table++, row).store(point.scalar(indexMapOf(op).value_or(0).withIndex(product.n, 0)));
  for (unsigned index : product.rows.list())
    entry(table++, row).store(point.scalar(Expr::index(index)));
}

Epilogue::Row Epilogue::row(const Point &point, Val row) const {
  Row result(*this, point);
  size_t table = 0;
  for (Operation *op : streams)
    result.starts.push_back(frame.buffer(op->getOperand(isa<StoreOp>(op) ? 1 : 0)) +
                            entry(table++, row).load());
  for (unsigned index : product.rows.list())
    result.point = result.point.at(index, entry(table++, row).load());
  result.point.hoist(product.part->values(), dots);
  return result;
}

void Epilogue::finishRows(const Point &point, Val first, Val count, const Span &columns,
                          int64_t lanes, Ptr sums, int64_t stride) const {
  frame.emitter.loop(0, count, 1, [&](Val number) {
    Row results = row(point, first + number);
    forEachWideVector(columns, lanes, vectorsAtOnce(), [&](const Lanes &range) {
      results.finish(range, llvm::map_to_vector(llvm::seq(std::ssize(dots)), [&](int64_t dot) {
                       return (sums +
                               ((dot * maxRows + number) * stride + range.first - columns.begin))
                           .load(range.count);
                     }));
    });
  });
}

bool Epilogue::isCheap() const {
  // A bias, a residual and a hard swish. Between bytes, the casts and scales come on top.
  size_t mostOps = product.isInteger() ? 32 : 12;
  SmallVector<Operation *> ops = frame.structure.slice(product.part->values(), dots);
  return ops.size() <= mostOps && llvm::all_of(ops, [&](Operation *op) {
           auto map = dyn_cast<MapOp>(op);
           return isa<LoadOp, ConstantOp>(op) ||
                  (map && product.isInteger() &&
                   llvm::is_contained({Fn::Cast, Fn::Round}, map.getFn())) ||
                  (map &&
                   llvm::is_contained({Fn::Add, Fn::Sub, Fn::Mul, Fn::Min, Fn::Max}, map.getFn()));
         });
}

bool Epilogue::mayWorkInPlace() const {
  return llvm::any_of(frame.structure.slice(product.part->values(), dots), [&](Operation *op) {
    return isa<LoadOp>(op) && llvm::any_of(product.part->stores, [&](StoreOp store) {
             return indexMapOf(op) == store.getOffset();
           });
  });
}

void Epilogue::Row::finish(const Lanes &columns, ArrayRef<Val> sums) const {
  Point here = point.along(epilogue.product.n, columns);
  for (auto [dot, sum] : llvm::zip_equal(epilogue.dots, sums))
    here.set(dot, sum);
  for (auto [op, start] : llvm::zip_equal(epilogue.streams, starts)) {
    auto store = dyn_cast<StoreOp>(op);
    if (!store) {
      here.set(op->getResult(0), (start + columns.first).load(columns.count, columns.mask));
      continue;
    }
    Val value = broadcast(here.get(store.getValue()), columns.count);
    (start + columns.first).store(value, columns.mask);
    epilogue.frame.noteStored(store, value, columns.mask);
  }
  for (StoreOp store : epilogue.product.part->stores)
    if (!llvm::is_contained(epilogue.streams, store))
      here.store(store);
}

void Epilogue::Row::prefetch(Val column, int64_t count) const {
  // Where several tiles share a line, most prefetches would be for nothing.
  auto isWide = [&](Ptr start) { return count * sizeOf(start.dtype()) >= cacheLineBytes / 2; };
  for (Ptr start : llvm::make_filter_range(starts, isWide))
    for (int64_t offset = 0; offset < count; offset += cacheLineBytes / sizeOf(start.dtype()))
      (start + column + offset).prefetch();
}

bool Epilogue::narrowsInPairs() const {
  return frame.emitter.conventions.vectorBytes < cacheLineBytes &&
         llvm::any_of(product.part->values(), [](Value value) { return isByte(dtypeOf(value)); });
}

int64_t Epilogue::vectorsAtOnce() const {
  return std::max<int64_t>(vectorsToInterleave(frame.structure.slice(product.part->values(), dots)),
                           narrowsInPairs() ? 2 : 1);
}

} // namespace tw::cpu
