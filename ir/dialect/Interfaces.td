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

#endif // TW_INTERFACES
