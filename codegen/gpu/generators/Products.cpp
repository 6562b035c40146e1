// Matrix products and convolutions: each group computes one block, and runs the epilogue on it from
// registers. A convolution's windows are gathered on their way into shared memory.

#include "codegen/gpu/generators/BlockProduct.h"
#include "codegen/gpu/generators/Generators.h"

namespace tw::gpu {

Expr emitProducts(ThreadGroup &group, ArrayRef<Product> products, GpuProductScheduleAttr schedule) {
  Frame &frame = group.frame;
  int64_t block = schedule.getBlock();
  BlockProduct blocks(group, dtypeOf(products.front().lhs), block, schedule.getBlockK(),
                      schedule.getTile());
  emit::TaskList tasks(frame);
  for (const Product &product : products) {
    unsigned m = frame.join(product.rows);
    unsigned k = frame.join(product.taps | IndexSet::of(product.k));
    Expr rowBlocks = ceilDiv(frame.extent(m), block);
    Expr columnBlocks = ceilDiv(frame.extent(product.n), block);
    tasks.add(
        frame.structure.space.volume(product.batch) * rowBlocks * columnBlocks, [&](Val task) {
          BlockProduct::Side rhs{product.rhs, product.n,
                                 takeCoordinate(frame, task, columnBlocks) * block};
          BlockProduct::Side lhs{product.lhs, m, takeCoordinate(frame, task, rowBlocks) * block};
          Point point = Point(frame).at(product.batch, task);
          BlockProduct::Sums sums = blocks.zeros();
          blocks.accumulate(sums, point, lhs, rhs, k, group.e.constant(0),
                            frame.evaluate(frame.extent(k)));
          blocks.store(*product.part, product.sum(), point, lhs, rhs,
                       [&](int64_t row, int64_t vector) {
                         return sums[row * blocks.vectors() + vector].get();
                       });
          // PoCL 3.1 sends all threads the first one's way at a branch that leaves the task along
          // with the groups that skipped it. A barrier keeps those two paths apart.
          if (group.e.target.language == GpuTarget::OpenClC)
            group.e.barrier();
        });
  }
  addPlainParts(group, tasks);
  return tasks.size();
}

} // namespace tw::gpu
