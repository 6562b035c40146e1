#include "codegen/cpu/RegisterTile.h"

#include "codegen/cpu/Iteration.h"
#include "ir/support/Error.h"
#include "runtime/cpu/Packing.h"

#include "mlir/IR/Matchers.h"

namespace tw::cpu {

/// LLVM's short pipeline keeps a loop that runs once, and spills registers around it.
static std::optional<int64_t> constantIn(Val count) {
  llvm::APInt known;
  return mlir::matchPattern(count.value(), mlir::m_ConstantInt(&known))
             ? std::optional(known.getSExtValue())
             : std::nullopt;
}

RegisterTile::RegisterTile(Emitter &e, DType dtype, int64_t lanes, int64_t rows, int64_t vectors)
    : dtype(dtype), lanes(lanes), rows(rows), vectors(vectors) {
  for (int64_t sum = 0; sum < rows * vectors; ++sum)
    sums.emplace_back(e.constant(0, dtype, lanes));
}

void RegisterTile::accumulate(Val depth, llvm::function_ref<Val(int64_t, Val)> lhs,
                              llvm::function_ref<Val(Val, int64_t)> rhs,
                              llvm::function_ref<void(Val)> beside) {
  auto step = [&](Val k) {
    add(
        MultiplyStep::ofFloats(dtype, dtype), [&](int64_t row) { return lhs(row, k); },
        [&](int64_t vector) { return rhs(k, vector); });
  };
  forEachStep(depth, step, beside);
}

void RegisterTile::add(const MultiplyStep &step, llvm::function_ref<Val(int64_t)> lhs,
                       llvm::function_ref<Val(int64_t)> rhs) const {
  auto right = llvm::map_to_vector(llvm::seq(vectors), rhs);
  for (int64_t row = 0; row < rows; ++row) {
    Val left = broadcast(lhs(row), lanes);
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const emit::Var &sum = sums[row * vectors + vector];
      sum.set(step.add(sum.get(), left, right[vector]));
    }
  }
}

void RegisterTile::forEachStep(Val depth, llvm::function_ref<void(Val)> step,
                               llvm::function_ref<void(Val)> beside) {
  Emitter &e = depth.emitter();
  auto emitSteps = [&](Val first, int64_t count) {
    if (beside && count == unroll)
      beside(first);
    for (int64_t i = 0; i < count; ++i) {
      step(first + i);
      e.keepOrder(); // Or LLVM starts the next step's loads early, and spills sums to make room.
    }
  };
  Val unrolled = depth & -unroll;
  std::optional<int64_t> known = constantIn(depth);
  if (known && *known / unroll == 1)
    emitSteps(e.constant(0), unroll);
  else
    e.loop(0, unrolled, unroll, [&](Val k) { emitSteps(k, unroll); });
  if (known)
    emitSteps(unrolled, *known % unroll);
  else
    e.loop(unrolled, depth, 1, step);
}

Val RegisterTile::sumsOf(int64_t row) const {
  auto pieces =
      llvm::map_to_vector(ArrayRef(sums).slice(row * vectors, vectors), std::mem_fn(&Var::get));
  for (; pieces.size() > 1; pieces.truncate(pieces.size() / 2))
    for (size_t pair = 0; pair < pieces.size() / 2; ++pair)
      pieces[pair] =
          permute(pieces[2 * pair], pieces[2 * pair + 1],
                  llvm::to_vector(llvm::seq(static_cast<int32_t>(2 * pieces.back().lanes()))));
  return pieces.front();
}

void RegisterTile::forEach(llvm::function_ref<void(int64_t, int64_t, Val)> visit) const {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t vector = 0; vector < vectors; ++vector)
      visit(row, vector, at(row, vector));
}

std::string TileFunction::name() const {
  return fmt::format("tile.{}x{}.v{}{}", maxRows, vectors * lanes, lanes, step.name());
}

RegisterTile TileFunction::multiply(const Arguments &arguments, int64_t rows,
                                    llvm::function_ref<Val(int64_t)> rowOffset) const {
  Emitter &e = arguments.rows.emitter();
  int64_t panelWidth = rt::panelBytes / sizeOf(step.panelType());
  int64_t vectorsInPanel = std::max<int64_t>(panelWidth / lanes, 1);
  RegisterTile tile(e, step.sums, lanes, rows, vectors);
  Var ahead(arguments.ahead);
  auto addRun = [&](Val run) {
    e.keepOrder(); // The offsets are read anew for each run, and take no registers meanwhile.
    Ptr start = arguments.lhs + (arguments.runOffsets + run).load();
    auto lhsRows =
        llvm::map_to_vector(llvm::seq(rows), [&](int64_t row) { return start + rowOffset(row); });
    auto rhs = llvm::map_to_vector(
        arguments.rhs, [&](Ptr first) { return first + run * arguments.depth * panelWidth; });
    RegisterTile::forEachStep(
        arguments.depth,
        [&](Val k) {
          for (int64_t vector = 0; rows <= fewRows && vector < vectors; vector += vectorsInPanel)
            ((rhs[vector] + k * panelWidth).as(DType::U8) + arguments.ahead).prefetch();
          for (int64_t half = 0; half < step.halves(); ++half) {
            if (half > 0)
              e.keepOrder(); // There are no registers to keep the first half's loads in.
            tile.add(
                step, [&](int64_t row) { return step.loadLeft(lhsRows[row], k, half); },
                [&](int64_t vector) {
                  return step.loadRight(rhs[vector] + k * panelWidth, lanes, half);
                });
          }
        },
        [&](Val) {
          if (rows <= fewRows)
            return;
          (arguments.rhs.front().as(DType::U8) + ahead.get()).prefetch();
          ahead.set(ahead.get() + arguments.aheadStep);
        });
  };
  if (constantIn(arguments.runs) == 1)
    addRun(e.constant(0));
  else
    e.loop(0, arguments.runs, 1, addRun);
  return tile;
}

void TileFunction::call(const Arguments &arguments) const {
  SmallVector<Value> values;
  for (Val number : {arguments.rows, arguments.runs, arguments.depth, arguments.sumStride,
                     convert(arguments.resumes, DType::I64), arguments.ahead, arguments.aheadStep})
    values.push_back(number.value());
  for (Ptr address : {arguments.lhs, arguments.rowOffsets, arguments.runOffsets, arguments.sums})
    values.push_back(address.value());
  for (Ptr start : ArrayRef(arguments.rhs).take_front(vectors))
    values.push_back(start.value());
  arguments.rows.emitter().call(name(), values);
}

void TileFunction::define(Emitter &e) const {
  enum : uint8_t { Rows, Runs, Depth, SumStride, Resumes, Ahead, AheadStep, Lhs };
  enum : uint8_t { RowOffsets = Lhs + 1, RunOffsets, Sums, Rhs };
  SmallVector<Emitter::Parameter> parameters(Lhs, Emitter::Parameter::Integer);
  parameters.resize(Rhs + vectors, Emitter::Parameter::Pointer);

  e.function(name(), parameters, [&] {
    Arguments arguments{e.integerArgument(Rows),
                        e.integerArgument(Runs),
                        e.integerArgument(Depth),
                        e.pointerArgument(Lhs, step.lhs),
                        e.pointerArgument(RowOffsets, DType::I64),
                        e.pointerArgument(RunOffsets, DType::I64),
                        {},
                        e.pointerArgument(Sums, step.sums),
                        e.integerArgument(SumStride),
                        ne(e.integerArgument(Resumes), 0),
                        e.integerArgument(Ahead),
                        e.integerArgument(AheadStep)};
    for (int64_t vector = 0; vector < vectors; ++vector)
      arguments.rhs.push_back(e.pointerArgument(Rhs + vector, step.panelType()));
    forKnownCount(arguments.rows, maxRows, [&](int64_t rows) {
      RegisterTile tile = multiply(
          arguments, rows, [&](int64_t row) { return (arguments.rowOffsets + row).load(); });
      auto store = [&](bool adds) {
        tile.forEach([&](int64_t row, int64_t vector, Val sum) {
          Ptr target = arguments.sums + arguments.sumStride * row + vector * lanes;
          target.store(adds ? target.load(lanes) + sum : sum);
        });
      };
      // Adding the earlier blocks last keeps their loads off the critical path, and rounds less.
      e.when(arguments.resumes, [&] { store(true); }, [&] { store(false); });
    });
  });
}

} // namespace tw::cpu
