#include "ir/frontend/onnx/Refusals.h"

#include "ir/frontend/onnx/GraphOutputs.h"
#include "ir/frontend/onnx/Operator.h"

#include "llvm/ADT/SetVector.h"

namespace tw::onnx {

std::optional<StringRef> reasonToRefuse(StringRef op) {
  // A name that ends in a dot stands for a domain.
  static const std::vector<std::pair<StringRef, std::vector<StringRef>>> refusals{
      {"it works on text; turn that into numbers before it reaches the model",
       {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit",
        "ai.onnx.ml.CategoryMapper", "com.microsoft.Tokenizer"}},
      {"it works on maps; export with a tensor as the input",
       {"ai.onnx.ml.CastMap", "ai.onnx.ml.DictVectorizer"}},
      {"images must be decoded before they reach the model", {"ImageDecoder"}},
      {"it generates a whole text; export the encoder and the decoder as models of their own, and "
       "call the decoder in a loop",
       {"com.microsoft.BeamSearch", "com.microsoft.GreedySearch", "com.microsoft.Sampling",
        "com.microsoft.WhisperBeamSearch"}},
      {"it has a layout that ONNX Runtime chose for one machine; use the original model, or save "
       "it "
       "with the optimisation level ORT_ENABLE_EXTENDED",
       {"com.microsoft.nchwc.", "com.ms.internal.nhwc."}},
      {"it holds code that was compiled for another runtime; use the original model",
       {"com.microsoft.EPContext", "com.microsoft.Snpe"}},
      {"it is a step of onnxruntime-extensions; export without pre- and post-processing",
       {"ai.onnx.contrib.", "com.microsoft.extensions."}},
  };
  for (const auto &[reason, names] : refusals)
    for (StringRef name : names)
      if (name.ends_with('.') ? op.starts_with(name) : op == name)
        return reason;
  return std::nullopt;
}

namespace {

/// The causes of a refusal, in the order in which they were first found.
class Causes {
public:
  /// Those of one `kind` with one `problem` share a line, which starts with the first `subject`.
  void add(StringRef kind, StringRef noun, StringRef subject, StringRef problem) {
    auto [found, isNew] = numbers.try_emplace({kind.str(), problem.str()}, causes.size());
    if (isNew)
      causes.push_back({fmt::format("{} {}", subject, problem), noun});
    ++causes[found->second].count;
  }

  /// Adds the problems of `node` or of the nodes within it. False if there are none.
  bool addProblems(const Node &node) {
    if (std::optional<std::string> problem = node.isCall ? std::nullopt : findProblem(node)) {
      add(node.op, "node", node.describe(), *problem);
      return true;
    }
    bool hasProblems = false;
    for (const Block &block : node.blocks)
      for (const Node &inner : block.nodes)
        hasProblems |= addProblems(inner);
    return hasProblems;
  }

  std::vector<std::string> lines() const {
    std::vector<std::string> lines;
    lines.reserve(causes.size());
    for (const auto &[sentence, noun, count] : causes)
      lines.push_back(count == 1 ? sentence
                                 : fmt::format("{} ({} such {}s)", sentence, count, noun));
    return lines;
  }

private:
  struct Cause {
    std::string sentence;
    StringRef noun;
    int64_t count = 0;
  };
  std::vector<Cause> causes;
  std::map<std::pair<std::string, std::string>, size_t> numbers;
};

/// The tensors to offer in place of the outputs: those outputs that do not follow from any of the
/// names in `lost`, and the last results of nodes before each refused node.
llvm::SetVector<StringRef> compilableTensors(const Block &body, ArrayRef<const Node *> refused,
                                             llvm::SetVector<StringRef> lost) {
  llvm::StringMap<SmallVector<const Node *>> users;
  llvm::StringSet<> computed;
  for (const Node &node : body.nodes) {
    for (StringRef name : namesUsedBy(node))
      users[name].push_back(&node);
    if (!node.inputs.empty())
      computed.insert_range(node.outputs);
  }
  for (const Node *node : refused)
    lost.insert_range(node->outputs);
  for (size_t next = 0; next < lost.size(); ++next)
    for (const Node *user : users[lost[next]])
      lost.insert_range(user->outputs);

  llvm::SetVector<StringRef> offered(llvm::from_range, body.results);
  for (const Node *node : refused)
    offered.insert_range(node->inputs);
  offered.remove_if([&](StringRef name) {
    return name.empty() || lost.contains(name) || !computed.contains(name);
  });
  return offered;
}

} // namespace

Error checkSupport(const Graph &graph) {
  Causes causes;
  llvm::SetVector<StringRef> lost;
  for (const auto &[role, tensor, problem] : graph.refusals) {
    causes.add(role, role,
               tensor.empty() ? fmt::format("an {}", role) : fmt::format("{} \"{}\"", role, tensor),
               problem);
    lost.insert(tensor);
  }
  SmallVector<const Node *> refused;
  for (const Node &node : graph.body.nodes)
    if (causes.addProblems(node))
      refused.push_back(&node);
  std::vector<std::string> lines = causes.lines();
  if (lines.empty())
    return Error::success();

  constexpr size_t mostOffered = 6; // As many names as fit a line or two.
  if (llvm::SetVector<StringRef> offered = compilableTensors(graph.body, refused, lost);
      !offered.empty() && !lost.contains(""))
    lines.push_back(
        fmt::format("to compile only a part, name the tensors that you need with outputs= or "
                    "--outputs, such as \"{}\"",
                    fmt::join(offered.getArrayRef().take_front(mostOffered), "\", \"")));
  for (std::string &line : lines)
    line = fmt::format("{}: {}", graph.name, line);
  return invalid("{}", fmt::join(lines, "\n"));
}

} // namespace tw::onnx
