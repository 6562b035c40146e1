// Picks and sorts the first keys of a row with vectors.

#pragma once

#include "codegen/cpu/Iteration.h"
#include "codegen/emit/Ranking.h"

namespace tw::cpu {

/// For keys of 32 bits, in rows whose steps fit into 31 bits. A key and its step are one i64.
class SortingNetwork {
public:
  /// With fewer places than this, a heap is faster.
  static constexpr int64_t fewestPlaces = 8;

  /// `lanes` keys fill a vector.
  SortingNetwork(Frame &frame, const Walk &walk, const Expr &places, int64_t lanes);

  /// Sorts the row at `point`, and does the kernel's stores for its first places.
  void sortRow(const Point &point) const;

private:
  Val exchanged(Val entries, int32_t partner, int32_t upper) const;
  void mirror(Ptr entries, Val count, Val size) const;
  void clean(Ptr entries, Val count, Val distance) const;
  void sort(Ptr entries) const;

  const Frame &frame;
  const Walk &walk;
  Emitter &e;
  /// The keys, and the entries, in a vector.
  int64_t lanes, width;
  Val places;
  /// A power of two. The buffer has so many of the best entries, and then room for as many new
  /// ones.
  Val capacity;
  Ptr buffer;
};

} // namespace tw::cpu
