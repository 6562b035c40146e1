// Fuzzes the reader of .twm files, and then the runtime with whatever the reader accepts. The
// file's code never runs: an empty function stands in for each kernel.

#include "runtime/core/Sizes.h"
#include "runtime/cpu/CpuProgram.h"
#include "runtime/file/Reader.h"
#include "test/fuzz/Fuzzer.h"
#include "test/runtime/PlainModel.h"

#include <algorithm>
#include <cstring>

namespace tw::rt {
namespace {

/// A launch or a loop may rightly ask for any amount of work, which only takes time.
bool isQuick(const Executable &executable, std::span<const tw_tensor> inputs) {
  constexpr int64_t mostRepeats = 100;
  std::vector<const tw_tensor *> pointers;
  for (const tw_tensor &input : inputs)
    pointers.push_back(&input);
  std::vector<int64_t> sizes;
  if (evaluateSizes(executable, pointers, sizes))
    return true;
  auto isFew = [&](SizeRef count) { return sizes[count] <= mostRepeats; };
  return std::ranges::all_of(executable.launches, isFew, &Launch::tasks) &&
         std::ranges::all_of(executable.loops, isFew, &Loop::steps);
}

void runWithoutCode(const Package &package, Executable executable) {
  // No kernel reads or writes, so one byte serves for all inputs.
  static std::byte memory;
  constexpr int64_t namedSize = 3;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<tw_tensor> inputs;
  for (const TensorInfo &port : package.inputs) {
    std::vector<int64_t> &shape = shapes.emplace_back();
    for (const TensorInfo::Dim &dim : port.dims.value_or(std::vector<TensorInfo::Dim>()))
      shape.push_back(dim.size < 0 ? namedSize : dim.size);
    inputs.push_back({port.name.c_str(), port.dtype, shape.size(), shape.data(), &memory});
  }
  if (!isQuick(executable, inputs))
    return;

  for (Launch &launch : executable.launches)
    launch.function = [](void *const *, const int64_t *, int64_t, void *, Fault *) {};
  auto allocate = [](void *, size_t index, const tw_tensor *, size_t, void **data) {
    // The runtime refuses outputs that overlap, so each gets an address far from the others.
    constexpr int gapBits = 48;
    *data = reinterpret_cast<void *>((index + 1) << gapBits); // NOLINT(performance-no-int-to-ptr)
    return true;
  };
  auto program = std::make_shared<CpuProgram>(std::make_shared<Executable>(std::move(executable)));
  PlainModel(program, /*threads=*/1, "cpu").run(inputs, {allocate});
}

} // namespace
} // namespace tw::rt

using namespace tw::rt;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // AddressSanitizer knows where such a block ends, which it would not for a mapping.
  std::align_val_t alignment{sectionAlignment};
  std::shared_ptr<std::byte> copy(new (alignment) std::byte[size],
                                  [=](std::byte *start) { operator delete[](start, alignment); });
  std::memcpy(copy.get(), data, size);
  auto [failure, package] = readPackage({copy, size}, "fuzz", Verify::WeightsToo);
  if (failure)
    return 0;
  package.listTargets();
  for (const Executable &executable : package.executables)
    runWithoutCode(package, executable);
  return 0;
}

/// Mutates the index, or now and then the header or the length, and makes their checksums right.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize, unsigned seed) {
  constexpr unsigned rarely = 32;
  FileHeader header;
  if (seed % rarely == 0)
    size = LLVMFuzzerMutate(data, size, maxSize);
  if (size <= sizeof(header))
    return LLVMFuzzerMutate(data, size, maxSize);
  if (seed % rarely == 1)
    LLVMFuzzerMutate(data, sizeof(header), sizeof(header));
  std::memcpy(&header, data, sizeof(header));

  std::span index(data + sizeof(header), std::min(header.indexBytes, size - sizeof(header)));
  // Bytes that moved would break every offset across them, so only a few change, in place.
  constexpr size_t windowBytes = 8;
  if (!index.empty()) {
    std::span window = index.subspan(seed / rarely % index.size());
    size_t length = std::min(window.size(), windowBytes);
    LLVMFuzzerMutate(window.data(), length, length);
  }
  header.indexChecksum = checksumOf(std::as_bytes(index));
  header.headerChecksum = header.computeChecksum();
  std::memcpy(data, &header, sizeof(header));
  return size;
}
