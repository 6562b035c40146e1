#include "passes/kernels/ShareSizes.h"

#include "ir/analysis/KernelStructure.h"
#include "ir/dialect/Loops.h"
#include "ir/dialect/Schedules.h"
#include "ir/dialect/Steps.h"
#include "ir/dialect/Symbols.h"
#include "passes/kernels/Kernels.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>
#include <unordered_map>

namespace tw {
namespace {

/// A fixed start tells LLVM and a GPU's generators more, so it is given up only for this many
/// kernels.
constexpr size_t fewestSharers = 4;
/// No access is wider than this many elements, so a larger alignment says no more.
constexpr int64_t widestAccess = 64;

void moveAccesses(Value buffer, const Expr &distance) {
  for (Operation *user : buffer.getUsers())
    llvm::TypeSwitch<Operation *>(user).Case<LoadOp, LookupOp, StoreOp>(
        [&](auto access) { access.setOffset(access.getOffset() + distance); });
}

/// The least offset at which `buffer` is accessed, or 0 if the offsets must stay. A launch can pass
/// only what depends on the graph's `dimensions`, and is not negative.
Expr startIn(Value buffer, const llvm::StringSet<> &dimensions) {
  std::optional<Expr> least;
  for (Operation *user : buffer.getUsers()) {
    auto store = dyn_cast<StoreOp>(user);
    if (!isa<LoadOp, LookupOp, StoreOp>(user) || (store && store.getRange()))
      return 0;
    Expr start = indexMapOf(user).value_or(0);
    int64_t constant = std::max<int64_t>(start.constantTerm(), 0);
    for (unsigned index : start.indices().list())
      start = start.withIndex(index, 0);
    bool canPass = start.isNonNegative();
    forEachSymbol(start, [&](StringRef name) { canPass &= dimensions.contains(name); });
    if (!canPass)
      start = constant;
    if (!least || provablyAtMost(start, *least))
      least = start;
  }
  return least.value_or(0);
}

/// False where the kernel's generator looks at where `buffer` is accessed, as those for a product's
/// right operand, for windows and for tensor cores do.
bool canMove(KernelOp kernel, Value buffer) {
  if (!kernel.getScheduleAttr())
    return false;
  if (isa<ProductScheduleAttr>(kernel.getScheduleAttr())) {
    KernelStructure structure(kernel);
    SmallVector<Value> weights;
    for (const Product &first : Product::match(structure, true).value_or(SmallVector<Product, 1>()))
      for (const Product &product : first.withSiblings())
        weights.push_back(product.rhs);
    return llvm::none_of(structure.slice(weights), [&](Operation *op) {
      return llvm::is_contained(op->getOperands(), buffer);
    });
  }
  return llvm::none_of(*kernel.getBody(), llvm::IsaPred<DotOp>) &&
         llvm::all_of(
             variantsOf(kernel.getScheduleAttr()),
             llvm::IsaPred<LoopsScheduleAttr, RowsScheduleAttr, WalkScheduleAttr,
                           GpuLoopsScheduleAttr, GpuRowsScheduleAttr, GpuWalkScheduleAttr>);
}

/// A kernel with its numbers taken out, so that it can be compared with others.
struct Stripped {
  KernelOp kernel;
  Shape sizes;
  /// One for each buffer.
  Shape starts;
};

class Sharer {
public:
  explicit Sharer(GraphOp graph)
      : launches(launchesOf(graph.getParentOp())), taken(llvm::from_range, kernelSymbolsOf(graph)) {
    dimensions.insert_range(graph.getSymbols());
    graph.walk([&](StepOp step) { defined.insert_range(step.getDefined()); });
  }

  /// Nothing for a kernel that has parameters already.
  std::optional<Stripped> strip(KernelOp kernel) {
    ArrayRef<LaunchOp> users = launches[kernel.getSymName()];
    if (llvm::any_of(users, [](LaunchOp launch) { return launch.getParametersAttr(); }))
      return std::nullopt;
    Stripped stripped{kernel};
    llvm::SetVector<StringRef> names;
    if (!defined.empty())
      kernel.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
        forEachSymbol(exprsInAttributes(op), [&](StringRef name) {
          if (auto found = defined.find(name);
              found != defined.end() && names.insert(found->first()))
            stripped.sizes.push_back(Expr::symbol(name));
        });
      });
    renameSymbols(kernel, names.getArrayRef(), parameters(names.size()));

    for (Value buffer : kernel.getBody()->getArguments()) {
      Expr start = startIn(buffer, dimensions);
      stripped.starts.push_back(start != 0 && canMove(kernel, buffer) ? start : 0);
      if (stripped.starts.back() != 0)
        moveAccesses(buffer, -stripped.starts.back());
    }
    return stripped;
  }

  /// Gives the kernels of `group` parameters for what differs among them, and the rest back.
  void restore(ArrayRef<Stripped> group) {
    const Stripped &first = group.front();
    bool sharesSizes =
        llvm::any_of(group, [&](const Stripped &other) { return other.sizes != first.sizes; });
    // For each buffer, what all starts are multiples of; 0 if they stay constants.
    SmallVector<int64_t> units(first.starts.size());
    for (auto [buffer, unit] : llvm::enumerate(units)) {
      std::set<Expr, Expr::Less> starts;
      for (const Stripped &member : group)
        starts.insert(member.starts[buffer]);
      if (starts.size() < fewestSharers)
        continue;
      unit = widestAccess;
      while (llvm::any_of(starts, [&](const Expr &start) { return !exactDiv(start, unit); }))
        unit /= 2;
    }
    for (const Stripped &member : group)
      restore(member, sharesSizes, units);
  }

private:
  void restore(Stripped member, bool sharesSizes, ArrayRef<int64_t> units) {
    if (!sharesSizes)
      renameSymbols(member.kernel, namesOf(member.sizes.size()), member.sizes);
    Shape values = sharesSizes ? member.sizes : Shape();
    for (auto [buffer, start, unit] :
         llvm::zip_equal(member.kernel.getBody()->getArguments(), member.starts, units)) {
      if (unit != 0)
        values.push_back(floorDiv(start, unit));
      if (unit != 0 || start != 0)
        moveAccesses(buffer, unit != 0 ? unit * parameters(values.size()).back() : start);
    }
    if (values.empty())
      return;
    mlir::Builder builder(member.kernel.getContext());
    for (LaunchOp launch : launches[member.kernel.getSymName()]) {
      launch.setParametersAttr(builder.getStrArrayAttr(namesOf(values.size())));
      launch.setArgumentsAttr(ExprsAttr::get(builder.getContext(), values));
    }
  }

  /// The names of the first `count` parameters, which no dimension has.
  ArrayRef<StringRef> namesOf(size_t count) {
    while (names.size() < count)
      if (auto [entry, isNew] = taken.insert(fmt::format("p{}", nextName++)); isNew)
        names.push_back(entry->first());
    return ArrayRef(names).take_front(count);
  }

  Shape parameters(size_t count) { return llvm::map_to_vector<4>(namesOf(count), Expr::symbol); }

  llvm::StringMap<SmallVector<LaunchOp, 1>> launches;
  llvm::StringSet<> taken, defined, dimensions;
  SmallVector<StringRef> names;
  unsigned nextName = 0;
};

} // namespace

void passSizesAsParameters(ModuleOp module) {
  GraphOp graph = graphOf(module);
  if (!graph)
    return;
  Sharer sharer(graph);
  std::unordered_map<KernelOp, size_t, KernelHash, KernelsEqual> numbers;
  SmallVector<SmallVector<Stripped, 0>> groups;
  for (KernelOp kernel : module.getOps<KernelOp>()) {
    std::optional<Stripped> stripped = sharer.strip(kernel);
    if (!stripped)
      continue;
    size_t number = numbers.try_emplace(kernel, groups.size()).first->second;
    groups.resize(std::max(groups.size(), number + 1));
    groups[number].push_back(std::move(*stripped));
  }
  for (ArrayRef<Stripped> group : groups)
    sharer.restore(group);
}

} // namespace tw
