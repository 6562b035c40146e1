// What several ops have in common.

#ifndef TW_INTERFACES
#define TW_INTERFACES

include "mlir/IR/OpBase.td"

def Tw_ViewInterface : OpInterface<"ViewOp"> {
  let cppNamespace = "::tw";
  let description = "An op each of whose elements is one element of its only operand.";
  let methods = [
    InterfaceMethod<"Where in the input the element at `position` of the result is.",
                    "::tw::Shape", "getInputPosition",
                    (ins "::llvm::ArrayRef<::tw::Expr>":$position)>
  ];
}

def Tw_ControlInterface : OpInterface<"ControlOp"> {
  let cppNamespace = "::tw";
  let description = [{
    An op whose regions are bodies like the graph's. Each body has an argument for each operand.
  }];
  let methods = [
    InterfaceMethod<"How many of the first operands start carried values. The rest are only read.",
                    "unsigned", "getNumCarried">
  ];
}

def Tw_StepInterface : OpInterface<"StepOp"> {
  let cppNamespace = "::tw";
  let description = "An op that the runtime carries out between launches.";
  let methods = [
    InterfaceMethod<"The dimensions that it defines.", "::llvm::SmallVector<::llvm::StringRef>",
                    "getDefined">
  ];
}

defvar Tw_InBody = ParentOneOf<["GraphOp", "BranchOp", "IterateOp"]>;

#endif // TW_INTERFACES
