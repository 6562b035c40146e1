#include "passes/simplify/QuantizeWeights.h"

#include "ir/expr/IndexSpace.h"
#include "ir/support/Error.h"
#include "ir/support/ParallelWork.h"
#include "ir/support/Try.h"

#include <cmath>
#include <map>

namespace tw {
namespace {

/// The loops work on this many columns at once, in the narrowest vector of any processor.
constexpr int64_t lanes = 4;
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(sizeof(Floats))));

Floats least(Floats lhs, Floats rhs) { return lhs < rhs ? lhs : rhs; }
Floats greatest(Floats lhs, Floats rhs) { return lhs > rhs ? lhs : rhs; }

/// The nearest whole number from `low` to `high`.
Floats nearest(Floats value, Floats low, Floats high) {
  constexpr float shift = 0x1.8p23F; // A float of this size has no bits after the point.
  return least(greatest(value, low), high) + shift - shift;
}

/// Zero stands for the reciprocal of a number so small that the true one would overflow.
Floats reciprocal(Floats value) {
  return value >= std::numeric_limits<float>::min() ? 1 / value : Floats{};
}

struct Fit {
  Floats scale, zero;
};

constexpr float highestNibble = 15;

/// Tries grids a little coarser and finer than the one that just spans the block, and fits each
/// one's scale by least squares. On normal weights that lowers the squared error by a seventh.
Fit fitNibbles(ArrayRef<Floats> block, Floats low, Floats high) {
  Floats range = high - low;
  Floats perRange = reciprocal(range);
  Fit best{};
  Floats mostExplained{};
  for (float steps : {15.0F, 14.5F, 15.4F, 15.8F, 16.2F}) {
    Floats zero = nearest(highestNibble / 2 - (low + high) * perRange * (steps / 2), Floats{},
                          Floats{} + highestNibble);
    Floats products{};
    Floats squares{};
    for (Floats weight : block) {
      Floats share = weight * perRange;
      Floats level = nearest(share * steps, -zero, highestNibble - zero);
      products += share * level;
      squares += level * level;
    }
    Floats scale = products * reciprocal(squares);
    Integers isBetter = scale * products > mostExplained;
    mostExplained = isBetter ? scale * products : mostExplained;
    best = {isBetter ? scale * range : best.scale, isBetter ? zero : best.zero};
  }
  return best;
}

class Quantizer {
public:
  Quantizer(ConstantMatrix matrix, WeightEncoding encoding)
      : matrix(matrix), encoding(encoding), dtype(dtypeOf(matrix.weight)),
        blocks(llvm::divideCeilSigned(matrix.depth, encoding.blockSize)),
        block(encoding.blockSize) {}

  /// False if an element is not finite.
  Expected<bool> run(const std::byte *plain) {
    codes = TW_TRY(Tensor::zeros(DType::U8, {matrix.columns, blocks, blockBytes()}));
    scales = TW_TRY(Tensor::zeros(encoding.scaleType, {matrix.columns, blocks}));
    zeros = TW_TRY(Tensor::zeros(DType::U8, {matrix.columns, zeroBytes()}));
    // A band of columns reads whole cache lines of the matrix, whichever way round that lies.
    constexpr int64_t band = 64;
    for (int64_t first = 0; first < matrix.columns; first += band)
      for (int64_t number = 0; number < blocks; ++number)
        for (int64_t column = first; column < std::min(first + band, matrix.columns);
             column += lanes) {
          withCppType(dtype, [&]<typename T>(T) {
            if constexpr (FloatElement<T>)
              read<T>(plain, number, column);
          });
          if (!encode(number, column))
            return false;
        }
    return true;
  }

  int64_t blockBytes() const { return encoding.blockSize * encoding.bits / CHAR_BIT; }
  int64_t zeroBytes() const { return llvm::divideCeilSigned(blocks, 2); }

  Tensor codes, scales, zeros;

private:
  /// Past the last column the lanes repeat it, and past the depth the block has zeros.
  template <typename T>
  void read(const std::byte *plain, int64_t number, int64_t column) {
    int64_t first = number * encoding.blockSize;
    int64_t rows = std::min(encoding.blockSize, matrix.depth - first);
    int64_t step = (matrix.isTransposed ? 1 : matrix.columns) * int64_t{sizeof(T)};
    auto startOf = [&](int64_t lane) {
      int64_t inRange = std::min(column + lane, matrix.columns - 1);
      return plain + first * step + inRange * (matrix.isTransposed ? matrix.depth : 1) * sizeof(T);
    };
    std::array<const std::byte *, lanes> starts{startOf(0), startOf(1), startOf(2), startOf(3)};
    for (int64_t row = 0; row < rows; ++row) {
      auto at = [&](int64_t lane) {
        T element{};
        std::memcpy(&element, starts[lane] + row * step, sizeof(T));
        return static_cast<float>(element);
      };
      float gain = encoding.rowGains.empty() ? 1 : encoding.rowGains[first + row];
      block[row] = Floats{at(0), at(1), at(2), at(3)} * gain;
    }
    std::fill(block.begin() + rows, block.end(), Floats{});
  }

  bool encode(int64_t number, int64_t column) {
    Floats low{};
    Floats high{};
    Floats nanUnlessFinite{};
    for (Floats weight : block) {
      low = least(weight, low);
      high = greatest(weight, high);
      nanUnlessFinite += weight * 0;
    }
    bool isNibbles = encoding.bits != CHAR_BIT;
    Fit fit = isNibbles ? fitNibbles(block, low, high) : Fit{greatest(high, -low) / INT8_MAX, {}};
    // A sum of bytes is multiplied by this scale before its row's, and must stay finite.
    if (!isNibbles)
      nanUnlessFinite +=
          fit.scale * static_cast<float>(encoding.blockSize * INT8_MAX * UINT8_MAX) * 0;
    int64_t count = std::min(lanes, matrix.columns - column);
    for (int64_t lane = 0; lane < count; ++lane) {
      if (!std::isfinite(high[lane] - low[lane] + nanUnlessFinite[lane]))
        return false;
      fit.scale[lane] = storeScale((column + lane) * blocks + number, fit.scale[lane]);
      zeros.elements<uint8_t>()[(column + lane) * zeroBytes() + number / 2] |=
          static_cast<int>(fit.zero[lane]) << number % 2 * encoding.bits;
    }

    // The codes are chosen for the scale as it was rounded.
    Floats perStep = reciprocal(fit.scale);
    Floats lowest = isNibbles ? -fit.zero : Floats{} - INT8_MAX;
    Floats highest = isNibbles ? highestNibble - fit.zero : Floats{} + INT8_MAX;
    auto codeOf = [&](int64_t row) {
      return __builtin_convertvector(nearest(block[row] * perStep, lowest, highest) + fit.zero,
                                     Integers);
    };
    int64_t bytes = blockBytes();
    int64_t stride = blocks * bytes;
    uint8_t *target = codes.elements<uint8_t>().data() + column * stride + number * bytes;
    for (int64_t byte = 0; byte < bytes; ++byte) {
      Integers packed = isNibbles ? codeOf(2 * byte) | codeOf(2 * byte + 1) << 4 : codeOf(byte);
      for (int64_t lane = 0; lane < count; ++lane)
        target[lane * stride + byte] = static_cast<uint8_t>(packed[lane]);
    }
    return true;
  }

  /// Returns the scale as it is stored.
  float storeScale(int64_t offset, float scale) {
    return withCppType(encoding.scaleType, [&]<typename T>(T) {
      return static_cast<float>(reinterpret_cast<T *>(scales.data.get())[offset] = T(scale));
    });
  }

  ConstantMatrix matrix;
  WeightEncoding encoding;
  DType dtype;
  int64_t blocks;
  std::vector<Floats> block;
};

/// All are null if an element is not finite, and `zeros` is for 8 bits.
struct EncodedBlobs {
  BlobRef codes, scales, zeros;
};

/// It touches no IR, and no blob but the matrix's.
Expected<EncodedBlobs> encodeMatrix(ConstantMatrix matrix, WeightEncoding encoding) {
  Quantizer quantizer(matrix, encoding);
  // The codes are asked for first, so one run makes all parts.
  auto blobOf = [&](StringRef part, const Tensor &tensor) {
    std::string key = fmt::format("{} {} {} {} {} {}", part, encoding.bits, encoding.blockSize,
                                  nameOf(encoding.scaleType), matrix.depth, matrix.isTransposed);
    key.append(reinterpret_cast<const char *>(encoding.rowGains.data()),
               encoding.rowGains.size() * sizeof(float));
    return matrix.weight.getBlob()->derived(key, [&](const std::byte *plain) -> Expected<BlobRef> {
      if (!quantizer.codes.data && !TW_TRY(quantizer.run(plain)))
        return nullptr;
      return Blob::inMemory(tensor.data, tensor.numBytes());
    });
  };
  EncodedBlobs blobs{TW_TRY(blobOf("codes", quantizer.codes))};
  if (blobs.codes)
    blobs.scales = TW_TRY(blobOf("scales", quantizer.scales));
  if (blobs.codes && encoding.bits != CHAR_BIT)
    blobs.zeros = TW_TRY(blobOf("zeros", quantizer.zeros));
  return blobs;
}

} // namespace

std::optional<ConstantMatrix> ConstantMatrix::behind(Value rhs) {
  // One page of floats, or one block of a column, has too little to save.
  constexpr int64_t tiny = 1024;
  constexpr int64_t shallowest = 32;
  ArrayRef<Expr> shape = shapeOf(rhs);
  int64_t depth = shape[shape.size() - 2].asConstant().value_or(0);
  int64_t columns = shape.back().asConstant().value_or(0);
  if (depth < shallowest || depth * columns <= tiny)
    return std::nullopt;

  IndexSpace space;
  Shape position = space.addAll(shape);
  Expr k = position[position.size() - 2];
  Expr n = position.back();
  for (; auto view = rhs.getDefiningOp<ViewOp>(); rhs = view->getOperand(0)) {
    position = view.getInputPosition(position);
    for (Expr &coordinate : position)
      coordinate = space.simplify(coordinate);
    if (llvm::any_of(position, countIndexDivisions))
      return std::nullopt;
  }
  auto weight = rhs.getDefiningOp<WeightOp>();
  Expr offset = linearize(position, shapeOf(rhs));
  if (!weight || arithmeticTypeOf(dtypeOf(weight)) != DType::F32 ||
      weight.getType().getNumElements() != depth * columns ||
      (offset != k * columns + n && offset != n * depth + k))
    return std::nullopt;
  return ConstantMatrix{weight, depth, columns, offset == n * depth + k};
}

void quantizeAhead(ArrayRef<std::pair<ConstantMatrix, WeightEncoding>> matrices) {
  // A blob is for one thread at a time. The largest come first, so that the threads end together.
  llvm::DenseSet<Blob *> seen;
  std::multimap<int64_t, size_t, std::greater<>> bySize;
  for (auto [number, entry] : llvm::enumerate(matrices))
    if (Blob *blob = WeightOp(entry.first.weight).getBlob().get(); seen.insert(blob).second)
      bySize.emplace(blob->size(), number);
  auto order = llvm::to_vector(llvm::make_second_range(bySize));
  forEachInParallel(order.size(), [&](size_t job) {
    // `quantize` meets the same error again, and reports it.
    llvm::consumeError(std::apply(encodeMatrix, matrices[order[job]]).takeError());
  });
}

Expected<std::optional<QuantizedMatrix>> quantize(OpBuilder &builder, ConstantMatrix matrix,
                                                  WeightEncoding encoding) {
  auto [codes, scaleBytes, zeroPoints] = TW_TRY(encodeMatrix(matrix, encoding));
  if (!codes)
    return std::nullopt;

  Location location = matrix.weight.getLoc();
  int64_t blocks = llvm::divideCeilSigned(matrix.depth, encoding.blockSize);
  auto typeFor = [&](DType dtype, int64_t rows, int64_t length) {
    return TensorType::get(builder.getContext(), dtype, Shape{matrix.columns, rows, length});
  };
  auto weightOf = [&](const BlobRef &blob, TensorType type) -> Value {
    return WeightOp::create(builder, location, type, blob);
  };
  Value scales = weightOf(scaleBytes, typeFor(encoding.scaleType, blocks, 1));
  if (encoding.bits == CHAR_BIT)
    return QuantizedMatrix{weightOf(codes, typeFor(DType::I8, blocks, encoding.blockSize)), scales};

  Quantizer quantizer(matrix, encoding);
  auto unpack = [&](Value bytes, int64_t rows, int64_t length) -> Value {
    return UnpackOp::create(builder, location, typeFor(DType::U8, rows, length), bytes,
                            encoding.bits);
  };
  Value zeros = unpack(weightOf(zeroPoints, typeFor(DType::U8, quantizer.zeroBytes(), 1)),
                       2 * quantizer.zeroBytes(), 1);
  return QuantizedMatrix{unpack(weightOf(codes, typeFor(DType::U8, blocks, quantizer.blockBytes())),
                                blocks, encoding.blockSize),
                         scales,
                         SliceOp::create(builder, location, typeFor(DType::U8, blocks, 1), zeros,
                                         Shape(3, 0), SmallVector<int64_t>(3, 1))};
}

} // namespace tw
