// GGUF's common formats as planes. A file interleaves each block's scales and codes, with the codes
// in an order that suits one kernel. A plane holds one of those parts for all blocks, in order, so
// the weight becomes the same formula of codes and scales as any other quantised weight.

#pragma once

#include "ir/frontend/builder/Formula.h"
#include "ir/frontend/onnx/ModelData.h"

namespace tw::onnx {

/// `count` bytes of a block, from `at`, each of which holds `bits` bits of one element at `shift`.
/// They go to the elements from `first` on, at the bit `place`.
struct Piece {
  int64_t at, count, shift, bits, first, place;
};

/// One part of a block.
struct Plane {
  DType dtype;
  /// Of the elements in one block.
  int64_t count, bits;
  /// If there are none, the block holds the elements as they are, from the byte `at`.
  std::vector<Piece> pieces;
  int64_t at = 0;
};

/// A weight is `(codes - zero) * scale * groupScale - minimumScale * groupMinimum`.
struct PlanarFormat {
  /// The order of the planes. A format has the first two, three or five.
  enum : uint8_t { Codes, Scale, GroupScales, MinimumScale, GroupMinima };

  StringRef name;
  int64_t blockBytes;
  int64_t zero;
  std::vector<Plane> planes;
};

ArrayRef<PlanarFormat> planarFormats();
/// Null if the format is not one of those.
const PlanarFormat *planarFormatNamed(StringRef name);

/// Replaces each initializer that only a DequantizePacked of a planar format reads by its planes,
/// which become that node's inputs. A plane is made when its bytes are first needed, and after the
/// last one the file's form is freed.
void splitPackedWeights(Graph &graph);

/// The planes that `splitPackedWeights` has given a node, each with a row for each block.
SmallVector<Formula> storedPlanes(GraphBuilder &graph, const PlanarFormat &format,
                                  ArrayRef<Value> inputs);
/// The same planes as formulas of `blocks`, which is u8 with a row for each block.
SmallVector<Formula> computedPlanes(GraphBuilder &graph, const PlanarFormat &format,
                                    const Formula &blocks);

/// The f32 weight of `shape` that `planes` stand for.
Formula weightOf(GraphBuilder &graph, const PlanarFormat &format, ArrayRef<Formula> planes,
                 ArrayRef<Expr> shape);

} // namespace tw::onnx
