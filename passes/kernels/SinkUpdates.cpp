// Moves a launch that updates an input behind that input's other readers.
//
//   %new = tw.launch @step(%w, %g)           %dx = tw.launch @product(%g, %w)
//   %dx = tw.launch @product(%g, %w)    =>   %new = tw.launch @step(%w, %g)

#include "ir/analysis/Updates.h"
#include "passes/pipeline/Passes.h"

namespace tw {

#define GEN_PASS_DEF_SINKUPDATES
#include "passes/pipeline/Passes.h.inc"

namespace {

struct SinkUpdates : impl::SinkUpdatesBase<SinkUpdates> {
  void runOnOperation() override {
    GraphOp graph = graphOf(getOperation());
    if (!graph)
      return;
    mlir::SymbolTable kernels(getOperation());
    for (Value output : graph.getOutput().getValues())
      for (Value input : inputsUpdatedBy(stripReshapes(output), kernels)) {
        Operation *update = stripReshapes(output).getDefiningOp();
        Operation *reader = lastReaderOf(input);
        if (reader != update && isa<LaunchOp>(reader) &&
            llvm::all_of(update->getUsers(),
                         [&](Operation *user) { return reader->isBeforeInBlock(user); }))
          update->moveAfter(reader);
      }
  }
};

} // namespace
} // namespace tw
