#include "runtime/core/State.h"

#include "runtime/support/Arguments.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

namespace tw::rt {
namespace {

std::optional<size_t> positionOf(std::span<const tw_tensor_info> ports, std::string_view name) {
  auto found = std::ranges::find(ports, name, &tw_tensor_info::name);
  return found == ports.end() ? std::nullopt : std::optional<size_t>(found - ports.begin());
}

int64_t product(std::span<const int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// With twice the rows each time, a row is copied once on average.
int64_t roomFor(int64_t length) {
  constexpr int64_t fewestRows = 16;
  return std::max(length, length < INT64_MAX / 2 ? 2 * length + fewestRows : 0);
}

} // namespace

Rows State::Entry::layout(int64_t rows) const {
  auto size = static_cast<int64_t>(tw_dtype_size(dtype));
  if (rows == 0 || !axis)
    return {1, size * product(shape), size * product(shape)};
  int64_t row = size * product(std::span(shape).subspan(*axis + 1));
  return {product(std::span(shape).first(*axis)), shape[*axis] * row, rows * row};
}

State::State(Model &model)
    : model(model), ofInput(model.signature.inputs().size()),
      ofOutput(model.signature.outputs().size()), inputs(ofInput.size()) {}

FailureOr<State::Owned> State::create(Model &model, std::span<const tw_state_pair> pairs) {
  auto state = std::make_unique<State>(model);
  for (const tw_state_pair &pair : pairs)
    TW_RT_TRY(state->add(pair));
  return state;
}

Failure State::add(const tw_state_pair &pair) {
  TW_RT_TRY(checkNotNull(pair.input, "name of a state's input"));
  const Signature &signature = model.signature;
  std::optional<size_t> input = positionOf(signature.inputs(), pair.input);
  if (!input)
    return fail(TW_ERROR_USAGE, "the model has no input \"{}\", or it is an optional one",
                pair.input);
  std::optional<size_t> output =
      pair.output ? positionOf(signature.outputs(), pair.output) : std::nullopt;
  if (pair.output && !output)
    return fail(TW_ERROR_USAGE, "the model has no output \"{}\"", pair.output);
  if (ofInput[*input] || (output && ofOutput[*output]))
    return fail(TW_ERROR_USAGE, "\"{}\" is in the state twice",
                ofInput[*input] ? pair.input : pair.output);
  const tw_tensor_info &port = signature.inputs()[*input];
  if (output) {
    const tw_tensor_info &source = signature.outputs()[*output];
    if ((source.dtype != 0 && source.dtype != port.dtype) ||
        (std::min(source.rank, port.rank) >= 0 && source.rank != port.rank))
      return fail(TW_ERROR_USAGE, "output \"{}\" is {}, and cannot feed input \"{}\", which is {}",
                  source.name, signature.all()[ofInput.size() + *output].typeText(), port.name,
                  signature.all()[*input].typeText());
    ofOutput[*output] = entries.size();
  }
  ofInput[*input] = entries.size();
  entries.push_back({*input, output, port.dtype});
  return nullptr;
}

FailureOr<size_t> State::find(const char *name) const {
  TW_RT_TRY(checkNotNull(name, "tensor's name"));
  std::optional<size_t> input = positionOf(model.signature.inputs(), name);
  if (std::optional<size_t> entry = input ? ofInput[*input] : std::nullopt)
    return *entry;
  return fail(TW_ERROR_USAGE, "the state holds no input \"{}\"", name);
}

//===------------------------------------------------------------------------------------------===//
// A call
//===------------------------------------------------------------------------------------------===//

Failure State::order(std::span<const tw_tensor> given) {
  std::span<const tw_tensor_info> ports = model.signature.inputs();
  std::ranges::fill(inputs, tw_tensor{});
  size_t next = 0;
  for (const tw_tensor &tensor : given) {
    while (next < ports.size() && ofInput[next])
      ++next;
    std::optional<size_t> index = tensor.name ? positionOf(ports, tensor.name) : next;
    ++next;
    if (!index)
      return fail(TW_ERROR_INPUT, "a state's run takes no input \"{}\", and no optional ones",
                  tensor.name);
    if (*index >= ports.size())
      return fail(TW_ERROR_INPUT, "a state's run takes {} inputs, not {}",
                  ports.size() - entries.size(), given.size());
    if (ofInput[*index] || inputs[*index].name)
      return fail(TW_ERROR_INPUT, "input \"{}\" is {}", ports[*index].name,
                  ofInput[*index] ? "held by the state; set it there" : "given twice");
    TW_RT_TRY(checkWellFormed(tensor, model.signature.all()[*index].name));
    inputs[*index] = tensor;
    inputs[*index].name = ports[*index].name;
  }
  for (size_t index = 0; index < ports.size(); ++index)
    if (!ofInput[index] && !inputs[index].name)
      return fail(TW_ERROR_INPUT, "input \"{}\" is missing", ports[index].name);
  return nullptr;
}

std::optional<int64_t> State::sizeNamed(const char *name) const {
  for (size_t index = 0; name && index < inputs.size(); ++index) {
    const tw_tensor_info &port = model.signature.inputs()[index];
    if (ofInput[index] || !std::cmp_equal(port.rank, inputs[index].rank))
      continue;
    for (int64_t axis = 0; axis < port.rank; ++axis)
      if (port.dims[axis].name && std::strcmp(port.dims[axis].name, name) == 0)
        return inputs[index].shape[axis];
  }
  return std::nullopt;
}

/// A tensor starts as zeros. It has no rows along the one axis that nothing gives a size.
Failure State::deriveShape(Entry &entry) {
  const tw_tensor_info &port = model.signature.inputs()[entry.input];
  const tw_tensor_info *source = entry.output ? &model.signature.outputs()[*entry.output] : nullptr;
  bool isKnown = source && port.rank >= 0;
  entry.shape.clear();
  entry.axis.reset();
  for (int64_t axis = 0; isKnown && axis < port.rank; ++axis) {
    tw_dim dim = port.dims[axis];
    tw_dim later = source->rank >= 0 ? source->dims[axis] : tw_dim{-1};
    std::optional<int64_t> size = dim.size >= 0 ? dim.size : sizeNamed(dim.name);
    bool follows = dim.name && later.name && std::strstr(later.name, dim.name);
    bool stays = follows && std::strcmp(dim.name, later.name) == 0;
    if (!size && !follows)
      size = later.size >= 0 ? later.size : sizeNamed(later.name);
    if (!size)
      isKnown = !stays && !std::exchange(entry.axis, axis);
    entry.shape.push_back(size.value_or(0));
  }
  std::optional<int64_t> bytes =
      bytesOf({nullptr, entry.dtype, entry.shape.size(), entry.shape.data()});
  if (!isKnown || !bytes)
    return fail(TW_ERROR_USAGE,
                "the inputs do not tell what the state's \"{}\" starts as; set it first",
                port.name);
  entry.room = 0;
  entry.current = TW_RT_TRY(Storage::allocate(nullptr, *bytes));
  return nullptr;
}

FailureOr<std::span<const tw_tensor *const>> State::readInputs() {
  constexpr int64_t mostBytes = 256;
  readTensors = inputs;
  for (Entry &entry : entries) {
    int64_t bytes = entry.layout(0).bytes;
    entry.readBytes.resize(bytes <= mostBytes ? bytes : 0);
    readTensors[entry.input].data = entry.readBytes.empty() ? nullptr : entry.readBytes.data();
    if (!entry.readBytes.empty())
      TW_RT_TRY(entry.current.read(entry.layout(entry.room), entry.readBytes.data()));
  }
  readPointers.clear();
  for (const tw_tensor &tensor : readTensors)
    readPointers.push_back(&tensor);
  return std::span<const tw_tensor *const>(readPointers);
}

Failure State::move(Entry &entry, Gpu *gpu, int64_t rows) {
  if (entry.room != rows || !entry.current.isOn(gpu)) {
    Rows dense = entry.layout(entry.axis ? 1 : 0);
    if (int64_t bytes = 0; __builtin_mul_overflow(dense.extent(), rows, &bytes))
      return fail(TW_ERROR_SYSTEM, "out of memory: a state needs room for {} rows", rows);
    Rows wanted = entry.layout(rows);
    // Without gaps, one run holds all the rows that the other layout has.
    Rows split = entry.layout(std::max(rows, entry.room));
    int64_t pitch = entry.room > 0 ? entry.layout(entry.room).pitch : split.bytes;
    split.pitch = rows > 0 ? wanted.pitch : split.bytes;
    entry.current = TW_RT_TRY(entry.current.copy(gpu, split, pitch));
    entry.room = rows;
  }
  inputs[entry.input].data = entry.current.onHost();
  return nullptr;
}

FailureOr<int64_t> State::layOutFor(const Executable &executable, Gpu *gpu) {
  device = gpu;
  auto entryOf = [&](const auto &pair) -> Entry * {
    std::optional<size_t> entry = ofInput[pair.input];
    return entry && entries[*entry].output == pair.output ? &entries[*entry] : nullptr;
  };
  for (Entry &entry : entries)
    entry.takeover = nullptr;
  // That pays only where it saves a copy. A later stretch could still run out of memory.
  for (const Takeover &takeover : executable.takeovers)
    if (Entry *entry = entryOf(takeover);
        entry && takeover.copy != Takeover::noLaunch && executable.stretches.empty())
      entry->takeover = &takeover;
  bool hasRoom = !executable.growths.empty() && std::ranges::all_of(executable.growths, entryOf);
  growing.assign(entries.size(), false);
  gates.clear();
  for (const Growth &growth :
       std::span(executable.growths).first(hasRoom ? executable.growths.size() : 0)) {
    Entry &entry = *entryOf(growth);
    if (entry.axis != growth.axis)
      TW_RT_TRY(move(entry, gpu, 0));
    entry.axis = growth.axis;
    entry.takeover = nullptr;
    growing[&entry - entries.data()] = true;
    entry.touched = std::max(entry.touched, entry.shape[growth.axis]);
    if (!onlyAppends && growth.gate != Growth::noLaunch && entry.touched > 0 &&
        !savesAt(growth.gate))
      gates.push_back(growth.gate);
    if (entry.shape[growth.axis] >= room)
      room = roomFor(entry.shape[growth.axis]);
  }
  for (size_t number = 0; number < entries.size(); ++number)
    TW_RT_TRY(move(entries[number], gpu, growing[number] ? room : 0));
  return hasRoom ? room : 0;
}

Failure State::expectOutputs(const Executable &executable, const Workspace &workspace) {
  for (Entry &entry : entries) {
    if (!entry.output)
      continue;
    const TensorSpec &spec = workspace.outputSpecs[*entry.output];
    int64_t bytes = workspace.outputBytes[*entry.output];
    entry.nextShape.clear();
    for (SizeRef dim : spec.dims)
      entry.nextShape.push_back(workspace.sizes[dim]);
    if (spec.dtype != entry.dtype || spec.dims.size() != entry.shape.size())
      return fail(TW_ERROR_INPUT,
                  "output \"{}\" cannot feed input \"{}\", whose type or rank differs", spec.name,
                  inputs[entry.input].name);
    if (!entry.hasOnePlace() && !entry.next.holds(device, bytes))
      entry.next = TW_RT_TRY(Storage::allocate(device, grownSize(entry.next.size(), bytes)));
  }
  int64_t longest = 0;
  for (const Growth &growth : executable.growths)
    if (std::optional<size_t> entry = ofInput[growth.input]; entry && entries[*entry].room > 0)
      longest = std::max(longest,
                         entries[*entry].nextShape[growth.axis] = workspace.sizes[growth.length]);
  isOutgrown = longest > room;
  if (!isOutgrown)
    return nullptr;
  room = roomFor(longest);
  return fail(TW_ERROR_USAGE, "the state needs more room");
}

Failure State::saveRows(const Executable &executable, size_t position,
                        std::span<const int64_t> sizes, const Fetch &fetch) {
  std::vector<Storage::Move> saving;
  std::span<const int64_t> starts;
  for (const Growth &growth : executable.growths) {
    if (growth.gate != position)
      continue;
    Entry &entry = entries[ofInput[growth.input].value_or(0)];
    int64_t length = entry.shape[growth.axis];
    int64_t first = 0;
    int64_t end = length;
    if (int64_t count = entry.shape.front(); growth.starts.kind != BufferRef::None && count > 0) {
      if (starts.empty())
        starts = std::span(static_cast<const int64_t *>(
                               TW_RT_TRY(fetch(growth.starts, count * int64_t{sizeof(int64_t)}))),
                           count);
      first = std::clamp<int64_t>(std::ranges::min(starts), 0, length);
      end = 0;
      entry.nextEnds.clear();
      for (int64_t start : starts) {
        end = std::max(end, entry.endOf(entry.nextEnds.size()));
        entry.nextEnds.push_back(std::clamp<int64_t>(start, 0, entry.room) + sizes[growth.rows]);
      }
      end = std::min(std::max(end, std::ranges::max(entry.nextEnds)), length);
    }
    if (first >= end)
      continue;
    Rows all = entry.layout(entry.room);
    int64_t row = all.bytes / length;
    Rows held{all.count, (end - first) * row, all.pitch, first * row};
    Rows saved{held.count, held.bytes, held.bytes};
    if (!entry.next.holds(device, saved.extent()))
      entry.next =
          TW_RT_TRY(Storage::allocate(device, grownSize(entry.next.size(), saved.extent())));
    saving.push_back({&entry.next, saved, &entry.current, held});
  }
  TW_RT_TRY(Storage::moveAll(saving));
  for (const auto &[to, written, from, read] : saving)
    undoing.push_back({from, read, to, written});
  for (const Growth &growth : executable.growths)
    if (growth.gate == position)
      TW_RT_TRY(clearBehind(entries[ofInput[growth.input].value_or(0)]));
  return nullptr;
}

Failure State::clearBehind(Entry &entry) const {
  for (size_t sequence = 0; sequence < entry.nextEnds.size(); ++sequence) {
    int64_t first = entry.nextEnds[sequence];
    int64_t end = std::min(entry.endOf(sequence), entry.room);
    if (first >= end)
      continue;
    Rows all = entry.layout(entry.room);
    int64_t row = all.pitch / entry.room;
    int64_t heads = all.count / std::ssize(entry.nextEnds);
    Rows stale{heads, (end - first) * row, all.pitch,
               static_cast<int64_t>(sequence) * heads * all.pitch + first * row};
    Rows dense{heads, stale.bytes, stale.bytes};
    Storage zeros = TW_RT_TRY(Storage::allocate(device, dense.extent()));
    TW_RT_TRY(Storage::moveAll(std::array{Storage::Move{&entry.current, stale, &zeros, dense}}));
  }
  return nullptr;
}

const Storage *State::input(size_t index) const {
  std::optional<size_t> entry = ofInput[index];
  return entry ? &entries[*entry].current : nullptr;
}

const Storage *State::output(size_t index) const {
  std::optional<size_t> entry = ofOutput[index];
  if (!entry)
    return nullptr;
  return entries[*entry].hasOnePlace() ? &entries[*entry].current : &entries[*entry].next;
}

const Takeover *State::takeoverBy(size_t index) const {
  std::optional<size_t> entry = ofOutput[index];
  return entry ? entries[*entry].takeover : nullptr;
}

void State::commit() {
  for (Entry &entry : entries) {
    entry.isSet = true;
    if (!entry.output)
      continue;
    if (!entry.hasOnePlace()) {
      std::swap(entry.current, entry.next);
      if (auto grown = std::ranges::mismatch(entry.shape, entry.nextShape).in1;
          grown != entry.shape.end())
        entry.axis = grown - entry.shape.begin();
    }
    entry.shape = entry.nextShape;
  }
}

Failure State::run(std::span<const tw_tensor> given, Request request) {
  TW_RT_TRY(order(given));
  for (Entry &entry : entries)
    if (!entry.isSet)
      TW_RT_TRY(deriveShape(entry));
  request.state = this;
  const int64_t roomBefore = room;
  Failure failure;
  do {
    isOutgrown = false;
    // `layOutFor` sets the data. Until then only `readInputs` has it.
    for (const Entry &entry : entries)
      inputs[entry.input] = {model.signature.inputs()[entry.input].name, entry.dtype,
                             entry.shape.size(), entry.shape.data(), this};
    undoing.clear();
    failure = model.run(inputs, request);
  } while (failure && isOutgrown);
  for (Entry &entry : entries) {
    if (entry.axis && *entry.axis < entry.nextShape.size())
      entry.touched = std::max(entry.touched, std::min(entry.nextShape[*entry.axis], entry.room));
    entry.ends.swap(entry.nextEnds);
    entry.nextEnds.clear();
    if (failure)
      entry.ends.clear();
  }
  if (!failure)
    commit();
  else if (failure->kind == TW_ERROR_SYSTEM)
    room = roomBefore;
  if (failure)
    TW_RT_TRY(Storage::moveAll(undoing));
  return failure;
}

//===------------------------------------------------------------------------------------------===//
// Between calls
//===------------------------------------------------------------------------------------------===//

void State::reset() {
  for (Entry &entry : entries)
    entry = {entry.input, entry.output, entry.dtype};
  room = 0;
}

FailureOr<State::Owned> State::copy() const {
  auto other = std::make_unique<State>(model);
  other->ofInput = ofInput;
  other->ofOutput = ofOutput;
  other->room = room;
  for (const Entry &entry : entries) {
    Entry &twin = other->entries.emplace_back(Entry{entry.input,
                                                    entry.output,
                                                    entry.dtype,
                                                    entry.isSet,
                                                    entry.shape,
                                                    {},
                                                    entry.axis,
                                                    entry.room});
    if (Rows rows = entry.layout(entry.room); entry.isSet)
      twin.current = TW_RT_TRY(entry.current.copy(device, rows, rows.pitch));
  }
  return other;
}

Failure State::truncate(int64_t length) {
  for (const Entry &entry : entries) {
    const char *name = model.signature.inputs()[entry.input].name;
    if (entry.output && entry.isSet && !entry.axis)
      return fail(TW_ERROR_USAGE, "the state's \"{}\" has not grown, so it cannot be cut back",
                  name);
    int64_t rows = entry.isSet && entry.axis ? entry.shape[*entry.axis] : 0;
    if (length < 0 || (entry.output && length > rows))
      return fail(TW_ERROR_USAGE, "cannot cut the state's \"{}\" from {} rows to {}", name, rows,
                  length);
  }
  for (Entry &entry : entries) {
    if (!entry.output || !entry.isSet || !entry.axis)
      continue;
    entry.room = std::max(entry.room, entry.shape[*entry.axis]);
    entry.touched = std::max(entry.touched, std::exchange(entry.shape[*entry.axis], length));
  }
  return nullptr;
}

std::optional<size_t> State::changingAxisOf(const Entry &entry) const {
  const tw_tensor_info &port = model.signature.inputs()[entry.input];
  const tw_tensor_info &source = entry.output ? model.signature.outputs()[*entry.output] : port;
  auto isOfAnInput = [&](const char *name) {
    return name && std::ranges::any_of(model.signature.inputs(), [&](const tw_tensor_info &input) {
             return std::ranges::any_of(std::span(input.dims, input.rank), [&](const auto &dim) {
               return dim.name && std::strcmp(dim.name, name) == 0;
             });
           });
  };
  // An output may call an axis by another input's name for it, which is no growth.
  std::optional<size_t> found;
  for (int64_t axis = 0; axis < std::min(port.rank, source.rank); ++axis)
    if (port.dims[axis].name && !isOfAnInput(source.dims[axis].name) && std::exchange(found, axis))
      return std::nullopt;
  return found;
}

Failure State::set(const tw_tensor &tensor) {
  Entry &entry = entries[TW_RT_TRY(find(tensor.name))];
  TW_RT_TRY(model.signature.check(entry.input, tensor));
  int64_t bytes = bytesOf(tensor).value_or(0);
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
  entry.current = TW_RT_TRY(
      Storage::holding(nullptr, {1, bytes, bytes}, static_cast<const std::byte *>(tensor.data), 0));
  if (shape.size() != entry.shape.size() || !entry.axis)
    entry.axis = changingAxisOf(entry);
  entry.shape = std::move(shape);
  entry.room = entry.touched = 0;
  entry.ends.clear();
  entry.isSet = true;
  return nullptr;
}

Failure State::get(const char *name, tw_output_allocator allocate, void *user) const {
  const Entry &entry = entries[TW_RT_TRY(find(name))];
  if (!entry.isSet)
    return fail(TW_ERROR_USAGE, "the state's \"{}\" has no value before a run", name);
  tw_tensor tensor{name, entry.dtype, entry.shape.size(), entry.shape.data()};
  int64_t bytes = entry.layout(0).bytes;
  void *data = nullptr;
  if (!allocate(user, 0, &tensor, bytes, &data) || (!data && bytes > 0))
    return fail(TW_ERROR_USAGE, "the caller gave no memory for \"{}\", which is {}", name,
                typeTextOf(tensor));
  return entry.current.read(entry.layout(entry.room), static_cast<std::byte *>(data));
}

} // namespace tw::rt
