#include "codegen/executable/Spills.h"

#include "passes/target/Target.h"

namespace tw {

using rt::Parameter;

std::vector<rt::Launch> launchesWithSpill(const KernelPlan::Stage &stage, rt::Launch launch,
                                          ArrayRef<Expr> bufferBytes, unsigned inputs,
                                          const Expr &ownScratchBytes, SizeTable &sizes) {
  constexpr int64_t wordBytes = KernelPlan::Spill::wordBytes;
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
        helper(stage.copierEntry(), groups, threads, {word, scratch, zero, sizeAt(end), length}));
    if (word.index >= inputs)
      copiesBack.push_back(
          helper(stage.copierEntry(), groups, threads, {scratch, word, sizeAt(end), zero, length}));
    word = sizeAt(end);
    end = sizes.sum(end, length.index);
  }
  for (int64_t first = 0; first < std::ssize(words); first += wordsPerFill) {
    std::vector parameters{scratch, sizeAt(sizes.refer(table + first * wordBytes))};
    llvm::append_range(parameters, ArrayRef(words).slice(first, wordsPerFill));
    launches.push_back(helper(stage.fillerEntry(), 1, 1, std::move(parameters)));
  }
  launch.parameters.emplace(stage.parameters).push_back(sizeAt(sizes.refer(table)));
  launches.push_back(std::move(launch));
  llvm::append_range(launches, copiesBack);
  for (rt::Launch &each : launches)
    each.scratchBytes = end;
  return launches;
}

} // namespace tw
