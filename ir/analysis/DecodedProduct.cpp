#include "ir/analysis/DecodedProduct.h"

namespace tw {

/// What one asynchronous copy moves, and so what its place is aligned to.
constexpr int64_t chunkBytes = 16;
constexpr int64_t wordBits = 32;

static bool dividesIntoSteps(int64_t length) {
  return length % DecodedProduct::depthOfStep == 0 || length == DecodedProduct::instructionDepth ||
         length == 2 * DecodedProduct::instructionDepth;
}

/// How many positions along the depth share each row of a parameter's view.
static std::optional<int64_t> periodOf(const KernelStructure &structure,
                                       const DecodedProduct &product, const WeightView &view) {
  if (view.k.size == 1)
    return product.steps() * DecodedProduct::depthOfStep;
  Expr position = depthPosition(structure, product);
  for (int64_t period = product.weight.blockSize; period < product.weight.depth; period *= 2)
    if (dividesIntoSteps(period) &&
        structure.space.simplify(floorDiv(position, period)) == structure.space.simplify(view.row))
      return period;
  return std::nullopt;
}

/// Adds the tiles of all that the parameters read, unless it is the same for a whole matrix.
static bool addParameterTiles(const KernelStructure &structure, DecodedProduct &product) {
  const QuantizedWeight &weight = product.weight;
  IndexSet inMatrix = reducedIndices(product.dot) | IndexSet::of(product.n);
  for (Operation *op : structure.slice(weight.parameters())) {
    Value value = op->getResult(0);
    if ((structure.indicesOf(value) & inMatrix).empty())
      continue;
    // Zeros fill the last tiles, and these functions make no NaN of them.
    if (auto map = dyn_cast<MapOp>(op);
        map && llvm::is_contained({Fn::Cast, Fn::Add, Fn::Sub, Fn::Mul, Fn::Neg}, map.getFn()))
      continue;
    const auto *view = std::ranges::find(weight.parameterViews, value, &WeightView::element);
    if (view == weight.parameterViews.end() || view->n.stride == 0 || view->bits < 2 ||
        view->bits > wordBits || !llvm::isPowerOf2_64(view->bits) || dtypeOf(value) == DType::Bool)
      return false;
    std::optional<int64_t> period = periodOf(structure, product, *view);
    if (!period)
      return false;
    product.tiles.push_back({*view, *period});
  }
  return true;
}

static void findZeroCode(DecodedProduct &product) {
  const QuantizedWeight &weight = product.weight;
  if (std::optional<int64_t> zero = weight.constantZero()) {
    auto bits = static_cast<unsigned>(weight.bits());
    product.hasCodeAsZero =
        weight.isSigned() ? llvm::isIntN(bits, *zero) : llvm::isUIntN(bits, *zero);
    return;
  }
  Value source = weight.zero;
  while (!isByte(dtypeOf(source)) && definedByMap(source, Fn::Cast))
    source = definedByMap(source, Fn::Cast).getInputs().front();
  auto isSource = [&](const WeightView &view) {
    return view.element == source && view.bits == weight.bits();
  };
  product.hasCodeAsZero = weight.hasWholeZero && llvm::any_of(weight.parameterViews, isSource);
  if (product.hasCodeAsZero)
    product.zeroCode = source;
}

static std::optional<DecodedProduct> matchOne(const KernelStructure &structure,
                                              const Product &plain) {
  std::optional<QuantizedWeight> weight = QuantizedWeight::match(structure, plain);
  if (!weight || !llvm::is_contained({2, 4, 8}, weight->bits()) || weight->view.n.size == 0 ||
      (weight->blockSize != weight->depth && !dividesIntoSteps(weight->blockSize)))
    return std::nullopt;

  // Where the weight stays an f32, so do the rows.
  bool isSplit = weight->roundedTo == DType::F32;
  Value rows = isSplit ? plain.lhs : narrowBehind(plain.lhs);
  if (dtypeOf(rows) != weight->roundedTo)
    return std::nullopt;
  DecodedProduct product{{plain,
                          isSplit ? DType::BF16 : weight->roundedTo,
                          {rows, plain.rows, /*isAlongDepth=*/true},
                          {plain.rhs, IndexSet::of(plain.n), /*isAlongDepth=*/true},
                          isSplit},
                         *weight,
                         {{weight->view, 1}}};
  if (!addParameterTiles(structure, product))
    return std::nullopt;
  findZeroCode(product);
  if (isSplit ? !product.isScaledInteger() : product.excessDepth(structure) != 0)
    return std::nullopt;
  return product;
}

std::optional<SmallVector<DecodedProduct, 1>>
DecodedProduct::match(const KernelStructure &structure) {
  std::optional<SmallVector<Product, 1>> products = Product::match(structure);
  if (!products)
    return std::nullopt;
  SmallVector<DecodedProduct, 1> matched;
  for (const Product &plain : *products) {
    std::optional<DecodedProduct> product = matchOne(structure, plain);
    if (!product)
      return std::nullopt;
    matched.push_back(*product);
  }
  return matched;
}

int64_t DecodedProduct::bytesOfRows(int64_t rows) const {
  return rows * depthOfStep * sizeOf(dtypeOf(left.value));
}

int64_t DecodedProduct::bytesOfPanels(int64_t panels) const {
  int64_t bytes = 0;
  for (const Tiles &each : tiles)
    bytes += llvm::divideCeilSigned(panels * each.bytes(), chunkBytes) * chunkBytes;
  return bytes;
}

int64_t DecodedProduct::sharedBytes(GpuQuantizedScheduleAttr schedule) const {
  int64_t step = schedule.getTeams() * bytesOfRows(schedule.getBlockM()) +
                 schedule.getWarps() * bytesOfPanels(schedule.getPanelsInWarp());
  int64_t sums = schedule.getTeams() * schedule.getBlockM() * paddedWidth(schedule.getBlockN());
  return std::max(schedule.getStages() * step, sums * sizeOf(DType::F32));
}

} // namespace tw
