// Scalar functions with branches and loops, which are applied to each element of tensors.

#ifndef TW_FUNCTION_OPS
#define TW_FUNCTION_OPS

include "ir/dialect/GraphOps.td"

def Tw_Condition : Type<And<[Tw_Scalar.predicate,
    CPred<"::llvm::cast<::tw::TensorType>($_self).getDtype() == ::tw::DType::Bool">]>,
    "bool scalar", "::tw::TensorType">,
  BuildableType<"::tw::TensorType::get($_builder.getContext(), ::tw::DType::Bool, {})">;

def Tw_FunctionGroup : OpDocGroup {
  let summary = "Scalar functions";
  let description = [{
    These ops define a function with branches and loops, which fuses like one elementwise op.
  }];
}

let opDocGroup = Tw_FunctionGroup in {

def Tw_ApplyOp : Tw_Op<"apply", [Pure, IsolatedFromAbove]> {
  let summary = "applies the scalar function in its body to each element";
  let description = [{
    Operands broadcast as for `tw.map`, and the op may appear wherever a `tw.map` may, in a graph or
    in a kernel. The body takes one element of each operand and yields one element of the result.
    The body may hold scalar `tw.constant` and `tw.map` ops, `tw.if` and `tw.repeat`.

    ```mlir
    %x = tw.constant f32[3] = [1.0, 2.0, 3.0]
    %0 = tw.apply (%a = %x: f32[3]) -> f32[3] {
      %square = tw.map mul %a, %a : f32
      tw.yield %square : f32
    }
    // %0: f32[3] = [1, 4, 9]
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
  let summary = "runs one of two bodies, and gives the values that it yields";
  let description = [{
    The other body does not run, so it cannot fail or loop.

    ```mlir
    %x = tw.constant i32[2] = [0, 4]
    %0 = tw.apply (%a = %x: i32[2]) -> i32[2] {
      %zero = tw.constant i32 = 0
      %isZero = tw.map eq %a, %zero : i32, i32 -> bool
      %1 = tw.if %isZero -> i32 {
        tw.yield %zero : i32
      } else {
        %hundred = tw.constant i32 = 100
        %2 = tw.map div %hundred, %a : i32
        tw.yield %2 : i32
      }
      tw.yield %1 : i32
    }
    // %0: i32[2] = [0, 25]
    ```
  }];
  let arguments = (ins Tw_Condition:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition `->` custom<Tensors>(type($outputs)) $thenRegion `else` $elseRegion attr-dict
  }];
}

def Tw_RepeatOp : Tw_ControlOp<"repeat"> {
  let summary = "runs its body until the condition of the body's `tw.while` is false";
  let description = [{
    The loop-carried values start as the op's operands, and take the yielded values after each step.
    The results are the carried values at the start of the step that leaves the loop.

    ```mlir
    %x = tw.constant i32[3] = [1, 5, 16]
    // The first power of two that is not below each element.
    %0 = tw.apply (%n = %x: i32[3]) -> i32[3] {
      %one = tw.constant i32 = 1
      %1 = tw.repeat carry(%power = %one: i32) {
        %isSmall = tw.map lt %power, %n : i32, i32 -> bool
        tw.while %isSmall
        %next = tw.map add %power, %power : i32
        tw.yield %next : i32
      }
      tw.yield %1 : i32
    }
    // %0: i32[3] = [1, 8, 16]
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
  let description = [{
    The ops before `tw.while` compute the condition, and the ops after it run only if that is true.
  }];
  let arguments = (ins Tw_Condition:$condition);
  let assemblyFormat = "$condition attr-dict";
}

} // Tw_FunctionGroup

#endif // TW_FUNCTION_OPS
