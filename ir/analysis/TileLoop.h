// Launches that can share one loop over tiles of rows on a CPU, so that what passes between them
// stays in a core's cache.
//
// A tensor counts as images of rows. Either all tensors are one image whose rows run along the last
// axis, as in a perceptron, or their first two axes are the images and the rows. Only in the second
// case may a row depend on several of the rows before it, as behind a window.

#pragma once

#include "ir/analysis/KernelStructure.h"

namespace tw {

struct TileLoop {
  /// `launches` follow one another, and each reads a result of the one before.
  static std::optional<TileLoop> match(ArrayRef<LaunchOp> launches, mlir::SymbolTable &kernels);

  /// Neighbouring rows of an image that one index of a kernel runs through.
  struct Band {
    /// Absent for a single row of a border, which `store` writes.
    std::optional<unsigned> index;
    StoreOp store;
    Expr firstRow, rows;
    Expr stepsInRow = 1;
    /// True if the index goes on through the later images.
    bool spansImages = false;
  };

  /// Row r of a band reads the rows from `r * stride + first` to `r * stride + last`.
  struct Reach {
    bool operator==(const Reach &) const = default;

    size_t band = 0;
    int64_t stride = 1, first = 0, last = 0;
  };

  struct Member {
    LaunchOp launch;
    KernelOp kernel;
    /// In one image of its results.
    Expr rows;
    std::optional<unsigned> imageIndex;
    SmallVector<Band, 1> bands;
    /// Into the results of the member before.
    Reach reach;
    /// The result that only the next member reads, and so needs no memory but a tile's.
    Value handed;
  };

  /// The elements in a row of one of the members' results.
  Expr pitchOf(Value result) const;
  Expr rowBytesOf(Value result) const { return pitchOf(result) * sizeOf(dtypeOf(result)); }
  /// For each member, the most rows that it needs for a tile of the last one's.
  Shape rowsFor(const Expr &tile) const;

  /// 1 in the calls whose rows are enough for the tasks, and in which the results of the first
  /// `count` members are too large for a cache; otherwise 0.
  Expr pays(size_t count, int64_t cacheBytes) const;
  /// The same for the calls that take the loop.
  Expr isChosen(int64_t cacheBytes) const {
    return pays(members.size() - 1, cacheBytes) * (1 - min(obstacle, 1));
  }

  bool hasImages;
  Expr images;
  SmallVector<Member, 0> members;
  /// Zero in the calls whose sizes make all of this true, and otherwise positive.
  Expr obstacle = 0;
};

} // namespace tw
