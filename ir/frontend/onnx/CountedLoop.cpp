// A Loop as a `tw.loop`, which needs the number of steps beforehand. A trial import of the body
// finds the induction variables, and with them the condition as an expression in the counter:
//
//   i = 0; while (i < n) { ...; i += 2 }    has    (n + 1) floordiv 2 steps
//
// The trial only suggests this plan. The import that counts checks it again.

#include "ir/frontend/onnx/Loop.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tw::onnx {
namespace {

/// A carried integer that grows by the same amount at each step.
struct Induction {
  Expr at(const Expr &step) const { return first + stride * step; }

  Expr first, stride;
};

/// In the trial an integer is a symbol less this. A symbol alone is never negative, and so would
/// decide a test such as `i >= 0`. It leaves room in an i32.
constexpr int64_t trialOffset = 1 << 30;

struct Plan {
  /// One for each carried value.
  SmallVector<std::optional<Induction>> inductions;
  /// Absent if the conditions do not tell it.
  std::optional<Expr> steps;
};

/// Something that is positive exactly where `truth` is 1, if `truth` is one folded comparison.
std::optional<Expr> marginOf(const Expr &truth) {
  std::optional<Expr> margin;
  truth.walk([&](const Expr::Atom &atom) {
    if (atom.kind != Expr::Atom::Max)
      return;
    Expr gap = atom.lhs == 0 ? atom.rhs : atom.lhs;
    Expr isPositive = min(max(gap, 0), 1);
    if (truth == isPositive)
      margin = gap;
    else if (truth == 1 - isPositive)
      margin = 1 - gap;
  });
  return margin;
}

/// The number of steps up to the first that ends with a `truth` of 0, which `d0` counts. `start` is
/// the truth before any step.
std::optional<Expr> stepsWhile(const Expr &truth, const Expr &start) {
  if (truth == 0)
    return start;
  std::optional<Expr> margin = marginOf(truth);
  if (!margin) {
    const Expr::Atom *both = truth.asAtom();
    if (!both || both->kind != Expr::Atom::Min)
      return std::nullopt;
    std::optional<Expr> one = stepsWhile(both->lhs, start);
    std::optional<Expr> other = stepsWhile(both->rhs, start);
    return one && other ? std::optional(min(*one, *other)) : std::nullopt;
  }
  int64_t fall = -margin->strideOf(0).value_or(0).asConstant().value_or(0);
  if (fall <= 0 || fall >= beyondAnySize)
    return std::nullopt;
  // Exporters make the same test before the first step, and then the count has a simpler form.
  if (truth.withIndex(0, -1) == start)
    return max(ceilDiv(margin->withIndex(0, -1), fall), 0);
  return start * (max(ceilDiv(margin->withIndex(0, 0), fall), 0) + 1);
}

class CountedLoop {
public:
  explicit CountedLoop(const Loop &loop)
      : loop(loop), call(loop.call), graph(call.graph), state(*call.state) {}

  Expected<std::optional<Results>> run(bool leavesShort) {
    llvm::SaveAndRestore tentative(state.isTentative, true);
    if (!TW_TRY(makePlan()))
      return passedOver(call);
    if (plan.steps && plan.steps->asConstant() && leavesShort && plan.steps != 0 &&
        provablyAtMost(*plan.steps, shortLoop))
      return std::nullopt;
    if (!plan.steps)
      return invalid("its number of steps follows neither from constants nor from shapes");
    const Expr &steps = *plan.steps;

    SmallVector<Value> initial;
    for (auto [value, induction] : llvm::zip_equal(loop.initial, plan.inductions))
      if (!induction && !state.isContainer(value))
        initial.push_back(value);
    std::optional<Results> results =
        TW_TRY(importLoop(call, steps, initial, [&](const Expr &counter, ArrayRef<Value> carried) {
          return buildStep(counter, carried);
        }));
    if (!results)
      return passedOver(call);
    return TW_TRY(outputsOf(steps, ArrayRef<Value>(*results).take_front(initial.size()),
                            ArrayRef<Value>(*results).drop_front(initial.size())));
  }

private:
  /// The value of a single integer, if it follows from constants, dimensions and the counter.
  std::optional<Expr> knownInteger(Value value) const {
    TensorType type = typeOf(value);
    if (type.getDtype() == DType::Bool || !KnownValues::isTracked(type) ||
        type.getNumElements() != 1)
      return std::nullopt;
    auto elements = llvm::expectedToOptional(graph.known().demandElements(value));
    return elements ? std::optional(elements->front()) : std::nullopt;
  }

  Expected<Value> integerLike(Value model, const Expr &value) const {
    return graph.iota(dtypeOf(model), value, shapeOf(model));
  }

  /// `truth` is the body's condition, if that is known.
  std::optional<Expr> countSteps(const std::optional<Expr> &truth, const Expr &counter) const {
    std::optional<Expr> start = loop.knownTruth(loop.condition);
    if (start == 0 || loop.limit == 0)
      return 0;
    if (!start || !truth)
      return std::nullopt;
    std::optional<Expr> steps;
    if (*truth != 1 && truth != start) {
      steps = stepsWhile(withStepAsIndex(*truth, counter), *start);
      if (steps && loop.limit)
        steps = min(*steps, *loop.limit);
    } else if (loop.limit) {
      steps = *start == min(*loop.limit, 1) ? *loop.limit : *start * *loop.limit;
    }
    return steps && isManageable(*steps) ? steps : std::nullopt;
  }

  /// Imports the body with a symbol for each integer that starts as a known one. False if the step
  /// was passed over.
  Expected<bool> tryStep(const Expr &counter, ArrayRef<Value> carried) {
    SmallVector<Value> arguments(carried);
    llvm::StringMap<size_t> numbers;
    plan.inductions.resize(carried.size());
    for (auto [number, first] : llvm::enumerate(loop.initial)) {
      if (state.isEmptyOptional(first))
        return invalid("it carries an empty optional");
      if (state.isContainer(first)) {
        arguments[number] = state.addCarried();
      } else if (std::optional<Expr> value = knownInteger(first)) {
        std::string name = fmt::format("{}.{}", counter.str(), number);
        numbers[name] = number;
        plan.inductions[number] = Induction{*value, 0};
        arguments[number] = TW_TRY(integerLike(first, Expr::symbol(name) - trialOffset));
      }
    }
    std::optional<Loop::Step> step = TW_TRY(loop.step(counter, arguments));
    if (!step)
      return false;

    auto isInvariant = [&](const Expr &expr) {
      bool changes = withStepAsIndex(expr, counter) != expr;
      expr.walk([&](const Expr::Atom &atom) { changes |= numbers.contains(atom.name); });
      return !changes;
    };
    for (const auto &[name, number] : numbers) {
      std::optional<Expr> next = knownInteger(step->carried[number]);
      std::optional<Induction> &induction = plan.inductions[number];
      if (induction && next && isInvariant(*next - Expr::symbol(name)))
        induction->stride = *next - Expr::symbol(name) + trialOffset;
      else
        induction.reset();
    }
    std::optional<Expr> truth = loop.knownTruth(step->condition);
    bool isKnown = truth.has_value();
    Expr stepped = truth.value_or(0).rewrite([&](const Expr::Atom &atom) -> std::optional<Expr> {
      if (!numbers.contains(atom.name))
        return std::nullopt;
      const std::optional<Induction> &induction = plan.inductions[numbers.lookup(atom.name)];
      isKnown &= induction.has_value();
      return induction ? std::optional(induction->at(counter) + trialOffset) : std::nullopt;
    });
    plan.steps = countSteps(isKnown ? std::optional(stepped) : std::nullopt, counter);
    return true;
  }

  /// The trial is a loop that nothing uses, so that the graph drops all of it.
  Expected<bool> makePlan() {
    size_t guards = graph.assume().size();
    bool isImported = false;
    auto trial = [&](const Expr &counter, ArrayRef<Value> carried) -> Expected<GraphBuilder::Step> {
      isImported = TW_TRY(tryStep(counter, carried));
      return GraphBuilder::Step{SmallVector<Value>(carried), {}};
    };
    Error error = graph.loop(1, loop.initial, trial).takeError();
    graph.assume().truncate(guards);
    if (error)
      return error;
    return isImported;
  }

  Expected<std::optional<GraphBuilder::Step>> buildStep(const Expr &counter,
                                                        ArrayRef<Value> carried) {
    SmallVector<Value> arguments;
    const Value *tensor = carried.begin();
    for (auto [first, induction] : llvm::zip_equal(loop.initial, plan.inductions)) {
      if (induction)
        arguments.push_back(TW_TRY(integerLike(first, induction->at(counter))));
      else
        arguments.push_back(state.isContainer(first) ? state.addCarried() : *tensor++);
    }
    std::optional<Loop::Step> step = TW_TRY(loop.step(counter, arguments));
    if (!step)
      return std::nullopt;

    GraphBuilder::Step built;
    for (auto [argument, next, induction] :
         llvm::zip_equal(arguments, step->carried, plan.inductions)) {
      if (induction) {
        if (typeOf(next) != typeOf(argument) || knownInteger(next) != induction->at(counter + 1))
          return invalid("a carried integer does not grow evenly");
      } else if (!state.isContainer(argument)) {
        // The sizes must be alike for reasons that the body has given. A valid loop may change
        // them.
        size_t guards = graph.assume().size();
        if (state.isContainer(next) ||
            !graph.assume().sameShape(shapeOf(next), shapeOf(argument)) ||
            graph.assume().size() != guards)
          return invalid("a step turns {} into {}", typeOf(argument).str(), state.describe(next));
        built.carried.push_back(next);
      } else {
        std::optional<Sequence> grown = state.sequence(next);
        if (!grown || grown->earlier != argument || grown->items.size() != 1)
          return invalid("a carried sequence does not grow by one tensor at each step");
        built.stacked.push_back(grown->items.front());
      }
    }
    built.stacked.append(step->scanned);

    if (countSteps(loop.knownTruth(step->condition), counter) != plan.steps)
      return invalid("its number of steps follows neither from constants nor from shapes");
    return built;
  }

  Expected<Results> outputsOf(const Expr &steps, ArrayRef<Value> tensors, ArrayRef<Value> stacks) {
    SmallVector<Value> outputs;
    for (auto [first, induction] : llvm::zip_equal(loop.initial, plan.inductions)) {
      if (induction) {
        outputs.push_back(TW_TRY(integerLike(first, induction->at(steps))));
      } else if (std::optional<Sequence> sequence = state.sequence(first)) {
        Sequence added{.stack = stacks.consume_front()};
        outputs.push_back(state.add(TW_TRY(chained(graph, {*sequence, added}))));
      } else {
        outputs.push_back(tensors.consume_front());
      }
    }
    llvm::append_range(outputs, stacks);
    return Results(outputs);
  }

  const Loop &loop;
  const Call &call;
  GraphBuilder &graph;
  ImportState &state;
  Plan plan;
};

} // namespace

Expected<std::optional<Results>> importCounted(const Loop &loop, bool leavesShort) {
  return CountedLoop(loop).run(leavesShort);
}

} // namespace tw::onnx
