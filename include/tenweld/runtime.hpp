// Tenweld's C++20 API for loading and running a model. It is inline code over tenweld/runtime.h,
// whose rules hold here too. Objects free what they own, and a failure throws `tenweld::Error`.
//
//   tenweld::Model model = tenweld::load("model.twm");
//   tenweld::Outputs outputs = model.run({{"x", values, {2, 4}}});
//   std::span<float> y = outputs["y"].elements<float>();

#ifndef TENWELD_RUNTIME_HPP
#define TENWELD_RUNTIME_HPP

#include "tenweld/runtime.h"
#include "tenweld/tensors.hpp"

#include <concepts>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>

namespace tenweld {

/// `allocate(index, output, bytes)` returns the memory for an output, as `tw_output_allocator`
/// describes it. An exception from `allocate` fails the run, and is rethrown to the caller.
template <typename Function>
concept Allocator = std::is_invocable_r_v<void *, Function &, size_t, const tw_tensor &, size_t>;

namespace detail {

/// Returns the object that `create` stores through its last argument.
template <typename T, typename... Parameters, typename... Arguments>
T *make(tw_error *(*create)(Parameters...), Arguments... arguments) {
  T *object = nullptr;
  check(create(arguments..., &object));
  return object;
}

/// Copies the descriptions that `get` returns for the indices 0, 1, ..., until it returns null.
template <typename Owner, typename Info>
std::vector<Info> collect(const Owner *owner, const Info *(*get)(const Owner *, size_t)) {
  std::vector<Info> infos;
  while (const Info *info = get(owner, infos.size()))
    infos.push_back(*info);
  return infos;
}

inline const char *orNull(const std::string &text) { return text.empty() ? nullptr : text.c_str(); }

inline std::optional<std::string_view> orNone(const char *text) {
  return text ? std::optional<std::string_view>(text) : std::nullopt;
}

inline void waitAndForget(tw_pending *pending) { tw_error_free(tw_pending_wait(pending)); }

} // namespace detail

/// The launches of one run, with their times.
class Profile {
public:
  explicit Profile(tw_profile *profile) : handle(profile) {}

  /// The strings in the result belong to this profile.
  std::vector<tw_launch_info> launches() const & {
    return detail::collect(handle.get(), tw_profile_launch);
  }
  void launches() && = delete;
  int64_t arenaBytes() const { return tw_profile_arena_bytes(handle.get()); }

private:
  detail::Handle<tw_profile, tw_profile_free> handle;
};

/// A run in a CUDA stream. The destructor waits for the run, and discards its error.
class [[nodiscard]] Pending {
public:
  explicit Pending(tw_pending *pending) : handle(pending) {}

  bool isDone() const { return !handle || tw_pending_is_done(handle.get()); }
  /// Makes the later work of `stream` wait for the run.
  void precede(void *stream) const {
    if (handle)
      check(tw_pending_precede(handle.get(), stream));
  }
  /// Waits for the run. The first call throws the run's error, if there is one.
  void wait() { check(tw_pending_wait(handle.release())); }

private:
  detail::Handle<tw_pending, detail::waitAndForget> handle;
};

class GpuMemory {
public:
  explicit GpuMemory(tw_gpu_memory *memory) : handle(memory) {}

  void *address() const { return tw_gpu_memory_address(handle.get()); }

private:
  detail::Handle<tw_gpu_memory, tw_gpu_memory_free> handle;
};

/// Any number of threads may use one model at once.
class Model {
public:
  /// Takes ownership of a model from the C API.
  explicit Model(tw_model *model) : handle(model) {}
  tw_model *get() const { return handle.get(); }

  /// The strings and dimensions in these descriptions belong to the model.
  std::vector<tw_tensor_info> inputs() const { return detail::collect(get(), tw_model_input); }
  std::vector<tw_tensor_info> outputs() const { return detail::collect(get(), tw_model_output); }
  size_t threads() const { return tw_model_threads(get()); }
  std::string_view device() const { return tw_model_device(get()); }
  std::optional<std::string_view> gpu() const { return detail::orNone(tw_model_gpu(get())); }

  /// Starts the sequence of random numbers that belongs to `seed`.
  void setSeed(uint64_t seed) const { tw_model_set_seed(get(), seed); }

  /// Returns the names, types and shapes that a run's outputs would have, as views without data.
  std::vector<View> outputShapes(List<View> inputs) const {
    detail::Handle<tw_shapes, tw_shapes_free> shapes(detail::make<tw_shapes>(
        tw_model_output_shapes, get(), detail::TensorArray(inputs).data(), inputs.size()));
    std::vector<tw_tensor> outputs = detail::collect(shapes.get(), tw_shapes_output);
    return std::vector<View>(outputs.begin(), outputs.end());
  }

  Outputs run(List<View> inputs) const {
    Outputs outputs;
    run(inputs, Append{outputs});
    return outputs;
  }

  template <Allocator Function>
  void run(List<View> inputs, Function allocate) const {
    call(tw_model_run, get(), inputs, allocate);
  }

  /// Runs into one buffer for each output, in the model's order. A repeated call allocates nothing.
  void runInto(List<View> inputs, List<tw_buffer> outputs) const {
    check(tw_model_run_into(get(), detail::TensorArray(inputs).data(), inputs.size(),
                            outputs.data(), outputs.size()));
  }

  /// Runs the model, and times each launch.
  Profile profile(List<View> inputs) const {
    Outputs outputs;
    Append allocate{outputs};
    tw_profile *profile = nullptr;
    call(tw_model_profile, get(), inputs, allocate, &profile);
    return Profile(profile);
  }

  /// Enqueues a run in a CUDA stream. The inputs' and outputs' memory must outlast the run.
  template <Allocator Function>
  Pending enqueue(List<View> inputs, Function allocate, void *stream = nullptr) const {
    tw_pending *pending = nullptr;
    call(tw_model_enqueue, get(), inputs, allocate, stream, &pending);
    return Pending(pending);
  }

  /// Allocates memory on the model's GPU.
  GpuMemory allocate(size_t bytes) const {
    return GpuMemory(detail::make<tw_gpu_memory>(tw_model_allocate, get(), bytes));
  }

private:
  friend class State;

  struct Append {
    void *operator()(size_t, const tw_tensor &output, size_t) const {
      return outputs.emplace_back(View(output)).buffer().data;
    }
    Outputs &outputs;
  };

  /// Calls a C function whose parameters start like `tw_model_run`'s. No exception unwinds C code.
  template <typename Run, typename Function, typename... Rest>
  static void call(Run function, auto runner, List<View> inputs, Function &allocate, Rest... rest) {
    struct Context {
      Function &allocate;
      std::exception_ptr thrown;
    } state{allocate, nullptr};
    tw_output_allocator forward = [](void *user, size_t index, const tw_tensor *output,
                                     size_t bytes, void **data) noexcept {
      auto &own = *static_cast<Context *>(user);
      try {
        *data = own.allocate(index, *output, bytes);
      } catch (...) {
        own.thrown = std::current_exception();
      }
      return !own.thrown;
    };
    tw_error *error = function(runner, detail::TensorArray(inputs).data(), inputs.size(), forward,
                               &state, rest...);
    if (state.thrown) {
      tw_error_free(error);
      std::rethrow_exception(state.thrown);
    }
    check(error);
  }

  detail::Handle<tw_model, tw_model_free> handle;
};

/// Tensors that one run leaves for the next. It is for one thread at a time, and the model must
/// outlive it.
class State {
public:
  /// Each pair names an input, and the output that feeds it.
  State(const Model &model, List<tw_state_pair> pairs)
      : handle(detail::make<tw_state>(tw_state_create, model.get(), pairs.data(), pairs.size())) {}
  State(const State &other) : handle(detail::make<tw_state>(tw_state_copy, other.get())) {}
  State(State &&) = default;
  State &operator=(State other) {
    std::swap(handle, other.handle);
    return *this;
  }
  ~State() = default;
  tw_state *get() const { return handle.get(); }

  /// Takes the model's other inputs, and returns its other outputs. A failure changes nothing.
  Outputs run(List<View> inputs) const {
    Outputs outputs;
    run(inputs, Model::Append{outputs});
    return outputs;
  }
  template <Allocator Function>
  void run(List<View> inputs, Function allocate) const {
    Model::call(tw_state_run, get(), inputs, allocate);
  }

  void reset() const { tw_state_reset(get()); }
  void truncate(int64_t length) const { check(tw_state_truncate(get(), length)); }
  /// Copies in a tensor that is named after an input.
  void set(const View &tensor) const {
    tw_tensor plain = tensor.get();
    check(tw_state_set(get(), &plain));
  }
  /// Copies an input's value out.
  Tensor value(const char *input) const {
    auto read = [input](tw_state *state, const tw_tensor *, size_t, tw_output_allocator allocate,
                        void *user) { return tw_state_get(state, input, allocate, user); };
    Outputs outputs;
    Model::Append allocate{outputs};
    Model::call(read, get(), {}, allocate);
    return std::move(outputs.front());
  }

private:
  detail::Handle<tw_state, tw_state_free> handle;
};

/// The fields are those of `tw_load_options`, and an empty string stands for null.
struct LoadOptions {
  std::string device{}; // NOLINT(readability-redundant-member-init): it may be left out.
  size_t threads = 0;
  bool verifyWeights = false;
  bool borrow = false;

  /// Returns the C API's struct, which points into these options.
  tw_load_options get() const {
    return {sizeof(tw_load_options), detail::orNull(device), threads, verifyWeights, borrow};
  }
};

/// Loads a .twm file, which holds code: trust it as you would a shared library.
inline Model load(const std::filesystem::path &path, const LoadOptions &options = {}) {
  tw_load_options plain = options.get();
  return Model(detail::make<tw_model>(tw_load_file, path.c_str(), &plain));
}

/// Loads a model from the bytes of a .twm file.
inline Model load(std::span<const std::byte> bytes, const LoadOptions &options = {}) {
  tw_load_options plain = options.get();
  return Model(detail::make<tw_model>(tw_load_memory, bytes.data(), bytes.size(), &plain));
}

/// While this object lives, all models run through `parallelFor(count, work)`, which must call
/// `work(index)` for each index below `count`, and must not throw. `tw_set_parallel_for` has the
/// rules. Only one such object may exist at a time.
class HostThreads {
public:
  struct Work {
    void operator()(size_t index) const { function(context, index); }
    tw_work function;
    void *context;
  };
  using ParallelFor = std::function<void(size_t count, Work work)>;

  explicit HostThreads(ParallelFor parallelFor) : parallelFor(std::move(parallelFor)) {
    tw_set_parallel_for(
        [](void *user, size_t count, tw_work work, void *context) noexcept {
          static_cast<HostThreads *>(user)->parallelFor(count, {work, context});
        },
        this);
  }
  HostThreads(const HostThreads &) = delete;
  HostThreads &operator=(const HostThreads &) = delete;
  ~HostThreads() { tw_set_parallel_for(nullptr, nullptr); }

private:
  ParallelFor parallelFor;
};

/// While this object lives, this thread's calls poll `shouldStop()`, which must not throw.
/// `tw_set_cancel_check` has the rules. A thread may have only one such object at a time.
class CancelCheck {
public:
  explicit CancelCheck(std::function<bool()> shouldStop) : shouldStop(std::move(shouldStop)) {
    tw_set_cancel_check(
        [](void *user) noexcept { return static_cast<CancelCheck *>(user)->shouldStop(); }, this);
  }
  CancelCheck(const CancelCheck &) = delete;
  CancelCheck &operator=(const CancelCheck &) = delete;
  ~CancelCheck() { tw_set_cancel_check(nullptr, nullptr); }

private:
  std::function<bool()> shouldStop;
};

/// A description of the CPU and the GPUs. The constructor loads the GPU drivers.
class Machine {
public:
  Machine() : handle(detail::make<tw_machine>(tw_describe_machine)) {
    cpu = *tw_machine_cpu(handle.get());
    gpus = detail::collect(handle.get(), tw_machine_gpu);
    missing = detail::collect(handle.get(), tw_machine_missing);
  }

  /// The strings in these descriptions belong to this object.
  tw_cpu_info cpu{};
  std::vector<tw_gpu_info> gpus;
  std::vector<tw_missing_api> missing;

private:
  detail::Handle<tw_machine, tw_machine_free> handle;
};

inline tw_ceilings measureCeilings(size_t threads = 0) {
  tw_ceilings ceilings{};
  ceilings.struct_size = sizeof(ceilings);
  check(tw_measure_ceilings(threads, &ceilings));
  return ceilings;
}

inline std::optional<std::string_view> lastRunDevice() {
  return detail::orNone(tw_last_run_device());
}
inline std::optional<std::string_view> lastRunFallback() {
  return detail::orNone(tw_last_run_fallback());
}

inline std::string_view version() { return tw_version(); }

} // namespace tenweld

#endif
