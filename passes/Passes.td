// The passes, in the order in which they run. Each one's file opens with an example.

include "mlir/Pass/PassBase.td"

class Tw_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::tw::TwDialect"];
}

def Gradient : Tw_Pass<"tw-gradient"> {
  let summary = "Add the gradients of one output to the graph's outputs";
  let options = [
    Option<"of", "of", "std::string", "", "The output, if it is not the first">,
    ListOption<"wrt", "wrt", "std::string", "The inputs, if not all that hold floats">
  ];
}

def SinkTransposes : Tw_Pass<"tw-sink-transposes"> {
  let summary = "Keep the channels innermost from one convolution to the next";
}

def FoldConstants : Tw_Pass<"tw-fold-constants"> {
  let summary = "Compute at compile time what does not depend on the inputs";
}

def FoldScales : Tw_Pass<"tw-fold-scales"> {
  let summary = "Move a constant factor for each channel into a convolution's weights";
}

def SimplifyArithmetic : Tw_Pass<"tw-simplify-arithmetic"> {
  let summary = "Drop maps that change nothing, and replace slow ones by fast ones";
}

def FoldViews : Tw_Pass<"tw-fold-views"> {
  let summary = "Join neighbouring views, drop identities, and broadcast as late as possible";
}

def RemoveDeadCode : Tw_Pass<"tw-remove-dead-code"> {
  let summary = "Remove ops and kernels that no output needs";
}

def Fuse : Tw_Pass<"tw-fuse"> {
  let summary = "Turn the graph's ops into kernels and their launches";
  let options = [
    Option<"join", "join", "bool", "true", "Let a kernel compute more than one op">,
    Option<"attention", "attention", "bool", "true", "Make attention one kernel">,
    Option<"notes", "notes", "bool", "false",
           "Note in each launch's location what it saves, and why it ends where it does">
  ];
}

def WidenHalves : Tw_Pass<"tw-widen-halves"> {
  let summary = "Make kernels compute in f32 what they are written to compute in f16 or bf16";
  let options = [Option<"roundOperands", "round-operands", "bool", "false",
                        "Round the operands of products as written, which tensor cores need">];
}

def NarrowPrecision : Tw_Pass<"tw-narrow-precision"> {
  let summary = "Narrow the f32 operands of products, and stored activations, to 16 bits";
  let options = [Option<"type", "type", "std::string", "\"bf16\"", "f16 or bf16">];
}

def TransposeWeights : Tw_Pass<"tw-transpose-weights"> {
  let summary = "Lay the f32 weights of products out with their depth innermost";
}

def MergeProducts : Tw_Pass<"tw-merge-products"> {
  let summary = "Run products that share their left operand as one launch";
}

def Tile : Tw_Pass<"tw-tile"> {
  let summary = "Give a schedule to each kernel that has none";
  let options = [Option<"arch", "arch", "std::string", "\"native\"", "The target's name">];
}

def MergeKernels : Tw_Pass<"tw-merge-kernels"> {
  let summary = "Keep one of each set of equal kernels";
}

def PlanMemory : Tw_Pass<"tw-plan-memory"> {
  let summary = "Give each launch's results a slot of the arena";
  let options = [Option<"reuse", "reuse", "bool", "true", "Let results share a slot">];
}
