// Winograd's F(4×4, 3×3): a patch of 4 by 4 results takes 36 multiplications, not 144.
//
//   a task is one block of patches and one strip of columns
//   unless this thread's last task has: check each patch's 6 by 6 inputs, and transform them
//   for each block of channels:
//     for each pair of rows of the 6 by 6 points:
//       transform the weights for those points, into L1
//       for each point: add the product of its inputs and its weights to its sums
//   take plain sums for the patches that failed the check
//   transform the others' sums back, and run the epilogue
//
// Transforming the weights on each use costs about as much as three more patches. In return they
// are the ones that a plain product reads, and a quarter of the bytes come from memory.

#include "codegen/cpu/Generators.h"
#include "codegen/cpu/Panels.h"
#include "codegen/cpu/winograd/PlainWindows.h"

namespace tw::cpu {
namespace {

using namespace winograd;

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

  /// Transforms the weights for `point` and its negative, or for 0 and infinity if `point` is null.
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
        RegisterTile tile(e, dtype, lanes, rows, vectors);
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
        tile{MultiplyStep::ofFloats(dtype, function.weightType), lanes, function.tileM,
             function.vectors},
        memo(frame), plain(frame, tile, stencil.channels, blockM),
        accepted(frame.allocate(DType::I64, 1)), places(frame.allocate(DType::I64, blockM)) {
    inputs = frame.allocate(dtype, alignUp(stencil.channels, blockK) * points * (blockM | 1));
    sums = frame.allocate(dtype, tileN * points * (blockM | 1));
    scales = frame.allocate(DType::F32, stencil.channels);
    spare = frame.allocate(dtype, 2 * side * function.weightsOfPoint());
  }

  void emit(TaskList &tasks, KernelNeeds &needs) {
    needs.share(function);
    needs.share(tile);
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
      memo.unlessHeld(task, [&] {
        accepted.store(e.constant(0));
        plain.clear();
        measureChannels(scales, stencil.channels,
                        [&](Val k) { return weightsAt(e.constant(0), k); });
        e.loop(0, count, 1, [&](Val patch) { readPatch(patch); });
      });
      e.when(accepted.load() > 0, [&] { multiply(strip); });
      plain.multiply([&](int64_t offset, Val k) { return weightsAt(columnOf(strip, offset), k); });
      e.loop(0, count, 1, [&](Val patch) { finishPatch(patch, strip); });
    });
  }

private:
  /// A patch's image, and the position of its first pixel.
  struct Patch {
    Point image;
    Val y, x;
    /// How many of its results are within the image.
    Val rows, columns;
  };

  Expr patchesAlong(unsigned index) const { return ceilDiv(frame.extent(index), patchSide); }

  Patch locate(Val patch) const {
    Val number = first + patch;
    Val x = takeCoordinate(frame, number, patchesAlong(stencil.x)) * patchSide;
    Val y = takeCoordinate(frame, number, patchesAlong(stencil.y)) * patchSide;
    return {Point(frame).at(images, number), y, x,
            minimum(frame.lengthOf(stencil.y) - y, patchSide),
            minimum(frame.lengthOf(stencil.x) - x, patchSide)};
  }

  /// A patch at the edge repeats the last pixels, for results that are dropped.
  Pixels pixelsOf(const Patch &patch) const {
    LoadOp load = stencil.input;
    Point origin = patch.image.at(product.taps, e.constant(0))
                       .at(product.k, e.constant(0))
                       .at(stencil.x, patch.x);
    auto at = [=, this](Val row, Val column) mutable {
      Point inRow = origin.at(stencil.y, patch.y + minimum(row, patch.rows + (taps - 2)));
      return frame.buffer(load.getBuffer()) + inRow.scalar(load.getOffset()) +
             minimum(column, patch.columns + (taps - 2)) * stencil.channels;
    };
    Span channels{product.k, e.constant(0), e.constant(stencil.channels), stencil.channels};
    return {at, channels, patch.rows, patch.columns};
  }

  void readPatch(Val number) const {
    Pixels pixels = pixelsOf(locate(number));
    PatchCheck check(pixels, scales, stencil.channels, blockK, lanes);
    Val place = accepted.load();
    e.when(check.isPromising(), [&] { transformPatch(pixels, place, check); });
    Val isSafe = check.isSafe();
    (places + number).store(select(isSafe, place, -1));
    e.when(isSafe, [&] { accepted.store(place + 1); }, [&] { plain.add(number, pixels); });
  }

  void transformPatch(const Pixels &pixels, Val place, const PatchCheck &check) const {
    auto rows = llvm::map_to_vector(
        llvm::seq(side), [&](int64_t row) { return pixels.at(e.constant(row), e.constant(0)); });
    forEachVector(pixels.channels, lanes, [&](const Lanes &range) {
      Val within = range.first % blockK;
      Ptr target =
          inputs + ((range.first - within) * points * pointStride + place * blockK + within);
      transformSquare(
          e, dtype, lanes, transformInputs,
          [&](int64_t row, Val column) {
            Val offset =
                minimum(column, pixels.columns + (taps - 2)) * stencil.channels + range.first;
            return convert((rows[row] + offset).load(lanes, range.mask), dtype);
          },
          [&](Val row, const Line &line) {
            for (auto [column, value] : llvm::enumerate(line))
              (target + (row * side + column) * pointStride * blockK).store(value);
            check.addPoints(range, row, line);
          });
    });
  }

  /// Past the last column a vector repeats the first, and its sums are not used.
  static Val columnOf(const Span &strip, int64_t offset) {
    return select(strip.begin + offset < strip.end, strip.begin + offset, strip.begin);
  }

  Ptr weightsAt(Val column, Val k) const {
    return inPanels(weights, column, taps * taps * stencil.channels) +
           k * (rt::panelBytes / sizeOf(weights.dtype()));
  }

  void multiply(const Span &strip) const {
    e.loop(0, pointStride * (points * tileN), lanes,
           [&](Val offset) { (sums + offset).store(e.constant(0, dtype, lanes)); });
    e.loop(0, stencil.channels, blockK, [&](Val channel) {
      Val next = channel + blockK;
      Val continues = next < stencil.channels;
      Val nextStrip = select(strip.end < frame.lengthOf(product.n), strip.end, 0);
      SmallVector<Value> arguments{
          accepted.load().value(),
          (minimum(next, stencil.channels) - channel).value(),
          e.constant(stencil.channels).value(),
          pointStride.value(),
          (inputs + channel * points * pointStride).value(),
          sums.value(),
          spare.value(),
          weightsAt(select(continues, strip.begin, nextStrip), select(continues, next, 0)).value()};
      for (int64_t offset = 0; offset < tileN; offset += lanes)
        arguments.push_back(weightsAt(columnOf(strip, offset), channel).value());
      e.call(function.name(), arguments);
    });
  }

  void finishPatch(Val number, const Span &strip) const {
    Patch patch = locate(number);
    Value dot = product.sum();
    Ptr results = e.stackArray(dtype, patchSide * patchSide * tileN);
    Val place = (places + number).load();
    auto transformBack = [&](Val offset) {
      transformSquare(
          e, dtype, lanes, transformSums,
          [&](int64_t row, Val column) {
            return (sums + (((column + row * side) * pointStride + place) * tileN + offset))
                .load(lanes);
          },
          [&](Val row, const Line &line) {
            for (auto [column, value] : llvm::enumerate(line))
              (results + ((row * patchSide + column) * tileN + offset)).store(value);
          });
    };
    auto copyPlainSums = [&](Val row) {
      e.loop(0, patch.columns, 1, [&](Val column) {
        (results + (row * patchSide + column) * tileN)
            .store(plain.sumsOf(number, row, column).load(tileN));
      });
    };
    e.when(
        place >= 0, [&] { e.loop(0, strip.size(), lanes, transformBack); },
        [&] { e.loop(0, patch.rows, 1, copyPlainSums); });
    e.loop(0, patch.rows, 1, [&](Val row) {
      Point inRow = patch.image.at(stencil.y, patch.y + row);
      e.loop(0, patch.columns, 1, [&](Val column) {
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
  TileFunction tile;
  Memo memo;
  PlainWindows plain;
  /// How many patches have passed their check, and each patch's place among those, or -1.
  Ptr accepted, places;
  /// `inputs` has an array in the layout of `BlockFunction` for each block of channels.
  Ptr inputs, sums, spare, weights;
  /// See `measureChannels`.
  Ptr scales;
  /// The task's first patch, its number of patches, and the stride between a patch's points.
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
