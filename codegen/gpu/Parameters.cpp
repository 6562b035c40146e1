#include "codegen/gpu/Parameters.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::gpu {
namespace {

namespace LLVM = mlir::LLVM; // NOLINT(readability-identifier-naming): its name in MLIR.
using rt::Parameter;

constexpr int64_t wordBytes = 8;
/// One of SPIR-V's universal limits.
constexpr int64_t mostInSpirV = 255;
/// The function that fills the table takes the scratch memory and an offset before the words.
constexpr int64_t fillerOverhead = 2;
/// A copy is bound by memory, so the size of its groups hardly matters.
constexpr int64_t copierThreads = 128;

std::string fillerOf(const KernelPlan::Stage &stage) { return stage.entry + "_fill"; }
std::string copierOf(const KernelPlan::Stage &stage) { return stage.entry + "_copy"; }

class ParameterFitter {
public:
  ParameterFitter(GpuEmitter &e, LLVM::LLVMFuncOp function, unsigned buffers,
                  KernelPlan::Stage &stage)
      : e(e), stage(stage), function(function), body(function.front()), scratch(buffers),
        firstSymbol(scratch + commonKinds.size()),
        tableOffset(body.getNumArguments() - stage.tensorMaps.size()) {}

  void run() {
    SmallVector<mlir::Attribute> attributes(function.getArgAttrsAttr().getValue());
    body.insertArgument(tableOffset, e.builder.getI64Type(), function.getLoc());
    attributes.insert(attributes.begin() + tableOffset, e.builder.getDictionaryAttr({}));
    spillExcess();

    for (unsigned position : usedAmong(0, tableOffset))
      stage.parameters.push_back(parameterAt(position));
    for (unsigned position : llvm::reverse(llvm::seq(tableOffset + 1)))
      if (body.getArgument(position).use_empty()) {
        body.eraseArgument(position);
        attributes.erase(attributes.begin() + position);
      }
    function.setArgAttrsAttr(e.builder.getArrayAttr(attributes));
    function.setFunctionType(LLVM::LLVMFunctionType::get(function.getFunctionType().getReturnType(),
                                                         llvm::to_vector(body.getArgumentTypes())));

    if (!stage.spill.parameters.empty())
      defineFiller();
    if (stage.spill.copierThreads > 0)
      defineCopier();
  }

private:
  /// What lies between the buffers and the symbols.
  static constexpr std::array commonKinds{Parameter::Scratch, Parameter::Status,
                                          Parameter::EarlierSites};

  Parameter parameterAt(unsigned position) const {
    if (position < scratch)
      return {Parameter::Buffer, position};
    if (position >= firstSymbol)
      return {Parameter::Size, position - firstSymbol};
    return {commonKinds[position - scratch]};
  }

  SmallVector<unsigned> usedAmong(unsigned begin, unsigned end) const {
    return llvm::filter_to_vector(llvm::seq(begin, end), [&](unsigned position) {
      return !body.getArgument(position).use_empty();
    });
  }

  /// How many words a function can take, beside `maps` tensor maps.
  int64_t capacity(int64_t maps) const {
    // The padding before the first map is less than one more.
    int64_t mapBytes = maps > 0 ? (maps + 1) * rt::TensorMap::encodedBytes : 0;
    int64_t words = (e.target.parameterBytes - mapBytes) / wordBytes;
    return e.target.language == GpuTarget::SpirV ? std::min(words, mostInSpirV) : words;
  }

  void spillExcess() {
    int64_t excess = std::ssize(usedAmong(0, tableOffset)) - capacity(std::ssize(stage.tensorMaps));
    if (excess <= 0)
      return;
    // The table is found through two parameters.
    excess += body.getArgument(scratch).use_empty() ? 2 : 1;
    // The cheapest to spill come first: the symbols, then the inputs, and then the outputs.
    SmallVector<unsigned> candidates = usedAmong(firstSymbol, tableOffset);
    candidates.append(usedAmong(0, scratch));
    OpBuilder::InsertionGuard guard(e.builder);
    e.builder.setInsertionPointToStart(&body);
    for (unsigned position : ArrayRef(candidates).take_front(excess))
      spill(position);
    // The function reads the table at once, so the launch that fills it must have ended.
    stage.startsEarly = false;
  }

  void spill(unsigned position) {
    Ptr memory(e, body.getArgument(scratch), DType::U8);
    Ptr table = (memory + Val(e, body.getArgument(tableOffset), DType::I64)).as(DType::I64);
    Val word = (table + std::ssize(stage.spill.parameters)).load();
    Value argument = body.getArgument(position);
    if (position >= firstSymbol) {
      argument.replaceAllUsesWith(word.value());
    } else if (e.target.language == GpuTarget::Ptx) {
      argument.replaceAllUsesWith(e.create<LLVM::IntToPtrOp>(argument.getType(), word.value()));
    } else {
      argument.replaceAllUsesWith((memory + word).value());
      stage.spill.copierThreads = std::min(copierThreads, e.target.maxGroupSize);
    }
    stage.spill.parameters.push_back(parameterAt(position));
  }

  /// fill(scratch, offset, words...)
  void defineFiller() {
    int64_t words = std::min(capacity(0) - fillerOverhead, std::ssize(stage.spill.parameters));
    stage.spill.wordsPerFill = words;
    e.kernel(fillerOf(stage), 0, 1, 1 + words, /*groupSize=*/1, [&] {
      Ptr table = (e.pointerArgument(0, DType::U8) + e.integerArgument(1)).as(DType::I64);
      for (int64_t word = 0; word < words; ++word)
        (table + word).store(e.integerArgument(fillerOverhead + word));
    });
  }

  /// copy(from, to, fromOffset, toOffset, bytes), with a thread for each `gpuAlignment` bytes.
  void defineCopier() {
    int64_t threads = stage.spill.copierThreads;
    e.kernel(copierOf(stage), 1, 2, 3, threads, [&] {
      Val start = (e.groupId() * threads + e.threadId()) * rt::gpuAlignment;
      auto side = [&](unsigned position) {
        Ptr bytes = e.pointerArgument(position, DType::U8) + e.integerArgument(2 + position);
        return (bytes + start).as(DType::U32).aligned(rt::gpuAlignment);
      };
      e.when(start < e.integerArgument(4),
             [&] { side(1).store(side(0).load(rt::gpuAlignment / sizeOf(DType::U32))); });
    });
  }

  GpuEmitter &e;
  KernelPlan::Stage &stage;
  LLVM::LLVMFuncOp function;
  mlir::Block &body;
  /// Positions among the function's parameters. The tensor maps follow the last.
  const unsigned scratch, firstSymbol, tableOffset;
};

} // namespace

void fitParameters(GpuEmitter &e, ArrayRef<KernelOp> kernels, llvm::StringMap<KernelPlan> &plans) {
  llvm::StringMap<LLVM::LLVMFuncOp> unfitted;
  for (auto function : e.kernels().getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      unfitted[function.getName()] = function;
  for (KernelOp kernel : kernels)
    for (KernelPlan::Stage &stage : plans[kernel.getSymName()].stages) {
      ParameterFitter(e, unfitted.at(stage.entry), kernel.getBody()->getNumArguments(), stage)
          .run();
      unfitted.erase(stage.entry);
    }
  for (auto &entry : unfitted)
    entry.second.erase();
}

std::vector<rt::Launch> launchesWithSpill(const KernelPlan::Stage &stage, rt::Launch launch,
                                          ArrayRef<Expr> bufferBytes, unsigned inputs,
                                          const Expr &ownScratchBytes, SizeTable &sizes) {
  const auto &[spilled, wordsPerFill, threads] = stage.spill;
  auto sizeAt = [](rt::SizeRef size) { return Parameter{Parameter::Size, size}; };
  const Parameter scratch{Parameter::Scratch};
  const Parameter zero = sizeAt(sizes.refer(0));
  auto helper = [&](std::string entry, const Expr &tasks, int64_t groupSize,
                    std::vector<Parameter> parameters) {
    rt::Launch made{.kernel = launch.kernel,
                    .tasks = sizes.refer(tasks * stage.isChosen.value_or(1)),
                    .flops = zero.index,
                    .bytes = zero.index,
                    .entry = std::move(entry),
                    .groupSize = groupSize,
                    .isVariant = launch.isVariant};
    for (Parameter &parameter : parameters)
      if (parameter.kind == Parameter::Buffer)
        made.buffers.push_back(launch.buffers[std::exchange(parameter.index, made.buffers.size())]);
    made.parameters = std::move(parameters);
    return made;
  };

  std::vector<Parameter> words(spilled.begin(), spilled.end());
  words.resize(alignUp(std::ssize(words), wordsPerFill), zero);
  Expr table = roundUp(ownScratchBytes, rt::gpuAlignment);
  rt::SizeRef end = sizes.refer(table + alignUp(std::ssize(words) * wordBytes, rt::gpuAlignment));

  std::vector<rt::Launch> launches;
  std::vector<rt::Launch> copiesBack;
  for (Parameter &word : words) {
    if (word.kind != Parameter::Buffer || threads == 0)
      continue;
    Expr bytes = roundUp(bufferBytes[word.index], rt::gpuAlignment);
    Expr groups = ceilDiv(bytes, threads * rt::gpuAlignment);
    Parameter length = sizeAt(sizes.refer(bytes));
    // An output is copied in too, since the kernel may write only a part of it.
    launches.push_back(
        helper(copierOf(stage), groups, threads, {word, scratch, zero, sizeAt(end), length}));
    if (word.index >= inputs)
      copiesBack.push_back(
          helper(copierOf(stage), groups, threads, {scratch, word, sizeAt(end), zero, length}));
    word = sizeAt(end);
    end = sizes.sum(end, length.index);
  }
  for (int64_t first = 0; first < std::ssize(words); first += wordsPerFill) {
    std::vector parameters{scratch, sizeAt(sizes.refer(table + first * wordBytes))};
    llvm::append_range(parameters, ArrayRef(words).slice(first, wordsPerFill));
    launches.push_back(helper(fillerOf(stage), 1, 1, std::move(parameters)));
  }
  launch.parameters.emplace(stage.parameters).push_back(sizeAt(sizes.refer(table)));
  launches.push_back(std::move(launch));
  llvm::append_range(launches, copiesBack);
  for (rt::Launch &each : launches)
    each.scratchBytes = end;
  return launches;
}

} // namespace tw::gpu
