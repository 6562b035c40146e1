// Winograd's F(4×4, 3×3): a patch of 4 by 4 results takes 36 multiplications, not 144.
//
//   a task is one block of patches and one strip of columns
//   transform the patches' 6 by 6 inputs, unless this thread's last task has
//   for each block of channels:
//     for each pair of rows of the 6 by 6 points:
//       transform the weights for those points, into L1
//       for each point: add the product of its inputs and its weights to its sums
//   transform the sums back, and run the epilogue
//
// Transforming the weights on each use costs about as much as three more patches. In return they
// are the ones that a plain product reads, and a quarter of the bytes come from memory.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Iteration.h"
#include "codegen/cpu/Panels.h"

#include <array>

namespace tw::cpu {
namespace {

constexpr int64_t taps = 3;
constexpr int64_t patchSide = 4;
constexpr int64_t side = patchSide + taps - 1;
constexpr int64_t points = side * side;

// The polynomials are evaluated at 0, infinity, ±a and ±b, in that order. These two have a third of
// the largest error of the usual 1 and 2.
constexpr double a = 0.625;
constexpr double b = 1.5;

using Line = SmallVector<Val, side>;

Line transformInputs(ArrayRef<Val> d) {
  auto outer = [&](int first) {
    return mulAdd(d[first], a * a * b * b, mulAdd(d[first + 2], -(a * a + b * b), d[first + 4]));
  };
  Line line{outer(0), outer(1)};
  for (auto [here, other] : {std::pair{a, b}, {b, a}}) {
    Val even = mulAdd(d[2], -other * other, d[4]);
    Val odd = mulAdd(d[1], -other * other, d[3]);
    line.append({mulAdd(odd, here, even), mulAdd(odd, -here, even)});
  }
  return line;
}

/// The values at `point` and at its negative.
std::array<Val, 2> evaluateWeights(ArrayRef<Val> g, const emit::Operand &point,
                                   const emit::Operand &square) {
  Val even = mulAdd(g[2], square, g[0]);
  return {mulAdd(g[1], point, even), mulAdd(-g[1], point, even)};
}

Line transformWeights(ArrayRef<Val> g) {
  Line line{g[0], g[2]};
  for (double point : {a, b})
    llvm::append_range(line, evaluateWeights(g, point, point * point));
  return line;
}

/// It also applies the factors of Lagrange's formula, which the other two leave out.
Line transformSums(ArrayRef<Val> m) {
  constexpr double ofA = 1 / (2 * a * a * (a * a - b * b));
  constexpr double ofB = 1 / (2 * b * b * (b * b - a * a));
  Val evenA = m[2] + m[3];
  Val oddA = m[2] - m[3];
  Val evenB = m[4] + m[5];
  Val oddB = m[4] - m[5];
  return {mulAdd(evenA, ofA, mulAdd(evenB, ofB, m[0] * (1 / (a * a * b * b)))),
          mulAdd(oddA, ofA * a, oddB * (ofB * b)),
          mulAdd(evenA, ofA * a * a, evenB * (ofB * b * b)),
          mulAdd(oddA, ofA * a * a * a, mulAdd(oddB, ofB * b * b * b, m[1]))};
}

/// Applies `transform` down the columns of a 6 by 6 square of vectors, and then along its rows.
void transformSquare(Emitter &e, DType dtype, int64_t lanes, Line (*transform)(ArrayRef<Val>),
                     llvm::function_ref<Val(int64_t row, Val column)> read,
                     llvm::function_ref<void(Val row, int64_t column, Val)> write) {
  Ptr half = e.stackArray(dtype, points * lanes);
  int64_t rows = 0;
  e.loop(0, side, 1, [&](Val column) {
    Line line = transform(
        llvm::map_to_vector(llvm::seq(side), [&](int64_t row) { return read(row, column); }));
    for (auto [row, value] : llvm::enumerate(line))
      (half + column * lanes + row * side * lanes).store(value);
    rows = std::ssize(line);
  });
  e.loop(0, rows, 1, [&](Val row) {
    Line line = transform(llvm::map_to_vector(llvm::seq(side), [&](int64_t column) {
      return (half + row * (side * lanes) + column * lanes).load(lanes);
    }));
    for (auto [column, value] : llvm::enumerate(line))
      write(row, static_cast<int64_t>(column), value);
  });
}

/// The work on one block of channels, as a function that all of a model's convolutions share.
/// Inputs are `[point][patch][channel in block]`, and sums `[point][patch][column in strip]`.
struct BlockFunction {
  enum Parameter : uint8_t {
    Patches,
    Depth,
    Channels,
    PointStride,
    Inputs,
    Sums,
    Spare,
    Ahead,
    Weights
  };

  std::string name() const {
    return fmt::format("winograd.{}x{}x{}.v{}{}{}", tileM, vectors * lanes, blockK, lanes,
                       nameOf(dtype), nameOf(weightType));
  }

  /// With a row to spare, so that the points spread over L1's sets.
  int64_t weightsOfPoint() const { return (blockK | 1) * vectors * lanes; }

  void define(Emitter &e) const {
    SmallVector<Emitter::Parameter> parameters(Inputs, Emitter::Parameter::Integer);
    parameters.resize(Weights + vectors, Emitter::Parameter::Pointer);
    e.function(name(), parameters, [&] {
      Ptr transformed = e.pointerArgument(Spare, dtype);
      e.loop(0, side / 2, 1, [&](Val pair) {
        e.when(
            eq(pair, 0), [&] { transformPair(e, {}, transformed); },
            [&] { transformPair(e, select(eq(pair, 1), e.constant(a, dtype), b), transformed); });
        e.loop(0, 2 * side, 1, [&](Val number) {
          multiply(e, pair * (2 * side) + number, transformed + number * weightsOfPoint());
        });
      });
    });
  }

  /// The rows for `point` and its negative, or without one for 0 and infinity.
  void transformPair(Emitter &e, Val point, Ptr transformed) const {
    int64_t panelWidth = rt::panelBytes / sizeOf(weightType);
    Val tapStride = e.integerArgument(Channels) * panelWidth;
    e.loop(0, e.integerArgument(Depth), 1, [&](Val k) {
      // The taps often share a set of L1, so each one's line is read all at once.
      SmallVector<Line> rows(2 * vectors);
      for (int64_t column = 0; column < taps; ++column)
        for (int64_t vector = 0; vector < vectors; ++vector) {
          auto g = llvm::map_to_vector(llvm::seq(taps), [&](int64_t row) {
            Ptr tap = e.pointerArgument(Weights + vector, weightType) + k * panelWidth;
            return convert((tap + tapStride * (row * taps + column)).load(lanes), dtype);
          });
          std::array pair =
              point ? evaluateWeights(g, point, point * point) : std::array{g[0], g[2]};
          rows[vector].push_back(pair[0]);
          rows[vectors + vector].push_back(pair[1]);
        }
      for (auto [number, line] : llvm::enumerate(rows)) {
        Ptr target = transformed + k * (vectors * lanes) + number % vectors * lanes;
        for (auto [column, value] : llvm::enumerate(transformWeights(line)))
          (target + (number / vectors * side + column) * weightsOfPoint()).store(value);
      }
    });
  }

  void multiply(Emitter &e, Val point, Ptr weights) const {
    int64_t tileN = vectors * lanes;
    Val patches = e.integerArgument(Patches);
    Val origin = point * e.integerArgument(PointStride);
    // Each point's first tile asks for a quarter of one tap of the next weights.
    constexpr int64_t shares = points / (taps * taps);
    static_assert(shares == RegisterTile::unroll);
    Ptr ahead =
        e.pointerArgument(Ahead, DType::U8) +
        (point / shares * e.integerArgument(Channels) + point % shares * (blockK / shares)) *
            rt::panelBytes;
    int64_t panels = llvm::divideCeilSigned(tileN * sizeOf(weightType), rt::panelBytes);
    forEachEvenTile(patches, tileM, [&](Val, Val first, Val count) {
      Ptr inputs = e.pointerArgument(Inputs, dtype) + (origin + first) * blockK;
      Ptr sums = e.pointerArgument(Sums, dtype) + (origin + first) * tileN;
      forKnownCount(count, tileM, [&](int64_t rows) {
        RegisterTile tile(rows, vectors,
                          [&](int64_t, int64_t) { return e.constant(0, dtype, lanes); });
        tile.accumulate(
            e.integerArgument(Depth),
            [&](int64_t row, Val k) { return (inputs + k + row * blockK).load(); },
            [&](Val k, int64_t vector) {
              return (weights + k * tileN + vector * lanes).load(lanes);
            },
            [&](Val k) {
              Val panelBytes = e.integerArgument(Channels) * (taps * taps * rt::panelBytes);
              for (int64_t panel = 0; panel < panels; ++panel)
                (ahead + panelBytes * panel + k * (rt::panelBytes / shares)).prefetch();
              // The inputs lie in the order that the tiles take them.
              for (int64_t line = 0; line < rows * shares * sizeOf(dtype); line += rt::panelBytes)
                (inputs + 2 * rows * blockK + k * rows + line / sizeOf(dtype)).prefetch();
            });
        tile.forEach([&](int64_t row, int64_t vector, Val sum) {
          Ptr total = sums + (row * tileN + vector * lanes);
          total.store(total.load(lanes) + sum);
        });
      });
    });
  }

  DType dtype, weightType;
  int64_t lanes, tileM, vectors, blockK;
};

class WinogradGenerator {
public:
  WinogradGenerator(Frame &frame, const Stencil &stencil, WinogradScheduleAttr schedule)
      : frame(frame), stencil(stencil), product(stencil.product), e(frame.emitter),
        dtype(dtypeOf(product.lhs)), lanes(schedule.getLanes()), tileN(schedule.getTileN()),
        blockM(schedule.getBlockM()), blockK(schedule.getBlockK()),
        images(product.part->indices - IndexSet::of(product.n) - IndexSet::of(stencil.y) -
               IndexSet::of(stencil.x)),
        function{dtype,         dtypeOf(stencil.weights->getResult(0)),
                 lanes,         schedule.getTileM(),
                 tileN / lanes, blockK},
        memo(frame) {
    inputs = frame.allocate(dtype, alignUp(stencil.channels, blockK) * points * (blockM | 1));
    sums = frame.allocate(dtype, tileN * points * (blockM | 1));
    spare = frame.allocate(dtype, 2 * side * function.weightsOfPoint());
  }

  void emit(TaskList &tasks, KernelNeeds &needs) {
    needs.share(function);
    weights = prepack(frame, product, needs);
    Expr patches =
        frame.structure.space.volume(images) * patchesAlong(stencil.y) * patchesAlong(stencil.x);
    Expr blocks = ceilDiv(patches, blockM);
    Expr strips = ceilDiv(frame.extent(product.n), tileN);
    tasks.add(blocks * strips, [&](Val task) {
      Span strip = Span::block(frame, product.n, takeCoordinate(frame, task, strips), tileN);
      Val inBlock = frame.evaluate(ceilDiv(patches, blocks));
      first = task * inBlock;
      count = minimum(inBlock, frame.evaluate(patches) - first);
      // With an odd stride, a patch's 36 points spread over the cache's sets.
      pointStride = count | 1;
      memo.unlessHeld(task, [&] { e.loop(0, count, 1, [&](Val patch) { readPatch(patch); }); });
      multiply(strip);
      e.loop(0, count, 1, [&](Val patch) { finishPatch(patch, strip); });
    });
  }

private:
  /// Its image, and its first pixel.
  struct Patch {
    Point image;
    Val y, x;
  };

  Expr patchesAlong(unsigned index) const { return ceilDiv(frame.extent(index), patchSide); }
  Val extentOf(unsigned index) const { return frame.evaluate(frame.extent(index)); }

  Patch locate(Val patch) const {
    Val number = first + patch;
    Val x = takeCoordinate(frame, number, patchesAlong(stencil.x)) * patchSide;
    Val y = takeCoordinate(frame, number, patchesAlong(stencil.y)) * patchSide;
    return {Point(frame).at(images, number), y, x};
  }

  /// A patch at the edge repeats the last pixels, for results that are dropped.
  void readPatch(Val number) const {
    Patch patch = locate(number);
    LoadOp load = stencil.input;
    Point origin = patch.image.at(product.taps, e.constant(0))
                       .at(product.k, e.constant(0))
                       .at(stencil.x, e.constant(0));
    auto clamp = [&](unsigned index, Val position) {
      return minimum(position, extentOf(index) + (taps - 2));
    };
    auto rows = llvm::map_to_vector(llvm::seq(side), [&](int64_t row) {
      return frame.buffer(load.getBuffer()) +
             origin.at(stencil.y, clamp(stencil.y, patch.y + row)).scalar(load.getOffset());
    });
    Span channels{product.k, e.constant(0), e.constant(stencil.channels), stencil.channels};
    forEachVector(channels, lanes, [&](const Lanes &range) {
      Val within = range.first % blockK;
      Ptr target =
          inputs + ((range.first - within) * points * pointStride + number * blockK + within);
      transformSquare(
          e, dtype, lanes, transformInputs,
          [&](int64_t row, Val column) {
            Val offset = clamp(stencil.x, patch.x + column) * stencil.channels + range.first;
            return convert((rows[row] + offset).load(lanes, range.mask), dtype);
          },
          [&](Val row, int64_t column, Val value) {
            (target + (row * side + column) * pointStride * blockK).store(value);
          });
    });
  }

  void multiply(const Span &strip) const {
    e.loop(0, pointStride * (points * tileN), lanes,
           [&](Val offset) { (sums + offset).store(e.constant(0, dtype, lanes)); });
    auto weightsAt = [&](Val column, Val channel) {
      return inPanels(weights, column, taps * taps * stencil.channels) +
             channel * (rt::panelBytes / sizeOf(weights.dtype()));
    };
    e.loop(0, stencil.channels, blockK, [&](Val channel) {
      Val next = channel + blockK;
      Val continues = next < stencil.channels;
      Val nextStrip = select(strip.end < extentOf(product.n), strip.end, 0);
      SmallVector<Value> arguments{
          count.value(),
          (minimum(next, stencil.channels) - channel).value(),
          e.constant(stencil.channels).value(),
          pointStride.value(),
          (inputs + channel * points * pointStride).value(),
          sums.value(),
          spare.value(),
          weightsAt(select(continues, strip.begin, nextStrip), select(continues, next, 0)).value()};
      // Past the last column a vector repeats the first, and its sums are not used.
      for (int64_t offset = 0; offset < tileN; offset += lanes) {
        Val column = strip.begin + offset;
        arguments.push_back(
            weightsAt(select(column < strip.end, column, strip.begin), channel).value());
      }
      e.call(function.name(), arguments);
    });
  }

  void finishPatch(Val number, const Span &strip) const {
    Patch patch = locate(number);
    Value dot = product.sum();
    Ptr results = e.stackArray(dtype, patchSide * patchSide * tileN);
    e.loop(0, strip.size(), lanes, [&](Val offset) {
      transformSquare(
          e, dtype, lanes, transformSums,
          [&](int64_t row, Val column) {
            return (sums + (((column + row * side) * pointStride + number) * tileN + offset))
                .load(lanes);
          },
          [&](Val row, int64_t column, Val value) {
            (results + ((row * patchSide + column) * tileN + offset)).store(value);
          });
    });
    e.loop(0, minimum(extentOf(stencil.y) - patch.y, patchSide), 1, [&](Val row) {
      Point inRow = patch.image.at(stencil.y, patch.y + row);
      e.loop(0, minimum(extentOf(stencil.x) - patch.x, patchSide), 1, [&](Val column) {
        Point pixel = inRow.at(stencil.x, patch.x + column);
        pixel.hoist(product.part->values(), dot);
        forEachVector(strip, lanes, [&](const Lanes &range) {
          Point point = pixel.along(product.n, range);
          Val offset = (row * patchSide + column) * tileN + range.first - strip.begin;
          point.set(dot, (results + offset).load(lanes));
          point.store(product.part->stores);
        });
      });
    });
  }

  Frame &frame;
  const Stencil &stencil;
  const Product &product;
  Emitter &e;
  DType dtype;
  int64_t lanes, tileN, blockM, blockK;
  IndexSet images;
  BlockFunction function;
  Memo memo;
  /// The inputs are one such array as `BlockFunction` takes for each block of channels.
  Ptr inputs, sums, spare, weights;
  /// Of the task's patches.
  Val first, count, pointStride;
};

} // namespace

KernelNeeds emitWinograd(Frame &frame, const Stencil &stencil, WinogradScheduleAttr schedule) {
  KernelNeeds needs;
  TaskList tasks(frame);
  WinogradGenerator(frame, stencil, schedule).emit(tasks, needs);
  addPlainParts(frame, tasks, schedule.getLanes());
  needs.tasks = tasks.size();
  return needs;
}

} // namespace tw::cpu
