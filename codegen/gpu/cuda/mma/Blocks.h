// How the results of a product on tensor cores are cut into blocks, and its depth into pieces.

#pragma once

#include "codegen/gpu/common/ThreadGroup.h"
#include "ir/analysis/MmaProduct.h"

namespace tw::gpu {

struct Block {
  /// The number of its matrix, and a point that binds the batch's indices to that.
  Val matrix;
  Point point;
  /// Its corner.
  Val row, column;
};

class Blocks {
public:
  Blocks(Frame &frame, const MmaProduct &product, int64_t height, int64_t width);

  Expr count() const { return matrices * rowBlocks * columnBlocks; }
  /// Neighbouring numbers share most of their operands.
  Block locate(Val number) const;
  /// The lanes with which the epilogue runs. They divide the number of columns.
  int64_t lanes() const;

  const Frame &frame;
  const MmaProduct &product;
  /// All indices of the rows as one.
  const unsigned m;
  const Expr matrices, rows, columns;

private:
  int64_t height, width;
  Expr rowBlocks, columnBlocks;
};

/// The pieces, at most `limit`, into which to cut `blocks` blocks of `steps` steps.
Expr countPieces(const Expr &blocks, const Expr &steps, const GpuTarget &target, int64_t limit);

/// The steps of one of `pieces` even pieces, all as U32s.
struct StepRange {
  StepRange(Val steps, Val piece, Val pieces)
      : begin(steps * piece / pieces), count(steps * (piece + 1) / pieces - begin) {}

  Val begin, count;
};

} // namespace tw::gpu
