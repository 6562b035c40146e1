#include "runtime/file/Validate.h"

#include "runtime/gpu/Devices.h"

#include <algorithm>
#include <utility>

namespace tw::rt {
namespace {

class Validator {
public:
  Validator(const Package &package, const Executable &executable)
      : package(package), executable(executable) {}

  const char *findFlaw() const {
    if (!sizesUseEarlierOnes())
      return "a size follows from one that is not there";
    if (!checkAll(executable.inputs) || !checkAll(executable.outputs) || !inputsFitPorts())
      return "an input or an output has an impossible type";
    if (!checkAll(executable.guards) || !checkAll(executable.slots))
      return "a guard or a slot refers to a size that is not there";
    if (!checkAll(executable.launches))
      return "a launch refers to something that is not there";
    if (!checkAll(executable.loops) || !loopsAreInOrder())
      return "a loop refers to something that is not there";
    if (!checkAll(executable.stretches))
      return "a stretch refers to something that is not there";
    if (!checkAll(executable.growths) || !checkAll(executable.takeovers))
      return "an output continues an input that is not there";
    return nullptr;
  }

private:
  /// `owner` is the launch that the parts belong to, if their check needs it.
  bool checkAll(const auto &parts, const auto &...owner) const {
    return std::ranges::all_of(parts, [&](const auto &part) { return check(part, owner...); });
  }

  bool loopsAreInOrder() const {
    auto overlap = [](const Loop &first, const Loop &next) { return first.end > next.begin; };
    return std::ranges::adjacent_find(executable.loops, overlap) == executable.loops.end();
  }

  bool sizesUseEarlierOnes() const {
    size_t known = executable.symbols.size();
    return std::ranges::all_of(executable.sizeOps, [&](const SizeOp &op) {
      size_t earlier = known++;
      return op.kind == SizeOp::Constant ||
             (op.kind <= SizeOp::Max && op.lhs < earlier && op.rhs < earlier);
    });
  }

  /// A call's shapes are checked against the ports, and the kernels rely on that check.
  bool inputsFitPorts() const {
    auto isSame = [&](const TensorInfo::Dim &dim, SizeRef size) {
      if (size < executable.symbols.size())
        return dim.size == -1 && dim.name == executable.symbols[size];
      const SizeOp &op = executable.sizeOps[size - executable.symbols.size()];
      return op.kind == SizeOp::Constant && op.constant >= 0 && op.constant == dim.size;
    };
    return std::ranges::equal(
        package.inputs, executable.inputs, [&](const TensorInfo &port, const TensorSpec &spec) {
          return port.dims && std::ranges::equal(*port.dims, spec.dims, isSame);
        });
  }

  bool check(SizeRef size) const {
    return size < executable.symbols.size() + executable.sizeOps.size();
  }

  bool check(const TensorSpec &spec) const {
    return tw_dtype_size(spec.dtype) > 0 && checkAll(spec.dims);
  }

  bool check(const Guard &guard) const { return check(guard.lhs) && check(guard.rhs); }

  bool check(BufferRef buffer) const {
    switch (buffer.kind) {
    case BufferRef::None:
      return true;
    case BufferRef::Input:
      return buffer.index < executable.inputs.size();
    case BufferRef::Output:
      return buffer.index < executable.outputs.size();
    case BufferRef::Weight:
      return buffer.index < executable.weights.size();
    case BufferRef::Slot:
      return buffer.index < executable.slots.size();
    }
    return false;
  }

  bool check(const TensorMap &map, const Launch &launch) const {
    bool hasRank = map.pixels > 0 ? map.axes.size() == TensorMap::maxAxes
                                  : !map.axes.empty() && map.axes.size() <= TensorMap::maxAxes;
    return hasRank && map.buffer < launch.buffers.size() && tw_dtype_size(map.dtype) > 0 &&
           check(map.offset) && std::ranges::all_of(map.axes, [this](TensorMap::Axis axis) {
             return check(axis.extent) && check(axis.stride) && check(axis.box);
           });
  }

  bool check(const CudaLaunch &cuda, const Launch &launch) const {
    return (!cuda.clusterSize || check(*cuda.clusterSize)) &&
           std::in_range<uint16_t>(cuda.groupsPerUnit) && checkAll(cuda.tensorMaps, launch);
  }

  bool check(Parameter parameter, const Launch &launch) const {
    if (parameter.kind == Parameter::Buffer)
      return parameter.index < launch.buffers.size();
    return parameter.kind == Parameter::Size ? check(parameter.index)
                                             : parameter.kind < Parameter::Size;
  }

  bool check(const Launch &launch) const {
    if (launch.parameters && !checkAll(*launch.parameters, launch))
      return false;
    const std::optional<MachineCode> &code = executable.code;
    bool canStart =
        code ? code->entries.at(launch.entry) < code->bytes.size() : launch.groupSize > 0;
    return canStart && check(launch.tasks) && check(launch.scratchBytes) && check(launch.flops) &&
           check(launch.bytes) && check(launch.cuda, launch) && checkAll(launch.buffers) &&
           checkAll(launch.claims) && checkAll(launch.arguments);
  }

  bool check(Growth growth) const {
    return growth.input < executable.inputs.size() && growth.output < executable.outputs.size() &&
           growth.axis < executable.inputs[growth.input].dims.size() && check(growth.length) &&
           check(growth.rows) && check(growth.starts) &&
           (growth.starts.kind == BufferRef::None || growth.starts.kind == BufferRef::Slot) &&
           isSymbol(executable.room);
  }

  bool check(Takeover takeover) const {
    return takeover.input < executable.inputs.size() && takeover.output < executable.outputs.size();
  }

  bool check(Claim claim) const {
    return claim.slot < executable.slots.size() && check(claim.bytes);
  }

  bool check(Swap swap) const {
    return std::max(swap.current, swap.next) < executable.slots.size();
  }

  bool check(const Loop &loop) const {
    return loop.begin <= loop.end && loop.end <= executable.launches.size() && check(loop.steps) &&
           isSymbol(loop.counter) && checkAll(loop.swaps);
  }

  bool isSymbol(SizeRef size) const { return size < executable.symbols.size(); }

  bool check(const Read &read) const {
    bool isInteger = read.dtype == TW_I64 || read.dtype == TW_I32 || read.dtype == TW_BOOL;
    bool isReadable = read.buffer.kind == BufferRef::Input || read.buffer.kind == BufferRef::Slot;
    return isSymbol(read.symbol) && isInteger && isReadable && check(read.buffer) &&
           read.element < read.bufferBytes / tw_dtype_size(read.dtype);
  }

  bool check(Draw draw) const { return isSymbol(draw.symbol); }

  bool check(Assignment assignment) const {
    return isSymbol(assignment.symbol) && check(assignment.value);
  }

  bool check(const Jump &jump) const {
    return jump.target > 0 && jump.target < executable.stretches.size() &&
           checkAll(jump.assignments) && checkAll(jump.swaps);
  }

  bool check(const Span &span) const {
    auto fits = [](Range range, const auto &list) {
      return range.begin <= range.end && range.end <= list.size();
    };
    return fits(span.sizeOps, executable.sizeOps) && fits(span.guards, executable.guards) &&
           fits(span.launches, executable.launches) && fits(span.loops, executable.loops);
  }

  bool check(const Stretch &stretch) const {
    bool ends = stretch.outputs ? stretch.jumps.empty() && checkAll(*stretch.outputs)
                                : !stretch.jumps.empty() && check(stretch.condition);
    return ends && check(stretch.span) && checkAll(stretch.reads) && checkAll(stretch.draws) &&
           checkAll(stretch.jumps);
  }

  const Package &package;
  const Executable &executable;
};

} // namespace

const char *findFlaw(const Package &package) {
  if (DeviceName::parse(package.device).failure)
    return "it names no known device";
  if (package.executables.empty())
    return "it lists no executable";
  for (const Executable &executable : package.executables)
    if (const char *flaw = Validator(package, executable).findFlaw())
      return flaw;
  return nullptr;
}

} // namespace tw::rt
