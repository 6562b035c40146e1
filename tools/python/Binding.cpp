// The extension `tenweld._native`: the C API in Python's terms, and nothing else. The package's
// Python code brings its arguments into the forms that `_native.pyi` states.

#include "tenweld/compiler.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace nb = nanobind;

namespace tw::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using WritableArray = nb::ndarray<nb::c_contig, nb::device::cpu>;

//===------------------------------------------------------------------------------------------===//
// Text and errors
//===------------------------------------------------------------------------------------------===//

/// A message may quote a path or a model's bytes, which need not be UTF-8.
nb::object toText(const char *text) {
  if (!text)
    return nb::none();
  return nb::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

[[noreturn]] void fail(tw_error_kind kind, nb::handle message) {
  nb::object type = nb::module_::import_("tenweld._errors").attr("BY_KIND")[static_cast<int>(kind)];
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

template <typename... Args>
[[noreturn]] void fail(tw_error_kind kind, const char *format, Args &&...args) {
  fail(kind, nb::str(format).format(std::forward<Args>(args)...));
}

using ErrorHandle = std::unique_ptr<tw_error, decltype(&tw_error_free)>;

/// Lets other Python threads run during `call`.
template <typename Call>
ErrorHandle callReleased(const Call &call) {
  nb::gil_scoped_release released;
  return {call(), tw_error_free};
}

void check(const ErrorHandle &error) {
  if (error)
    fail(tw_error_get_kind(error.get()), toText(tw_error_get_message(error.get())));
}

//===------------------------------------------------------------------------------------------===//
// Tensors
//===------------------------------------------------------------------------------------------===//

constexpr std::array<std::pair<tw_dtype, nb::dlpack::dtype>, 11> dtypes{{
    {TW_F32, nb::dtype<float>()},
    {TW_F64, nb::dtype<double>()},
    {TW_I64, nb::dtype<int64_t>()},
    {TW_I32, nb::dtype<int32_t>()},
    {TW_I16, nb::dtype<int16_t>()},
    {TW_I8, nb::dtype<int8_t>()},
    {TW_U64, nb::dtype<uint64_t>()},
    {TW_U32, nb::dtype<uint32_t>()},
    {TW_U16, nb::dtype<uint16_t>()},
    {TW_U8, nb::dtype<uint8_t>()},
    {TW_BOOL, nb::dtype<bool>()},
}};

/// 0, which the C API refuses, for a type that it lacks.
tw_dtype fromDlpack(nb::dlpack::dtype dtype) {
  for (auto [ours, theirs] : dtypes)
    if (theirs == dtype)
      return ours;
  return 0;
}

nb::dlpack::dtype toDlpack(tw_dtype dtype) {
  for (auto [ours, theirs] : dtypes)
    if (ours == dtype)
      return theirs;
  return {};
}

/// Views of a dictionary's arrays. They are valid while this and the dictionary live.
struct Tensors {
  explicit Tensors(const nb::dict &named) {
    for (auto [name, value] : named) {
      const Array &array = arrays.emplace_back(nb::cast<Array>(value, /*convert=*/false));
      views.push_back({nb::cast<const char *>(name), fromDlpack(array.dtype()), array.ndim(),
                       array.shape_ptr(), array.data()});
    }
  }

  std::vector<Array> arrays;
  std::vector<tw_tensor> views;
};

/// Where one output of a run goes: into the caller's array, or into new memory.
struct Output {
  /// Runs without the interpreter's lock.
  static bool allocate(void *user, size_t index, const tw_tensor *tensor, size_t bytes,
                       void **data) noexcept {
    Output &output = static_cast<Output *>(user)[index];
    output.dtype = tensor->dtype;
    output.shape.assign(tensor->shape, tensor->shape + tensor->rank);
    *data = output.given.is_valid() ? output.given.data() : output.reserve(bytes);
    output.isRefused = output.given.is_valid() ? !output.givenFits() : !*data;
    return !output.isRefused;
  }

  std::vector<size_t> givenShape() const {
    return {given.shape_ptr(), given.shape_ptr() + given.ndim()};
  }
  bool givenFits() const { return fromDlpack(given.dtype()) == dtype && givenShape() == shape; }

  /// Aligns by hand, because malloc reuses a freed block of the same size and aligned_alloc may
  /// not.
  void *reserve(size_t bytes) {
    constexpr size_t cacheLine = 64;
    size_t space = bytes + cacheLine;
    memory.reset(std::malloc(space));
    start = memory.get();
    return start ? std::align(cacheLine, bytes, start, space) : nullptr;
  }

  [[noreturn]] void explainRefusal(nb::handle name) const {
    if (!given.is_valid())
      fail(TW_ERROR_SYSTEM, "out of memory for output \"{}\", {}{}", name, tw_dtype_name(dtype),
           shape);
    fail(TW_ERROR_USAGE, "output \"{}\" is {}{}, but its array in out is {}{}", name,
         tw_dtype_name(dtype), shape, tw_dtype_name(fromDlpack(given.dtype())), givenShape());
  }

  nb::object takeResult() {
    if (given.is_valid())
      return result;
    nb::capsule owner(memory.release(), [](void *block) noexcept { std::free(block); });
    return nb::ndarray<nb::numpy>(start, shape.size(), shape.data(), owner, nullptr,
                                  toDlpack(dtype))
        .cast();
  }

  nb::object result;
  WritableArray given;
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  void *start = nullptr;
  tw_dtype dtype = 0;
  std::vector<size_t> shape;
  bool isRefused = false;
};

//===------------------------------------------------------------------------------------------===//
// Models
//===------------------------------------------------------------------------------------------===//

nb::tuple describe(const tw_tensor_info &info) {
  nb::list dims;
  for (int64_t axis = 0; axis < info.rank; ++axis) {
    const tw_dim &dim = info.dims[axis];
    dims.append(dim.size >= 0 ? nb::cast(dim.size) : toText(dim.name));
  }
  return nb::make_tuple(toText(info.name), toText(tw_dtype_name(info.dtype)),
                        info.rank < 0 ? nb::object(nb::none()) : nb::tuple(dims));
}

nb::tuple describe(const tw_launch_info &launch) {
  nb::list nodes;
  for (size_t index = 0; index < launch.node_count; ++index)
    nodes.append(toText(launch.nodes[index]));
  return nb::make_tuple(toText(launch.kernel), nb::tuple(nodes), launch.seconds, launch.flops,
                        launch.bytes);
}

class Model {
public:
  Model(const nb::bytes &source, bool isPath, const std::string &device, const std::string &arch,
        size_t threads, const nb::dict &dims, const nb::dict &bind) {
    std::vector<tw_fixed_dim> fixed;
    for (auto [name, size] : dims)
      fixed.push_back({nb::cast<const char *>(name), nb::cast<int64_t>(size)});
    Tensors bindings(bind);
    tw_compile_options options{.struct_size = sizeof(tw_compile_options),
                               .device = device.c_str(),
                               .arch = arch.c_str(),
                               .threads = threads,
                               .dims = fixed.data(),
                               .dim_count = fixed.size(),
                               .bindings = bindings.views.data(),
                               .binding_count = bindings.views.size()};
    const char *bytes = source.c_str();
    size_t size = source.size();
    tw_model *model = nullptr;
    check(callReleased([&] {
      return isPath ? tw_compile_file(bytes, &options, &model)
                    : tw_compile_onnx(bytes, size, &options, &model);
    }));
    handle.reset(model);
    for (size_t index = 0; index < tw_model_output_count(model); ++index)
      outputNames.push_back(toText(tw_model_output(model, index)->name));
  }

  nb::list inputs() const { return describeAll(tw_model_input); }
  nb::list outputs() const { return describeAll(tw_model_output); }
  size_t threads() const { return tw_model_threads(handle.get()); }
  const char *device() const { return tw_model_device(handle.get()); }
  size_t compilations() const { return tw_model_compilations(handle.get()); }

  nb::dict run(const nb::dict &inputs, const nb::dict &out) { return call(inputs, out, nullptr); }

  nb::tuple profile(const nb::dict &inputs) {
    tw_profile *profile = nullptr;
    call(inputs, nb::dict(), &profile);
    std::unique_ptr<tw_profile, decltype(&tw_profile_free)> owner(profile, tw_profile_free);
    nb::list launches;
    for (size_t index = 0; index < tw_profile_launch_count(profile); ++index)
      launches.append(describe(*tw_profile_launch(profile, index)));
    return nb::make_tuple(launches, tw_profile_arena_bytes(profile));
  }

private:
  nb::list describeAll(const tw_tensor_info *(*infoAt)(const tw_model *, size_t)) const {
    nb::list infos;
    for (size_t index = 0; const tw_tensor_info *info = infoAt(handle.get(), index); ++index)
      infos.append(describe(*info));
    return infos;
  }

  nb::dict call(const nb::dict &inputs, const nb::dict &out, tw_profile **profile) {
    Tensors tensors(inputs);
    std::vector<Output> outputs(outputNames.size());
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (out.contains(outputNames[index])) {
        outputs[index].result = out[outputNames[index]];
        outputs[index].given = nb::cast<WritableArray>(outputs[index].result, /*convert=*/false);
      }
    }

    ErrorHandle error = callReleased([&] {
      const std::vector<tw_tensor> &views = tensors.views;
      return profile ? tw_model_profile(handle.get(), views.data(), views.size(), Output::allocate,
                                        outputs.data(), profile)
                     : tw_model_run(handle.get(), views.data(), views.size(), Output::allocate,
                                    outputs.data());
    });
    for (size_t index = 0; index < outputs.size(); ++index)
      if (outputs[index].isRefused)
        outputs[index].explainRefusal(outputNames[index]);
    check(error);

    nb::dict results;
    for (size_t index = 0; index < outputs.size(); ++index)
      results[outputNames[index]] = outputs[index].takeResult();
    return results;
  }

  std::unique_ptr<tw_model, decltype(&tw_model_free)> handle{nullptr, tw_model_free};
  std::vector<nb::object> outputNames;
};

nb::tuple lastRun() {
  return nb::make_tuple(toText(tw_last_run_device()), toText(tw_last_run_fallback()));
}

//===------------------------------------------------------------------------------------------===//
// The machine
//===------------------------------------------------------------------------------------------===//

nb::tuple describe(const tw_cpu_info &cpu) {
  return nb::make_tuple(cpu.arch, nb::tuple(toText(cpu.features).attr("split")()), cpu.l1_bytes,
                        cpu.l2_bytes, cpu.l3_bytes, cpu.cores);
}

nb::tuple describe(const tw_gpu_info &gpu) {
  return nb::make_tuple(gpu.device, toText(gpu.name), toText(gpu.driver), gpu.language,
                        toText(*gpu.arch ? gpu.arch : nullptr), toText(gpu.problem),
                        gpu.compute_units, gpu.memory_bytes, gpu.max_allocation_bytes,
                        gpu.max_group_size, gpu.shared_bytes, gpu.has_f64);
}

nb::tuple describeMachine() {
  tw_machine *machine = nullptr;
  check(callReleased([&] { return tw_describe_machine(&machine); }));
  std::unique_ptr<tw_machine, decltype(&tw_machine_free)> owner(machine, tw_machine_free);
  nb::list gpus;
  nb::list missing;
  for (size_t index = 0; const tw_gpu_info *gpu = tw_machine_gpu(machine, index); ++index)
    gpus.append(describe(*gpu));
  for (size_t index = 0; const tw_missing_api *api = tw_machine_missing(machine, index); ++index)
    missing.append(nb::make_tuple(api->api, toText(api->reason), toText(api->fix)));
  return nb::make_tuple(describe(*tw_machine_cpu(machine)), gpus, missing);
}

nb::tuple measureCeilings(size_t threads) {
  tw_ceilings ceilings{.struct_size = sizeof(tw_ceilings)};
  check(callReleased([&] { return tw_measure_ceilings(threads, &ceilings); }));
  return nb::make_tuple(ceilings.flops_per_second, ceilings.bytes_per_second);
}

} // namespace
} // namespace tw::python

NB_MODULE(_native, module) {
  using tw::python::Model;
  // A model that a daemon thread or a traceback holds at exit is no reason to print.
  nb::set_leak_warnings(false);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const nb::bytes &, bool, const std::string &, const std::string &, size_t,
                    const nb::dict &, const nb::dict &>())
      .def("inputs", &Model::inputs)
      .def("outputs", &Model::outputs)
      .def("threads", &Model::threads)
      .def("device", &Model::device)
      .def("compilations", &Model::compilations)
      .def("run", &Model::run)
      .def("profile", &Model::profile);
  module.def("last_run", tw::python::lastRun);
  module.def("describe_machine", tw::python::describeMachine);
  module.def("measure_ceilings", tw::python::measureCeilings);
  module.def("version", tw_version);
}
