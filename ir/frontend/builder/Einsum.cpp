// An equation becomes diagonals, sums, transposes and batched matrix products.

#include "ir/frontend/builder/Einsum.h"

#include "ir/frontend/builder/Formula.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace tw {
namespace {

/// A letter, or for an axis under the ellipsis its position counted from the end, from -1 down. So
/// ascending labels are in the order of an implicit result.
using Label = int64_t;
using Labels = SmallVector<Label>;

template <typename Predicate>
Labels filter(ArrayRef<Label> labels, Predicate keeps) {
  return llvm::to_vector(llvm::make_filter_range(labels, keeps));
}

Labels within(ArrayRef<Label> labels, ArrayRef<Label> others) {
  return filter(labels, [&](Label label) { return llvm::is_contained(others, label); });
}

Labels without(ArrayRef<Label> labels, ArrayRef<Label> others) {
  return filter(labels, [&](Label label) { return !llvm::is_contained(others, label); });
}

Labels chained(ArrayRef<ArrayRef<Label>> lists) {
  Labels labels;
  for (ArrayRef<Label> list : lists)
    llvm::append_range(labels, list);
  return labels;
}

Labels distinct(ArrayRef<Label> labels) {
  Labels result;
  for (Label label : labels)
    if (!llvm::is_contained(result, label))
      result.push_back(label);
  return result;
}

/// Where each of `labels` first is in `list`.
SmallVector<int64_t> positionsIn(ArrayRef<Label> list, ArrayRef<Label> labels) {
  return llvm::map_to_vector(
      labels, [&](Label label) -> int64_t { return llvm::find(list, label) - list.begin(); });
}

/// The labels of one term, whose ellipsis stands for `hiddenAxes` if it has one.
Expected<Labels> parseTerm(StringRef term, int64_t hiddenAxes) {
  auto [before, after] = term.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    return invalid("the term \"{}\" may have only letters and one ellipsis", term);
  Labels labels(before.begin(), before.end());
  if (term.contains("..."))
    llvm::append_range(labels, llvm::seq<Label>(-std::max<int64_t>(hiddenAxes, 0), 0));
  labels.append(after.begin(), after.end());
  return labels;
}

struct Equation {
  SmallVector<Labels> operands;
  Labels result;
};

Expected<Equation> parse(StringRef spaced, ArrayRef<Value> operands) {
  std::string text = spaced.str();
  llvm::erase(text, ' ');
  auto [left, right] = StringRef(text).split("->");
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  if (terms.size() != operands.size())
    return invalid("\"{}\" needs {} operands, not {}", spaced, terms.size(), operands.size());

  Equation equation;
  Labels all;
  for (auto [term, operand] : llvm::zip_equal(terms, operands)) {
    int64_t rank = typeOf(operand).getRank();
    Labels labels = TW_TRY(parseTerm(term, rank - llvm::count_if(term, llvm::isAlpha)));
    if (std::ssize(labels) != rank)
      return invalid("the term \"{}\" does not fit {}", term, typeOf(operand).str());
    llvm::append_range(all, labels);
    equation.operands.push_back(std::move(labels));
  }
  llvm::sort(all);
  if (left.size() == text.size()) {
    equation.result = filter(
        distinct(all), [&](Label label) { return label < 0 || llvm::count(all, label) == 1; });
    return equation;
  }
  equation.result = TW_TRY(parseTerm(right, all.empty() ? 0 : -all.front()));
  if (within(distinct(equation.result), all) != equation.result)
    return invalid("the result \"{}\" repeats a letter, or has one that no operand has", right);
  return equation;
}

/// A tensor with a different label on each axis.
struct Factor {
  Value value;
  Labels labels;
};

class Contraction {
public:
  explicit Contraction(GraphBuilder &graph) : graph(graph) {}

  Expected<Value> run(const Equation &equation, ArrayRef<Value> operands) {
    for (auto [operand, labels] : llvm::zip_equal(operands, equation.operands))
      TW_TRY(noteSizes(operand, labels));
    SmallVector<Factor> factors;
    for (auto [operand, labels] : llvm::zip_equal(operands, equation.operands))
      factors.push_back(TW_TRY(toFactor(operand, labels)));

    Factor total = factors.front();
    for (size_t next = 1; next < factors.size(); ++next) {
      Labels needed = equation.result;
      for (const Factor &later : llvm::drop_begin(factors, next + 1))
        llvm::append_range(needed, later.labels);
      total = TW_TRY(multiply(total, factors[next], needed));
    }
    total = TW_TRY(sumAllBut(total, equation.result));
    return arrange(total, within(equation.result, total.labels)).reshape(shapeFor(equation.result));
  }

private:
  Error noteSizes(Value operand, ArrayRef<Label> labels) {
    for (auto [label, size] : llvm::zip_equal(labels, shapeOf(operand))) {
      Expr &common = sizes.try_emplace(label, 1).first->second;
      const Expr &first = shapeOf(operand)[positionsIn(labels, label).front()];
      std::optional<Expr> unified =
          size == 1 || common == 1 ? size * common : graph.assume().unify(common, size);
      if (!unified || !graph.assume().equal(first, size))
        return invalid("axes with one label have the sizes {} and {}",
                       (unified ? first : common).str(), size.str());
      common = *unified;
    }
    return Error::success();
  }

  Shape shapeFor(ArrayRef<Label> labels) const {
    return llvm::map_to_vector<4>(labels, [&](Label label) { return sizes.at(label); });
  }

  /// Drops the axes of size 1, which is all that broadcasting takes, and takes diagonals.
  Expected<Factor> toFactor(Value operand, ArrayRef<Label> given) {
    Labels labels;
    Shape shape;
    for (auto [label, size] : llvm::zip_equal(given, shapeOf(operand)))
      if (size != 1) {
        labels.push_back(label);
        shape.push_back(size);
      }
    Formula x(graph, graph.reshape(operand, shape));
    x = x.then(&GraphBuilder::broadcastable, shapeFor(labels));

    Labels kept = distinct(labels);
    SmallVector<int64_t> axes = positionsIn(kept, labels);
    SmallVector<Value> repeats;
    for (auto [axis, label] : llvm::enumerate(labels))
      if (llvm::is_contained(ArrayRef(labels).take_front(axis), label)) {
        repeats.push_back(
            TW_TRY(positions(graph, sizes.at(label), std::ssize(kept) - 1 - axes[axis])));
        axes[axis] = GatherOp::indexed;
      }
    if (!repeats.empty())
      x = x.then(&GraphBuilder::gather, repeats, axes, shapeFor(kept));
    return Factor{TW_TRY(x), kept};
  }

  Formula arrange(const Factor &factor, ArrayRef<Label> order) {
    return {graph, graph.transpose(factor.value, positionsIn(factor.labels, order))};
  }

  Expected<Factor> sumAllBut(const Factor &factor, ArrayRef<Label> needed) {
    SmallVector<int64_t> axes = positionsIn(factor.labels, without(factor.labels, needed));
    return Factor{TW_TRY(Formula(graph, factor.value).sum(axes).dropAxes(axes)),
                  within(factor.labels, needed)};
  }

  Formula asMatrices(const Factor &factor, ArrayRef<Label> batch, ArrayRef<Label> rows,
                     ArrayRef<Label> columns) {
    Shape shape = shapeFor(batch);
    shape.append({product(shapeFor(rows)), product(shapeFor(columns))});
    return arrange(factor, chained({batch, rows, columns})).reshape(shape);
  }

  Expected<Factor> multiply(Factor lhs, Factor rhs, ArrayRef<Label> needed) {
    lhs = TW_TRY(sumAllBut(lhs, chained({needed, rhs.labels})));
    rhs = TW_TRY(sumAllBut(rhs, chained({needed, lhs.labels})));
    Labels shared = within(lhs.labels, rhs.labels);
    Labels batch = within(shared, needed);
    Labels depth = without(shared, needed);
    Labels rows = without(lhs.labels, shared);
    Labels columns = without(rhs.labels, shared);

    Formula left = asMatrices(lhs, batch, rows, depth);
    Formula right = asMatrices(rhs, batch, depth, columns);
    Formula result = depth.empty() ? left * right : left.times(right);
    Labels labels = chained({batch, rows, columns});
    return Factor{TW_TRY(result.reshape(shapeFor(labels))), labels};
  }

  GraphBuilder &graph;
  std::map<Label, Expr> sizes;
};

} // namespace

Expected<Value> einsum(GraphBuilder &graph, StringRef equation, ArrayRef<Value> operands) {
  return Contraction(graph).run(TW_TRY(parse(equation, operands)), operands);
}

} // namespace tw
