// Each struct is taken apart by a structured binding, so that a field which is added to it cannot
// be left out of the file unnoticed. Parts are built in statements of their own, since the order in
// which arguments are evaluated is up to the C++ compiler.

#include "codegen/executable/Writer.h"

#include "ir/support/WriteFile.h"
#include "runtime/file/Index_generated.h"

#include <map>

namespace tw {
namespace {

namespace index = rt::index;
using flatbuffers::Offset;

static_assert(static_cast<int>(index::Language::Ptx) == rt::GpuImage::Ptx &&
              static_cast<int>(index::Language::SpirV) == rt::GpuImage::SpirV &&
              static_cast<int>(index::Language::OpenClC) == rt::GpuImage::OpenClC);

uint64_t checksumOf(StringRef bytes) { return rt::checksumOf(std::as_bytes(std::span(bytes))); }

/// The sections that follow the index.
struct Data {
  index::Section append(StringRef bytes, uint64_t checksum) {
    padTo(bytes.size() < rt::filePageBytes ? rt::sectionAlignment : rt::filePageBytes);
    parts.push_back(bytes);
    return {std::exchange(size, size + bytes.size()), bytes.size(), checksum};
  }

  void padTo(uint64_t alignment) {
    static constexpr std::array<char, rt::filePageBytes> zeros{};
    parts.emplace_back(zeros.data(), llvm::alignTo(size, alignment) - size);
    size += parts.back().size();
  }

  SmallVector<StringRef> parts;
  uint64_t size = 0;
};

class Encoder {
  template <typename Parts, typename T = Parts::value_type>
  auto encodeEach(const Parts &parts) {
    std::vector<decltype(encode(*parts.begin()))> stored;
    stored.reserve(parts.size());
    for (const T &part : parts)
      stored.push_back(encode(part));
    // The schema has these as structs, which a vector holds in place.
    if constexpr (llvm::is_one_of<T, rt::SizeOp, rt::BufferRef, rt::Parameter, rt::Swap, rt::Claim,
                                  rt::Read, rt::Draw, rt::Assignment, rt::Growth, rt::Takeover,
                                  rt::TensorMap::Axis>::value)
      return builder.CreateVectorOfStructs(stored);
    else
      return builder.CreateVector(stored);
  }

public:
  explicit Encoder(Data &data) : data(data) {}

  /// The index, which the encoder owns.
  StringRef encodeModel(const rt::Package &package) {
    const auto &[device, inputs, outputs, executables] = package;
    auto storedExecutables = encodeEach(executables);
    auto storedWeights = builder.CreateVectorOfStructs(weights);
    auto storedInputs = encodeEach(inputs);
    auto storedOutputs = encodeEach(outputs);
    auto storedDevice = encode(device);
    auto producer = encode(std::string("Tenweld ") + tw_version());
    builder.Finish(index::CreateModel(builder, producer, storedDevice, storedInputs, storedOutputs,
                                      storedWeights, storedExecutables));
    return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
  }

private:
  Offset<flatbuffers::String> encode(const std::string &text) {
    return builder.CreateSharedString(text);
  }

  Offset<index::Dim> encode(const rt::TensorInfo::Dim &dim) {
    const auto &[size, name] = dim;
    return index::CreateDim(builder, size, encode(name));
  }

  Offset<index::Port> encode(const rt::TensorInfo &port) {
    const auto &[name, dtype, dims] = port;
    auto storedDims = encodeEach(dims.value_or(std::vector<rt::TensorInfo::Dim>()));
    return index::CreatePort(builder, encode(name), dtype, storedDims);
  }

  static index::SizeOp encode(const rt::SizeOp &op) {
    const auto &[kind, lhs, rhs, constant] = op;
    return {kind, lhs, rhs, constant};
  }

  Offset<index::Shape> encode(const rt::TensorSpec &spec) {
    const auto &[portsName, portsType, dims] = spec;
    return index::CreateShape(builder, builder.CreateVector(dims));
  }

  Offset<index::Guard> encode(const rt::Guard &guard) {
    const auto &[lhs, rhs, isEquality, condition, node, isFinal] = guard;
    auto storedCondition = encode(condition);
    return index::CreateGuard(builder, lhs, rhs, isEquality, storedCondition, encode(node),
                              isFinal);
  }

  static index::BufferRef encode(const rt::BufferRef &buffer) {
    const auto &[kind, position] = buffer;
    return {kind, position};
  }

  Offset<index::FaultSite> encode(const rt::FaultSite &site) {
    const auto &[node, cause] = site;
    return index::CreateFaultSite(builder, encode(node), encode(cause));
  }

  /// Its position among the file's weights.
  uint32_t encode(const rt::Weight &weight) {
    const auto &[start, size] = weight;
    StringRef bytes(reinterpret_cast<const char *>(start.get()), size);
    uint64_t checksum = checksumOf(bytes);
    auto [entry, isNew] = weightPositions.try_emplace({checksum, bytes}, weights.size());
    if (isNew)
      weights.push_back(data.append(bytes, checksum));
    return entry->second;
  }

  static index::Axis encode(const rt::TensorMap::Axis &axis) {
    const auto &[extent, stride, box] = axis;
    return {extent, stride, box};
  }

  Offset<index::TensorMap> encode(const rt::TensorMap &map) {
    const auto &[buffer, dtype, offset, axes, pixels] = map;
    return index::CreateTensorMap(builder, buffer, dtype, offset, encodeEach(axes), pixels);
  }

  Offset<index::CudaLaunch> encode(const rt::CudaLaunch &cuda) {
    const auto &[sharedBytes, clusterSize, groupsPerUnit, startsEarly, tensorMaps] = cuda;
    return index::CreateCudaLaunch(builder, sharedBytes, clusterSize, groupsPerUnit, startsEarly,
                                   encodeEach(tensorMaps));
  }

  static index::Parameter encode(const rt::Parameter &parameter) {
    const auto &[kind, position] = parameter;
    return {kind, position};
  }

  static index::Claim encode(const rt::Claim &claim) {
    const auto &[slot, bytes, keepsContents] = claim;
    return {slot, bytes, keepsContents};
  }

  Offset<index::Launch> encode(const rt::Launch &launch) {
    const auto &[function, kernel, nodes, buffers, faultSites, tasks, scratchBytes, flops, bytes,
                 entry, groupSize, isVariant, cuda, parameters, claims, arguments] = launch;
    auto storedArguments = arguments.empty() ? 0 : encodeEach(arguments);
    auto storedClaims = claims.empty() ? 0 : encodeEach(claims);
    auto storedParameters = parameters ? encodeEach(*parameters) : 0;
    auto storedCuda = encode(cuda);
    auto storedKernel = encode(kernel);
    auto storedNodes = encodeEach(nodes);
    auto storedBuffers = encodeEach(buffers);
    auto storedSites = encodeEach(faultSites);
    return index::CreateLaunch(
        builder, storedKernel, storedNodes, storedBuffers, storedSites, tasks, scratchBytes, flops,
        bytes, encode(entry), machineCode ? machineCode->entries.at(entry) : 0, groupSize,
        isVariant, storedCuda, storedParameters, storedClaims, storedArguments);
  }

  static index::Swap encode(const rt::Swap &swap) {
    const auto &[current, next] = swap;
    return {current, next};
  }

  Offset<index::Loop> encode(const rt::Loop &loop) {
    const auto &[begin, end, steps, counter, swaps] = loop;
    return index::CreateLoop(builder, begin, end, steps, counter, encodeEach(swaps));
  }

  static index::Growth encode(rt::Growth growth) {
    auto [input, output, axis, length, gate, rows, starts] = growth;
    return {input, output, axis, length, gate, rows, encode(starts)};
  }

  static index::Takeover encode(rt::Takeover takeover) {
    auto [input, output, gate, copy] = takeover;
    return {input, output, gate, copy};
  }

  static index::Span encode(const rt::Span &span) {
    const auto &[sizeOps, guards, launches, loops] = span;
    auto range = [](rt::Range positions) { return index::Range(positions.begin, positions.end); };
    return {range(sizeOps), range(guards), range(launches), range(loops)};
  }

  static index::Read encode(const rt::Read &read) {
    const auto &[symbol, buffer, dtype, element, bufferBytes, isNegated] = read;
    return {symbol, encode(buffer), dtype, element, bufferBytes, isNegated};
  }

  static index::Draw encode(const rt::Draw &draw) {
    const auto &[symbol, isRepeatable] = draw;
    return {symbol, isRepeatable};
  }

  static index::Assignment encode(const rt::Assignment &assignment) {
    const auto &[symbol, value] = assignment;
    return {symbol, value};
  }

  Offset<index::Jump> encode(const rt::Jump &jump) {
    const auto &[target, assignments, swaps] = jump;
    auto storedAssignments = encodeEach(assignments);
    return index::CreateJump(builder, target, storedAssignments, encodeEach(swaps));
  }

  Offset<index::Stretch> encode(const rt::Stretch &stretch) {
    const auto &[reads, draws, span, outputs, jumps, condition] = stretch;
    auto storedReads = encodeEach(reads);
    auto storedDraws = encodeEach(draws);
    index::Span storedSpan = encode(span);
    auto storedOutputs = outputs ? encodeEach(*outputs) : 0;
    return index::CreateStretch(builder, storedReads, storedDraws, &storedSpan, storedOutputs,
                                encodeEach(jumps), condition);
  }

  Offset<index::Function> encode(const std::pair<const std::string, uint64_t> &function) {
    return index::CreateFunction(builder, encode(function.first), function.second);
  }

  Offset<index::Executable> encode(const rt::Executable &executable) {
    const auto &[symbols, sizeOps, inputs, outputs, guards, slots, ownWeights, launches, loops,
                 stretches, growths, room, takeovers, code, image, arch] = executable;
    machineCode = code ? &*code : nullptr;
    auto language = index::Language::MachineCode;
    StringRef codeBytes = code ? StringRef(code->bytes) : "";
    if (image) {
      language = static_cast<index::Language>(image->format);
      codeBytes = image->bytes;
    }
    index::Section codeSection = data.append(codeBytes, checksumOf(codeBytes));

    auto storedSymbols = encodeEach(symbols);
    auto storedSizeOps = encodeEach(sizeOps);
    auto storedInputs = encodeEach(inputs);
    auto storedOutputs = encodeEach(outputs);
    auto storedGuards = encodeEach(guards);
    auto storedSlots = builder.CreateVector(slots);
    auto storedWeights = encodeEach(ownWeights);
    auto storedLaunches = encodeEach(launches);
    auto storedLoops = encodeEach(loops);
    auto storedStretches = stretches.empty() ? 0 : encodeEach(stretches);
    auto storedGrowths = growths.empty() ? 0 : encodeEach(growths);
    auto storedTakeovers = takeovers.empty() ? 0 : encodeEach(takeovers);
    auto storedFunctions = code ? encodeEach(code->entries) : 0;
    return index::CreateExecutable(
        builder, language, encode(arch), &codeSection, storedSymbols, storedSizeOps, storedInputs,
        storedOutputs, storedGuards, storedSlots, storedWeights, storedLaunches, storedLoops,
        storedFunctions, storedStretches, storedGrowths, room, storedTakeovers);
  }

  Data &data;
  flatbuffers::FlatBufferBuilder builder;
  std::vector<index::Section> weights;
  /// The checksum comes first, so that only equal weights are compared byte by byte.
  std::map<std::pair<uint64_t, StringRef>, uint32_t> weightPositions;
  /// Of the executable that is being encoded.
  const rt::MachineCode *machineCode = nullptr;
};

} // namespace

PackageBytes::PackageBytes(const rt::Package &package) {
  Data data;
  Encoder encoder(data);
  StringRef index = encoder.encodeModel(package);
  data.padTo(rt::sectionAlignment);

  rt::FileHeader header{.indexBytes = index.size(), .indexChecksum = checksumOf(index)};
  header.fileBytes = header.dataOffset() + data.size;
  header.headerChecksum = header.computeChecksum();
  head.assign(reinterpret_cast<const char *>(&header), sizeof(header));
  head += index;
  head.resize(header.dataOffset());
  pieces.push_back(head);
  pieces.append(data.parts);
}

Error savePackage(const rt::Package &package, StringRef path) {
  return writeFile(path, PackageBytes(package).parts(), Durability::Machine);
}

} // namespace tw
