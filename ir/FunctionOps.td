// Scalar functions with branches and loops, which are mapped over tensors.

#ifndef TW_FUNCTION_OPS
#define TW_FUNCTION_OPS

include "ir/GraphOps.td"

def Tw_Condition : Type<And<[Tw_Scalar.predicate,
    CPred<"::llvm::cast<::tw::TensorType>($_self).getDtype() == ::tw::DType::Bool">]>,
    "bool scalar", "::tw::TensorType">,
  BuildableType<"::tw::TensorType::get($_builder.getContext(), ::tw::DType::Bool, {})">;

def Tw_ApplyOp : Tw_Op<"apply", [Pure, IsolatedFromAbove]> {
  let summary = "a function of scalars, written out, applied at each position";
  let description = [{
    Operands broadcast as those of `tw.map` do, and it stands in a graph or a kernel wherever a map
    may. The body takes one element of each operand and yields one of the result. It holds
    `tw.constant` and `tw.map` on scalars, `tw.if` and `tw.repeat`.

    ```mlir
    %1 = tw.apply (%a = %0: f32[seq, 4]) -> f32[seq, 4] {
      %square = tw.map mul %a, %a : f32
      tw.yield %square : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tw_Tensor>:$inputs);
  let results = (outs Tw_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block &getBody() { return getRegion().front(); }
  }];
}

class Tw_ControlOp<string mnemonic>
    : Tw_Op<mnemonic, [Pure, ParentOneOf<["ApplyOp", "IfOp", "RepeatOp"]>]> {
  let results = (outs Variadic<Tw_Scalar>:$outputs);
  let hasRegionVerifier = 1;
}

def Tw_IfOp : Tw_ControlOp<"if"> {
  let summary = "what one of two bodies yields";
  let description = [{
    The other does not run, so it cannot fail or loop.

    ```mlir
    %1 = tw.if %isZero -> i32 {
      tw.yield %a : i32
    } else {
      %0 = tw.map div %a, %b : i32
      tw.yield %0 : i32
    }
    ```
  }];
  let arguments = (ins Tw_Condition:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition `->` custom<Tensors>(type($outputs)) $thenRegion `else` $elseRegion attr-dict
  }];
}

def Tw_RepeatOp : Tw_ControlOp<"repeat"> {
  let summary = "runs its body until the `tw.while` in it finds its condition false";
  let description = [{
    The values that it carries start as its operands, and take the yielded values after each step.
    Its results are the values that the last, unfinished step began with.

    ```mlir
    // The first power of two that is not below %n.
    %0 = tw.repeat carry(%power = %one: i32) {
      %isSmall = tw.map lt %power, %n : i32, i32 -> bool
      tw.while %isSmall
      %next = tw.map add %power, %power : i32
      tw.yield %next : i32
    }
    ```
  }];
  let arguments = (ins Variadic<Tw_Scalar>:$initial);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    mlir::Block &getBody() { return getRegion().front(); }
  }];
}

def Tw_WhileOp : Tw_Op<"while", [HasParent<"RepeatOp">]> {
  let summary = "leaves a `tw.repeat` unless its condition holds";
  let arguments = (ins Tw_Condition:$condition);
  let assemblyFormat = "$condition attr-dict";
}

#endif // TW_FUNCTION_OPS
