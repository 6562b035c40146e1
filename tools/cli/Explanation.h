// What the passes made of a model, as plain data. Sizes are those of one set of inputs.

#pragma once

#include "passes/target/Target.h"
#include "tools/cli/Instance.h"
#include "tools/cli/Measurement.h"

namespace tw::cli {

struct Explanation {
  /// An input, an output, a launch, or the neighbouring ops of one source node.
  struct Step {
    enum Kind : uint8_t { Input, Work, Output };

    Kind kind = Work;
    /// The ops, or the kernel.
    std::string label;
    /// The source nodes, or the name of an input or an output.
    std::vector<std::string> names;
    /// Of its last result.
    std::string type;
    /// The earlier steps that it reads.
    std::vector<size_t> operands;
    /// Before fusion: the steps after it that do this one's work. A view has none.
    std::vector<size_t> launches;
  };

  /// Why a kernel was not fused with those that read its result.
  struct Boundary {
    /// The source node of the kernel's last op, if it has one.
    std::string node;
    std::vector<std::string> readers;
    std::string reason;
  };

  struct Kernel {
    std::string name, schedule, ir, assembly;
    /// Positions in `after`.
    std::vector<size_t> launches;
    /// By all of them together.
    int64_t savedBytes = 0;
    /// Launches that end for the same reason, before the same readers, share one.
    std::vector<Boundary> boundaries;
  };

  /// A tensor in the arena, alive from one step of `after` to another.
  struct Lifetime {
    int64_t slot, bytes;
    size_t first, last;
  };

  /// Generating the assembly takes most of the time.
  static Expected<Explanation> of(const Instance &instance, const Target &target,
                                  bool needsAssembly);

  std::string model, target;
  /// "batch = 1"
  std::vector<std::string> sizes;
  /// Why new inputs may compile the model again, if they may.
  std::string dependence;
  /// The nodes that find a size from data, branch or loop. Such sizes count as 0 in the figures.
  std::vector<std::string> deciders;
  /// The simplified graph, and the launch list.
  std::vector<Step> before, after;
  /// In the order of their first launches.
  std::vector<Kernel> kernels;
  /// The positions in `after` of launches that may run as one.
  std::vector<std::vector<size_t>> groups;
  /// The bytes of each.
  std::vector<int64_t> slots;
  std::vector<Lifetime> lifetimes;
};

void printExplanation(const Explanation &explanation);
json::Object toJson(const Explanation &explanation);
/// An HTML page that refers to nothing outside itself.
std::string toPage(const Explanation &explanation, const Measurement &measurement);

} // namespace tw::cli
