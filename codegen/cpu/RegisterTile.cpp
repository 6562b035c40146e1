#include "codegen/cpu/RegisterTile.h"

#include "ir/Error.h"
#include "runtime/Packing.h"

namespace tw::cpu {

using emit::Emitter;
using emit::Ptr;
using emit::Val;

RegisterTile::RegisterTile(int64_t rows, int64_t vectors, Element initial)
    : rows(rows), vectors(vectors) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t vector = 0; vector < vectors; ++vector)
      sums.emplace_back(initial(row, vector));
}

void RegisterTile::accumulate(Val depth, llvm::function_ref<Val(int64_t, Val)> lhs,
                              llvm::function_ref<Val(Val, int64_t)> rhs,
                              llvm::function_ref<void(Val)> beside) {
  auto step = [&](Val k) {
    auto right =
        llvm::map_to_vector(llvm::seq(vectors), [&](int64_t vector) { return rhs(k, vector); });
    for (int64_t row = 0; row < rows; ++row) {
      Val left = broadcast(lhs(row, k), right.front().lanes());
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const emit::Var &sum = sums[row * vectors + vector];
        sum.set(mulAdd(left, right[vector], sum.get()));
      }
    }
  };
  Emitter &e = depth.emitter();
  Val unrolled = depth & -unroll;
  e.loop(0, unrolled, unroll, [&](Val k) {
    if (beside)
      beside(k);
    for (int64_t i = 0; i < unroll; ++i) {
      step(k + i);
      e.keepOrder(); // Or LLVM starts the next step's loads early, and spills sums to make room.
    }
  });
  e.loop(unrolled, depth, 1, step);
}

void RegisterTile::forEach(llvm::function_ref<void(int64_t, int64_t, Val)> visit) const {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t vector = 0; vector < vectors; ++vector)
      visit(row, vector, sums[row * vectors + vector].get());
}

std::string TileFunction::name() const {
  return fmt::format("tile.{}x{}.v{}{}", maxRows, vectors * lanes, lanes, nameOf(rhsType));
}

/// One line for each panel that the tile spans. Four tiles of rows then fetch all that the next
/// column of tiles will read.
int64_t TileFunction::linesPerGroup() const {
  return llvm::divideCeilSigned(vectors * lanes * sizeOf(rhsType), rt::panelBytes);
}

Val TileFunction::prefetchBytes(Val depth) const {
  return depth * (linesPerGroup() * rt::panelBytes / RegisterTile::unroll);
}

void TileFunction::call(const Arguments &arguments) const {
  SmallVector<Value> values;
  for (Val number :
       {arguments.rows, arguments.runs, arguments.depth, convert(arguments.resumes, DType::I64)})
    values.push_back(number.value());
  for (Ptr address : {arguments.lhs, arguments.rowOffsets, arguments.runOffsets, arguments.sums,
                      arguments.prefetch})
    values.push_back(address.value());
  for (Ptr start : arguments.rhs)
    values.push_back(start.value());
  arguments.rows.emitter().call(name(), values);
}

void TileFunction::define(Emitter &e) const {
  enum : uint8_t { Rows, Runs, Depth, Resumes, Lhs, RowOffsets, RunOffsets, Sums, Prefetch, Rhs };
  SmallVector<Emitter::Parameter> parameters(Lhs, Emitter::Parameter::Integer);
  parameters.resize(Rhs + vectors, Emitter::Parameter::Pointer);

  auto multiply = [&](int64_t rows) {
    auto sumAt = [&](int64_t row, int64_t vector) {
      return e.pointerArgument(Sums, dtype) + (row * vectors + vector) * lanes;
    };
    RegisterTile tile(rows, vectors, [&](int64_t, int64_t) { return e.constant(0, dtype, lanes); });
    e.loop(0, e.integerArgument(Runs), 1, [&](Val run) {
      auto offset = [&](unsigned table, emit::Operand entry) {
        return (e.pointerArgument(table, DType::I64) + entry).load();
      };
      e.keepOrder(); // The offsets are read anew for each run, and take no registers meanwhile.
      auto lhsRows = llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) {
        return e.pointerArgument(Lhs, dtype) + offset(RunOffsets, run) + offset(RowOffsets, row);
      });
      Val done = run * e.integerArgument(Depth);
      int64_t panelWidth = rt::panelBytes / sizeOf(rhsType);
      tile.accumulate(
          e.integerArgument(Depth), [&](int64_t row, Val k) { return (lhsRows[row] + k).load(); },
          [&](Val k, int64_t vector) {
            Ptr row = e.pointerArgument(Rhs + vector, rhsType) + done * panelWidth + k * panelWidth;
            return convert(row.load(lanes), dtype);
          },
          [&](Val k) {
            Ptr next = e.pointerArgument(Prefetch, DType::U8) + prefetchBytes(done);
            for (int64_t line = 0; line < linesPerGroup(); ++line)
              (next + prefetchBytes(k) + line * rt::panelBytes).prefetch();
          });
    });
    // Adding the earlier blocks last keeps their loads off the critical path, and rounds less.
    e.when(
        ne(e.integerArgument(Resumes), 0),
        [&] {
          tile.forEach([&](int64_t row, int64_t vector, Val sum) {
            sumAt(row, vector).store(sumAt(row, vector).load(lanes) + sum);
          });
        },
        [&] {
          tile.forEach(
              [&](int64_t row, int64_t vector, Val sum) { sumAt(row, vector).store(sum); });
        });
  };
  // A chain of branches, so that no argument stays alive across another size's loop.
  auto dispatch = [&](auto &self, int64_t rows) -> void {
    if (rows == 1)
      return multiply(1);
    e.when(
        eq(e.integerArgument(Rows), rows), [&] { multiply(rows); }, [&] { self(self, rows - 1); });
  };
  e.function(name(), parameters, [&] { dispatch(dispatch, maxRows); });
}

} // namespace tw::cpu
