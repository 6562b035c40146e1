// TfIdfVectorizer on integer tokens. It compares every n-gram of the pool with every position.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/onnx/Predictions.h"

namespace tw::onnx {
namespace {

/// `[rows, grams]`: how often each of the n-grams in `pool` occurs in each row of `tokens`.
Formula countGrams(const Call &call, const Formula &tokens, ArrayRef<int64_t> pool, int64_t n) {
  GraphBuilder &graph = call.graph;
  const Expr &length = shapeOf(TW_TRY(tokens))[1];
  int64_t count = std::ssize(pool) / n;
  if (n < call.integer("min_gram_length") || n > call.integer("max_gram_length") || count == 0)
    return filled(graph, DType::F32, 0, {shapeOf(TW_TRY(tokens))[0], count});

  // [rows, grams, skips, start, n]
  Expr skips = n == 1 ? 1 : min(saturate(call.integer("max_skip_count")) + 1, length);
  Formula position =
      positions(graph, length, 1) + (positions(graph, skips, 2) + 1) * positions(graph, n);
  Formula found = tokens.take(min(position, length - 1), 1).insertAxes(1);
  Formula wanted = vectorOf(graph, DType::I64, pool).reshape({count, 1, 1, n});
  Formula matches = ((found == wanted) & (position < length)).reduce(Fn::Min, 4);
  return matches.to(DType::F32).sum({2, 3}).dropAxes({2, 3, 4});
}

/// For each column of the result, the n-gram that it counts, or `grams` if there is none.
Formula gramOfColumn(const Call &call, int64_t grams) {
  SmallVector<int64_t> columns = call.integers("ngram_indexes");
  if (std::ssize(columns) != grams || grams == 0 || *llvm::min_element(columns) < 0)
    return invalid("needs a column in ngram_indexes for each of {} n-grams", grams);
  Tensor table =
      TW_TRY(Tensor::zeros(DType::I64, saturate(*llvm::max_element(columns)).constantTerm() + 1));
  llvm::fill(table.elements<int64_t>(), grams);
  for (auto [gram, column] : llvm::enumerate(columns))
    if (std::exchange(table.elements<int64_t>()[column], static_cast<int64_t>(gram)) != grams)
      return invalid("is not supported with column {} twice in ngram_indexes", column);
  return {call.graph, call.graph.constant(table)};
}

Expected<Value> importTfIdfVectorizer(const Call &call) {
  if (call.rank() != 1)
    TW_TRY(checkRank(call.input(0), 2, "a batch of tokens"));
  Formula tokens = call.operand(0).to(DType::I64);
  if (call.rank() == 1)
    tokens = tokens.insertAxes(0);

  SmallVector<int64_t> pool = call.integers("pool_int64s");
  SmallVector<int64_t> starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  SmallVector<Formula> counts;
  int64_t grams = 0;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    if (starts.front() < 0 || !llvm::is_sorted(starts) || (starts[n] - starts[n - 1]) % n != 0)
      return invalid("cannot divide a pool of {} into n-grams at [{}]", pool.size(),
                     fmt::join(ArrayRef(starts).drop_back(), ", "));
    ArrayRef<int64_t> part = ArrayRef(pool).slice(starts[n - 1], starts[n] - starts[n - 1]);
    counts.push_back(countGrams(call, tokens, part, n));
    grams += std::ssize(part) / n;
  }
  Formula columns = gramOfColumn(call, grams);
  TW_TRY(columns);
  Formula result = Formula::concat(counts, 1);
  StringRef mode = call.text("mode");
  if (mode == "IDF")
    result = min(result, 1);
  if (const Attribute *weights = call.node.find("weights"); weights && mode != "TF")
    result =
        result * shaped(call.graph, TW_TRY(vectorOf<float>(call.graph, DType::F32, weights->reals)),
                        {grams}, "the weights");
  Formula none = filled(call.graph, DType::F32, 0, {shapeOf(TW_TRY(tokens))[0], 1});
  result = Formula::concat({result, none}, 1).take(columns, 1);
  return call.rank() == 1 ? result.dropAxes(0) : result;
}

} // namespace

std::vector<Operator> ngramOperators() {
  return {only(isInteger, {"TfIdfVectorizer",
                           9,
                           1,
                           importTfIdfVectorizer,
                           {required(choice("mode", {"TF", "IDF", "TFIDF"})),
                            required({"min_gram_length", Attribute::Int}),
                            required({"max_gram_length", Attribute::Int}),
                            required({"max_skip_count", Attribute::Int}),
                            required({"ngram_counts", Attribute::Ints}),
                            required({"ngram_indexes", Attribute::Ints}),
                            required({"pool_int64s", Attribute::Ints}),
                            {"weights", Attribute::Floats}}})};
}

} // namespace tw::onnx
