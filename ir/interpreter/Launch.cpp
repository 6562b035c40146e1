// Each store asks for its value at each of its positions, and each op asks its operands in turn.

#include "ir/interpreter/Launch.h"

#include "ir/interpreter/Faults.h"
#include "ir/interpreter/OrderedOps.h"
#include "ir/interpreter/Position.h"
#include "ir/interpreter/RunFunction.h"
#include "ir/interpreter/Scalar.h"
#include "ir/support/Try.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <map>
#include <unordered_map>

namespace tw::interpreter {

namespace {

/// What an op has computed, by the number of the position among those of `indices`. Every op keeps
/// its latest value, so that its users share it. A reduction keeps all, since each took a loop.
struct Cache {
  IndexSet indices;
  std::optional<uint64_t> latestKey;
  Scalar latest;
  std::unordered_map<uint64_t, Scalar> reduced;
};

/// What the elements of one row of a softmax share.
struct SoftmaxRow {
  double highest;
  double sum;
};

class KernelRunner {
public:
  /// `buffers` has the inputs and then the outputs.
  KernelRunner(LaunchOp launch, KernelOp kernel, ArrayRef<Tensor> buffers, const DimValues &dims);

  Error run();

private:
  IndexSet findIndices(Operation *op);
  uint64_t keyOf(IndexSet indices) const;
  void forEach(ArrayRef<int64_t> indices, llvm::function_ref<void()> visit);
  int64_t at(const Expr &expr) const { return valueOf(expr, dims, position); }

  /// The value at `position`. After a fault, values mean nothing and loops end.
  Scalar get(Value value);
  Scalar compute(ConstantOp op);
  Scalar compute(IotaOp op);
  Scalar compute(MapOp op);
  Scalar compute(ApplyOp op);
  Scalar compute(LoadOp op);
  Scalar compute(FieldOp op);
  Scalar compute(LookupOp op);
  Scalar compute(FoldOp op);
  Scalar compute(DotOp op);
  Scalar compute(SoftmaxOp op);
  Scalar compute(PrefixOp op);
  Scalar compute(OrderOp op);
  Scalar compute(SpectrumOp op);
  void writeOutput(mlir::BlockArgument buffer);
  void writeRange(StoreOp op);
  void applyUpdates(UpdateOp op);
  /// Where a lookup or an update finds its element.
  template <typename Op>
  int64_t indexedOffset(Op op);

  const Tensor &tensorOf(Value buffer) const;
  Scalar read(Value buffer, int64_t offset);
  bool checkOffset(Value buffer, int64_t offset);
  std::string culpritOf(Operation *op);
  /// Keeps the first fault.
  void fail(Error error);

  LaunchOp launch;
  KernelOp kernel;
  ArrayRef<Tensor> buffers;
  const DimValues &dims;
  Position extents;
  Position position;
  /// Has an entry for every op from the start, so that references into it stay valid.
  llvm::DenseMap<Operation *, Cache> caches;
  std::map<std::pair<Operation *, uint64_t>, SoftmaxRow> softmaxRows;
  /// The results of the kernel's prefix, order or spectrum, for each row that has been asked for.
  std::map<uint64_t, SmallVector<Scalar, 0>> walkedRows;
  std::optional<Error> fault;
};

} // namespace

KernelRunner::KernelRunner(LaunchOp launch, KernelOp kernel, ArrayRef<Tensor> buffers,
                           const DimValues &dims)
    : launch(launch), kernel(kernel), buffers(buffers), dims(dims),
      extents(valuesOf(kernel.getExtents(), dims)), position(extents.size()) {
  for (Operation &op : *kernel.getBody()) {
    IndexSet indices = findIndices(&op);
    caches[&op].indices = indices;
  }
}

IndexSet KernelRunner::findIndices(Operation *op) {
  IndexSet used;
  for (Value operand : op->getOperands())
    if (Operation *producer = operand.getDefiningOp())
      used |= caches.at(producer).indices;
  return llvm::TypeSwitch<Operation *, IndexSet>(op)
      .Case([](IotaOp iota) { return iota.getValue().indices(); })
      .Case<LoadOp, FieldOp, LookupOp>([&](auto load) { return used | load.getOffset().indices(); })
      .Case<FoldOp, DotOp>([&](auto fold) { return used - IndexSet::ofAll(fold.getOver()); })
      .Case([&](PrefixOp prefix) { return used | IndexSet::ofAll(prefix.getOver()); })
      .Case<OrderOp, SpectrumOp>([&](auto order) {
        return (used - IndexSet::ofAll(order.getOver())) | IndexSet::ofAll(order.getPlaces());
      })
      .Default(used);
}

uint64_t KernelRunner::keyOf(IndexSet indices) const {
  uint64_t key = 0;
  for (unsigned index = 0; index < extents.size(); ++index)
    if (indices.contains(index))
      key = key * extents[index] + position[index];
  return key;
}

void KernelRunner::forEach(ArrayRef<int64_t> indices, llvm::function_ref<void()> visit) {
  sweep(position, indices, extents, [&] {
    visit();
    return !fault;
  });
}

Scalar KernelRunner::get(Value value) {
  Operation *op = value.getDefiningOp();
  Cache &cache = caches.find(op)->second;
  uint64_t key = keyOf(cache.indices);
  if (cache.latestKey == key)
    return cache.latest;
  if (auto known = cache.reduced.find(key); known != cache.reduced.end())
    return known->second;
  cache.latest =
      llvm::TypeSwitch<Operation *, Scalar>(op)
          .Case<LoadOp, FieldOp, MapOp, ConstantOp, IotaOp, LookupOp, FoldOp, DotOp, SoftmaxOp,
                PrefixOp, OrderOp, SpectrumOp, ApplyOp>([&](auto typed) { return compute(typed); })
          .DefaultUnreachable("the verifier admits no other op in a kernel");
  cache.latestKey = key;
  if (isa<FoldOp, DotOp>(op))
    cache.reduced.emplace(key, cache.latest);
  return cache.latest;
}

Scalar KernelRunner::compute(ConstantOp op) {
  return readScalar(dtypeOf(op), op.getBytes().data(), 0);
}

Scalar KernelRunner::compute(IotaOp op) { return {.integer = at(op.getValue())}; }

Scalar KernelRunner::compute(MapOp op) {
  SmallVector<Scalar, 3> operands;
  for (Value input : op.getInputs())
    operands.push_back(get(input));
  if (std::optional<Scalar> value =
          apply(op.getFn(), operands, dtypeOf(op.getInputs().back()), dtypeOf(op)))
    return *value;
  fail(divisionByZero(culpritOf(op), op));
  return {};
}

Scalar KernelRunner::compute(ApplyOp op) {
  auto arguments = llvm::map_to_vector(op.getInputs(), [&](Value input) { return get(input); });
  FunctionRunner function;
  if (fault)
    return {};
  if (std::optional<Scalar> value = function.call(op, arguments))
    return *value;
  fail(divisionByZero(culpritOf(function.culprit()), function.culprit()));
  return {};
}

Scalar KernelRunner::compute(LoadOp op) { return read(op.getBuffer(), at(op.getOffset())); }

Scalar KernelRunner::compute(FieldOp op) {
  auto bits = static_cast<int64_t>(op.getBits());
  int64_t offset = at(op.getOffset());
  // The buffer's size bounds the offset before that is multiplied.
  bool isInside = checkOffset(op.getBuffer(), llvm::divideFloorSigned(offset, CHAR_BIT)) &&
                  checkOffset(op.getBuffer(), ((offset + 1) * bits - 1) / CHAR_BIT);
  return isInside ? readField(tensorOf(op.getBuffer()), bits, offset) : Scalar();
}

template <typename Op>
int64_t KernelRunner::indexedOffset(Op op) {
  uint64_t offset = at(op.getOffset());
  for (auto [value, size, stride] :
       llvm::zip_equal(op.getIndices(), op.getSizes(), op.getStrides())) {
    int64_t index = get(value).integer;
    std::optional<int64_t> coordinate = coordinateOf(index, at(size));
    if (!coordinate) {
      fail(indexOutOfRange(culpritOf(op), index, at(size)));
      return 0;
    }
    offset += static_cast<uint64_t>(*coordinate) * at(stride);
  }
  return static_cast<int64_t>(offset);
}

Scalar KernelRunner::compute(LookupOp op) { return read(op.getBuffer(), indexedOffset(op)); }

Scalar KernelRunner::compute(FoldOp op) {
  Accumulator total(op.getFn(), dtypeOf(op));
  forEach(op.getOver(), [&] { total.add(get(op.getInput())); });
  return total.result();
}

Scalar KernelRunner::compute(DotOp op) {
  Accumulator total(Fn::Add, dtypeOf(op));
  forEach(op.getOver(), [&] {
    Scalar lhs = get(op.getLhs());
    total.addProduct(lhs, get(op.getRhs()));
  });
  return total.result();
}

Scalar KernelRunner::compute(SoftmaxOp op) {
  uint64_t key = keyOf(caches.at(op).indices - IndexSet::ofAll(op.getOver()));
  auto [entry, isNew] = softmaxRows.try_emplace({op, key});
  SoftmaxRow &row = entry->second;
  if (isNew) {
    Accumulator highest(Fn::Max, DType::F64);
    forEach(op.getOver(), [&] { highest.add(get(op.getInput())); });
    row = {.highest = highest.result().real, .sum = 0};
    forEach(op.getOver(), [&] { row.sum += std::exp(get(op.getInput()).real - row.highest); });
  }
  double weight = std::exp(get(op.getInput()).real - row.highest) / row.sum;
  if (op.getNanToZero() && std::isnan(weight))
    return {};
  return narrowTo(dtypeOf(op), {.real = weight});
}

Scalar KernelRunner::compute(PrefixOp op) {
  IndexSet over = IndexSet::ofAll(op.getOver());
  SmallVector<Scalar, 0> &row = walkedRows[keyOf(caches.at(op).indices - over)];
  Accumulator total(op.getFn(), dtypeOf(op));
  if (row.empty())
    forEach(op.getOver(), [&] {
      Scalar before = total.result();
      total.add(get(op.getInput()));
      row.push_back(op.getExclusive() ? before : total.result());
    });
  return fault ? Scalar() : row[keyOf(over)];
}

Scalar KernelRunner::compute(OrderOp op) {
  IndexSet places = IndexSet::ofAll(op.getPlaces());
  SmallVector<Scalar, 0> &row = walkedRows[keyOf(caches.at(op).indices - places)];
  if (row.empty()) {
    SmallVector<Scalar> keys;
    forEach(op.getOver(), [&] { keys.push_back(get(op.getKey())); });
    for (int64_t step : sortedPositions(keys, dtypeOf(op.getKey()), op.getDescending()))
      row.push_back({.integer = step});
  }
  if (keyOf(places) < row.size())
    return row[keyOf(places)];
  fail(makeError(ErrorKind::Model, "kernel @{} has more places than keys", kernel.getSymName()));
  return {};
}

Scalar KernelRunner::compute(SpectrumOp op) {
  IndexSet places = IndexSet::ofAll(op.getPlaces());
  SmallVector<Scalar, 0> &row = walkedRows[keyOf(caches.at(op).indices - places)];
  if (row.empty()) {
    SmallVector<Scalar> elements;
    forEach(op.getOver(), [&] { elements.push_back(get(op.getInput())); });
    row = spectrumOf(elements, dtypeOf(op), places.empty() ? 1 : extents[op.getPlaces().front()],
                     op.getInverse(), op.getFromReal(), op.getToReal());
  }
  return row[keyOf(places)];
}

const Tensor &KernelRunner::tensorOf(Value buffer) const {
  return buffers[cast<mlir::BlockArgument>(buffer).getArgNumber()];
}

Scalar KernelRunner::read(Value buffer, int64_t offset) {
  return checkOffset(buffer, offset) ? readScalar(tensorOf(buffer), offset) : Scalar();
}

bool KernelRunner::checkOffset(Value buffer, int64_t offset) {
  int64_t size = tensorOf(buffer).numElements();
  if (offset >= 0 && offset < size)
    return true;
  uint64_t number = cast<mlir::BlockArgument>(buffer).getArgNumber();
  bool isInput = number < kernel.getNumInputs();
  fail(makeError(ErrorKind::Model, "kernel @{} {} element {} of {} {}, which has {}",
                 kernel.getSymName(), isInput ? "reads" : "writes", offset,
                 isInput ? "input" : "output", isInput ? number : number - kernel.getNumInputs(),
                 size));
  return false;
}

std::string KernelRunner::culpritOf(Operation *op) {
  if (mlir::ArrayAttr blame = launch.getBlameAttr())
    for (auto [fallible, node] :
         llvm::zip_equal(kernel.getFallibleOps(), blame.getAsValueRange<mlir::StringAttr>()))
      if (fallible == op)
        return fmt::format("node \"{}\"", node);
  return describe(launch);
}

void KernelRunner::fail(Error error) {
  if (fault)
    llvm::consumeError(std::move(error));
  else
    fault = std::move(error);
}

void KernelRunner::writeOutput(mlir::BlockArgument buffer) {
  const Tensor &output = tensorOf(buffer);
  std::vector<bool> written(output.numElements());
  for (StoreOp store : kernel.getBody()->getOps<StoreOp>()) {
    if (store.getBuffer() != buffer)
      continue;
    forEach(llvm::to_vector_of<int64_t>(store.getOffset().indices().list()), [&] {
      int64_t offset = at(store.getOffset());
      if (!checkOffset(buffer, offset))
        return;
      writeScalar(output, offset, get(store.getValue()));
      written[offset] = true;
    });
  }
  if (auto gap = llvm::find(written, false); gap != written.end())
    fail(makeError(ErrorKind::Model, "kernel @{} never writes element {} of output {}",
                   kernel.getSymName(), gap - written.begin(),
                   buffer.getArgNumber() - kernel.getNumInputs()));
}

void KernelRunner::writeRange(StoreOp op) {
  if (!checkOffset(op.getRange(), 1))
    return;
  for (auto [offset, fn] : {std::pair(0, Fn::Min), std::pair(1, Fn::Max)}) {
    Accumulator extreme(fn, DType::F32);
    forEach(llvm::to_vector_of<int64_t>(op.getOffset().indices().list()),
            [&] { extreme.add(get(op.getValue())); });
    writeScalar(tensorOf(op.getRange()), offset, extreme.result());
  }
}

void KernelRunner::applyUpdates(UpdateOp op) {
  const Tensor &output = tensorOf(op.getBuffer());
  auto indices = llvm::to_vector_of<int64_t>(op.getOffset().indices().list());
  llvm::append_range(indices, op.getOver());
  forEach(indices, [&] {
    int64_t offset = indexedOffset(op);
    if (checkOffset(op.getBuffer(), offset))
      writeScalar(output, offset,
                  update(op.getFn(), readScalar(output, offset), get(op.getValue()), output.dtype));
  });
}

Error KernelRunner::run() {
  for (mlir::BlockArgument buffer : kernel.getOutputs()) {
    if (auto op = dyn_cast<UpdateOp>(*buffer.user_begin()))
      applyUpdates(op);
    else if (auto store = cast<StoreOp>(*buffer.user_begin()); store.getRange() == buffer)
      writeRange(store);
    else
      writeOutput(buffer);
    if (fault)
      return std::move(*fault);
  }
  return Error::success();
}

Expected<SmallVector<Tensor>> runLaunch(LaunchOp launch, ArrayRef<Tensor> operands,
                                        const DimValues &dims) {
  ArrayRef<Tensor> inputs = operands.take_front(launch.getInputs().size());
  SmallVector<Tensor> buffers(inputs);
  for (Value output : launch.getOutputs()) {
    Tensor tensor = TW_TRY(Tensor::zeros(dtypeOf(output), valuesOf(shapeOf(output), dims)));
    buffers.push_back(std::move(tensor));
  }
  if (launch.getTarget())
    std::copy_n(operands.back().data.get(), operands.back().numBytes(),
                buffers[inputs.size()].data.get());
  auto kernel =
      mlir::SymbolTable::lookupNearestSymbolFrom<KernelOp>(launch, launch.getKernelAttr());
  DimValues own = dims;
  for (auto [name, value] :
       llvm::zip_equal(launch.getParameterNames(), launch.getParameterValues()))
    own[name] = valueOf(value, dims);
  TW_TRY(KernelRunner(launch, kernel, buffers, own).run());
  return SmallVector<Tensor>(ArrayRef(buffers).drop_front(inputs.size()));
}

} // namespace tw::interpreter
