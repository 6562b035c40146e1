// Steps: what the runtime does between launches. They define dimensions, branch and repeat.

#ifndef TW_STEP_OPS
#define TW_STEP_OPS

include "ir/dialect/GraphOps.td"

def Tw_StepGroup : OpDocGroup {
  let summary = "Sizes from data, branches and open loops";
  let description = [{
    Each of these *steps* defines named dimensions, which later ops use like those of the inputs.
    A name is defined once, and is known from its step to the end of the body around that step.
    A graph without steps has all its sizes before its first launch.
  }];
}

class Tw_DefineOp<string mnemonic, string members = ""> : Tw_Op<mnemonic, [Tw_StepInterface, Tw_InBody]> {
  let extraClassDeclaration = members # [{
    llvm::SmallVector<llvm::StringRef> getDefined() { return {getName()}; }
  }];
}

class Tw_FlowOp<string mnemonic, string members> : Tw_Op<mnemonic, [
    IsolatedFromAbove, Tw_InBody, Tw_StepInterface, Tw_ControlInterface]> {
  let results = (outs Variadic<Tw_Tensor>:$outputs);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = members # [{
    llvm::SmallVector<llvm::StringRef> getDefined() {
      return llvm::to_vector(getNames().getAsValueRange<mlir::StringAttr>());
    }
  }];
}

let opDocGroup = Tw_StepGroup in {

def Tw_ReadOp : Tw_DefineOp<"read", [{
    /// What the dimension is if the input has these `elements`.
    int64_t valueIn(const std::byte *elements);
  }]> {
  let summary = "defines a dimension as one element of a tensor";
  let description = [{
    The tensor is i64, i32 or bool, and its shape is fixed. The element is counted in row-major
    order. Since a dimension is never negative, the value is clamped to between 0 and 2^61, and a
    signed number is the difference of a plain read and a `negated` one.

    ```mlir
    %x = tw.constant i64[2] = [3, -2]
    tw.read "n" = %x[0] : i64[2]
    tw.read "m" = negated %x[1] : i64[2]
    %0 = tw.iota d0 - m : i64[n]
    // %0: i64[3] = [-2, -1, 0]
    ```
  }];
  let arguments = (ins StrAttr:$name, Tw_Tensor:$input, I64Attr:$element, UnitAttr:$negated);
  let assemblyFormat = [{
    $name `=` (`negated` $negated^)? $input `[` $element `]` attr-dict `:`
    custom<Tensor>(type($input))
  }];
  let hasVerifier = 1;
}

def Tw_LetOp : Tw_DefineOp<"let"> {
  let summary = "defines a dimension as the value of an expression, or 0 if that is negative";
  let description = [{
    It gives a long formula a short name, so that the shapes after it stay simple.

    ```mlir
    tw.let "n" = 2
    %0 = tw.iota n : i64[n]
    // %0: i64[2] = [2, 2]
    ```
  }];
  let arguments = (ins StrAttr:$name, Tw_ExprAttr:$value);
  let assemblyFormat = "$name `=` custom<Expr>($value) attr-dict";
}

def Tw_DrawOp : Tw_DefineOp<"draw"> {
  let summary = "defines a number that is different each time, as the key of a random generator";
  let description = [{
    The model's seed decides the sequence of numbers. With `repeatable`, a model that was given no
    seed uses the seed 0 for this step. The interpreter gives the first call of the seed 0.

    ```mlir
    tw.draw "first"
    tw.draw "second"
    %0 = tw.iota second - first : i64[1]
    // %0: i64[1] = [1]
    ```
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$repeatable);
  let assemblyFormat = "$name (`repeatable` $repeatable^)? attr-dict";
}

def Tw_BranchOp : Tw_FlowOp<"branch", [{
    unsigned getNumCarried() { return 0; }
  }]> {
  let summary = "runs its first body if an expression is not zero, and otherwise its second";
  let description = [{
    Each body sees only its arguments, which are the operands. Where the two give tensors of
    different sizes, the op `defines` dimensions, and each body yields a value for each of them.
    A body's guards are checked only if it runs.

    ```mlir
    %x = tw.constant i32[3] = [1, 2, 3]
    %0 = tw.branch 0 defines ["n"] read(%a = %x: i32[3]) -> i32[n] {
      tw.yield %a with [3] : i32[3]
    } else(%b) {
      %1 = tw.slice %b from [1] by [1] : i32[3] -> i32[2]
      tw.yield %1 with [2] : i32[2]
    }
    // %0: i32[2] = [2, 3]
    ```
  }];
  let arguments = (ins Tw_ExprAttr:$condition, StrArrayAttr:$names, Variadic<Tw_Tensor>:$inputs,
                       OptionalAttr<DenseI64ArrayAttr>:$slots);
  let regions = (region SizedRegion<1>:$taken, SizedRegion<1>:$otherwise);
}

def Tw_IterateOp : Tw_FlowOp<"iterate", [{
    unsigned getNumCarried() { return getNumResults(); }
    mlir::Block &getBody() { return getRegion().front(); }
  }]> {
  let summary = "runs its body while an expression is not zero";
  let description = [{
    It carries tensors as `tw.loop` does, and dimensions too. Those start `from` the given values,
    take the yielded ones after each step, and keep their last values after the loop. The carried
    tensors have the results' types, so their sizes may change from step to step.

    ```mlir
    %x = tw.constant i32[1] = 7
    %0 = tw.iterate ["n"] from [1] while max(3 - n, 0) carry(%a = %x: i32[1]) -> i32[n] {
      %1 = tw.concat %a, %a along 0 : i32[n], i32[n] -> i32[2 * n]
      tw.yield %1 with [2 * n] : i32[2 * n]
    }
    // %0: i32[4] = [7, 7, 7, 7]
    ```
  }];
  let arguments = (ins StrArrayAttr:$names, Tw_ExprsAttr:$starts, Tw_ExprAttr:$condition,
                       Variadic<Tw_Tensor>:$inputs, OptionalAttr<DenseI64ArrayAttr>:$slots);
  let regions = (region SizedRegion<1>:$region);
}

def Tw_ExtendOp : Tw_TensorOp<"extend", [HasParent<"IterateOp">]> {
  let summary = "its input's elements in row-major order, and then elements of no fixed value";
  let description = [{
    The result is at least as large as the input, whose memory it takes over. A `tw.scatter` then
    fills in the rest, so a loop collects its results without copying the earlier ones.

    ```mlir
    %none = tw.constant i64[0] = 0
    %0 = tw.iterate ["t"] from [0] while 3 - t carry(%a = %none: i64[0]) -> i64[t] {
      %1 = tw.extend %a : i64[t] -> i64[t + 1]
      %2 = tw.iota t : i64
      %3 = tw.scatter %2 to %1[%2] axes [-1] : i64, i64 -> i64[t + 1]
      tw.yield %3 with [t + 1] : i64[t + 1]
    }
    // %0: i64[3] = [0, 1, 2]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
  let assemblyFormat = [{
    $input attr-dict `:` custom<Tensor>(type($input)) `->` custom<Tensor>(type($result))
  }];
}

} // Tw_StepGroup

#endif // TW_STEP_OPS
