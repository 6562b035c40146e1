#include "tools/python/Outputs.h"

#include "tools/python/NumPy.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

namespace tw::python {

Outputs::Outputs(Names names, const nb::dict &out, tw_model *onGpuOf)
    : outputs(names.size()), onGpuOf(onGpuOf) {
  for (size_t index = 0; index < names.size() && !out.empty(); ++index) {
    if (out.contains(names[index])) {
      Output &output = outputs[index];
      output.givenValue = out[names[index]];
      output.given.emplace(names[index], output.givenValue, Tensor::Output);
    }
  }
}

bool Outputs::allocate(void *user, size_t index, const tw_tensor *tensor, size_t bytes,
                       void **data) noexcept {
  auto &self = *static_cast<Outputs *>(user);
  Output &output = self.outputs[index];
  output.dtype = tensor->dtype;
  output.shape.assign(tensor->shape, tensor->shape + tensor->rank);
  if (output.given) {
    const tw_tensor &given = output.given->view;
    output.start = const_cast<void *>(given.data);
    output.isRefused =
        given.dtype != tensor->dtype || !std::ranges::equal(std::span(given.shape, given.rank),
                                                            std::span(tensor->shape, tensor->rank));
  } else {
    self.onGpuOf ? output.reserveOnGpu(self.onGpuOf, bytes) : output.reserveOnHost(bytes);
    output.isRefused = !output.start;
  }
  *data = output.start;
  return !output.isRefused;
}

void Outputs::Output::reserveOnHost(size_t bytes) {
  hostMemory.reset(allocateBlock(bytes));
  start = hostMemory.get();
}

void Outputs::Output::reserveOnGpu(tw_model *model, size_t bytes) {
  tw_gpu_memory *memory = nullptr;
  gpuError.reset(tw_model_allocate(model, bytes, &memory));
  gpuMemory.reset(memory);
  start = memory ? tw_gpu_memory_address(memory) : nullptr;
}

void Outputs::explainRefusal(Names names) const {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Output &output = outputs[index];
    if (!output.isRefused)
      continue;
    check(output.gpuError);
    if (!output.given)
      fail(TW_ERROR_SYSTEM, "out of memory for output \"{}\", {}{}", names[index],
           tw_dtype_name(output.dtype), nb::list(toTuple(output.shape)));
    const tw_tensor &given = output.given->view;
    fail(TW_ERROR_USAGE, "output \"{}\" is {}{}, but its array in out is {}{}", names[index],
         tw_dtype_name(output.dtype), nb::list(toTuple(output.shape)), tw_dtype_name(given.dtype),
         nb::list(toTuple({given.shape, given.rank})));
  }
}

nb::object Outputs::Output::takeFromHost() {
  return numpy::wrap(start, dtype, shape, nb::capsule(hostMemory.release(), freeBlock));
}

nb::object Outputs::Output::takeFromGpu(tw_model *model) {
  nb::capsule owner(gpuMemory.release(), [](void *memory) noexcept {
    tw_gpu_memory_free(static_cast<tw_gpu_memory *>(memory));
  });
  const char *device = tw_model_gpu(model);
  int ordinal = std::stoi(std::strchr(device, ':') + 1);
  std::vector<size_t> sizes(shape.begin(), shape.end());
  nb::ndarray<nb::array_api> array(start, sizes.size(), sizes.data(), owner, nullptr,
                                   namesOf(dtype).toDlpack(), nb::device::cuda::value, ordinal);
  return nb::make_tuple(array.cast(), tw_dtype_name(dtype), nb::list(toTuple(shape)));
}

nb::dict Outputs::takeResults(Names names) {
  nb::dict results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    Output &output = outputs[index];
    if (output.given)
      results[names[index]] = output.givenValue;
    else if (output.start)
      results[names[index]] = onGpuOf ? output.takeFromGpu(onGpuOf) : output.takeFromHost();
  }
  return results;
}

} // namespace tw::python
