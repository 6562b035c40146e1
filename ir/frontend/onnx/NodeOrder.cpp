// Checks that each name is defined once, and puts each node after those that it uses.

#include "ir/frontend/onnx/Operator.h"

#include <queue>

namespace tw::onnx {
namespace {

class Sorter {
public:
  /// A branch may use the names of the blocks around it. `outer` is null for any other block.
  Sorter(Block &block, const Sorter *outer)
      : block(block), outer(outer), needs(block.nodes.size()) {}

  Error run() {
    TW_TRY(findProducers());
    for (auto [node, needed] : llvm::zip_equal(block.nodes, needs))
      TW_TRY(findNeeds(node, needed));
    for (const std::string &result : block.results) {
      if (!defines(result))
        return invalid("nothing defines the output \"{}\"", result);
      noteUse(result);
    }
    return sort();
  }

private:
  bool defines(StringRef name) const {
    return producers.contains(name) || (outer && outer->defines(name));
  }

  /// The node of this block that defines `name`, if one does.
  std::optional<size_t> noteUse(StringRef name) {
    if (!producers.contains(name))
      captured.insert(name);
    return producers.lookup(name);
  }

  Error findProducers() {
    auto define = [&](StringRef name, std::optional<size_t> node) -> Error {
      if (name.empty() || producers.try_emplace(name, node).second)
        return Error::success();
      return invalid("\"{}\" is defined twice", name);
    };
    for (const std::string &parameter : block.parameters)
      TW_TRY(define(parameter, std::nullopt));
    for (const StoredTensor &initializer : block.initializers)
      TW_TRY(define(initializer.name, std::nullopt));
    for (auto [number, node] : llvm::enumerate(block.nodes))
      for (const std::string &output : node.outputs)
        TW_TRY(define(output, number));
    return Error::success();
  }

  Error findNeeds(Node &node, SmallVector<size_t, 2> &needed) {
    auto use = [&](StringRef name) {
      if (std::optional<size_t> producer = noteUse(name))
        needed.push_back(*producer);
    };
    for (const std::string &input : node.inputs) {
      if (input.empty())
        continue;
      if (!defines(input))
        return invalid("{} uses \"{}\", which nothing defines", node.describe(), input);
      use(input);
    }
    for (Block &inner : node.blocks) {
      Sorter sorter(inner, node.isCall ? nullptr : this);
      TW_TRY(prefixed(node.describe(), sorter.run()));
      llvm::for_each(sorter.captured.keys(), use);
    }
    return Error::success();
  }

  /// `waiting` counts the needs of each node that the sort could not supply.
  const Node &nodeOnCycle(ArrayRef<size_t> waiting) const {
    auto isWaiting = [&](size_t number) { return waiting[number] > 0; };
    std::vector<bool> visited(waiting.size());
    size_t current = llvm::max_element(waiting) - waiting.begin();
    for (; !visited[current]; current = *llvm::find_if(needs[current], isWaiting))
      visited[current] = true;
    return block.nodes[current];
  }

  /// Keeps the file's order where it can.
  Error sort() {
    std::vector<SmallVector<size_t, 2>> users(needs.size());
    std::vector<size_t> waiting;
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (auto [number, needed] : llvm::enumerate(needs)) {
      for (size_t producer : needed)
        users[producer].push_back(number);
      waiting.push_back(needed.size());
      if (needed.empty())
        ready.push(number);
    }

    std::vector<Node> sorted;
    while (!ready.empty()) {
      size_t number = ready.top();
      ready.pop();
      sorted.push_back(std::move(block.nodes[number]));
      for (size_t user : users[number])
        if (--waiting[user] == 0)
          ready.push(user);
    }
    if (sorted.size() < block.nodes.size())
      return invalid("{} depends on its own output, through a cycle",
                     nodeOnCycle(waiting).describe());
    block.nodes = std::move(sorted);
    return Error::success();
  }

  Block &block;
  const Sorter *outer;
  /// The node that defines each name, or nothing for a parameter or an initializer.
  llvm::StringMap<std::optional<size_t>> producers;
  /// For each node, the nodes that it uses.
  std::vector<SmallVector<size_t, 2>> needs;
  /// The names that come from the blocks around this one.
  llvm::StringSet<> captured;
};

} // namespace

Error sortNodes(Block &block) { return Sorter(block, nullptr).run(); }

} // namespace tw::onnx
