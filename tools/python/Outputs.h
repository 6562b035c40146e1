// Where the outputs of one run go: into the caller's arrays, or into new memory.

#pragma once

#include "tools/python/OutputMemory.h"
#include "tools/python/Tensors.h"

#include <optional>

namespace tw::python {

class Outputs {
public:
  /// In the model's order.
  using Names = std::span<const nb::object>;

  /// New memory is on the GPU of `onGpuOf`, or else on the host.
  Outputs(Names names, const nb::dict &out, tw_model *onGpuOf = nullptr);

  /// A `tw_output_allocator` whose `user` is an `Outputs`. It needs no interpreter's lock.
  static bool allocate(void *user, size_t index, const tw_tensor *tensor, size_t bytes,
                       void **data) noexcept;

  /// Raises an exception if `allocate` has refused.
  void explainRefusal(Names names) const;
  /// The outputs that are not the caller's own are in the forms that `_native.pyi` states. Those
  /// that a state has kept are left out.
  nb::dict takeResults(Names names);

private:
  struct Output {
    void reserveOnHost(size_t bytes);
    void reserveOnGpu(tw_model *model, size_t bytes);
    nb::object takeFromHost();
    nb::object takeFromGpu(tw_model *model);

    std::optional<Tensor> given;
    nb::object givenValue;
    Owned<void, freeBlock> hostMemory;
    Owned<tw_gpu_memory, tw_gpu_memory_free> gpuMemory;
    ErrorHandle gpuError;
    void *start = nullptr;
    tw_dtype dtype = 0;
    std::vector<int64_t> shape;
    bool isRefused = false;
  };

  std::vector<Output> outputs;
  tw_model *onGpuOf;
};

} // namespace tw::python
