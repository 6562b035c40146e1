#include "codegen/gpu/common/Parameters.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::gpu {
namespace {

using rt::Parameter;

constexpr int64_t wordBytes = KernelPlan::Spill::wordBytes;
/// The function that fills the table takes the scratch memory and an offset before the words.
constexpr int64_t fillerOverhead = 2;
/// A copy is bound by memory, so the size of its groups hardly matters.
constexpr int64_t copierThreads = 128;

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
    return std::min((e.target.parameterBytes - mapBytes) / wordBytes, e.traits.mostParameters);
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
    } else if (e.traits.hasStablePointers) {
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
    e.kernel(stage.fillerEntry(), 0, 1, 1 + words, /*groupSize=*/1, [&] {
      Ptr table = (e.pointerArgument(0, DType::U8) + e.integerArgument(1)).as(DType::I64);
      for (int64_t word = 0; word < words; ++word)
        (table + word).store(e.integerArgument(fillerOverhead + word));
    });
  }

  /// copy(from, to, fromOffset, toOffset, bytes), with a thread for each `gpuAlignment` bytes.
  void defineCopier() {
    int64_t threads = stage.spill.copierThreads;
    e.kernel(stage.copierEntry(), 1, 2, 3, threads, [&] {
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

void fitParameters(GpuEmitter &e, llvm::StringMap<KernelPlan> &plans) {
  llvm::StringMap<LLVM::LLVMFuncOp> unfitted;
  for (auto function : e.kernels().getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      unfitted[function.getName()] = function;
  for (KernelPlan &plan : llvm::make_second_range(plans))
    for (KernelPlan::Stage &stage : plan.stages) {
      ParameterFitter(e, unfitted.at(stage.entry), plan.buffers, stage).run();
      unfitted.erase(stage.entry);
    }
  for (auto &entry : unfitted)
    entry.second.erase();
}

} // namespace tw::gpu
