#include "runtime/file/Reader.h"

#include "runtime/file/Index_generated.h"
#include "runtime/file/Validate.h"

#include <algorithm>
#include <cstring>

namespace tw::rt {
namespace {

/// A list that an older version lacks is empty.
template <typename T, typename Convert>
auto decodeEach(const flatbuffers::Vector<T> *stored, const Convert &convert) {
  std::vector<std::decay_t<decltype(convert(stored->Get(0)))>> result;
  if (!stored)
    return result;
  result.reserve(stored->size());
  for (auto element : *stored)
    result.push_back(convert(element));
  return result;
}

/// FlatBuffers' verifier checks the alignment of a vector's length, but not that of its structs.
template <typename T>
bool isAligned(const flatbuffers::Vector<const T *> *structs) {
  return structs->size() == 0 || reinterpret_cast<uintptr_t>(structs->Data()) % alignof(T) == 0;
}

/// The other structs need no more alignment than a length does.
bool isAligned(const index::Model &model) {
  bool result = isAligned(model.weights());
  for (const index::Executable *executable : *model.executables())
    result = result && isAligned(executable->size_ops());
  return result;
}

std::string decodeText(const flatbuffers::String *text) { return text->str(); }

TensorInfo decodePort(const index::Port *port) {
  return {port->name()->str(), port->dtype(), decodeEach(port->dims(), [](const index::Dim *dim) {
            return TensorInfo::Dim{dim->size(), dim->name()->str()};
          })};
}

SizeOp decodeSizeOp(const index::SizeOp *op) {
  return {static_cast<SizeOp::Kind>(op->kind()), op->lhs(), op->rhs(), op->constant()};
}

Guard decodeGuard(const index::Guard *guard) {
  return {guard->lhs(),         guard->rhs(),     guard->is_equality(), guard->condition()->str(),
          guard->node()->str(), guard->is_final()};
}

BufferRef decodeBuffer(const index::BufferRef *buffer) {
  return {static_cast<BufferRef::Kind>(buffer->kind()), buffer->index()};
}

FaultSite decodeFaultSite(const index::FaultSite *site) {
  return {site->node()->str(), site->cause()->str()};
}

TensorMap decodeTensorMap(const index::TensorMap *map) {
  auto decodeAxis = [](const index::Axis *axis) {
    return TensorMap::Axis{axis->extent(), axis->stride(), axis->box()};
  };
  return {map->buffer(), map->dtype(), map->offset(), decodeEach(map->axes(), decodeAxis),
          map->pixels()};
}

CudaLaunch decodeCudaLaunch(const index::CudaLaunch *cuda) {
  return {cuda->shared_bytes(), cuda->cluster_size(), cuda->groups_per_unit(), cuda->starts_early(),
          decodeEach(cuda->tensor_maps(), decodeTensorMap)};
}

std::optional<std::vector<Parameter>> decodeParameters(const index::Launch *launch) {
  if (!launch->parameters())
    return std::nullopt;
  return decodeEach(launch->parameters(), [](const index::Parameter *parameter) {
    return Parameter{static_cast<Parameter::Kind>(parameter->kind()), parameter->index()};
  });
}

Assignment decodeAssignment(const index::Assignment *assignment) {
  return {assignment->symbol(), assignment->value()};
}

Claim decodeClaim(const index::Claim *claim) {
  return {claim->slot(), claim->bytes(), claim->keeps_contents()};
}

Launch decodeLaunch(const index::Launch *launch) {
  return {.kernel = launch->kernel()->str(),
          .nodes = decodeEach(launch->nodes(), decodeText),
          .buffers = decodeEach(launch->buffers(), decodeBuffer),
          .faultSites = decodeEach(launch->fault_sites(), decodeFaultSite),
          .tasks = launch->tasks(),
          .scratchBytes = launch->scratch_bytes(),
          .flops = launch->flops(),
          .bytes = launch->bytes(),
          .entry = launch->entry()->str(),
          .groupSize = launch->group_size(),
          .isVariant = launch->is_variant(),
          .cuda = decodeCudaLaunch(launch->cuda()),
          .parameters = decodeParameters(launch),
          .claims = decodeEach(launch->claims(), decodeClaim),
          .arguments = decodeEach(launch->arguments(), decodeAssignment)};
}

Swap decodeSwap(const index::Swap *swap) { return {swap->current(), swap->next()}; }

Loop decodeLoop(const index::Loop *loop) {
  return {loop->begin(), loop->end(), loop->steps(), loop->counter(),
          decodeEach(loop->swaps(), decodeSwap)};
}

Growth decodeGrowth(const index::Growth *growth) {
  return {growth->input(),
          growth->output(),
          growth->axis(),
          growth->length(),
          growth->gate(),
          growth->rows(),
          decodeBuffer(&growth->starts())};
}

Takeover decodeTakeover(const index::Takeover *takeover) {
  return {takeover->input(), takeover->output(), takeover->gate(), takeover->copy()};
}

Span decodeSpan(const index::Span &span) {
  auto decode = [](const index::Range &range) { return Range{range.begin(), range.end()}; };
  return {decode(span.size_ops()), decode(span.guards()), decode(span.launches()),
          decode(span.loops())};
}

Read decodeRead(const index::Read *read) {
  return {read->symbol(),  decodeBuffer(&read->buffer()), read->dtype(),
          read->element(), read->buffer_bytes(),          read->is_negated()};
}

Draw decodeDraw(const index::Draw *draw) { return {draw->symbol(), draw->is_repeatable()}; }

Jump decodeJump(const index::Jump *jump) {
  return {jump->target(), decodeEach(jump->assignments(), decodeAssignment),
          decodeEach(jump->swaps(), decodeSwap)};
}

/// `shapes` has one for each port.
std::vector<TensorSpec>
decodeSpecs(std::span<const TensorInfo> ports,
            const flatbuffers::Vector<flatbuffers::Offset<index::Shape>> &shapes) {
  std::vector<TensorSpec> specs;
  for (const index::Shape *shape : shapes) {
    const TensorInfo &port = ports[specs.size()];
    specs.push_back({port.name, port.dtype, decodeEach(shape->dims(), std::identity())});
  }
  return specs;
}

/// A wrong number of outputs gives none, which the validator finds.
Stretch decodeStretch(const index::Stretch &stored, std::span<const TensorInfo> outputs) {
  Stretch stretch{.reads = decodeEach(stored.reads(), decodeRead),
                  .draws = decodeEach(stored.draws(), decodeDraw),
                  .span = decodeSpan(*stored.span()),
                  .jumps = decodeEach(stored.jumps(), decodeJump),
                  .condition = stored.condition()};
  if (stored.outputs() && stored.outputs()->size() == outputs.size())
    stretch.outputs = decodeSpecs(outputs, *stored.outputs());
  return stretch;
}

class Reader {
public:
  Reader(const Mapping &file, std::string_view name, Package &package)
      : file(file), name(name), package(package) {}

  Failure readHeader();
  Failure readIndex(Verify verify);

private:
  Failure readWeights(const index::Model &model, Verify verify);
  Failure readCode(const index::Executable &stored, Executable &executable) const;
  Failure readExecutable(const index::Executable &stored, Executable &executable) const;
  /// The section's bytes, or nothing if it is misaligned or lies outside the file's data.
  std::optional<std::span<const std::byte>> find(const index::Section &section) const;

  Failure damaged(std::string_view part, std::string_view how) const {
    return fail(TW_ERROR_MODEL, "{}: {} is damaged: {}; copy or compile the file again", name, part,
                how);
  }
  Failure wrongChecksum(std::string_view part) const {
    return damaged(part, "its checksum does not match");
  }

  const Mapping &file;
  std::string_view name;
  Package &package;
  FileHeader header;
  std::vector<Weight> weights;
};

Failure Reader::readHeader() {
  if (file.size == 0)
    return fail(TW_ERROR_MODEL, "{}: it is empty", name);
  std::string_view text(reinterpret_cast<const char *>(file.start.get()), file.size);
  if (text.starts_with("version https://git-lfs"))
    return fail(TW_ERROR_MODEL, "{}: it is a Git LFS pointer; fetch it with `git lfs pull`", name);
  std::memcpy(&header, file.start.get(), std::min(file.size, sizeof(header)));
  if (header.magic != FileHeader::twmMagic)
    return fail(TW_ERROR_MODEL,
                "{}: it is not a .twm file; make one with `tenweld compile MODEL -o model.twm`",
                name);
  if (file.size < sizeof(header))
    return fail(TW_ERROR_MODEL, "{}: it is truncated: it ends within its header", name);
  // The rest of another version's header may mean something else.
  if (header.version < FileHeader::oldestVersion || header.version > FileHeader::currentVersion) {
    bool isNewer = header.version > FileHeader::currentVersion;
    return fail(TW_ERROR_MODEL, "{}: its format version is {}, {} than the {} of Tenweld {}; {}",
                name, header.version, isNewer ? "newer" : "older",
                isNewer ? FileHeader::currentVersion : FileHeader::oldestVersion, tw_version(),
                isNewer ? "upgrade the runtime" : "compile the model again");
  }
  if (header.headerChecksum != header.computeChecksum())
    return wrongChecksum("the header");
  if (file.size < header.fileBytes)
    return fail(TW_ERROR_MODEL, "{}: it is truncated: it has {} of its {} bytes", name, file.size,
                header.fileBytes);
  if (file.size > header.fileBytes)
    return fail(TW_ERROR_MODEL, "{}: it has {} bytes, but the model ends after {}", name, file.size,
                header.fileBytes);
  if (header.indexBytes >= FLATBUFFERS_MAX_BUFFER_SIZE || header.dataOffset() > file.size)
    return damaged("the header", "the index does not fit the file");
  return nullptr;
}

std::optional<std::span<const std::byte>> Reader::find(const index::Section &section) const {
  std::span<const std::byte> data = file.bytes().subspan(header.dataOffset());
  if (section.offset() % sectionAlignment != 0 || section.offset() > data.size() ||
      section.bytes() > data.size() - section.offset())
    return std::nullopt;
  return data.subspan(section.offset(), section.bytes());
}

Failure Reader::readWeights(const index::Model &model, Verify verify) {
  for (const index::Section *section : *model.weights()) {
    std::optional<std::span<const std::byte>> bytes = find(*section);
    if (!bytes)
      return damaged("the index", "a weight is out of place");
    if (verify == Verify::WeightsToo && checksumOf(*bytes) != section->checksum())
      return wrongChecksum(fmt::format("the weight at byte {}", bytes->data() - file.start.get()));
    weights.push_back({{file.start, bytes->data()}, std::ssize(*bytes)});
  }
  return nullptr;
}

Failure Reader::readCode(const index::Executable &stored, Executable &executable) const {
  std::optional<std::span<const std::byte>> bytes = find(*stored.code());
  if (!bytes)
    return damaged("the index", "the code is out of place");
  if (stored.language() > index::Language::MAX)
    return damaged("the index", "the code is of no known kind");
  std::string code(reinterpret_cast<const char *>(bytes->data()), bytes->size());
  if (checksumOf(std::as_bytes(std::span(code))) != stored.code()->checksum())
    return wrongChecksum("the code");

  if (stored.language() != index::Language::MachineCode) {
    executable.image = {static_cast<GpuImage::Format>(stored.language()), std::move(code)};
    return nullptr;
  }
  executable.code = {std::move(code)};
  if (stored.functions())
    for (const index::Function *function : *stored.functions())
      executable.code->entries[function->name()->str()] = function->offset();
  for (const index::Launch *launch : *stored.launches())
    executable.code->entries[launch->entry()->str()] = launch->entry_offset();
  return nullptr;
}

Failure Reader::readExecutable(const index::Executable &stored, Executable &executable) const {
  if (stored.inputs()->size() != package.inputs.size() ||
      stored.outputs()->size() != package.outputs.size())
    return damaged("the index", "an executable has other inputs or outputs than the model");
  for (uint32_t position : *stored.weights()) {
    if (position >= weights.size())
      return damaged("the index", "an executable refers to a weight that is not there");
    executable.weights.push_back(weights[position]);
  }
  executable.arch = stored.arch()->str();
  executable.symbols = decodeEach(stored.symbols(), decodeText);
  executable.sizeOps = decodeEach(stored.size_ops(), decodeSizeOp);
  executable.inputs = decodeSpecs(package.inputs, *stored.inputs());
  executable.outputs = decodeSpecs(package.outputs, *stored.outputs());
  executable.guards = decodeEach(stored.guards(), decodeGuard);
  executable.slots = decodeEach(stored.slots(), std::identity());
  executable.launches = decodeEach(stored.launches(), decodeLaunch);
  executable.loops = decodeEach(stored.loops(), decodeLoop);
  executable.stretches = decodeEach(stored.stretches(), [&](const index::Stretch *stretch) {
    return decodeStretch(*stretch, package.outputs);
  });
  executable.growths = decodeEach(stored.growths(), decodeGrowth);
  executable.room = stored.room();
  executable.takeovers = decodeEach(stored.takeovers(), decodeTakeover);
  return readCode(stored, executable);
}

Failure Reader::readIndex(Verify verify) {
  // The index and the code are checked in copies, because a mapped file can change afterwards.
  std::span<const std::byte> inFile = file.bytes().subspan(sizeof(header), header.indexBytes);
  std::vector<std::byte> bytes(inFile.begin(), inFile.end());
  if (checksumOf(bytes) != header.indexChecksum)
    return wrongChecksum("the index");
  // Each table takes several bytes, so this refuses no index that the writer makes.
  flatbuffers::Verifier::Options limits{.max_tables = static_cast<uint32_t>(bytes.size())};
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(),
                                 limits);
  if (!index::VerifyModelBuffer(verifier) || !isAligned(*index::GetModel(bytes.data())))
    return damaged("the index", "it is malformed");

  const index::Model &model = *index::GetModel(bytes.data());
  package = {model.device()->str(), decodeEach(model.inputs(), decodePort),
             decodeEach(model.outputs(), decodePort)};
  TW_RT_TRY(readWeights(model, verify));
  for (const index::Executable *stored : *model.executables())
    TW_RT_TRY(readExecutable(*stored, package.executables.emplace_back()));
  const char *flaw = findFlaw(package);
  return flaw ? damaged("the index", flaw) : nullptr;
}

} // namespace

FailureOr<Package> readPackage(const Mapping &file, std::string_view name, Verify verify) {
  Package package;
  Reader reader(file, name, package);
  TW_RT_TRY(reader.readHeader());
  TW_RT_TRY(reader.readIndex(verify));
  return package;
}

} // namespace tw::rt
