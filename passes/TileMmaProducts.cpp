#include "passes/TileMmaProducts.h"

#include "ir/MmaProduct.h"
#include "ir/Schedules.h"
#include "passes/Passes.h"
#include "passes/TileForGpu.h"

namespace tw {
namespace {

/// The side of the smallest block.
constexpr int64_t panel = 64;
/// What a symbolic extent is taken to be, where a size must be guessed.
constexpr int64_t typicalExtent = 4096;
constexpr int64_t mostSplits = 8;

class MmaTiler {
public:
  MmaTiler(const KernelStructure &structure, ArrayRef<MmaProduct> products, const GpuTarget &target,
           ArrayRef<LaunchOp> launches)
      : structure(structure), products(products), target(target), launches(launches),
        context(KernelOp(structure.kernel).getContext()), tf32(!isHalf(products.front().dtype)),
        over(products.front().batch | products.front().rows) {
    for (const MmaProduct &product : products) {
      std::optional<int64_t> columns = structure.space.extents[product.n].asConstant();
      if (!columns && products.size() == 1)
        over |= IndexSet::of(product.n);
      else
        resultsInRow += static_cast<int64_t>(llvm::alignTo(columns.value_or(typicalExtent), panel));
      narrowest = std::min(narrowest, columns.value_or(typicalExtent));
    }
  }

  mlir::Attribute choose() const {
    int64_t few = limitFor(2 * panel * panel);
    if (!target.hasWgmma || !llvm::all_of(products, std::mem_fn(&MmaProduct::suitsTma)))
      return chooseBySize(structure, over, few, {smallMma(), largeMma()});
    SmallVector<mlir::Attribute> schedules{smallWgmma(), largeWgmma()};
    if (!llvm::all_of(products, std::mem_fn(&MmaProduct::alwaysSuitsTma)))
      schedules.push_back(largeMma());
    return chooseBySize(structure, over, few, schedules);
  }

private:
  /// The volume of `over` at which each multiprocessor has this many results.
  int64_t limitFor(int64_t results) const {
    return results * target.multiprocessors / std::max<int64_t>(resultsInRow, 1);
  }

  bool hasConstantRhs() const {
    return llvm::all_of(products, [&](const MmaProduct &product) {
      return llvm::all_of(launches, [&](LaunchOp launch) {
        return product.right.view && isConstant(launch.getInputs()[product.right.view->buffer]);
      });
    });
  }

  mlir::Attribute smallMma() const {
    return GpuMmaScheduleAttr::get(context, panel, panel, 4, 4, mostSplits, tf32);
  }

  mlir::Attribute largeMma() const {
    return GpuMmaScheduleAttr::get(context, 2 * panel, narrowest > panel ? 2 * panel : panel, 4, 3,
                                   1, tf32);
  }

  mlir::Attribute smallWgmma() const {
    return GpuWgmmaScheduleAttr::get(context, panel, panel, 1, 1, 6, 1, mostSplits,
                                     hasConstantRhs(), tf32);
  }

  mlir::Attribute largeWgmma() const {
    return GpuWgmmaScheduleAttr::get(context, 2 * panel, narrowest > panel ? 2 * panel : panel, 1,
                                     2, 6, 1, 1, hasConstantRhs(), tf32);
  }

  const KernelStructure &structure;
  ArrayRef<MmaProduct> products;
  const GpuTarget &target;
  ArrayRef<LaunchOp> launches;
  mlir::MLIRContext *context;
  bool tf32;
  /// The indices whose volume decides among the variants, and the results for each of their points.
  IndexSet over;
  int64_t resultsInRow = 0;
  /// The fewest columns of any product.
  int64_t narrowest = INT64_MAX;
};

} // namespace

mlir::Attribute scheduleMmaProducts(const KernelStructure &structure, const GpuTarget &target,
                                    Precision precision, ArrayRef<LaunchOp> launches) {
  if (target.language != GpuTarget::Ptx)
    return nullptr;
  std::optional<SmallVector<MmaProduct, 1>> products = MmaProduct::match(structure, /*tf32=*/false);
  if (!products && precision == Precision::Tf32)
    products = MmaProduct::match(structure, /*tf32=*/true);
  return products ? MmaTiler(structure, *products, target, launches).choose() : nullptr;
}

} // namespace tw
