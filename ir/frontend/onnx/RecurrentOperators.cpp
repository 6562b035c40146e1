// RNN, GRU and LSTM. One product gives the input's share of the gates for all steps at once. A loop
// then multiplies only the hidden state, for both directions side by side if they are alike. Gates
// and cell states are at least f32. DynamicQuantizeLSTM is an LSTM whose products multiply bytes.

#include "ir/frontend/builder/MathFunctions.h"
#include "ir/frontend/onnx/Scales.h"

namespace tw::onnx {
namespace {

//===------------------------------------------------------------------------------------------===//
// Activations
//===------------------------------------------------------------------------------------------===//

struct Activation {
  Formula operator()(const Formula &x) const {
    return apply(x, alpha.value_or(0), beta.value_or(0));
  }

  bool operator==(const Activation &) const = default;

  StringRef name;
  Formula (*apply)(const Formula &x, double alpha, double beta);
  /// Absent if it has no such parameter.
  std::optional<double> alpha, beta;
};

std::optional<Activation> activationNamed(StringRef name) {
  using X = const Formula &;
  static const std::array<Activation, 11> all{{
      {"Relu", [](X x, double, double) { return relu(x); }},
      {"Tanh", [](X x, double, double) { return tanh(x); }},
      {"Sigmoid", [](X x, double, double) { return sigmoid(x); }},
      {"Affine", [](X x, double a, double b) { return a * x + b; }, 1, 0},
      {"LeakyRelu", [](X x, double a, double) { return leakyRelu(x, a); }, 0.01},
      {"ThresholdedRelu", [](X x, double a, double) { return select(x <= a, 0, x); }, 1},
      {"ScaledTanh", [](X x, double a, double b) { return a * tanh(b * x); }, 1, 1},
      {"HardSigmoid", [](X x, double a, double b) { return hardSigmoid(x, a, b); }, 0.2, 0.5},
      {"Elu", [](X x, double a, double) { return elu(x, a); }, 1},
      {"Softsign", [](X x, double, double) { return x / (1 + abs(x)); }},
      {"Softplus", [](X x, double, double) { return softplus(x); }},
  }};
  for (const Activation &activation : all)
    if (activation.name.equals_insensitive(name))
      return activation;
  return std::nullopt;
}

/// The activations of all directions. Each that has parameters takes the next ones in the lists.
Expected<SmallVector<Activation>> activationsOf(const Call &call, ArrayRef<StringRef> defaults,
                                                size_t directions) {
  SmallVector<StringRef> names;
  if (const Attribute *given = call.node.find("activations"))
    names.assign(given->texts.begin(), given->texts.end());
  else
    for (size_t direction = 0; direction < directions; ++direction)
      llvm::append_range(names, defaults);
  if (names.size() < directions * defaults.size())
    return invalid("needs {} activations, but has {}", directions * defaults.size(), names.size());

  auto listOf = [&](StringRef name) {
    const Attribute *given = call.node.find(name);
    return given ? ArrayRef(given->reals) : ArrayRef<float>();
  };
  auto take = [](std::optional<double> &parameter, ArrayRef<float> &list) {
    if (parameter && !list.empty())
      parameter = list.consume_front();
  };
  ArrayRef<float> alphas = listOf("activation_alpha");
  ArrayRef<float> betas = listOf("activation_beta");
  SmallVector<Activation> activations;
  for (StringRef name : names) {
    std::optional<Activation> activation = activationNamed(name);
    if (!activation)
      return invalid("has the unknown activation \"{}\"", name);
    take(activation->alpha, alphas);
    take(activation->beta, betas);
    activations.push_back(*activation);
  }
  return activations;
}

//===------------------------------------------------------------------------------------------===//
// Cells
//===------------------------------------------------------------------------------------------===//

enum Input : uint8_t {
  X,
  W,
  R,
  Bias,
  Lengths,
  InitialHidden,
  InitialCell,
  Peepholes,
  // Only DynamicQuantizeLSTM has these.
  WScale,
  WZero,
  RScale,
  RZero
};

bool isQuantized(const Call &call) { return call.input(WScale) != nullptr; }

/// What a step of one direction has to work with, or of both, which are then the first axis.
struct Direction {
  /// The direction's own part of an input.
  Formula own(Input input) const {
    if (!isPair)
      return call.operand(input).at(0, number);
    return input == W || input == R ? call.operand(input) : call.operand(input).insertAxes(1);
  }
  /// `count` gates from `first`, along the last axis.
  Formula gates(const Formula &all, int64_t first, int64_t count = 1) const {
    return all.slice(-1, first * hidden, count * hidden);
  }
  /// `x` times the `weights`, which are W or R, of `count` gates from `first`.
  Formula project(const Formula &x, Input weights, int64_t first, int64_t count) const {
    if (!isQuantized(call))
      return x.to(dtypeOf(call.input(weights)))
          .times(gates(own(weights).swapAxes(-1, -2), first, count))
          .real();
    // As in ONNX Runtime, one range serves all of the input's steps, and each state has its own.
    auto [codes, scale, zero] = quantizedByRange(x);
    Formula sums =
        centered(codes, zero).times(centered(own(weights), own(weights == W ? WZero : RZero)));
    return gates(sums.real() * (scale * own(weights == W ? WScale : RScale)), first, count);
  }
  Formula recur(const Formula &state, int64_t first, int64_t count) const {
    return project(state, R, first, count);
  }
  /// The biases of the input's gates come before those of the recurrent ones.
  Formula biased(const Formula &x, int64_t first, int64_t count) const {
    return call.input(Bias) ? x + gates(own(Bias), first, count).real() : x;
  }
  Formula activate(size_t which, const Formula &x) const {
    double limit = call.real("clip", 0);
    return activations[which](call.node.find("clip") ? clip(x, -limit, limit) : x);
  }

  const Call &call;
  int64_t number;
  bool isPair;
  Expr hidden;
  ArrayRef<Activation> activations;
};

using States = SmallVector<Formula, 2>;

/// `x` is the input's share of the gates, with its bias. The first state is the hidden one.
States stepRnn(const Direction &cell, const Formula &x, const States &states) {
  return {cell.activate(0, cell.biased(cell.recur(states[0], 0, 1), 1, 1) + x)};
}

States stepGru(const Direction &cell, const Formula &x, const States &states) {
  const Formula &h = states[0];
  bool resetsLast = cell.call.flag("linear_before_reset");
  int64_t together = resetsLast ? 3 : 2;
  Formula recurrent = cell.biased(cell.recur(h, 0, together), 3, together);
  Formula update = cell.activate(0, cell.gates(x, 0) + cell.gates(recurrent, 0));
  Formula reset = cell.activate(0, cell.gates(x, 1) + cell.gates(recurrent, 1));
  Formula kept = resetsLast ? reset * cell.gates(recurrent, 2)
                            : cell.biased(cell.recur(reset * h, 2, 1), 5, 1);
  return {(1 - update) * cell.activate(1, cell.gates(x, 2) + kept) + update * h};
}

States stepLstm(const Direction &cell, const Formula &x, const States &states) {
  enum : uint8_t { In, Out, Forget, Candidate };
  Formula sums = cell.biased(cell.recur(states[0], 0, 4), 4, 4) + x;
  auto gate = [&](int64_t which, const Formula &c) {
    Formula sum = cell.gates(sums, which);
    if (cell.call.input(Peepholes))
      sum = sum + cell.gates(cell.own(Peepholes), which).real() * c;
    return cell.activate(0, sum);
  };
  Formula in = gate(In, states[1]);
  Formula forget = cell.call.flag("input_forget") ? 1 - in : gate(Forget, states[1]);
  Formula c = forget * states[1] + in * cell.activate(1, cell.gates(sums, Candidate));
  return {gate(Out, c) * cell.activations[2](c), c};
}

struct Cell {
  States (*step)(const Direction &, const Formula &, const States &);
  int64_t gates, states;
  SmallVector<StringRef, 3> activations;
  /// If not, only products and outputs read the hidden state, so it is kept in their type.
  bool addsHidden = false;
};

//===------------------------------------------------------------------------------------------===//
// Sequences
//===------------------------------------------------------------------------------------------===//

class Recurrence {
public:
  Recurrence(const Call &call, const Cell &cell)
      : call(call), graph(call.graph), cell(cell), isBatchFirst(call.flag("layout")),
        directions(call.text("direction") == "bidirectional" ? 2 : 1) {}

  Expected<Results> build() {
    TW_TRY(checkInputs());
    SmallVector<Activation> activations = TW_TRY(activationsOf(call, cell.activations, directions));
    SmallVector<SmallVector<Formula, 2>, 3> parts(1 + cell.states);
    auto activationsOf = [&](int64_t number) {
      return ArrayRef(activations).slice(number * cell.activations.size(), cell.activations.size());
    };
    bool isPair = directions == 2 && !isQuantized(call) && activationsOf(0) == activationsOf(1);
    for (int64_t number : llvm::seq<int64_t>(isPair ? 1 : directions)) {
      SmallVector<Formula, 3> results =
          TW_TRY(run({call, number, isPair, hidden, activationsOf(number)}));
      for (auto [part, result] : llvm::zip_equal(parts, results))
        part.push_back((isPair ? result : result.insertAxes(-3)).to(dtypeOf(call.input(X))));
    }
    SmallVector<Value> outputs;
    for (ArrayRef<Formula> part : parts) {
      Formula joined = Formula::concat(part, -3);
      if (isBatchFirst)
        joined = outputs.empty() ? joined.transpose({2, 0, 1, 3}) : joined.transpose({1, 0, 2});
      outputs.push_back(TW_TRY(joined));
    }
    return Results(outputs);
  }

private:
  Error checkInputs() {
    if (call.rank() != 3 || typeOf(call.input(R)).getRank() != 3)
      return invalid("needs three axes in X and R, not {} and {}", typeOf(call.input(X)).str(),
                     typeOf(call.input(R)).str());
    ArrayRef<Expr> x = shapeOf(call.input(X));
    steps = x[isBatchFirst ? 1 : 0];
    batch = x[isBatchFirst ? 0 : 1];
    hidden = shapeOf(call.input(R))[isQuantized(call) ? 1 : 2];
    if (call.node.find("hidden_size") && !graph.assume().equal(hidden, call.integer("hidden_size")))
      return invalid("has hidden_size = {}, but R is {}", call.integer("hidden_size"),
                     typeOf(call.input(R)).str());
    if (call.real("clip", 0) < 0)
      return invalid("cannot clip to {}", call.real("clip", 0));

    Shape state =
        isBatchFirst ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};
    Expr width = cell.gates * hidden;
    std::array<std::pair<StringRef, Shape>, RZero + 1> expected{{
        {"X", Shape(x)},
        {"W", {directions, width, x.back()}},
        {"R", {directions, width, hidden}},
        {"B", {directions, 2 * width}},
        {"sequence_lens", {batch}},
        {"initial_h", state},
        {"initial_c", state},
        {"P", {directions, 3 * hidden}},
        {"W_scale", {}},
        {"W_zero_point", {}},
        {"R_scale", {}},
        {"R_zero_point", {}},
    }};
    SmallVector<DType> dtypes(expected.size(), call.dtype());
    dtypes[Lengths] = DType::I32;
    // Quantised weights are transposed, and have one scale for each direction or for each column.
    if (isQuantized(call))
      for (auto [weights, scale, zero] : {std::tuple(W, WScale, WZero), {R, RScale, RZero}}) {
        std::swap(expected[weights].second[1], expected[weights].second[2]);
        expected[scale].second = expected[zero].second =
            typeOf(call.input(scale)).getRank() == 2 ? Shape{directions, width} : Shape{directions};
        dtypes[weights] = dtypes[zero] =
            dtypeOf(call.input(weights)) == DType::U8 ? DType::U8 : DType::I8;
      }
    for (auto [number, input] : llvm::enumerate(call.inputs)) {
      const auto &[name, shape] = expected[number];
      DType dtype = dtypes[number];
      if (input && (dtypeOf(input) != dtype || !graph.assume().sameShape(shapeOf(input), shape)))
        return invalid("needs {} to be {}{}, not {}", name, nameOf(dtype), toString(shape),
                       typeOf(input).str());
    }
    return Error::success();
  }

  /// A state in the type that the loop carries it in.
  Formula carried(const Formula &state, size_t number) const {
    return number == 0 && !cell.addsHidden ? state.to(call.dtype()) : state.real();
  }

  Formula initialState(Input input, const Direction &direction) const {
    Formula state = filled(graph, call.dtype(), 0);
    if (call.input(input))
      state = isBatchFirst ? call.operand(input).swapAxes(0, 1) : call.operand(input);
    if (direction.isPair)
      return state.expand({2, batch, hidden});
    return (call.input(input) ? state.at(0, direction.number) : state).expand({batch, hidden});
  }

  /// The input's share of the gates: `[steps, batch, gates]`, or for a pair
  /// `[steps, 2, batch, gates]` with the second direction's steps reversed.
  Formula projectInput(const Direction &direction) const {
    auto project = [&](const Formula &x) {
      return direction.biased(direction.project(x, W, 0, cell.gates), 0, cell.gates);
    };
    if (!direction.isPair)
      return isBatchFirst ? project(call.operand(X)).swapAxes(0, 1) : project(call.operand(X));
    Formula x = (isBatchFirst ? call.operand(X).swapAxes(0, 1) : call.operand(X)).insertAxes(0);
    Formula both = Formula::concat({x, x.reversed(1)}, 0)
                       .reshape({2, steps * batch, shapeOf(call.input(X)).back()});
    return project(both).reshape({2, steps, batch, cell.gates * hidden}).swapAxes(0, 1);
  }

  /// The sequences' lengths, as a column. The gather makes a length that is too large an error.
  Formula lengths() const {
    Formula given = call.operand(Lengths).to(DType::I64).reshape({batch, 1});
    return positions(graph, steps + 1).take(select(given < 0, given - (steps + 1), given), 0);
  }

  /// The hidden states of all steps, and then each last state.
  Expected<SmallVector<Formula, 3>> run(const Direction &direction) const {
    bool isReversed = direction.number == 1 || call.text("direction") == "reverse";
    Formula projected = projectInput(direction);
    std::optional<Formula> ends = call.input(Lengths) ? std::optional(lengths()) : std::nullopt;
    SmallVector<Value> initial;
    for (Input input : {InitialHidden, InitialCell})
      if (std::ssize(initial) < cell.states)
        initial.push_back(TW_TRY(carried(initialState(input, direction), initial.size())));

    // Past its end a sequence gives zeros, and its states stay as they are.
    auto step = [&](const Expr &counter, ArrayRef<Value> states) -> Expected<GraphBuilder::Step> {
      Expr at = isReversed ? steps - 1 - counter : counter;
      States before;
      for (Value state : states)
        before.emplace_back(graph, state);
      States after = cell.step(direction, projected.at(0, at), before);
      auto withinSequence = [&](const Formula &inside, const auto &outside) {
        if (!ends)
          return inside;
        Expr time = direction.isPair ? at + Expr::index(0) * (steps - 1 - 2 * at) : at;
        Formula times(graph,
                      graph.iota(DType::I64, time, direction.isPair ? Shape{2, 1, 1} : Shape()));
        return select(times < *ends, inside, outside);
      };
      GraphBuilder::Step result;
      for (auto [number, next] : llvm::enumerate(after))
        result.carried.push_back(TW_TRY(withinSequence(carried(next, number), before[number])));
      result.stacked.push_back(TW_TRY(withinSequence(Formula(graph, result.carried.front()), 0)));
      return result;
    };
    SmallVector<Value> values = TW_TRY(graph.loop(steps, initial, step));

    Formula stack(graph, values.pop_back_val());
    if (direction.isPair)
      stack = Formula::concat({stack.slice(1, 0, 1), stack.slice(1, 1, 1).reversed(0)}, 1);
    SmallVector<Formula, 3> results{isReversed ? stack.reversed(0) : stack};
    for (Value value : values) {
      Formula last(graph, value);
      results.push_back(ends ? select(*ends == 0, 0, last) : last);
    }
    return results;
  }

  const Call &call;
  GraphBuilder &graph;
  const Cell &cell;
  bool isBatchFirst;
  int64_t directions;
  Expr steps, batch, hidden;
};

} // namespace

std::vector<Operator> recurrentOperators() {
  std::vector<Operator> rows;
  auto add = [&](StringRef name, int64_t opset, const Cell &cell, const Count &inputs,
                 std::vector<AttributeRule> rules) {
    auto import = [cell](const Call &call) { return Recurrence(call, cell).build(); };
    rules.insert(rules.end(), {{"activation_alpha", Attribute::Floats},
                               {"activation_beta", Attribute::Floats},
                               {"activations", Attribute::Strings},
                               {"clip", Attribute::Float},
                               choice("direction", {"forward", "reverse", "bidirectional"}),
                               {"hidden_size", Attribute::Int},
                               since(14, {"layout", Attribute::Int})});
    Count outputs(0, 1 + cell.states);
    rows.push_back(only(isFloat, {name, opset, inputs, import, rules, outputs}));
  };
  add("RNN", firstOpset, {stepRnn, 1, 1, {"Tanh"}}, {Bias, InitialHidden + 1}, {});
  add("GRU", firstOpset, {stepGru, 3, 1, {"Sigmoid", "Tanh"}, /*addsHidden=*/true},
      {Bias, InitialHidden + 1}, {{"linear_before_reset", Attribute::Int}});
  Cell lstm{stepLstm, 4, 2, {"Sigmoid", "Tanh", "Tanh"}};
  AttributeRule coupled{"input_forget", Attribute::Int};
  add("LSTM", firstOpset, lstm, {Bias, Peepholes + 1}, {coupled});
  add("com.microsoft.DynamicQuantizeLSTM", 1, lstm,
      {RZero + 1, RZero + 1, {Bias, Lengths, InitialHidden, InitialCell, Peepholes}}, {coupled});
  return rows;
}

} // namespace tw::onnx
