// Moves a slice, or a gather of one position, in front of the ops that compute rows apart.
//
//   %0 = tw.matmul %x, %w : f32[n, 8]          %0 = tw.slice %x from [n - 1, 0] : f32[1, 4]
//   %1 = tw.slice %0 from [n - 1, 0]     =>    %1 = tw.matmul %0, %w : f32[1, 8]

#include "ir/dialect/Loops.h"
#include "passes/pipeline/Passes.h"
#include "passes/simplify/Rewriter.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tw {

#define GEN_PASS_DEF_NARROWRESULTS
#include "passes/pipeline/Passes.h.inc"

namespace {

/// Where the selected axis lies in some value: within `axis`, which a reshape may have joined from
/// `outer` positions, the selected axis, and `inner` positions.
struct Place {
  bool operator==(const Place &) const = default;

  int64_t axis;
  Expr outer = 1, inner = 1;
};

/// `count` of the `size` positions along one axis, from `start` on or else at `index`.
struct Selection {
  static std::optional<Selection> of(SliceOp op);
  static std::optional<Selection> of(GatherOp op);

  int64_t axis;
  Expr size, count, start;
  Value index;
};

bool keepsAxis(SliceOp op, int64_t axis) {
  return op.getStarts()[axis] == 0 && op.getSteps()[axis] == 1 &&
         shapeOf(op)[axis] == shapeOf(op.getInput())[axis];
}

std::optional<Selection> Selection::of(SliceOp op) {
  auto cut = llvm::filter_to_vector(llvm::seq(op.getType().getRank()),
                                    [&](int64_t axis) { return !keepsAxis(op, axis); });
  if (cut.size() != 1 || op.getSteps()[cut.front()] != 1)
    return std::nullopt;
  int64_t axis = cut.front();
  Selection rows{axis, shapeOf(op.getInput())[axis], shapeOf(op)[axis], op.getStarts()[axis]};
  // Any other slice may be just another name for the same size.
  bool isFewer = rows.start != 0 || rows.count.asConstant();
  return isFewer && rows.count != 0 ? std::optional(rows) : std::nullopt;
}

std::optional<Selection> Selection::of(GatherOp op) {
  SmallVector<int64_t> others(op.getAxes());
  int64_t axis = llvm::find(others, GatherOp::indexed) - others.begin();
  others.erase(others.begin() + axis);
  Value index = op.getIndices().front();
  Shape shape(shapeOf(op.getData()));
  Expr size = std::exchange(shape[axis], 1);
  if (op.getIndices().size() != 1 || typeOf(index).getNumElements() != 1 || size == 1 ||
      llvm::adjacent_find(others, std::greater_equal()) != others.end() ||
      product(shape) != op.getType().getNumElements())
    return std::nullopt;
  return Selection{axis, size, 1, 0, index};
}

class Narrower {
public:
  Narrower(Operation *root, Selection rows) : root(root), rows(std::move(rows)), rewriter(root) {}

  void run() {
    Value source = root->getOperand(0);
    demand(source, Place{rows.axis});
    for (size_t next = 0; next != region.size();) {
      Step step = region[next++];
      for (auto [operand, place] : llvm::zip_equal(step.op->getOperands(), step.operands))
        if (place)
          demand(operand, *place);
    }
    if (llvm::none_of(region, [](const Step &step) { return isa<MatmulOp>(step.op); }))
      return;
    for (const Step &step : llvm::reverse(region))
      rebuild(step);
    Value result = root->getResult(0);
    result.replaceAllUsesWith(rewriter.reshape(narrowed.lookup(source), shapeOf(result)));
    root->erase();
    for (const Step &step : region)
      step.op->erase();
  }

private:
  /// For each operand. One that has no place is needed whole.
  using Places = SmallVector<std::optional<Place>, 2>;
  struct Step {
    Operation *op;
    Place result;
    Places operands;
  };
  struct Demand {
    Place place;
    /// The uses that need only the rows at `place`.
    unsigned uses = 0;
  };

  /// An op joins the region once all its uses need the same rows.
  void demand(Value value, const Place &place) {
    Demand &known = demands.try_emplace(value, Demand{place}).first->second;
    Operation *op = value.getDefiningOp();
    if (known.place != place || !value.hasNUses(++known.uses) || !op || isConstantFormula(value))
      return;
    if (std::optional<Places> operands = placesIn(op, place))
      region.push_back({op, place, std::move(*operands)});
  }

  std::optional<Places> placesIn(Operation *op, const Place &place) const {
    int64_t rank = typeOf(op->getResult(0)).getRank();
    auto broadcast = [&]() -> std::optional<Places> {
      return llvm::map_to_vector<2>(op->getOperands(), [&](Value operand) -> std::optional<Place> {
        int64_t axis = place.axis - rank + typeOf(operand).getRank();
        if (axis < 0 || shapeOf(operand)[axis] == 1)
          return std::nullopt;
        return Place{axis, place.outer, place.inner};
      });
    };
    auto onlyIf = [&](bool isApart) { return isApart ? broadcast() : std::nullopt; };
    return llvm::TypeSwitch<Operation *, std::optional<Places>>(op)
        .Case([&](MapOp map) { return onlyIf(!map.canFail()); })
        .Case([&](BroadcastOp) { return broadcast(); })
        .Case([&](ReduceOp sum) { return onlyIf(!llvm::is_contained(sum.getAxes(), place.axis)); })
        .Case([&](ConcatOp join) { return onlyIf(std::cmp_not_equal(join.getAxis(), place.axis)); })
        .Case([&](SliceOp slice) { return onlyIf(keepsAxis(slice, place.axis)); })
        .Case([&](TransposeOp view) {
          return Places{Place{view.getPermutation()[place.axis], place.outer, place.inner}};
        })
        .Case([&](ReshapeOp view) { return beforeReshape(view, place); })
        .Case([&](MatmulOp) {
          // Fewer columns would be a view of a weight, which could not be packed.
          std::optional<Places> places = onlyIf(place.axis != rank - 1);
          if (places && place.axis == rank - 2)
            places->back().reset();
          return places;
        })
        .Default(std::nullopt);
  }

  std::optional<Places> beforeReshape(ReshapeOp op, const Place &place) const {
    ArrayRef<Expr> from = shapeOf(op.getInput());
    Expr before = product(shapeOf(op).take_front(place.axis)) * place.outer;
    Expr after = product(shapeOf(op).drop_front(place.axis + 1)) * place.inner;
    for (int64_t axis : llvm::seq(std::ssize(from))) {
      std::optional<Expr> outer = exactDiv(before, product(from.take_front(axis)));
      std::optional<Expr> inner = exactDiv(after, product(from.drop_front(axis + 1)));
      if (outer && inner && *outer * rows.size * *inner == from[axis])
        return Places{Place{axis, *outer, *inner}};
    }
    return std::nullopt;
  }

  Shape narrowShape(Value value, const Place &place) const {
    Shape shape(shapeOf(value));
    shape[place.axis] = place.outer * rows.count * place.inner;
    return shape;
  }

  /// The selected rows of a value that is computed whole.
  Value select(Value value, const Place &place) {
    Shape result = narrowShape(value, place);
    int64_t axis = place.axis;
    if (place != Place{axis}) {
      ArrayRef<Expr> whole = shapeOf(value);
      value = rewriter.reshape(value, {product(whole.take_front(axis)) * place.outer, rows.size,
                                       place.inner * product(whole.drop_front(axis + 1))});
      axis = 1;
    }
    Shape shape(shapeOf(value));
    shape[axis] = rows.count;
    Shape starts(shape.size(), 0);
    starts[axis] = rows.start;
    auto axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
    axes[axis] = GatherOp::indexed;
    value = rows.index ? rewriter.create<GatherOp>(dtypeOf(value), shape, value,
                                                   rewriter.reshape(rows.index, {}), axes)
                       : rewriter.create<SliceOp>(dtypeOf(value), shape, value, starts,
                                                  SmallVector<int64_t>(shape.size(), 1));
    return rewriter.reshape(value, result);
  }

  void rebuild(const Step &step) {
    SmallVector<Value> operands(step.op->getOperands());
    for (auto [operand, place] : llvm::zip_equal(operands, step.operands))
      if (place)
        operand = narrowed.contains(operand) ? narrowed.lookup(operand) : select(operand, *place);
    Operation *copy = OpBuilder(root).clone(*step.op);
    Value result = step.op->getResult(0);
    copy->setOperands(operands);
    copy->getResult(0).setType(typeOf(result).withShape(narrowShape(result, step.result)));
    narrowed[result] = copy->getResult(0);
  }

  Operation *root;
  Selection rows;
  Rewriter rewriter;
  llvm::DenseMap<Value, Demand> demands;
  /// Each op comes after all its users.
  SmallVector<Step, 0> region;
  llvm::DenseMap<Value, Value> narrowed;
};

struct NarrowResults : impl::NarrowResultsBase<NarrowResults> {
  void runOnOperation() override {
    // A region lies before its root, so the ops that are yet to come stay as they are.
    for (mlir::Block *body : bodiesOf(getOperation()))
      for (Operation &op : llvm::make_early_inc_range(*body)) {
        std::optional<Selection> rows =
            llvm::TypeSwitch<Operation *, std::optional<Selection>>(&op)
                .Case<SliceOp, GatherOp>([](auto typed) { return Selection::of(typed); })
                .Default(std::nullopt);
        if (rows)
          Narrower(&op, *rows).run();
      }
  }
};

} // namespace
} // namespace tw
