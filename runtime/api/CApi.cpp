// The functions of tenweld/runtime.h, except those in Load.cpp, Machine.cpp and States.cpp.

#include "tenweld/runtime.h"

#include "runtime/core/Model.h"
#include "runtime/core/Profile.h"
#include "runtime/core/Shapes.h"
#include "runtime/support/Arguments.h"

#include <array>
#include <bit>

using namespace tw::rt;

// NOLINTBEGIN(readability-identifier-naming): the C API names the parameters.

struct tw_shapes : Shapes {};
struct tw_gpu_memory {
  std::unique_ptr<GpuMemory> memory;
  tw::rt::Gpu *gpu;
  std::weak_ptr<tw::rt::GpuMemoryPool> pool;
};

namespace {

struct DTypeInfo {
  const char *name = nullptr;
  size_t size = 0;
};

DTypeInfo infoOf(tw_dtype dtype) {
  static constexpr auto table = [] {
    std::array<DTypeInfo, TW_BF16 + 1> infos;
    infos[TW_BOOL] = {"bool", 1};
    infos[TW_I8] = {"i8", 1};
    infos[TW_I16] = {"i16", 2};
    infos[TW_I32] = {"i32", 4};
    infos[TW_I64] = {"i64", 8};
    infos[TW_U8] = {"u8", 1};
    infos[TW_U16] = {"u16", 2};
    infos[TW_U32] = {"u32", 4};
    infos[TW_U64] = {"u64", 8};
    infos[TW_F16] = {"f16", 2};
    infos[TW_BF16] = {"bf16", 2};
    infos[TW_F32] = {"f32", 4};
    infos[TW_F64] = {"f64", 8};
    return infos;
  }();
  return dtype >= 0 && dtype < std::ssize(table) ? table[dtype] : DTypeInfo();
}

const Model &unwrap(const tw_model *model) { return *static_cast<const Model *>(model); }

Failure run(tw_model *model, const tw_tensor *inputs, size_t inputCount, const Request &request) {
  TW_RT_TRY(checkNotNull(model, "model"));
  TW_RT_TRY(checkArray(inputs, inputCount, "inputs"));
  if (!request.allocate && !request.shapes)
    return fail(TW_ERROR_USAGE, "the output allocator is null");
  return static_cast<Model *>(model)->run({inputs, inputCount}, request);
}

/// Fails unless the model is on a usable GPU that takes a caller's streams and memory.
FailureOr<GpuStreams *> streamsOf(const tw_model *model) {
  TW_RT_TRY(checkNotNull(model, "model"));
  Gpu *device = unwrap(model).gpu();
  GpuStreams *streams = device ? device->streams() : nullptr;
  if (!streams)
    return fail(TW_ERROR_USAGE,
                "device memory and streams need a model on a CUDA device, but this one runs on {}",
                device ? device->info.device : "the CPU");
  TW_RT_TRY(device->checkUsable());
  return streams;
}

/// The allocator of `tw_model_run_into`.
struct GivenBuffers {
  static bool allocate(void *user, size_t index, const tw_tensor *output, size_t bytes,
                       void **data) {
    auto &self = *static_cast<GivenBuffers *>(user);
    const tw_buffer &buffer = self.buffers[index];
    if (buffer.bytes < bytes)
      self.refusal = fail(TW_ERROR_USAGE, "output \"{}\" is {}, {} bytes, but its buffer has {}",
                          output->name, typeTextOf(*output), bytes, buffer.bytes);
    *data = buffer.data;
    return !self.refusal;
  }

  const tw_buffer *buffers;
  Failure refusal;
};

} // namespace

const char *tw_version() { return TENWELD_VERSION; }

tw_error_kind tw_error_get_kind(const tw_error *error) { return error->kind; }
const char *tw_error_get_message(const tw_error *error) { return error->message.c_str(); }
void tw_error_free(tw_error *error) {
  if (error != outOfMemory())
    delete error;
}

const char *tw_dtype_name(tw_dtype dtype) { return infoOf(dtype).name; }
size_t tw_dtype_size(tw_dtype dtype) { return infoOf(dtype).size; }

void tw_model_free(tw_model *model) { delete static_cast<Model *>(model); }

size_t tw_model_input_count(const tw_model *model) {
  return unwrap(model).signature.inputs().size();
}
size_t tw_model_output_count(const tw_model *model) {
  return unwrap(model).signature.outputs().size();
}
const tw_tensor_info *tw_model_input(const tw_model *model, size_t index) {
  return elementOrNull(unwrap(model).signature.inputs(), index);
}
const tw_tensor_info *tw_model_output(const tw_model *model, size_t index) {
  return elementOrNull(unwrap(model).signature.outputs(), index);
}
size_t tw_model_threads(const tw_model *model) { return unwrap(model).threads; }
const char *tw_model_device(const tw_model *model) { return unwrap(model).deviceName.c_str(); }

void tw_model_set_seed(tw_model *model, uint64_t seed) {
  static_cast<Model *>(model)->seed->set(seed);
}

tw_error *tw_model_run(tw_model *model, const tw_tensor *inputs, size_t input_count,
                       tw_output_allocator allocate, void *user) {
  return atBoundary([&] { return run(model, inputs, input_count, {allocate, user}); });
}

tw_error *tw_model_run_into(tw_model *model, const tw_tensor *inputs, size_t input_count,
                            const tw_buffer *outputs, size_t output_count) {
  return atBoundary([&] {
    if (model && output_count != tw_model_output_count(model))
      return fail(TW_ERROR_USAGE, "pass a buffer for each of the model's outputs: {}, not {}",
                  tw_model_output_count(model), output_count);
    TW_RT_TRY(checkArray(outputs, output_count, "outputs"));
    GivenBuffers given{outputs};
    Failure failure = run(model, inputs, input_count, {GivenBuffers::allocate, &given});
    return std::move(given.refusal ? given.refusal : failure);
  });
}

tw_error *tw_model_output_shapes(tw_model *model, const tw_tensor *inputs, size_t input_count,
                                 tw_shapes **shapes) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(shapes, "shapes"));
    auto result = std::make_unique<tw_shapes>();
    TW_RT_TRY(run(model, inputs, input_count, {.shapes = result.get()}));
    *shapes = result.release();
    return nullptr;
  });
}

const tw_tensor *tw_shapes_output(const tw_shapes *shapes, size_t index) {
  return elementOrNull(shapes->outputs, index);
}
size_t tw_shapes_bytes(const tw_shapes *shapes, size_t index) {
  return index < shapes->bytes.size() ? shapes->bytes[index] : 0;
}
void tw_shapes_free(tw_shapes *shapes) { delete shapes; }

const char *tw_last_run_device() { return lastRoute().device; }
const char *tw_last_run_fallback() {
  const Failure &fallback = lastRoute().fallback;
  return fallback ? fallback->message.c_str() : nullptr;
}

const char *tw_model_gpu(const tw_model *model) {
  const Gpu *gpu = unwrap(model).gpu();
  return gpu ? gpu->info.device.c_str() : nullptr;
}

tw_error *tw_model_enqueue(tw_model *model, const tw_tensor *inputs, size_t input_count,
                           tw_output_allocator allocate, void *user, void *stream,
                           tw_pending **pending) {
  return atBoundary([&] {
    TW_RT_TRY(clearResult(pending, "pending run"));
    GpuStreams *streams = TW_RT_TRY(streamsOf(model));
    TW_RT_TRY(streams->checkStream(stream));
    Enqueueing enqueueing{*streams, stream, *pending};
    return run(model, inputs, input_count,
               {.allocate = allocate, .user = user, .enqueueing = &enqueueing});
  });
}

bool tw_pending_is_done(const tw_pending *pending) {
  return static_cast<const PendingRun *>(pending)->fence->isPassed();
}
tw_error *tw_pending_precede(const tw_pending *pending, void *stream) {
  return atBoundary([&] {
    TW_RT_TRY(checkNotNull(pending, "pending run"));
    return static_cast<const PendingRun *>(pending)->fence->precede(stream);
  });
}
tw_error *tw_pending_wait(tw_pending *pending) {
  return atBoundary(
      [&] { return pending ? static_cast<PendingRun *>(pending)->finish() : nullptr; });
}

tw_error *tw_model_allocate(tw_model *model, size_t bytes, tw_gpu_memory **memory) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(memory, "memory"));
    TW_RT_TRY(streamsOf(model));
    auto size = static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX));
    const Model &owner = unwrap(model);
    std::unique_ptr<GpuMemory> allocated = TW_RT_TRY(owner.gpuMemory->take(*owner.gpu(), size));
    *memory = new tw_gpu_memory{std::move(allocated), owner.gpu(), owner.gpuMemory};
    return nullptr;
  });
}

void *tw_gpu_memory_address(const tw_gpu_memory *memory) {
  return std::bit_cast<void *>(memory->memory->handle);
}
void tw_gpu_memory_free(tw_gpu_memory *memory) {
  std::unique_ptr<tw_gpu_memory> owned(memory);
  if (std::shared_ptr<GpuMemoryPool> pool = memory ? memory->pool.lock() : nullptr)
    tw_error_free(atBoundary([&]() -> Failure {
      pool->giveBack(*memory->gpu, std::move(memory->memory));
      return nullptr;
    }));
}

tw_error *tw_model_profile(tw_model *model, const tw_tensor *inputs, size_t input_count,
                           tw_output_allocator allocate, void *user, tw_profile **profile) {
  return atBoundary([&]() -> Failure {
    TW_RT_TRY(clearResult(profile, "profile"));
    auto result = std::make_unique<tw_profile>();
    TW_RT_TRY(run(model, inputs, input_count, {allocate, user, result.get()}));
    *profile = result.release();
    return nullptr;
  });
}

size_t tw_profile_launch_count(const tw_profile *profile) { return profile->launches.size(); }
const tw_launch_info *tw_profile_launch(const tw_profile *profile, size_t index) {
  return elementOrNull(profile->launches, index);
}
int64_t tw_profile_arena_bytes(const tw_profile *profile) { return profile->arenaBytes; }
void tw_profile_free(tw_profile *profile) { delete profile; }

// NOLINTEND(readability-identifier-naming)
