#include "codegen/cpu/TiedTables.h"

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Schedules.h"
#include "ir/support/Error.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

namespace tw::cpu {

using emit::Ptr;
using emit::Val;

static Blob *blobOf(Value tensor) {
  auto weight = tensor.getDefiningOp<WeightOp>();
  return weight ? weight.getBlob().get() : nullptr;
}

/// A packed row lies in many cache lines, so only tables that are meant to be small pay for that.
static bool multipliesCodes(KernelOp kernel) {
  return llvm::isa_and_present<LowBitScheduleAttr>(kernel.getScheduleAttr()) ||
         llvm::any_of(kernel.getBody()->getOps<DotOp>(),
                      [](DotOp dot) { return isInteger(dtypeOf(dot)); });
}

static bool isOnlyLookedUp(Value buffer) {
  return !buffer.use_empty() && llvm::all_of(buffer.getUsers(), llvm::IsaPred<LookupOp>);
}

SmallVector<TiedTable> findTiedTables(ModuleOp module) {
  mlir::SymbolTable symbols(module);
  // The kernel and its input, for each weight.
  llvm::DenseMap<Blob *, std::pair<StringRef, unsigned>> products;
  // The weight for each buffer of lookups, or null unless all launches give it the same.
  llvm::MapVector<Value, Blob *> tables;
  module.walk([&](LaunchOp launch) {
    auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
    bool multiplies = multipliesCodes(kernel);
    for (auto [tensor, buffer] : llvm::zip_equal(launch.getInputs(), kernel.getInputs())) {
      Blob *blob = blobOf(tensor);
      if (isOnlyLookedUp(buffer)) {
        Blob *&known = tables.try_emplace(buffer, blob).first->second;
        known = known == blob ? blob : nullptr;
      } else if (blob && multiplies) {
        products.try_emplace(blob, kernel.getSymName(), positionOf(buffer));
      }
    }
  });

  SmallVector<TiedTable> tied;
  for (auto [buffer, blob] : tables)
    if (auto product = products.find(blob); product != products.end())
      tied.push_back({cast<KernelOp>(buffer.getParentBlock()->getParentOp()).getSymName(),
                      product->second.first, positionOf(buffer), product->second.second,
                      cast<BufferType>(buffer.getType()).getDtype(), blob->size()});
  return tied;
}

const rt::PackLayout *TiedTable::layoutIn(const KernelPlan &plan) const {
  const auto *packed = llvm::find_if(plan.packedInputs, [&](const KernelPlan::PackedInput &each) {
    return each.input == productInput;
  });
  if (packed == plan.packedInputs.end() || !llvm::is_contained(plan.unreadInputs, productInput))
    return nullptr;
  const rt::PackLayout &layout = packed->layout;
  bool hasElements = layout.elementBits < CHAR_BIT ? isByte(dtype)
                                                   : layout.elementBits == CHAR_BIT * sizeOf(dtype);
  // A lossless view that starts at 0 has no axis reversed.
  return hasElements && bytes > 0 && layout.isLossless(bytes) && layout.offset == 0 ? &layout
                                                                                    : nullptr;
}

/// Where `rt::pack` puts the element at the offset `plain`. Both offsets are u64.
static Val packedOffset(const rt::PackLayout &layout, Val plain) {
  emit::Emitter &e = plain.emitter();
  auto coordinate = [&](rt::PackLayout::Axis axis) {
    return axis.size == 1 ? constantLike(plain, 0) : plain / axis.stride % axis.size;
  };
  const auto &[depth, givenWidth, order] = layout.tile;
  int64_t width = layout.panelWidth();
  Val k = coordinate(layout.k);
  Val n = coordinate(layout.n);
  Val tile = constantLike(plain, 0);
  for (rt::PackLayout::Axis axis : layout.batch)
    tile = tile * axis.size + coordinate(axis);
  tile = tile * llvm::divideCeilSigned(layout.n.size, width) + n / width;
  tile = tile * layout.runs.size + coordinate(layout.runs);
  tile = tile * llvm::divideCeilSigned(layout.k.size, depth) + k / depth;

  Val place = n % width * depth + k % depth;
  if (!order.empty()) {
    std::vector<uint16_t> places(order.size());
    for (auto [position, element] : llvm::enumerate(order))
      places[element] = position;
    StringRef bytes(reinterpret_cast<const char *>(places.data()), order.size() * sizeof(uint16_t));
    Ptr table = e.table(fmt::format("places.{:x}", llvm::xxh3_64bits(bytes)), bytes, DType::U16);
    place = convert((table + convert(place, DType::I64)).load(), DType::U64);
  }
  return tile * (depth * width) + place;
}

/// A byte of narrow codes is put together from several places.
static Val readElement(Ptr packed, const rt::PackLayout &layout, Val offset) {
  int64_t bits = layout.elementBits;
  if (bits >= CHAR_BIT)
    return (packed + convert(packedOffset(layout, offset), DType::I64)).load();
  Val byte = constantLike(offset, 0);
  for (int64_t piece = 0, pieces = CHAR_BIT / bits; piece < pieces; ++piece) {
    Val place = packedOffset(layout, offset * pieces + piece);
    Val holder = (packed.as(DType::U8) + convert(place / pieces, DType::I64)).load();
    Val code = convert(holder, DType::U64) >> place % pieces * bits & ((1 << bits) - 1);
    byte = byte | code << piece * bits;
  }
  return convert(byte, packed.dtype());
}

// No vector instruction divides integers or gathers bytes, so a loop over the lanes loses nothing.
Val readPacked(Ptr packed, const rt::PackLayout &layout, Val offsets, Val mask) {
  emit::Emitter &e = offsets.emitter();
  int64_t lanes = offsets.lanes();
  Ptr wanted = e.stackArray(DType::U64, lanes);
  Ptr elements = e.stackArray(packed.dtype(), lanes);
  wanted.store(convert(select(mask, offsets, 0), DType::U64));
  e.loop(0, lanes, 1, [&](Val lane) {
    (elements + lane).store(readElement(packed, layout, (wanted + lane).load()));
  });
  return elements.load(lanes);
}

} // namespace tw::cpu
