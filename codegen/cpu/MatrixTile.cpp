//   for each strip of 32 columns:
//     for each 16 steps of the depth:
//       load two registers of rows and two of columns, and add their four products to the sums
//     store the four registers of sums

#include "codegen/cpu/MatrixTile.h"

#include "codegen/cpu/Iteration.h"
#include "ir/support/Error.h"
#include "runtime/cpu/Packing.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::cpu {
namespace {

constexpr int64_t side = MatrixTile::side;
constexpr int64_t wordsInRegister = side * side;

void run(Emitter &e, StringRef instruction, ArrayRef<Value> operands) {
  e.create<LLVM::CallIntrinsicOp>(e.builder.getStringAttr("llvm.x86." + instruction),
                                  mlir::ValueRange(operands));
}

/// The eight matrix registers, by their numbers. Without AMX they are an array on the stack.
class Registers {
public:
  static constexpr int64_t count = 8;
  static int64_t ofSums(int64_t row, int64_t column) { return 2 * row + column; }
  static int64_t ofRows(int64_t row) { return 4 + row; }
  static int64_t ofColumns(int64_t column) { return 6 + column; }

  Registers(Emitter &e, const MultiplyStep &step) : e(e), step(step) {
    if (!e.conventions.hasMatrixTiles)
      array = e.stackArray(DType::U32, count * wordsInRegister);
  }

  void clear(int64_t number) const {
    if (!array)
      return run(e, "tilezero", {named(number)});
    e.loop(0, side, 1, [&](Val i) { row(number, i).store(e.constant(0, DType::U32, side)); });
  }

  /// What is read once should not push the rest out of L1.
  void load(int64_t number, Ptr from, Val stride, bool isReadOnce = false) const {
    if (!array)
      return access(isReadOnce ? "tileloaddt164" : "tileloadd64", number, from, stride);
    e.loop(0, side, 1,
           [&](Val i) { row(number, i).store((from + i * stride).as(DType::U32).load(side)); });
  }

  void store(int64_t number, Ptr to, Val stride) const {
    if (!array)
      return access("tilestored64", number, to, stride);
    e.loop(0, side, 1,
           [&](Val i) { (to + i * stride).as(DType::U32).store(row(number, i).load(side)); });
  }

  void addProduct(int64_t sums, int64_t lhs, int64_t rhs) const {
    auto sign = [](DType bytes) { return bytes == DType::I8 ? 's' : 'u'; };
    if (!array)
      return run(e,
                 step.kind == MultiplyStep::Bf16Pairs
                     ? "tdpbf16ps"
                     : fmt::format("tdpb{}{}d", sign(step.lhs), sign(step.rhs)),
                 {named(sums), named(lhs), named(rhs)});
    e.loop(0, side, 1, [&](Val i) {
      e.loop(0, side, 1, [&](Val k) {
        Ptr sum = row(sums, i).as(step.sums);
        sum.store(step.add(sum.load(side), broadcast((row(lhs, i) + k).load(), side),
                           step.loadRight(row(rhs, k), side, 0)));
      });
    });
  }

private:
  Value named(int64_t number) const { return e.constant(number, DType::I8).value(); }
  Ptr row(int64_t number, Val i) const { return array + (i + number * side) * side; }

  void access(StringRef instruction, int64_t number, Ptr first, Val stride) const {
    run(e, instruction, {named(number), first.value(), (stride * sizeOf(first.dtype())).value()});
  }

  Emitter &e;
  MultiplyStep step;
  Ptr array;
};

/// The first of the last `side` steps or fewer.
Val startOfLast(Val steps) { return maximum(steps - 1, 0) & -side; }

/// `down` by `across` registers of sums, from `column` on.
void multiplyStrip(const Registers &registers, const MatrixTile::Arguments &arguments, Val column,
                   int64_t down, int64_t across) {
  Emitter &e = column.emitter();
  auto forEachSum = [&](llvm::function_ref<void(int64_t, Ptr)> visit) {
    for (int64_t i = 0; i < down; ++i)
      for (int64_t j = 0; j < across; ++j)
        visit(Registers::ofSums(i, j),
              arguments.sums + arguments.sumStride * (i * side) + (column + j * side));
  };
  auto panel = [&](const MatrixTile::Panels &panels, int64_t j) {
    return panels.first + (column / side + j) * panels.stride;
  };
  auto addSteps = [&](Val first, const MatrixTile::Panels &rhs, Val within) {
    for (int64_t i = 0; i < down; ++i) {
      Ptr rows = arguments.lhs + arguments.lhsStride * (i * side);
      registers.load(Registers::ofRows(i), (rows.as(DType::U32) + first).as(rows.dtype()),
                     arguments.lhsStride);
      for (int64_t j = 0; j < across; ++j) {
        if (i == 0)
          registers.load(Registers::ofColumns(j), panel(rhs, j) + within * side, e.constant(side),
                         true);
        registers.addProduct(Registers::ofSums(i, j), Registers::ofRows(i),
                             Registers::ofColumns(j));
      }
    }
    e.loop(0, arguments.aheadLines, 1, [&](Val line) {
      for (int64_t j = 0; j < across; ++j)
        ((panel(arguments.rhs, j) + (first + line) * side).as(DType::U8) + arguments.ahead)
            .prefetch();
    });
  };

  e.when(
      arguments.resumes,
      [&] {
        forEachSum([&](int64_t sums, Ptr at) { registers.load(sums, at, arguments.sumStride); });
      },
      [&] { forEachSum([&](int64_t sums, Ptr) { registers.clear(sums); }); });
  Val last = startOfLast(arguments.steps);
  e.loop(0, last, side, [&](Val first) { addSteps(first, arguments.rhs, first); });
  addSteps(last, arguments.last, e.constant(0));
  forEachSum([&](int64_t sums, Ptr at) { registers.store(sums, at, arguments.sumStride); });
}

} // namespace

void MatrixTile::reserveRegisters(Emitter &e) {
  if (!e.conventions.hasMatrixTiles)
    return;
  // `ldtilecfg` reads a palette, and then each register's bytes in a row and its rows.
  enum : uint8_t { Palette = 0, RowBytes = 16, Rows = 48, Size = 64 };
  std::string shapes(Size, '\0');
  shapes[Palette] = 1;
  for (size_t number = 0; number < Registers::count; ++number) {
    shapes[RowBytes + sizeof(uint16_t) * number] = rt::panelBytes;
    shapes[Rows + number] = side;
  }
  run(e, "ldtilecfg", e.table("matrix.shapes", shapes, DType::U8).value());
}

void MatrixTile::releaseRegisters(Emitter &e) {
  if (e.conventions.hasMatrixTiles)
    run(e, "tilerelease", {});
}

MatrixTile::Panels MatrixTile::lastSteps(const Panels &rhs, Val columns, Val steps, Ptr room) {
  Emitter &e = steps.emitter();
  Val first = startOfLast(steps);
  Val isWhole = eq(steps - first, side);
  Ptr from = rhs.first + first * side;
  e.when(steps - first < side, [&] {
    e.loop(0, (columns + (side - 1)) / side, 1, [&](Val panel) {
      e.loop(0, side, 1, [&](Val k) {
        Val words =
            (from + panel * rhs.stride + k * side).load(side, broadcast(k < steps - first, side));
        (room + panel * wordsInRegister + k * side).store(words);
      });
    });
  });
  Value place = e.create<LLVM::SelectOp>(isWhole.value(), from.value(), room.value());
  return {{e, place, room.dtype()}, select(isWhole, rhs.stride, wordsInRegister)};
}

std::string MatrixTile::name() const { return "matrix." + step.name(); }

void MatrixTile::call(const Arguments &arguments) const {
  SmallVector<Value> values;
  for (Val number : {arguments.rows, arguments.columns, arguments.steps, arguments.lhsStride,
                     arguments.rhs.stride, arguments.last.stride, arguments.sumStride,
                     convert(arguments.resumes, DType::I64), arguments.ahead, arguments.aheadLines})
    values.push_back(number.value());
  for (Ptr address : {arguments.lhs, arguments.rhs.first, arguments.last.first, arguments.sums})
    values.push_back(address.value());
  arguments.rows.emitter().call(name(), values);
}

void MatrixTile::define(Emitter &e) const {
  enum : uint8_t { Rows, Columns, Steps, LhsStride, RhsStride, LastStride, SumStride, Resumes };
  enum : uint8_t { Ahead = Resumes + 1, AheadLines, Lhs, Rhs, Last, Sums };
  SmallVector<Emitter::Parameter> parameters(Lhs, Emitter::Parameter::Integer);
  parameters.resize(Sums + 1, Emitter::Parameter::Pointer);

  e.function(name(), parameters, [&] {
    Arguments arguments{e.integerArgument(Rows),
                        e.integerArgument(Columns),
                        e.integerArgument(Steps),
                        e.pointerArgument(Lhs, step.lhs),
                        e.integerArgument(LhsStride),
                        {e.pointerArgument(Rhs, step.panelType()), e.integerArgument(RhsStride)},
                        {e.pointerArgument(Last, step.panelType()), e.integerArgument(LastStride)},
                        e.pointerArgument(Sums, step.sums),
                        e.integerArgument(SumStride),
                        ne(e.integerArgument(Resumes), 0),
                        e.integerArgument(Ahead),
                        e.integerArgument(AheadLines)};
    Registers registers(e, step);
    auto registersFor = [](Val count) { return minimum((count + (side - 1)) / side, 2); };
    forKnownCount(registersFor(arguments.rows), 2, [&](int64_t down) {
      e.loop(0, arguments.columns, 2 * side, [&](Val column) {
        forKnownCount(registersFor(arguments.columns - column), 2, [&](int64_t across) {
          multiplyStrip(registers, arguments, column, down, across);
        });
      });
    });
  });
}

} // namespace tw::cpu
