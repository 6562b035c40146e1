// A compiled model as the runtime sees it: a signature, guards, a list of launches, and perhaps
// the stretches that order them. It is plain data, immutable once built, and shared by all calls.

#pragma once

#include "tenweld/runtime.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tw::rt {

/// Where in a call's table of sizes a number is. The table starts with the sizes of
/// `Executable::symbols`, and each of `Executable::sizeOps` appends one entry.
using SizeRef = uint32_t;

struct SizeOp {
  /// `FloorDiv` rounds towards minus infinity and `Mod` has the divisor's sign. For a divisor of
  /// zero they give 0 and the dividend. A result that overflows fails the call.
  enum Kind : uint8_t { Constant, Add, Mul, FloorDiv, Mod, Min, Max };

  Kind kind = Constant;
  SizeRef lhs = 0, rhs = 0;
  int64_t constant = 0;
};

struct TensorSpec {
  std::string name;
  tw_dtype dtype;
  /// For an input, each is a symbol or a `Constant`.
  std::vector<SizeRef> dims;
};

/// An assumption about dimensions.
struct Guard {
  SizeRef lhs, rhs;
  /// `lhs == rhs`, or else `lhs <= rhs`.
  bool isEquality;
  /// In the model's terms: "sequence_length <= 512".
  std::string condition;
  /// The node that needs it, if one is known.
  std::string node;
  /// No other executable would accept a call that fails it.
  bool isFinal = false;
};

/// A kernel's status word. A kernel that meets a fault sets it unless it is set, and goes on
/// safely.
struct Fault {
  /// One more than the position in `Launch::faultSites`; 0 while all is well.
  int64_t site = 0;
  /// For an index out of range, the index and the size of its axis.
  ///
  /// On a CPU, while `site` is 0, an `index` other than 0 is the address of a `void(Fault *)`. A
  /// loop that may never end calls it now and then, and ends once `site` is set.
  int64_t index = 0, size = 0;
};

struct FaultSite {
  std::string node;
  /// Empty for an index out of range, which the fault itself describes.
  std::string cause;
};

/// Runs one task. Tasks write disjoint memory and may run in any order, at once. `dims` holds the
/// symbols' sizes. `scratch` starts on a cache line; it and `fault` belong to the calling thread.
/// The first eight bytes of `scratch` are zero for a thread's first task of a launch, and all of it
/// stays as it is between that thread's tasks.
/// Buffers may have any alignment. Kernels expect round-to-nearest with denormals kept.
using KernelFunction = void (*)(void *const *buffers, const int64_t *dims, int64_t task,
                                void *scratch, Fault *fault);

// A GPU's kernel is launched as `Launch::tasks` groups of `Launch::groupSize` threads, in one
// dimension. It takes `Launch::parameters`, and then by value the bytes that the driver makes of
// each of `CudaLaunch::tensorMaps`.
constexpr int64_t gpuAlignment = 16;

/// Eight bytes that a GPU's kernel is given.
struct Parameter {
  enum Kind : uint8_t {
    /// A global pointer to the one of `Launch::buffers` at `index`, aligned to `gpuAlignment`.
    Buffer,
    /// A global pointer to `Launch::scratchBytes` bytes, which keep their contents from one launch
    /// to the next.
    Scratch,
    /// A global pointer to the call's one `Fault`. A thread that meets a fault sets the low 32 bits
    /// of `site` with an atomic compare-and-swap from 0, and if it wins, the other fields.
    Status,
    /// An i64 that the kernel adds to `site`: the number of fault sites in all earlier launches.
    EarlierSites,
    /// An i64, whose `SizeRef` is `index`.
    Size
  };

  Kind kind;
  uint32_t index = 0;
};

/// One module with all of a model's kernels, for a GPU's driver.
struct GpuImage {
  enum Format : uint8_t { Ptx, SpirV, OpenClC };

  Format format;
  std::string bytes;
};

/// All of a model's kernels for a CPU, linked. It runs from the start of any page, and refers to
/// nothing outside itself.
struct MachineCode {
  std::string bytes;
  /// Where each function starts.
  std::map<std::string, uint64_t> entries;
};

struct Weight {
  std::shared_ptr<const std::byte> data;
  int64_t bytes;
};

struct BufferRef {
  /// `None` passes a null pointer, for a buffer that the kernel does not use.
  enum Kind : uint8_t { None, Input, Output, Weight, Slot };

  bool operator==(const BufferRef &) const = default;

  Kind kind = None;
  uint32_t index = 0;
};

/// A buffer as Hopper's tensor memory accelerator addresses it. That copies boxes, whose innermost
/// axis has 32, 64 or 128 bytes and is swizzled by as many. It rounds f32 to tf32.
struct TensorMap {
  static constexpr size_t maxAxes = 5;
  /// What the driver makes of it.
  static constexpr int64_t encodedBytes = 128;
  /// The axis of a map of pixels that holds a window's taps.
  static constexpr size_t tapAxis = 3;

  struct Axis {
    /// The stride is in elements, and is 1 for the first axis.
    SizeRef extent, stride, box;
  };

  /// The position in `Launch::buffers`.
  uint32_t buffer;
  tw_dtype dtype;
  /// In elements.
  SizeRef offset;
  /// Innermost first.
  std::vector<Axis> axes;
  /// If not zero, there are five axes, and a box is this many pixels in a row at one tap. The
  /// pixels run through the other three outer axes in row-major order.
  uint32_t pixels = 0;
};

/// What only CUDA's launches have.
struct CudaLaunch {
  /// Shared memory beyond what the kernel declares with a size.
  int64_t sharedBytes = 0;
  /// The groups in each cluster. `Launch::tasks` is a multiple of it.
  std::optional<SizeRef> clusterSize;
  /// If not zero, any number of whole clusters can do the work. So there are only as many as run at
  /// once, with this many groups on each multiprocessor.
  int64_t groupsPerUnit = 0;
  /// The kernel itself waits for the launch before it, so it may start while that one runs.
  bool startsEarly = false;
  std::vector<TensorMap> tensorMaps;
};

struct Assignment {
  /// A negative value gives 0.
  SizeRef symbol, value;
};

/// In an executable with stretches each slot has memory of its own, which grows when a launch
/// claims more than it has.
struct Claim {
  uint32_t slot;
  SizeRef bytes;
  /// Otherwise growing loses the slot's contents.
  bool keepsContents = false;
};

struct Launch {
  /// For a message: `node "Add_1"`, or else `kernel "map"`.
  std::string describe() const {
    return nodes.empty() ? "kernel \"" + kernel + '"' : "node \"" + nodes.back() + '"';
  }

  /// Null until the code is loaded, and on a GPU.
  KernelFunction function;
  std::string kernel;
  /// The source nodes that were fused into it.
  std::vector<std::string> nodes;
  std::vector<BufferRef> buffers;
  std::vector<FaultSite> faultSites;
  /// Neighbouring tasks read neighbouring memory, so a thread should run them in ascending runs.
  SizeRef tasks;
  /// For each thread of a CPU, or for all of a GPU.
  SizeRef scratchBytes;
  /// For reports: the arithmetic in products, and the bytes read and written, in all of a call.
  SizeRef flops, bytes;
  /// The function's name in the code or image, and on a GPU the threads in each task.
  std::string entry;
  int64_t groupSize = 0;
  /// One of a kernel's variants, which has tasks only in the calls that choose it.
  bool isVariant = false;
  CudaLaunch cuda;
  /// Absent on a CPU. On a GPU it is absent in a file of version 3, whose kernels take each buffer,
  /// the scratch memory, the status, the earlier sites and each symbol.
  std::optional<std::vector<Parameter>> parameters;
  /// They hold even if the launch has no tasks.
  std::vector<Claim> claims;
  /// For the symbols that are the kernel's own parameters. No size follows from those.
  std::vector<Assignment> arguments;
};

/// Two slots whose memory changes places.
struct Swap {
  uint32_t current, next;
};

/// A run of launches that is repeated. LaunchOrder.h follows it.
struct Loop {
  /// Positions in `Executable::launches`; `end` is left out.
  uint32_t begin, end;
  SizeRef steps;
  /// The symbol that kernels read the step's number from. No other size depends on it.
  SizeRef counter;
  /// After each step. The two slots of each have one size.
  std::vector<Swap> swaps;
};

/// Positions in a list; `end` is left out.
struct Range {
  template <typename T>
  std::span<const T> of(const std::vector<T> &list) const {
    return std::span(list).subspan(begin, end - begin);
  }

  uint32_t begin = 0, end = 0;
};

/// A part of each of these lists of an executable.
struct Span {
  Range sizeOps, guards, launches, loops;
};

/// Sets a symbol to one element of a buffer, clamped to between 0 and `limit`.
struct Read {
  static constexpr int64_t limit = int64_t{1} << 61;

  SizeRef symbol;
  /// An input or a slot.
  BufferRef buffer;
  /// i64, i32 or bool.
  tw_dtype dtype;
  uint32_t element, bufferBytes;
  bool isNegated;
};

/// Sets a symbol to the call's next random key. See Draws.h.
struct Draw {
  SizeRef symbol;
  bool isRepeatable;
};

/// The way from one stretch to another. It hands over the values of a branch or a loop.
struct Jump {
  /// A position in `Executable::stretches`. It is never 0.
  uint32_t target;
  std::vector<Assignment> assignments;
  std::vector<Swap> swaps;
};

/// Launches whose sizes are all known before the first of them: a basic block. A call that enters
/// it reads and draws, evaluates the sizes, checks the guards, launches, and jumps.
struct Stretch {
  std::vector<Read> reads;
  std::vector<Draw> draws;
  Span span;
  /// Present where there is no jump. Only such a stretch writes the outputs.
  std::optional<std::vector<TensorSpec>> outputs;
  /// Of two, the first is taken unless the condition is 0.
  std::vector<Jump> jumps;
  SizeRef condition = 0;
};

/// An output that only adds rows to an input. In a call whose `Executable::room` is positive, it
/// has that many rows unless `length` is more, and its memory must hold the input's rows already.
struct Growth {
  static constexpr uint32_t noLaunch = UINT32_MAX;

  uint32_t input, output, axis;
  SizeRef length;
  /// If the new rows go where data says, which may be among the input's: a launch that comes no
  /// later than the first write, and how many rows each entry of the first axis gets.
  uint32_t gate = noLaunch;
  SizeRef rows = 0;
  /// At that launch it holds an i64 for each entry, its first row. Without it, any row may change.
  BufferRef starts{};
};

/// An output that may be given the memory of an input of its size.
struct Takeover {
  static constexpr uint32_t noLaunch = UINT32_MAX;

  uint32_t input, output;
  /// The input is untouched until this launch. From there on a call is not cancelled, and it can
  /// fail only in a way that writes nothing.
  uint32_t gate;
  /// The launch that copies the input into the output, and then has nothing to do.
  uint32_t copy = noLaunch;
};

struct Executable {
  /// What follows from the inputs' shapes alone: everything, unless there are stretches.
  Span firstSpan() const {
    auto all = [](const auto &list) { return Range{0, static_cast<uint32_t>(list.size())}; };
    return stretches.empty() ? Span{all(sizeOps), all(guards), all(launches), all(loops)}
                             : stretches.front().span;
  }

  /// The inputs' named dimensions, and then those that are set as the call runs.
  std::vector<std::string> symbols;
  std::vector<SizeOp> sizeOps;
  /// With stretches, the last one of a call has the outputs' dimensions, and these have none.
  std::vector<TensorSpec> inputs, outputs;
  std::vector<Guard> guards;
  /// The bytes in each slot of a call's arena, or 0 where launches claim them. Each slot starts on
  /// a cache line.
  std::vector<SizeRef> slots;
  std::vector<Weight> weights;
  std::vector<Launch> launches;
  /// In order. No two share a launch.
  std::vector<Loop> loops;
  /// Empty if every size is known before the first launch. A call starts with the first.
  std::vector<Stretch> stretches;
  std::vector<Growth> growths;
  /// A symbol, if there are growths. It is 0 unless a state holds all of them.
  SizeRef room = 0;
  std::vector<Takeover> takeovers;
  std::optional<MachineCode> code;
  /// Takes the place of `code` on a GPU.
  std::optional<GpuImage> image;
  /// What the code needs: "x86-64-v3", "aarch64", "sm_80". Empty for OpenCL.
  std::string arch;
};

} // namespace tw::rt
