// Ops on whole tensors. An op's location names the source node that it came from.

#ifndef TW_GRAPH_OPS
#define TW_GRAPH_OPS

include "ir/Dialect.td"
include "ir/Interfaces.td"

def Tw_GraphOp : Tw_Op<"graph", [IsolatedFromAbove, HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "a model: named inputs, a list of ops, and named outputs";
  let description = [{
    A dimension of an input is a constant or a name. Every name that the graph uses is the
    dimension of some input, and each call gives it a size.

    ```mlir
    tw.graph("x" %x: f32[batch, 4]) {
      %0 = tw.map exp %x : f32[batch, 4]
      tw.output ["y"] %0 : f32[batch, 4]
    }
    ```

    An input's name may be left out where it is that of its value. `arena` is the memory plan: the
    size in bytes of each slot that launches put their results in.
  }];
  let arguments = (ins StrArrayAttr:$inputNames, OptionalAttr<Tw_ExprsAttr>:$arena);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block &getBody() { return getRegion().front(); }
    OutputOp getOutput();
    /// The named dimensions, in the order in which the inputs first use them.
    llvm::SmallVector<std::string> getSymbols();
  }];
}

def Tw_OutputOp : Tw_Op<"output", [Terminator, HasParent<"GraphOp">]> {
  let summary = "the graph's outputs and their names";
  let arguments = (ins StrArrayAttr:$names, Variadic<Tw_Tensor>:$values);
  let assemblyFormat = "$names $values attr-dict `:` custom<Tensors>(type($values))";
  let hasVerifier = 1;
}

def Tw_GuardOp : Tw_Op<"guard", [HasParent<"GraphOp">]> {
  let summary = "an assumption about dimensions, checked before each call";
  let description = [{
    ```mlir
    tw.guard seq le 512
    ```
  }];
  let arguments = (ins Tw_ExprAttr:$lhs, Tw_Relation:$relation, Tw_ExprAttr:$rhs);
  let assemblyFormat = "custom<Expr>($lhs) $relation custom<Expr>($rhs) attr-dict";
  let extraClassDeclaration = [{
    /// "seq <= 512"
    std::string getCondition();
  }];
}

class Tw_TensorOp<string mnemonic, list<Trait> traits = []> : Tw_Op<mnemonic, traits # [Pure]> {
  let results = (outs Tw_Tensor:$result);
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Sources
//===------------------------------------------------------------------------------------------===//

def Tw_ConstantOp : Tw_TensorOp<"constant"> {
  let summary = "a small tensor, or one value in any shape";
  let description = [{
    `bytes` holds all elements in row-major order, or a single one that fills the tensor.

    ```mlir
    %0 = tw.constant f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
    %1 = tw.constant i64[batch, seq] = 1
    ```
  }];
  let arguments = (ins StrAttr:$bytes);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    bool isSplat();
  }];
}

def Tw_WeightOp : Tw_TensorOp<"weight"> {
  let summary = "a constant tensor whose elements stay outside the IR";
  let description = [{
    Little-endian elements at an offset in a file. A relative path starts from the IR file's folder.
    A weight that has no file is written out in hexadecimal.

    ```mlir
    %0 = tw.weight f32[384, 1536] = "model.onnx" at 1024
    %1 = tw.weight u8[4] = "01020304"
    ```
  }];
  let arguments = (ins Tw_BlobAttr:$blob);
  let hasCustomAssemblyFormat = 1;
}

def Tw_IotaOp : Tw_TensorOp<"iota"> {
  let summary = "i64 elements computed from their position and the graph's dimensions";
  let description = [{
    In a graph `d<n>` is the position along axis n; in a kernel it is the kernel's index.

    ```mlir
    %0 = tw.iota 2 * d0 + 1 : i64[3]  // [1, 3, 5]
    %1 = tw.iota seq : i64
    ```
  }];
  let arguments = (ins Tw_ExprAttr:$value);
  let assemblyFormat = "custom<Expr>($value) attr-dict `:` custom<Tensor>(type($result))";
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

def Tw_MapOp : Tw_TensorOp<"map"> {
  let summary = "a scalar function applied at each position";
  let description = [{
    Operands broadcast as in NumPy, where a dimension stretches only if it is the constant 1.

    ```mlir
    %2 = tw.map add %0, %1 : f32[seq, 4], f32[4] -> f32[seq, 4]
    ```

    | Functions | Types | Notes |
    |---|---|---|
    | `add sub mul neg abs` | numbers | Integers wrap. |
    | `div mod rem` | numbers | Integer `div` truncates. `mod` has the divisor's sign and `rem` the dividend's. An integer divisor of zero is an error; the lowest integer over -1 wraps. |
    | `pow` | numbers | An integer to a negative power is 0, unless it is 1 or -1. |
    | `min max` | all | A NaN operand gives NaN. |
    | `sqrt exp expm1 log log1p tanh erf sigmoid sin cos atan floor ceil round` | floats | `round` takes ties to even. |
    | `eq ne lt le` | all | The result is bool. Only `ne` is true of a NaN. |
    | `and or xor not` | bool, integers | Bit by bit. |
    | `shl shr` | integers | `shr` repeats a sign bit. A count that is negative or too large shifts every bit out. |
    | `select` | all | `condition ? first : second` |
    | `cast` | all | To bool: not zero. Float to integer: truncates and saturates, and NaN gives 0. Between integers: wraps. |
    | `bitcast` | 32 and 64 bits | The same bits as another type of the same size. |
  }];
  let arguments = (ins Tw_Fn:$fn, Variadic<Tw_Tensor>:$inputs);
  let assemblyFormat = [{
    $fn $inputs attr-dict `:` custom<Signature>(ref($inputs), type($inputs), type($result))
  }];
  let extraClassDeclaration = [{
    /// True of an integer division whose divisor may be zero.
    bool canFail();
    /// True if a change in the last bit of a float operand can change the result by much more.
    bool isDiscontinuous();
  }];
}

def Tw_ReduceOp : Tw_TensorOp<"reduce"> {
  let summary = "`add`, `mul`, `min` or `max` over some axes, which stay with size 1";
  let description = [{
    The axes ascend. Over no elements the result is 0, 1, the highest or the lowest value (an
    infinity for floats).

    ```mlir
    %1 = tw.reduce add %0 over [1] : f32[seq, 4] -> f32[seq, 1]
    ```
  }];
  let arguments = (ins Tw_Fn:$fn, Tw_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $fn $input `over` $axes attr-dict `:` custom<Tensor>(type($input)) `->`
    custom<Tensor>(type($result))
  }];
}

def Tw_MatmulOp : Tw_TensorOp<"matmul"> {
  let summary = "`[..., M, K]` times `[..., K, N]`; the leading dimensions broadcast";
  let description = [{
    ```mlir
    %2 = tw.matmul %0, %1 : f32[batch, seq, 4], f32[4, 8] -> f32[batch, seq, 8]
    ```
  }];
  let arguments = (ins Tw_Tensor:$lhs, Tw_Tensor:$rhs);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` custom<Tensor>(type($lhs)) `,` custom<Tensor>(type($rhs)) `->`
    custom<Tensor>(type($result))
  }];
}

//===------------------------------------------------------------------------------------------===//
// Views
//===------------------------------------------------------------------------------------------===//

class Tw_ViewOp<string mnemonic, string attributes = "">
    : Tw_TensorOp<mnemonic, [DeclareOpInterfaceMethods<Tw_ViewInterface>]> {
  let assemblyFormat = "$input " # attributes #
      " attr-dict `:` custom<Tensor>(type($input)) `->` custom<Tensor>(type($result))";
}

def Tw_ReshapeOp : Tw_ViewOp<"reshape"> {
  let summary = "the same elements in the same order, in another shape";
  let description = [{
    Where neither the forms nor a guard show that the input has enough, fusion adds a guard.

    ```mlir
    %1 = tw.reshape %0 : f32[seq, 384] -> f32[seq, 12, 32]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
}

def Tw_TransposeOp : Tw_ViewOp<"transpose", "$permutation"> {
  let summary = "axis n of the result is axis `permutation[n]` of the input";
  let description = [{
    ```mlir
    %1 = tw.transpose %0 [1, 0, 2] : f32[seq, 12, 32] -> f32[12, seq, 32]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def Tw_BroadcastOp : Tw_ViewOp<"broadcast"> {
  let summary = "adds leading axes and stretches axes of size 1";
  let description = [{
    ```mlir
    %1 = tw.broadcast %0 : f32[seq, 1] -> f32[batch, seq, 4]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
}

def Tw_DetachOp : Tw_TensorOp<"detach", [AllTypesMatch<["input", "result"]>,
                                         DeclareOpInterfaceMethods<Tw_ViewInterface>]> {
  let summary = "its input, as a value through which no gradient flows";
  let description = [{
    ```mlir
    %1 = tw.detach %0 : f32[seq, 4]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` custom<Tensor>(type($result))";
  let hasVerifier = 0;
}

def Tw_SliceOp : Tw_ViewOp<"slice", "`from` custom<Exprs>($starts) `by` $steps"> {
  let summary = "position p of the result is `starts + p * steps` of the input";
  let description = [{
    Where neither the forms nor a guard show that the slice lies inside the input, fusion adds a guard.

    ```mlir
    %1 = tw.slice %0 from [0, 3] by [1, -1] : f32[512, 4] -> f32[seq, 4]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, Tw_ExprsAttr:$starts, DenseI64ArrayAttr:$steps);
}

//===------------------------------------------------------------------------------------------===//
// Data movement
//===------------------------------------------------------------------------------------------===//

def Tw_ConcatOp : Tw_TensorOp<"concat"> {
  let summary = "joins tensors along an axis";
  let description = [{
    ```mlir
    %2 = tw.concat %0, %1 along 0 : f32[past, 4], f32[seq, 4] -> f32[past + seq, 4]
    ```
  }];
  let arguments = (ins Variadic<Tw_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = [{
    $inputs `along` $axis attr-dict `:` custom<Signature>(ref($inputs), type($inputs), type($result))
  }];
}

def Tw_GatherOp : Tw_TensorOp<"gather"> {
  let summary = "reads `data` at positions that other tensors give";
  let description = [{
    `axes` has an entry for each axis of `data`. An entry of -1 takes the coordinate from the next
    of `indices`, which are i64 and broadcast to the result's shape. Any other entry names the axis
    of the result, of the same size, whose coordinate it takes. A negative index counts from the
    end, and one out of range is an error.

    ```mlir
    // result[s, c] = table[ids[s, 0], c]
    %0 = tw.gather %table[%ids] axes [-1, 1] : f32[30522, 384], i64[seq, 1] -> f32[seq, 384]
    ```
  }];
  let arguments = (ins Tw_Tensor:$data, Variadic<Tw_Tensor>:$indices, DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $data `[` $indices `]` `axes` $axes attr-dict `:` custom<Tensor>(type($data)) `,`
    custom<Tensors>(type($indices)) `->` custom<Tensor>(type($result))
  }];
  let extraClassDeclaration = [{
    /// The entry of `axes` for an axis that an index tensor addresses.
    static constexpr int64_t indexed = -1;
  }];
}

#endif // TW_GRAPH_OPS
