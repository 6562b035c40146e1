#include "codegen/cpu/lowbit/Operands.h"

#include "codegen/cpu/Transposition.h"
#include "codegen/executable/WeightLayout.h"

#include <numeric>

namespace tw::cpu {

//===------------------------------------------------------------------------------------------===//
// The weights
//===------------------------------------------------------------------------------------------===//

static WeightFormat formatOf(const LowBitProduct &product, bool isArm) {
  const QuantizedWeight &weight = product.weight;
  int64_t topBit = int64_t{1} << (weight.bits() - 1);
  // `sdot` takes signed bytes, which narrower unsigned codes are as well.
  bool wantsSigned = isArm && product.activations && weight.bits() == CHAR_BIT;
  int64_t bias = (weight.isSigned() ? topBit : 0) - (wantsSigned ? topBit : 0);
  std::optional<int64_t> zero = weight.constantZero();
  return {.bits = weight.bits(),
          .group = product.group,
          .bias = bias,
          .zero = zero ? std::optional(*zero + bias) : std::nullopt,
          .hasWholeZero = weight.hasWholeZero,
          .hasOffset = weight.offset != nullptr,
          .scaleType = DType::F32,
          .roundedTo = weight.roundedTo};
}

/// One row of a panel. Where an element is several pieces, all columns' first pieces come first.
static rt::PackLayout::Tile parameterTile(const WeightView &view) {
  rt::PackLayout::Tile tile{view.bits / pieceBitsOf(view), panelColumns};
  for (int64_t piece = 0; piece < tile.depth; ++piece)
    for (int64_t column = 0; column < panelColumns; ++column)
      tile.order.push_back(column * tile.depth + piece);
  return tile;
}

static int64_t panelsOf(const WeightView &view) {
  return llvm::divideCeilSigned(view.n.size, panelColumns);
}

PackedWeight::PackedWeight(Frame &frame, const LowBitProduct &product, int64_t mostColumns,
                           KernelNeeds &needs)
    : format(formatOf(product, frame.emitter.conventions.isArm)), frame(frame), product(product),
      weight(product.weight), formulas(weight.parameters()) {
  const KernelStructure &structure = frame.structure;
  panels.codes = pack(weight.view, format.tile(pieceBitsOf(weight.view)), needs);
  Expr group = structure.space.simplify(floorDiv(depthPosition(structure, product), product.group));
  for (const WeightView &view : llvm::make_filter_range(weight.parameterViews, canPack)) {
    parameters.push_back({view, pack(view, parameterTile(view), needs)});
    if (view.element == narrowBehind(weight.scale) && view.row == group &&
        view.k.size == product.groups() && weight.scale.hasOneUse()) {
      directScale = parameters.back();
      format.scaleType = dtypeOf(view.element);
      llvm::erase(formulas, weight.scale);
    }
  }
  if (format.zero)
    llvm::erase(formulas, weight.zero);
  auto allocateFor = [&](Value parameter) {
    bool isStored = llvm::is_contained(formulas, parameter);
    return frame.allocate(DType::F32, isStored ? product.groups() * mostColumns : 0);
  };
  panels.scales = allocateFor(weight.scale);
  panels.zeros = allocateFor(weight.zero);
  panels.offsets = allocateFor(weight.offset);
}

Ptr PackedWeight::pack(const WeightView &view, rt::PackLayout::Tile tile,
                       KernelNeeds &needs) const {
  needs.packedInputs.push_back({view.input, layoutOf(view, std::move(tile))});
  // The plain form is not needed if nothing but this product's right operand reads it.
  Operation *load = view.element.getDefiningOp();
  auto readsPlain = [&](const Part &part) {
    Value leaf = &part == product.part && product.rhs.hasOneUse() ? product.rhs : nullptr;
    return llvm::is_contained(frame.structure.slice(part.values(), leaf), load);
  };
  if (load->getOperand(0).hasOneUse() && llvm::none_of(frame.structure.parts, readsPlain))
    needs.unreadInputs.push_back(view.input);
  return frame.extraBuffer(std::ssize(needs.packedInputs) - 1, DType::U8);
}

Ptr PackedWeight::rowOf(const Packed &parameter, const Point &point, Val column, Val row) const {
  const WeightView &view = parameter.view;
  Val firstColumn = point.scalar(view.matrix * (panelsOf(view) * panelColumns)) + column;
  Val elements = firstColumn * view.k.size + row * panelColumns;
  return parameter.bytes + (elements >> std::countr_zero(unsigned{CHAR_BIT})) * view.bits;
}

Val PackedWeight::read(const Packed &parameter, const Point &point, Val column) const {
  const WeightView &view = parameter.view;
  DType dtype = dtypeOf(view.element);
  int64_t rowBytes = panelColumns * view.bits / CHAR_BIT;
  Ptr row = rowOf(parameter, point, column, point.scalar(view.row));
  (row + view.k.size * rowBytes).prefetch();
  if (view.bits >= CHAR_BIT)
    return row.as(dtype).load(panelColumns);

  // Each lane takes the word that holds its piece, and shifts the piece to the top.
  Emitter &e = frame.emitter;
  auto bits = static_cast<int32_t>(pieceBitsOf(view));
  constexpr int32_t wordBits = CHAR_BIT * sizeof(uint32_t);
  auto picks = llvm::map_to_vector(llvm::seq<int32_t>(panelColumns),
                                   [&](int32_t lane) { return lane * bits / wordBits; });
  Val shifts = wordBits - bits - (e.laneNumbers(panelColumns, DType::U32) * bits & (wordBits - 1));
  Val top = e.constant(0, DType::U32, panelColumns);
  for (int64_t piece = 0; piece < view.bits / bits; ++piece) {
    Ptr pieces = row + piece * bits * panelColumns / CHAR_BIT;
    Val words = bits == 1 ? convert(pieces.as(DType::U16).load(), DType::U32)
                          : pieces.as(DType::U32).load(bits * panelColumns / wordBits);
    words = words.lanes() == 1 ? broadcast(words, panelColumns) : permute(words, words, picks);
    top = top >> bits | (words << shifts & llvm::maskLeadingOnes<uint32_t>(bits));
  }
  return convert((dtype == DType::I8 ? bitcast(top, DType::I32) : top) >> (wordBits - view.bits),
                 dtype);
}

void PackedWeight::storeParameters(Point point, Val column, const WeightPanel &target) const {
  SmallVector<Operation *> ops = frame.structure.slice(formulas);
  for (const Packed &parameter : parameters)
    if (llvm::is_contained(ops, parameter.view.element.getDefiningOp()))
      point.set(parameter.view.element, read(parameter, point, column));
  auto valueOf = [&](Value parameter) { return broadcast(point.get(parameter), panelColumns); };
  if (!directScale)
    target.scales.store(valueOf(weight.scale));
  if (weight.offset)
    target.offsets.store(weight.subtractsOffset ? -valueOf(weight.offset) : valueOf(weight.offset));
  if (format.zero)
    return;
  Val zero = valueOf(weight.zero);
  if (product.activations)
    target.zeros.as(DType::I32).store((convert(zero, DType::I32) + format.bias) & UINT16_MAX);
  else
    target.zeros.store(convert(zero, DType::F32) + (format.hasWholeZero ? format.bias : 0));
}

WeightPanel PackedWeight::prepare(const Point &point, const Span &columns) const {
  Emitter &e = frame.emitter;
  int64_t groups = product.groups();

  if (!formulas.empty())
    e.loop(columns.begin, columns.end, panelColumns, [&](Val column) {
      bool isWhole = weight.view.n.size % panelColumns == 0;
      Lanes lanes{column, panelColumns,
                  isWhole ? Val() : firstLanes(columns.end - column, panelColumns)};
      Point inPanel = point.along(product.n, lanes);
      WeightPanel first = format.advance(panels, (column - columns.begin) / panelColumns * groups);
      e.loop(0, groups, 1, [&](Val group) {
        storeParameters(inPanel.at(reducedIndices(product.dot), group * product.group), column,
                        format.advance(first, group));
      });
    });

  return panelAt(point, columns.begin);
}

WeightPanel PackedWeight::panelAt(const Point &point, Val column) const {
  WeightPanel panel = panels;
  Val number = point.scalar(weight.view.matrix * panelsOf(weight.view)) + column / panelColumns;
  panel.codes = format.advance(panels, number * product.groups()).codes;
  if (directScale)
    panel.scales =
        rowOf(*directScale, point, column, frame.emitter.constant(0)).as(format.scaleType);
  return panel;
}

void PackedWeight::prefetchStart(const Point &point, Val column) const {
  Emitter &e = frame.emitter;
  for (const Packed &parameter : parameters)
    rowOf(parameter, point, column, e.constant(0)).prefetch();
  WeightPanel first = panelAt(point, column);
  e.loop(0, std::min(format.groupsAhead(), product.groups()), 1,
         [&](Val group) { format.prefetch(format.advance(first, group)); });
}

//===------------------------------------------------------------------------------------------===//
// The left operand
//===------------------------------------------------------------------------------------------===//

LowBitRows::LowBitRows(Frame &frame, const LowBitProduct &product, const WeightFormat &format,
                       LowBitScheduleAttr schedule, Expr hasFewRows)
    : frame(frame), product(product), schedule(schedule), weightZero(format.zero),
      hasFewRows(std::move(hasFewRows)), direct(product.contiguousLhs(frame.structure)) {}

Expr LowBitRows::bytesFor(const Expr &rows) const {
  if (product.activations)
    return roundUp(rows, schedule.getTileM()) * product.groups() *
           ActivationRecord::bytesFor(product.group);
  Expr copied = copies(false) ? rows : rows * (copies(true) ? hasFewRows : 0);
  return roundUp(copied, schedule.getLanes()) * rowStride() * sizeOf(DType::F32);
}

static bool isSameFormula(Value lhs, Value rhs) {
  if (lhs == rhs)
    return true;
  Operation *first = lhs.getDefiningOp();
  Operation *second = rhs.getDefiningOp();
  return first && second &&
         mlir::OperationEquivalence::isEquivalentTo(
             first, second, [](Value a, Value b) { return mlir::success(isSameFormula(a, b)); },
             nullptr, mlir::OperationEquivalence::IgnoreLocations);
}

bool LowBitRows::isPreparedLike(const LowBitRows &other) const {
  // A longer formula is rare, and comparing one that reuses values could take very long.
  constexpr size_t longest = 16;
  return frame.structure.slice(product.lhs).size() <= longest &&
         isSameFormula(product.lhs, other.product.lhs) && product.rows == other.product.rows &&
         reducedIndices(product.dot) == reducedIndices(other.product.dot) &&
         product.group == other.product.group && weightZero == other.weightZero;
}

Ptr LowBitRows::recordsOf(const Buffers &buffers, Val first, Val within) const {
  return buffers.rows.as(DType::I8) +
         (first * product.groups() + within) * ActivationRecord::bytesFor(product.group);
}

/// The group has `length` positions within the depth, and zeros after them.
void LowBitRows::storeRecord(const Point &row, const QuantizedOperand &operand, Val group,
                             Ptr records, int64_t length) const {
  Emitter &e = frame.emitter;
  unsigned depth = frame.join(reducedIndices(product.dot));
  ActivationRecord record{
      records + group * (schedule.getTileM() * ActivationRecord::bytesFor(product.group)),
      product.group};
  // A vector must stay within one run of the depth's last index.
  int64_t lanes = product.taps.empty()
                      ? product.group
                      : std::gcd(product.group, frame.extent(product.k).constantTerm());
  Val zeros = e.constant(0, DType::I8, lanes);
  Val sums = e.constant(0, DType::I16, lanes);
  for (int64_t k = 0; k < product.group; k += lanes) {
    Val mask = k + lanes > length ? firstLanes(e.constant(length - k), lanes) : Val();
    Point here = row.along(depth, {group * product.group + k, lanes, mask});
    Val codes = k < length ? broadcast(here.get(operand.codes), lanes) : zeros;
    codes = mask ? select(mask, codes, zeros) : codes;
    (record.codes + k).store(codes);
    sums = sums + convert(codes, DType::I16);
  }
  record.scale().store(row.at(depth, group * product.group).get(operand.scale));
  record.correction().store(convert(reduceLanes(sums, std::plus()), DType::I32) *
                            -weightZero.value_or(1));
}

void LowBitRows::prepare(const Point &point, const Span &rows, const Buffers &buffers) const {
  Emitter &e = frame.emitter;
  int64_t depth = product.weight.depth;
  if (const std::optional<QuantizedOperand> &operand = product.activations)
    return forEachPoint(
        frame, point, product.rows, rows.begin, rows.end, [&](const Point &row, Val number) {
          Val within = (number - rows.begin) % schedule.getTileM();
          Ptr records = recordsOf(buffers, number - rows.begin - within, within);
          int64_t whole = depth / product.group;
          e.loop(0, whole, 1,
                 [&](Val group) { storeRecord(row, *operand, group, records, product.group); });
          if (whole < product.groups())
            storeRecord(row, *operand, e.constant(whole), records, depth % product.group);
        });

  if (copies(true) == copies(false))
    return prepareFloats(point, rows, buffers, /*areFew=*/true);
  e.when(
      ne(frame.evaluate(hasFewRows), 0), [&] { prepareFloats(point, rows, buffers, true); },
      [&] { prepareFloats(point, rows, buffers, false); });
}

void LowBitRows::prepareFloats(const Point &point, const Span &rows, const Buffers &buffers,
                               bool areFew) const {
  Emitter &e = frame.emitter;
  int64_t depth = product.weight.depth;
  Ptr copy = buffers.rows.as(DType::F32);
  if (copies(areFew))
    e.loop(0, frame.evaluate(frame.structure.space.volume(product.taps)), 1, [&](Val run) {
      Val done = run * frame.lengthOf(product.k);
      copyBlock(frame, point.at(product.taps, run), product.lhs, rows,
                Span::whole(frame, product.k), schedule.getLanes(),
                [&](Val row, Val k) { return copy + (row * rowStride() + done + k); });
    });
  Point start = point.at(reducedIndices(product.dot), e.constant(0));
  forEachPoint(
      frame, start, product.rows, rows.begin, rows.end, [&](const Point &here, Val number) {
        Val row = number - rows.begin;
        Val offset = copies(areFew) ? row * rowStride() : here.scalar(LoadOp(direct).getOffset());
        (buffers.rowOffsets + row).store(offset);
        if (copies(areFew) && depth < paddedDepth())
          (copy + offset + depth).store(e.constant(0, DType::F32, paddedDepth() - depth));
      });
}

Ptr LowBitRows::floatsIn(const Buffers &buffers, bool areFew) const {
  return copies(areFew) ? buffers.rows.as(DType::F32) : frame.buffer(LoadOp(direct).getBuffer());
}

SmallVector<Ptr> LowBitRows::forTile(const Buffers &buffers, Val first, Val within,
                                     int64_t count) const {
  if (product.activations)
    return {recordsOf(buffers, first, within)};
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t row) {
    return floatsIn(buffers, /*areFew=*/true) +
           (buffers.rowOffsets + (first + within + row)).load();
  });
}

} // namespace tw::cpu
