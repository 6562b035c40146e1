#include "runtime/core/Storage.h"

#include "runtime/core/Workspace.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace tw::rt {

static void copyRows(Rows rows, std::byte *to, const std::byte *from, int64_t pitch) {
  for (int64_t row = 0; row < rows.count && rows.bytes > 0; ++row)
    std::memcpy(to + row * rows.pitch, from + row * pitch, rows.bytes);
}

/// Runs copies in a queue of their own. A state seldom copies.
static Failure transfer(Gpu &gpu, const auto &copy) {
  TW_RT_TRY(gpu.checkUsable());
  std::unique_ptr<GpuQueue> queue = TW_RT_TRY(gpu.makeQueue());
  Failure failure = copy(*queue);
  Failure unfinished = queue->finish();
  return std::move(failure ? failure : unfinished);
}

FailureOr<Storage> Storage::allocate(Gpu *gpu, int64_t bytes) {
  if (!gpu)
    return holding(nullptr, {1, 0, bytes}, nullptr, 0);
  Storage storage = TW_RT_TRY(reserve(*gpu, bytes));
  TW_RT_TRY(transfer(*gpu, [&](GpuQueue &queue) { return queue.clear(*storage.memory); }));
  return storage;
}

Failure Storage::moveAll(std::span<const Move> moves) {
  auto isEmpty = [](const Move &move) { return move.read.count == 0 || move.read.bytes == 0; };
  if (std::ranges::all_of(moves, isEmpty))
    return nullptr;
  if (Gpu *gpu = moves.front().to->gpu)
    return transfer(*gpu, [&](GpuQueue &queue) -> Failure {
      for (const Move &move : moves)
        if (!isEmpty(move))
          TW_RT_TRY(queue.copy(*move.to->memory, move.written, *move.from->memory, move.read));
      return nullptr;
    });
  for (const auto &[to, written, from, read] : moves)
    copyRows(written, to->start + written.offset, from->start + read.offset, read.pitch);
  return nullptr;
}

FailureOr<Storage> Storage::holding(Gpu *gpu, Rows rows, const std::byte *from, int64_t pitch) {
  Storage storage;
  storage.bytes = rows.extent();
  size_t space = storage.bytes + cacheLineBytes;
  storage.block.reset(std::calloc(space, 1));
  void *start = storage.block.get();
  if (!start)
    return fail(TW_ERROR_SYSTEM, "out of memory: a state needs {} bytes", storage.bytes);
  storage.start = static_cast<std::byte *>(std::align(cacheLineBytes, storage.bytes, start, space));
  copyRows(rows, storage.start, from, pitch);
  if (gpu)
    return storage.upload(*gpu);
  return storage;
}

FailureOr<Storage> Storage::reserve(Gpu &gpu, int64_t bytes) {
  Storage storage;
  storage.gpu = &gpu;
  storage.bytes = bytes;
  TW_RT_TRY(gpu.checkUsable());
  storage.memory = TW_RT_TRY(gpu.allocate(bytes));
  return storage;
}

FailureOr<Storage> Storage::upload(Gpu &to) const {
  Storage storage = TW_RT_TRY(reserve(to, bytes));
  if (bytes > 0)
    TW_RT_TRY(
        transfer(to, [&](GpuQueue &queue) { return queue.upload(*storage.memory, start, bytes); }));
  return storage;
}

FailureOr<const std::byte *> Storage::fetch(int64_t count, Storage &spare) const {
  if (!memory || count == 0)
    return start;
  spare = TW_RT_TRY(allocate(nullptr, count));
  TW_RT_TRY(
      transfer(*gpu, [&](GpuQueue &queue) { return queue.download(spare.start, *memory, count); }));
  return spare.start;
}

FailureOr<Storage> Storage::copy(Gpu *to, Rows rows, int64_t pitch) const {
  if (to == gpu || rows.bytes == 0) {
    Storage twin = TW_RT_TRY(allocate(to, rows.extent()));
    TW_RT_TRY(moveAll(std::array{Move{&twin, rows, this, {rows.count, rows.bytes, pitch}}}));
    return twin;
  }
  Storage spare;
  return holding(to, rows, TW_RT_TRY(fetch(rows.count * pitch, spare)), pitch);
}

Failure Storage::read(Rows rows, std::byte *to) const {
  Storage spare;
  copyRows({rows.count, rows.bytes, rows.bytes}, to, TW_RT_TRY(fetch(rows.extent(), spare)),
           rows.pitch);
  return nullptr;
}

} // namespace tw::rt
