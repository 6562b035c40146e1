// Adds the gradients of one output to the graph's outputs.

#include "passes/Passes.h"

namespace tw {

#define GEN_PASS_DEF_GRADIENT
#include "passes/Passes.h.inc"

namespace {

struct Gradient : impl::GradientBase<Gradient> {
  using GradientBase::GradientBase;

  void runOnOperation() override {
    getOperation().emitError("no op has a gradient yet");
    signalPassFailure();
  }
};

} // namespace
} // namespace tw
