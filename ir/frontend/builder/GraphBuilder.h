// Builds a graph from NumPy-like operations, whatever format they come from. It infers the types,
// guards what it must assume, and folds arithmetic on shapes as it goes.

#pragma once

#include "ir/frontend/builder/KnownValues.h"
#include "ir/support/Error.h"
#include "ir/support/Try.h"

namespace tw {

/// A mistake in the graph being built. The caller adds the node's name in front.
template <typename... Args>
Error invalid(fmt::format_string<Args...> format, Args &&...args) {
  return makeError(ErrorKind::Model, format, std::forward<Args>(args)...);
}

/// An axis of a tensor of `rank` axes, where a negative one counts from the end.
Expected<int64_t> checkAxis(int64_t axis, int64_t rank);
/// The same for several, which must differ. They keep their order.
Expected<SmallVector<int64_t>> checkAxes(ArrayRef<int64_t> axes, int64_t rank);

/// The axes of all `parts`, one part after another.
Shape joined(std::initializer_list<ArrayRef<Expr>> parts);
/// The shape in which `size` elements lie along an axis that `trailingAxes` axes of size 1 follow.
inline Shape alongAxis(const Expr &size, int64_t trailingAxes) {
  return joined({size, Shape(trailingAxes, 1)});
}

/// Any operand, shape or axis may be given: a wrong one is an `ErrorKind::Model`, and one that
/// cannot be known yet an `UnknownValue`. After a failure the builder can go on.
class GraphBuilder {
public:
  explicit GraphBuilder(mlir::MLIRContext *context);
  GraphBuilder(const GraphBuilder &) = delete;
  GraphBuilder &operator=(const GraphBuilder &) = delete;

  /// Each dimension is a constant or a symbol.
  Expected<Value> input(StringRef name, DType dtype, ArrayRef<Expr> shape);
  /// Names the source node of the ops and guards that follow.
  void setNode(StringRef name);
  void setNode(Location node);
  Location node() const { return location; }
  /// Drops the ops that no output needs, and gives up the verified module.
  Expected<mlir::OwningOpRef<ModuleOp>> finish(ArrayRef<StringRef> names, ArrayRef<Value> outputs);
  /// The same for a copy, so that the builder can go on.
  Expected<mlir::OwningOpRef<ModuleOp>> snapshot(ArrayRef<StringRef> names,
                                                 ArrayRef<Value> outputs);
  /// Makes a new builder go on with a verified module of its context. The outputs are forgotten.
  void adopt(mlir::OwningOpRef<ModuleOp> finished);

  Assumptions &assume() { return assumptions; }
  KnownValues &known() { return knownValues; }
  /// Inserts at the end of the graph, with no check and no folding.
  OpBuilder &unchecked() { return builder; }

  Expected<Value> constant(const Tensor &tensor);
  /// `blob` must have the size of the tensor.
  Expected<Value> weight(DType dtype, ArrayRef<int64_t> shape, const BlobRef &blob);
  /// `value` must lie within the range of `dtype`.
  Value scalar(DType dtype, double value);
  /// `element` must have one element.
  Expected<Value> fill(const Tensor &element, ArrayRef<Expr> shape);
  /// `d<n>` in `value` is the position along axis n.
  Expected<Value> iota(DType dtype, const Expr &value, ArrayRef<Expr> shape);
  /// An i64 vector of at most `maxRank` elements.
  Expected<Value> vector(ArrayRef<Expr> elements);

  /// The elements of an integer tensor. Those that follow neither from constants nor from shapes
  /// are read as the graph runs. Without `isSigned`, the caller knows that none is negative.
  Expected<KnownValues::Elements> measure(Value value, bool isSigned = true);
  /// The same for elements that must be sizes.
  Expected<Shape> measureSizes(Value value);
  /// `value` in a form that suits a shape. A run fails if data makes it negative or absurd.
  Expected<Expr> asSize(const Expr &value);
  /// `value`, which is not negative, or a new name for it if data makes it a long formula.
  Expr named(const Expr &value);
  /// From now on `named` also shortens formulas of the inputs' dimensions. That hides their
  /// relations, so it is for graphs whose formulas would otherwise grow too long.
  void nameAllLongSizes() { namesAll = true; }
  /// A new name for `value`, or for 0 if that is negative. It is the node's name and `suffix`.
  Expr rename(const Expr &value, StringRef suffix = "");
  /// `input`, with `named` sizes.
  Expected<Value> withShortSizes(Value input);
  /// The key of a random generator, which is new each time that the current body runs.
  Expected<Expr> draw(bool isRepeatable);
  /// The inputs whose values would settle `need`. If there are none, it needs their sizes.
  Expected<SmallVector<unsigned>> inputsBehind(const UnknownValue &need);

  /// Any function but the casts. Two different dimensions are assumed equal unless one is 1.
  Expected<Value> map(Fn fn, ArrayRef<Value> operands);
  Expected<Value> cast(Value input, DType dtype);
  /// Both types must have 32 bits, or both 64.
  Expected<Value> bitcast(Value input, DType dtype);
  /// A `tw.apply` of a copy of `function`, whose arguments are scalars of the operands' types.
  Expected<Value> apply(mlir::Region &function, ArrayRef<Value> operands);
  /// The axes stay, with size 1.
  Expected<Value> reduce(Fn fn, Value input, ArrayRef<int64_t> axes);
  /// A vector counts as a row on the left and as a column on the right.
  Expected<Value> matmul(Value lhs, Value rhs);

  Expected<Value> reshape(Value input, ArrayRef<Expr> shape);
  Expected<Value> transpose(Value input, ArrayRef<int64_t> permutation);
  /// The result has the shape that `input` and `shape` both broadcast to.
  Expected<Value> expand(Value input, ArrayRef<Expr> shape);
  /// `input` in a shape that broadcasts to `shape`, which it must not widen.
  Expected<Value> broadcastable(Value input, ArrayRef<Expr> shape);
  /// `input` with another spelling of its shape, which has been assumed equal.
  Expected<Value> retype(Value input, ArrayRef<Expr> shape);
  Expected<Value> detach(Value input);
  Expected<Value> concat(ArrayRef<Value> inputs, int64_t axis);

  /// Adds `before` and `after` elements of the scalar `fill` to each axis. A negative number takes
  /// elements away.
  Expected<Value> pad(Value input, Value fill, ArrayRef<Expr> before, ArrayRef<Expr> after);

  /// `tw.window` and `tw.conv` as they are. Windows.h has the checked forms.
  Expected<Value> window(Value input, ArrayRef<int64_t> axes, ArrayRef<int64_t> strides,
                         ArrayRef<int64_t> dilations, ArrayRef<Expr> shape);
  Expected<Value> conv(Value input, Value weights, ArrayRef<int64_t> strides,
                       ArrayRef<int64_t> dilations, int64_t groups, ArrayRef<Expr> shape);

  /// `tw.slice` and `tw.gather` as they are: the caller sees to their rules. Indexing.h has the
  /// checked forms.
  Expected<Value> slice(Value input, ArrayRef<Expr> starts, ArrayRef<int64_t> steps,
                        ArrayRef<Expr> shape);
  Expected<Value> gather(Value data, ArrayRef<Value> indices, ArrayRef<int64_t> axes,
                         ArrayRef<Expr> shape);
  /// The caller sees to `axes`. Scatters.h has the checked forms.
  Expected<Value> scatter(std::optional<Fn> fn, Value data, Value updates, ArrayRef<Value> indices,
                          ArrayRef<int64_t> axes);
  /// `data`, with `rows` from position `starts` on along `axis`. All three have one rank.
  Expected<Value> overwrite(Value data, Value rows, Value starts, int64_t axis);

  Expected<Value> scan(Value input, Fn fn, int64_t axis, bool isExclusive);
  /// The coordinates of the first `count` elements in order.
  Expected<Value> sort(Value input, int64_t axis, const Expr &count, bool isDescending);
  /// A `tw.fourier` whose rows have `places` elements. Fourier.h is easier to use.
  Expected<Value> fourier(Value input, const Expr &places, bool isInverse, bool isFromReal,
                          bool isToReal);

  /// What one step of a loop gives: the next of each carried value, and results to stack.
  struct Step {
    SmallVector<Value> carried, stacked;
  };
  /// `counter` may stand in an iota or the start of a slice. What the step builds is not for use
  /// after it, unless it is the same at every step.
  using BuildStep =
      llvm::function_ref<Expected<Step>(const Expr &counter, ArrayRef<Value> carried)>;
  /// The last carried values, and then the stacks, whose first axis counts the steps.
  Expected<SmallVector<Value>> loop(const Expr &steps, ArrayRef<Value> initial,
                                    BuildStep buildStep);
  /// Fails inside a step of `loop`, where nothing can be measured or drawn, and nothing may branch
  /// or loop.
  Error checkCanStep() const;
  bool isBuildingStep() const { return isInLoop; }

  using BuildSide = llvm::function_ref<Expected<SmallVector<Value>>(bool isTaken)>;
  /// The results of the side that `condition` chooses. The sides may differ in sizes only.
  Expected<SmallVector<Value>> branch(const Expr &condition, BuildSide buildSide);

  /// A step of an open loop also says whether another follows: it does unless `more` is 0.
  struct Turn : Step {
    Expr more;
  };
  /// It is called again whenever a carried size turns out to change. `counter` may stand anywhere.
  using BuildTurn =
      llvm::function_ref<Expected<Turn>(const Expr &counter, ArrayRef<Value> carried)>;
  /// As `loop`, but the first step is taken unless `starts` is 0.
  Expected<SmallVector<Value>> iterate(const Expr &starts, ArrayRef<Value> initial,
                                       BuildTurn buildTurn);
  /// False for a value of a body that has ended.
  bool isInReach(Value value) const;

private:
  class Body;
  class OpenLoop;

  bool canBeNamed(const Expr &size) const {
    return !isInLoop && (namesAll || assumptions.data.areIn(size));
  }
  std::string nodeName() const;
  std::string nameSize(StringRef hint, DataSizes::Kind kind);
  template <typename Op, typename... Args>
  Expr define(StringRef hint, DataSizes::Kind kind, Args &&...args);
  /// Makes the dimensions of a finished step usable.
  void publish(StepOp step);
  Expected<KnownValues::Elements> read(Value value, bool isSigned);
  std::optional<KnownValues::Elements> measureOperands(Operation *op);

  Error complete(GraphOp target, ArrayRef<StringRef> names, ArrayRef<Value> outputs);
  Expected<TensorType> checkType(DType dtype, ArrayRef<Expr> shape);
  template <typename Op, typename... Args>
  Expected<Value> create(DType dtype, ArrayRef<Expr> shape, Args &&...args);
  Value materialize(TensorType type, KnownValues::Contents contents);
  Value createElements(TensorType type, ArrayRef<Expr> elements);

  std::optional<Expr> broadcastSizes(const Expr &lhs, const Expr &rhs);
  std::optional<Shape> broadcastShapes(ArrayRef<Expr> lhs, ArrayRef<Expr> rhs);
  Expected<Shape> broadcastTogether(llvm::MutableArrayRef<Value> operands);
  Expected<Value> conform(Value input, ArrayRef<Expr> shape);

  OpBuilder builder;
  Location location;
  mlir::OwningOpRef<ModuleOp> module;
  GraphOp graph;
  SmallVector<mlir::Attribute> inputNames;
  Assumptions assumptions;
  KnownValues knownValues;
  /// What has been measured and named, in the bodies that have not ended.
  llvm::MapVector<Value, KnownValues::Elements> measured;
  llvm::MapVector<ExprAttr, Expr> lets;
  bool isInLoop = false, namesAll = false;
};

} // namespace tw
