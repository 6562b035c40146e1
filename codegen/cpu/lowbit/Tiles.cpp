#include "codegen/cpu/lowbit/Tiles.h"

#include "codegen/cpu/DotProducts.h"
#include "ir/support/Error.h"

namespace tw::cpu {
namespace {

/// The parameters of all these functions. A tile's left operand follows them.
enum Argument : uint8_t { Groups, Codes, Scales, Zeros, Offsets, Results, Lhs };

void callWith(StringRef name, Val groups, const WeightPanel &weights, Ptr results,
              ArrayRef<Ptr> lhs = {}) {
  SmallVector<Value> values{groups.value()};
  for (Ptr address : {weights.codes, weights.scales, weights.zeros, weights.offsets, results})
    values.push_back(address.value());
  llvm::append_range(values, llvm::map_range(lhs, std::mem_fn(&Ptr::value)));
  groups.emitter().call(name, values);
}

void defineWith(Emitter &e, StringRef name, const WeightFormat &format, int64_t lhsPointers,
                llvm::function_ref<void(Val groups, const WeightPanel &, Ptr results)> body) {
  SmallVector<Emitter::Parameter> parameters{Emitter::Parameter::Integer};
  parameters.resize(Lhs + lhsPointers, Emitter::Parameter::Pointer);
  e.function(name, parameters, [&] {
    body(e.integerArgument(Groups),
         {e.pointerArgument(Codes, DType::U8), e.pointerArgument(Scales, format.scaleType),
          e.pointerArgument(Zeros, DType::F32), e.pointerArgument(Offsets, DType::F32)},
         e.pointerArgument(Results, DType::F32));
  });
}

/// Adds one group of one vector of columns to the sums.
void addFloats(const LowBitTile &tile, const WeightPanel &weights, ArrayRef<Ptr> lhs, Ptr sums) {
  constexpr int64_t sumsInFlight = 4; // They cover the latency of a multiply-add.
  int64_t chains = llvm::divideCeilSigned(sumsInFlight, tile.rows);
  SmallVector<Val> partial(tile.rows * chains);
  int64_t turn = 0;
  auto add = [&](int64_t k, Val weight) {
    for (auto [row, start] : llvm::enumerate(lhs)) {
      Val &sum = partial[turn % chains * tile.rows + row];
      sum = pinned(sum ? mulAdd((start + k).load(), weight, sum) : (start + k).load() * weight);
    }
    ++turn;
  };
  const WeightFormat &format = tile.format;
  format.isLinear() ? format.forEachDifference(weights, tile.lanes, add)
                    : format.forEachWeight(weights, tile.lanes, add);

  Val scale = format.isLinear() ? convert(weights.scales.load(tile.lanes), DType::F32) : Val();
  for (int64_t row = 0; row < tile.rows; ++row) {
    Val sum = partial[row];
    for (int64_t chain = 1; chain < chains; ++chain)
      sum = sum + partial[chain * tile.rows + row];
    Ptr total = sums + row * tile.sumStride;
    total.store(scale ? mulAdd(sum, scale, total.load(tile.lanes)) : sum + total.load(tile.lanes));
  }
}

/// One group's sums of integers, for all of a tile.
class IntegerSums {
public:
  IntegerSums(const LowBitTile &tile, ArrayRef<WeightPanel> vectors, Ptr records)
      : tile(tile), format(tile.format), e(records.emitter()), vectors(vectors), records(records) {}

  void addTo(Ptr totals) {
    // The steps of a longer group are a loop, which keeps the code short.
    constexpr int64_t longestUnrolled = 32;
    int64_t unrolled = std::min(format.group, longestUnrolled);
    sums.resize(tile.rows * vectors.size());
    // Pairs add the correction last, so that it takes no registers meanwhile.
    bool correctsLast = stepsInPairs() > 0 && unrolled == format.group;
    if (!correctsLast)
      forEachSum([&](int64_t row, int64_t vector, Val &sum) { sum = correction(row, vector); });
    if (unrolled == format.group) {
      addSteps(e.constant(0), unrolled / codesInStep);
    } else {
      auto carried = llvm::map_to_vector(sums, [](Val sum) { return Var(sum); });
      e.loop(0, format.group, unrolled, [&](Val first) {
        sums = llvm::map_to_vector(carried, std::mem_fn(&Var::get));
        addSteps(first, unrolled / codesInStep);
        for (auto [variable, sum] : llvm::zip_equal(carried, sums))
          variable.set(sum);
      });
      sums = llvm::map_to_vector(carried, std::mem_fn(&Var::get));
    }

    auto scales = llvm::map_to_vector(vectors, [&](const WeightPanel &weights) {
      return convert(weights.scales.load(tile.lanes), DType::F32);
    });
    forEachSum([&](int64_t row, int64_t vector, Val sum) {
      Val exact = convert(correctsLast ? sum + correction(row, vector) : sum, DType::F32);
      Ptr total = totals + (row * tile.sumStride + vector * tile.lanes);
      total.store(
          mulAdd(exact, scales[vector] * recordOf(row).scale().load(), total.load(tile.lanes)));
    });
  }

private:
  /// How many steps `bytePairDots` can add up in 16 bits without saturating or wrapping, whatever
  /// the activations are. It is 8 for codes of 4 bits, and 0 where pairs are not used.
  int64_t stepsInPairs() const {
    int64_t largestPair = -int64_t{INT8_MIN} * 2 * llvm::maskTrailingOnes<uint32_t>(format.bits);
    return tile.dotProduct || e.conventions.isArm ? 0 : INT16_MAX / largestPair;
  }

  void forEachSum(llvm::function_ref<void(int64_t row, int64_t vector, Val &)> visit) {
    for (int64_t number : llvm::seq<int64_t>(std::ssize(sums)))
      visit(number / std::ssize(vectors), number % std::ssize(vectors), sums[number]);
  }

  ActivationRecord recordOf(int64_t row) const {
    return {records + row * ActivationRecord::bytesFor(format.group), format.group};
  }

  Val correction(int64_t row, int64_t vector) const {
    Val ofRow = broadcast(recordOf(row).correction().load(), tile.lanes);
    if (format.zero)
      return ofRow;
    Val zeros = vectors[vector].zeros.as(DType::I32).load(tile.lanes);
    if (e.conventions.isArm)
      return convert(convert(zeros, DType::I16), DType::I32) * ofRow;
    return wordDots(reinterpret(zeros, DType::I16), reinterpret(ofRow, DType::I16));
  }

  /// `first` is the position in the group at which the steps start.
  void addSteps(Val first, int64_t steps) {
    SmallVector<Val> pairs(sums.size());
    for (int64_t step = 0; step < steps; ++step) {
      auto codes = llvm::map_to_vector(vectors, [&](WeightPanel weights) {
        weights.codes = weights.codes + first * (format.groupBytes() / format.group);
        return format.bytesOf(weights, step, tile.lanes);
      });
      Val activations;
      forEachSum([&](int64_t row, int64_t vector, Val &sum) {
        Ptr word = (recordOf(row).codes + first + step * codesInStep).as(DType::I32);
        if (vector == 0)
          activations = reinterpret(broadcast(word.load(), tile.lanes), DType::I8);
        if (stepsInPairs() == 0) {
          DType type = e.conventions.isArm ? DType::I8 : DType::U8;
          sum = pinned(addByteDots(sum, bitcast(codes[vector], type), activations));
          return;
        }
        Val &pair = pairs[row * vectors.size() + vector];
        pair = plus(pair, bytePairDots(codes[vector], activations));
        if ((step + 1) % stepsInPairs() == 0 || step + 1 == steps) {
          sum = plus(sum, wordDots(pair, constantLike(pair, 1)));
          pair = {};
        }
      });
    }
  }

  static Val plus(Val sum, Val term) { return pinned(sum ? sum + term : term); }

  const LowBitTile &tile;
  const WeightFormat &format;
  Emitter &e;
  ArrayRef<WeightPanel> vectors;
  Ptr records;
  /// Row by row. A sum is null until something has been added to it.
  SmallVector<Val> sums;
};

} // namespace

std::string LowBitTile::name() const {
  return fmt::format("low_bit.{}x{}.v{}.{}.s{}.r{}{}", rows, panels * panelColumns, lanes,
                     format.name(), sumStride, recordsInGroup, dotProduct ? ".dot" : "");
}

void LowBitTile::call(Val groups, const WeightPanel &weights, Ptr sums, ArrayRef<Ptr> lhs) const {
  callWith(name(), groups, weights, sums, lhs);
}

void LowBitTile::define(Emitter &e) const {
  auto body = [&](Val groups, const WeightPanel &weights, Ptr sums) {
    for (int64_t row = 0; row < rows; ++row)
      (sums + row * sumStride).store(e.constant(0, DType::F32, panels * panelColumns));
    e.loop(0, groups, 1, [&](Val group) {
      for (int64_t panel = 0; panel < panels; ++panel)
        format.prefetch(format.advance(weights, groups * panel + group + format.groupsAhead()));
      if (recordsInGroup == 0) {
        auto lhs = llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
          return e.pointerArgument(Lhs + row, DType::F32) + group * format.group;
        });
        return e.loop(0, panelColumns, lanes, [&](Val column) {
          addFloats(*this, format.advance(weights, group, column), lhs, sums + column);
        });
      }
      SmallVector<WeightPanel> vectors;
      for (int64_t column = 0; column < panels * panelColumns; column += lanes)
        vectors.push_back(format.advance(weights, groups * (column / panelColumns) + group,
                                         column % panelColumns));
      int64_t stride = recordsInGroup * ActivationRecord::bytesFor(format.group);
      IntegerSums(*this, vectors, e.pointerArgument(Lhs, DType::I8) + group * stride).addTo(sums);
    });
  };
  defineWith(e, name(), format, recordsInGroup > 0 ? 1 : rows, body);
}

std::string DecodeFunction::name() const {
  return fmt::format("decode.v{}.{}", lanes, format.name());
}

void DecodeFunction::call(Val groups, const WeightPanel &weights, Ptr decoded) const {
  callWith(name(), groups, weights, decoded);
}

void DecodeFunction::define(Emitter &e) const {
  defineWith(e, name(), format, 0, [&](Val groups, const WeightPanel &weights, Ptr decoded) {
    e.loop(0, groups, 1, [&](Val group) {
      format.prefetch(format.advance(weights, group + format.groupsAhead()));
      e.loop(0, panelColumns, lanes, [&](Val column) {
        Ptr first = decoded + (group * (format.group * panelColumns) + column);
        format.forEachWeight(format.advance(weights, group, column), lanes,
                             [&](int64_t k, Val row) { (first + k * panelColumns).store(row); });
      });
    });
  });
}

} // namespace tw::cpu
