// Decides which keys attention may skip, without computing their scores.
//
// Let `bound` be at least a key's score for every product of the query and the key within
// ±`largestProduct`, and let `largest` be at most the largest score in the query's row. The key is
// *hidden* from the query if
//
//   bound = -infinity   or   bound - largest < vanishingScore
//
// since its weight, exp(score - largest), is then exactly zero. A bound that is NaN or unknown
// hides nothing. A generator may skip only the keys that are hidden from all of its queries.

#pragma once

#include "codegen/emit/Intervals.h"

namespace tw::emit {

/// The formula between attention's first product and its softmax, whatever form its mask has:
/// causal, sliding, padded or stored.
struct Masking {
  Masking(const Frame &frame, const Attention &attention)
      : frame(frame), key(attention.key), product(attention.dotOfScores()),
        score(attention.formula()) {}

  // For generators that know their rows' largest scores so far, and ask about one key at a time.
  // `point` binds the batch, the query and the key.

  /// Whether the formula is monotonic in the product, as the next two functions require, and has a
  /// mask.
  bool canHideSingleKeys() const;
  Val lowestScore(const Point &point) const;
  Val hidesKey(const Point &point, Val largest) const;

  // For generators that choose their blocks of keys before they compute any score.

  /// Whether all keys in the ranges of `block` are hidden from all queries in them.
  Val hidesBlock(Intervals block) const;
  /// Whether `hidesBlock` assumes that each row has a score of ordinary size, as it must where the
  /// mask is a finite number. The generator then has to check its rows with `breaksAssumption`.
  bool makesAssumption() const;
  /// True of a row that needs the skipped keys after all, such as one that is fully masked.
  static Val breaksAssumption(Val largest);

  /// The mask leaves a block alone if each value in `conditions` equals the number beside it
  /// throughout. A score is then just a positive `factor` times the product.
  struct Unmasked {
    double factor;
    SmallVector<std::pair<Value, double>> conditions;
  };
  /// For products that still lack their `scale`. Nothing if every block needs the whole formula, as
  /// with a soft cap.
  std::optional<Unmasked> unmasked(double scale) const;

  const Frame &frame;
  unsigned key;
  Value product, score;
  /// A larger product counts as infinite, and so may be ignored behind a mask. Times any usual
  /// scale, this one vanishes beside the lowest f32, with which exporters mask.
  double largestProduct = 0x1p100;
  /// Whether `hidesBlock` is asked about a stored mask, which may hold any such finite number.
  bool readsMask = false;
};

} // namespace tw::emit
