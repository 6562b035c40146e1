#include "codegen/gpu/cuda/attention/Flash.h"

#include "codegen/gpu/cuda/attention/KeyPieces.h"

namespace tw::gpu {

Generator flashGenerator(const FlashAttention &given, GpuFlashScheduleAttr schedule) {
  FlashAttention attention = schedule.getWgmma() ? given : given.withGroupedHeads();
  if (!schedule.getMapsMask())
    attention = attention.withoutStoredMask();
  int mapStages = attention.storedMask ? 1 : 0;
  int64_t threads = schedule.getWarps() * ptx::warpThreads;
  SmallVector<int64_t, 2> sizes(mapStages, MaskMap::threads);
  sizes.push_back(schedule.getWgmma() ? ptx::withProducer(threads) : threads);
  if (schedule.getSplits() > 1)
    sizes.push_back(KeyPieces::joiningThreads);
  return {sizes, [=](ThreadGroup &group, int stage) {
            AttentionShape shape(group, attention, schedule);
            if (stage < mapStages)
              return shape.map.make();
            if (schedule.getWgmma())
              return emitWgmmaAttention(shape, schedule);
            KeyPieces pieces(shape, schedule.getSplits());
            return stage == mapStages ? emitMmaAttention(shape, pieces, schedule) : pieces.join();
          }};
}

} // namespace tw::gpu
