// The functions of tenweld/runtime.h.

#include "tenweld/runtime.h"

#include "runtime/Ceilings.h"
#include "runtime/Machine.h"
#include "runtime/Model.h"
#include "runtime/Processors.h"
#include "runtime/Profile.h"

#include <array>

using namespace tw::rt;

// NOLINTBEGIN(readability-identifier-naming): the C API names the parameters.

struct tw_profile : Profile {};
struct tw_machine : Machine {
  using Machine::Machine;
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

template <typename Range>
const auto *elementOrNull(const Range &range, size_t index) {
  return index < range.size() ? &range[index] : nullptr;
}

Failure run(tw_model *model, const tw_tensor *inputs, size_t inputCount,
            tw_output_allocator allocate, void *user, Profile *profile) {
  if (!model)
    return fail(TW_ERROR_USAGE, "the model is null");
  if (!inputs && inputCount > 0)
    return fail(TW_ERROR_USAGE, "the array of inputs is null");
  if (!allocate)
    return fail(TW_ERROR_USAGE, "the output allocator is null");
  return static_cast<Model *>(model)->run({inputs, inputCount}, allocate, user, profile);
}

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

tw_error *tw_model_run(tw_model *model, const tw_tensor *inputs, size_t input_count,
                       tw_output_allocator allocate, void *user) {
  return atBoundary([&] { return run(model, inputs, input_count, allocate, user, nullptr); });
}

const char *tw_last_run_device() { return lastRoute().device; }
const char *tw_last_run_fallback() {
  const Failure &fallback = lastRoute().fallback;
  return fallback ? fallback->message.c_str() : nullptr;
}

tw_error *tw_describe_machine(tw_machine **machine) {
  return atBoundary([&] {
    if (!machine)
      return fail(TW_ERROR_USAGE, "the place for the machine is null");
    size_t cores = 0;
    Failure failure = resolveThreads(cores);
    *machine = failure ? nullptr : new tw_machine(cores);
    return failure;
  });
}

const tw_cpu_info *tw_machine_cpu(const tw_machine *machine) { return &machine->cpu; }
size_t tw_machine_gpu_count(const tw_machine *machine) { return machine->gpus.size(); }
const tw_gpu_info *tw_machine_gpu(const tw_machine *machine, size_t index) {
  return elementOrNull(machine->gpus, index);
}
size_t tw_machine_missing_count(const tw_machine *machine) { return machine->missing.size(); }
const tw_missing_api *tw_machine_missing(const tw_machine *machine, size_t index) {
  return elementOrNull(machine->missing, index);
}
void tw_machine_free(tw_machine *machine) { delete machine; }

tw_error *tw_model_profile(tw_model *model, const tw_tensor *inputs, size_t input_count,
                           tw_output_allocator allocate, void *user, tw_profile **profile) {
  return atBoundary([&] {
    if (!profile)
      return fail(TW_ERROR_USAGE, "the place for the profile is null");
    *profile = nullptr;
    auto result = std::make_unique<tw_profile>();
    Failure failure = run(model, inputs, input_count, allocate, user, result.get());
    if (!failure)
      *profile = result.release();
    return failure;
  });
}

size_t tw_profile_launch_count(const tw_profile *profile) { return profile->launches.size(); }
const tw_launch_info *tw_profile_launch(const tw_profile *profile, size_t index) {
  return elementOrNull(profile->launches, index);
}
int64_t tw_profile_arena_bytes(const tw_profile *profile) { return profile->arenaBytes; }
void tw_profile_free(tw_profile *profile) { delete profile; }

tw_error *tw_measure_ceilings(size_t threads, tw_ceilings *ceilings) {
  return atBoundary([&] {
    if (!ceilings || ceilings->struct_size < sizeof(tw_ceilings))
      return fail(TW_ERROR_USAGE, "pass a tw_ceilings whose struct_size is its sizeof");
    if (Failure failure = resolveThreads(threads))
      return failure;
    return measureCeilings(threads, *ceilings);
  });
}

// NOLINTEND(readability-identifier-naming)
