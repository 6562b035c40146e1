// Ops on whole tensors. An op's location names the source node that it came from.

#ifndef TW_GRAPH_OPS
#define TW_GRAPH_OPS

include "ir/dialect/Dialect.td"
include "ir/dialect/Interfaces.td"

def Tw_GraphGroup : OpDocGroup {
  let summary = "The graph";
  let description = [{
    These ops give a model its inputs, its outputs and the sizes that it accepts.
  }];
}

let opDocGroup = Tw_GraphGroup in {

def Tw_GraphOp : Tw_Op<"graph", [IsolatedFromAbove, HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "a model: named inputs, a list of ops, and named outputs";
  let description = [{
    A dimension of an input is a constant or a name. Every name that the graph uses is the
    dimension of some input, which each call gives a size, or is defined by a step.

    ```mlir
    tw.graph("input.1" %x: f32[batch, 4], %bias: f32[4]) {
      %0 = tw.map add %x, %bias : f32[batch, 4], f32[4] -> f32[batch, 4]
      tw.output ["y"] %0 : f32[batch, 4]
    }
    ```

    An input's quoted name may be left out if it matches the value's name, as for `%bias`. The
    `arena` attribute is the memory plan: the size in bytes of each slot for launches' results.

    Fusion adds `extends` if outputs only add rows to inputs. It gives the input of each output, or
    -1. Such a graph has one more dimension, `tw.room`, which is 0 in a plain call. A state makes it
    positive: each of those outputs then has that many rows, and already holds its input's rows.
  }];
  let arguments = (ins StrArrayAttr:$inputNames, OptionalAttr<Tw_ExprsAttr>:$arena,
                       OptionalAttr<DenseI64ArrayAttr>:$extends);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block &getBody() { return getRegion().front(); }
    OutputOp getOutput();
    static constexpr llvm::StringLiteral room = "tw.room";
    /// The named dimensions, in the order in which the inputs first use them.
    llvm::SmallVector<std::string> getSymbols();
  }];
}

def Tw_OutputOp : Tw_Op<"output", [Terminator, HasParent<"GraphOp">]> {
  let summary = "the graph's outputs and their names";
  let description = [{
    This op ends a graph. Any value may be an output, even an input or a constant.

    ```mlir
    tw.graph(%x: f32[n]) {
      %0 = tw.map neg %x : f32[n]
      tw.output ["same", "negated"] %x, %0 : f32[n], f32[n]
    }
    ```
  }];
  let arguments = (ins StrArrayAttr:$names, Variadic<Tw_Tensor>:$values);
  let assemblyFormat = "$names $values attr-dict `:` custom<Tensors>(type($values))";
  let hasVerifier = 1;
}

def Tw_GuardOp : Tw_Op<"guard", [Tw_InBody]> {
  let summary = "an assumption about dimensions, checked as soon as they are known";
  let description = [{
    The relation is `eq` or `le`. When a call breaks a guard, the JIT imports an ONNX model again
    for that call's sizes, unless the guard is `final`. Any other kind of model reports the guard as
    an error.

    ```mlir
    tw.graph(%x: f32[seq]) {
      tw.guard seq le 512
      tw.output ["y"] %x : f32[seq]
    }
    ```
  }];
  let arguments = (ins Tw_ExprAttr:$lhs, Tw_Relation:$relation, Tw_ExprAttr:$rhs,
                       UnitAttr:$isFinal);
  let assemblyFormat = [{
    custom<Expr>($lhs) $relation custom<Expr>($rhs) (`final` $isFinal^)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// "seq <= 512"
    std::string getCondition();
  }];
}

} // Tw_GraphGroup

class Tw_TensorOp<string mnemonic, list<Trait> traits = []> : Tw_Op<mnemonic, traits # [Pure]> {
  let results = (outs Tw_Tensor:$result);
  let hasVerifier = 1;
}

def Tw_SourceGroup : OpDocGroup {
  let summary = "Sources";
  let description = [{
    These ops make a tensor without any operands.
  }];
}

let opDocGroup = Tw_SourceGroup in {

def Tw_ConstantOp : Tw_TensorOp<"constant"> {
  let summary = "a small tensor, or a tensor of any shape that is filled with one value";
  let description = [{
    The list has all elements in row-major order. A single value fills the tensor.

    ```mlir
    %0 = tw.constant f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
    %1 = tw.constant i64[3] = 7
    // %0: f32[2, 2] = [[1, 2], [3, 4]]
    // %1: i64[3] = [7, 7, 7]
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
    The elements are little-endian, and lie at an offset in a file, as in `"model.onnx" at 1024`. A
    relative path starts from the IR file's folder. A weight without a file is written in hex.

    ```mlir
    %0 = tw.weight u16[2] = "01000001"
    // %0: u16[2] = [1, 256]
    ```
  }];
  let arguments = (ins Tw_BlobAttr:$blob);
  let hasCustomAssemblyFormat = 1;
}

def Tw_IotaOp : Tw_TensorOp<"iota"> {
  let summary = "i64 elements computed from their position and the graph's dimensions";
  let description = [{
    In a graph `d<n>` is the position along axis n; in a kernel it is loop index n. The expression
    may use named dimensions too, so `tw.iota seq : i64` turns a length into a value.

    ```mlir
    %0 = tw.iota 10 * d0 + d1 : i64[2, 3]
    // %0: i64[2, 3] = [[0, 1, 2], [10, 11, 12]]
    ```
  }];
  let arguments = (ins Tw_ExprAttr:$value);
  let assemblyFormat = "custom<Expr>($value) attr-dict `:` custom<Tensor>(type($result))";
}

} // Tw_SourceGroup

def Tw_ArithmeticGroup : OpDocGroup {
  let summary = "Arithmetic";
  let description = [{
    Norms, softmax and activations have no ops of their own. They are written with these ops.
  }];
}

let opDocGroup = Tw_ArithmeticGroup in {

def Tw_MapOp : Tw_TensorOp<"map"> {
  let summary = "an elementwise op: applies a scalar function at each position";
  let description = [{
    Operands broadcast as in NumPy, where a dimension stretches only if it is the constant 1. If the
    operands and the result all have the same type, that type is written only once.

    ```mlir
    %column = tw.constant i32[2, 1] = [10, 20]
    %row = tw.constant i32[3] = [1, 2, 3]
    %0 = tw.map add %column, %row : i32[2, 1], i32[3] -> i32[2, 3]
    // %0: i32[2, 3] = [[11, 12, 13], [21, 22, 23]]
    ```

    An integer division may name the cause that its error reports, as in
    `{tw.cause = "a negative power"}`.

    | Functions | Types | Notes |
    |---|---|---|
    | `add sub mul neg abs` | numbers | Integers wrap. |
    | `div mod rem` | numbers | Integer `div` truncates. `mod` has the divisor's sign and `rem` the dividend's. An integer divisor of zero is an error; the lowest integer divided by -1 wraps. |
    | `pow` | numbers | An integer to a negative power is 0, unless it is 1 or -1. |
    | `min max` | all | A NaN operand gives NaN. |
    | `sqrt exp expm1 log log1p tanh erf sigmoid sin cos atan floor ceil round` | floats | `round` takes ties to even. |
    | `eq ne lt le` | all | The result is bool. With a NaN operand, only `ne` is true. |
    | `and or xor not` | bool, integers | These are bitwise. |
    | `shl shr` | integers | `shr` is arithmetic for signed types. A count that is negative or too large shifts every bit out. |
    | `select` | all | `condition ? first : second` |
    | `cast` | all | To bool: true if not zero. Float to integer: truncates and saturates, and NaN gives 0. Between integers: wraps. |
    | `bitcast` | 32 and 64 bits | Reinterprets the bits as another type of the same size. |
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
  let summary = "reduces some axes to size 1 with `add`, `mul`, `min` or `max`";
  let description = [{
    The axes must be in ascending order. Over zero elements, the four functions give 0, 1, the
    highest value and the lowest value respectively. For floats, the last two are infinities.

    ```mlir
    %x = tw.constant i32[2, 3] = [1, 2, 3, 4, 5, 6]
    %0 = tw.reduce add %x over [1] : i32[2, 3] -> i32[2, 1]
    // %0: i32[2, 1] = [[6], [15]]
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
    The operands have the result's type, or else each is i8 or u8 and the result is i32. Integer
    sums are exact, and wrap like any integer.

    ```mlir
    %a = tw.constant f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
    %b = tw.constant f32[2, 1] = [10.0, 1.0]
    %0 = tw.matmul %a, %b : f32[2, 2], f32[2, 1] -> f32[2, 1]
    // %0: f32[2, 1] = [[12], [34]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$lhs, Tw_Tensor:$rhs);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` custom<Tensor>(type($lhs)) `,` custom<Tensor>(type($rhs)) `->`
    custom<Tensor>(type($result))
  }];
}

} // Tw_ArithmeticGroup

class Tw_ViewOp<string mnemonic, string attributes = "">
    : Tw_TensorOp<mnemonic, [DeclareOpInterfaceMethods<Tw_ViewInterface>]> {
  let assemblyFormat = "$input " # attributes #
      " attr-dict `:` custom<Tensor>(type($input)) `->` custom<Tensor>(type($result))";
}

def Tw_ViewGroup : OpDocGroup {
  let summary = "Views";
  let description = [{
    Each element of a view is one element of its input. Fusion turns a view into the offset of a
    load or a store, so it copies nothing unless it has to be stored.
  }];
}

let opDocGroup = Tw_ViewGroup in {

def Tw_ReshapeOp : Tw_ViewOp<"reshape"> {
  let summary = "the same elements in the same order, in another shape";
  let description = [{
    If neither the shapes nor a guard prove that the input has enough elements, fusion adds a guard.

    ```mlir
    %x = tw.constant i32[6] = [1, 2, 3, 4, 5, 6]
    %0 = tw.reshape %x : i32[6] -> i32[3, 2]
    // %0: i32[3, 2] = [[1, 2], [3, 4], [5, 6]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
}

def Tw_TransposeOp : Tw_ViewOp<"transpose", "$permutation"> {
  let summary = "axis n of the result is axis `permutation[n]` of the input";
  let description = [{
    ```mlir
    %x = tw.constant i32[2, 3] = [1, 2, 3, 4, 5, 6]
    %0 = tw.transpose %x [1, 0] : i32[2, 3] -> i32[3, 2]
    // %0: i32[3, 2] = [[1, 4], [2, 5], [3, 6]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def Tw_BroadcastOp : Tw_ViewOp<"broadcast"> {
  let summary = "adds leading axes and stretches axes of size 1";
  let description = [{
    ```mlir
    %x = tw.constant i32[2, 1] = [1, 2]
    %0 = tw.broadcast %x : i32[2, 1] -> i32[1, 2, 3]
    // %0: i32[1, 2, 3] = [[[1, 1, 1], [2, 2, 2]]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
}

def Tw_DetachOp : Tw_TensorOp<"detach", [AllTypesMatch<["input", "result"]>,
                                         DeclareOpInterfaceMethods<Tw_ViewInterface>]> {
  let summary = "its input, as a value through which no gradient flows";
  let description = [{
    This op matters only to `--tw-gradient`, and `--tw-fold-views` removes it.

    ```mlir
    %x = tw.constant f32[2] = [1.0, 2.0]
    %0 = tw.detach %x : f32[2]
    // %0: f32[2] = [1, 2]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` custom<Tensor>(type($result))";
  let hasVerifier = 0;
}

def Tw_SliceOp : Tw_ViewOp<"slice", "`from` custom<Exprs>($starts) `by` $steps"> {
  let summary = "position p of the result is `starts + p * steps` of the input";
  let description = [{
    The result's type says how many elements the slice takes. If neither the shapes nor a guard
    prove that they lie inside the input, fusion adds a guard.

    ```mlir
    %x = tw.constant i32[2, 3] = [1, 2, 3, 4, 5, 6]
    %0 = tw.slice %x from [1, 2] by [1, -1] : i32[2, 3] -> i32[1, 2]
    // %0: i32[1, 2] = [[6, 5]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, Tw_ExprsAttr:$starts, DenseI64ArrayAttr:$steps);
}

} // Tw_ViewGroup

def Tw_MovementGroup : OpDocGroup {
  let summary = "Joining and indexing";
  let description = [{
    These ops copy elements, from several tensors or from data-dependent positions.
  }];
}

let opDocGroup = Tw_MovementGroup in {

def Tw_ConcatOp : Tw_TensorOp<"concat"> {
  let summary = "joins tensors along an axis";
  let description = [{
    ```mlir
    %a = tw.constant i32[1, 2] = [1, 2]
    %b = tw.constant i32[1, 1] = 3
    %0 = tw.concat %a, %b along 1 : i32[1, 2], i32[1, 1] -> i32[1, 3]
    // %0: i32[1, 3] = [[1, 2, 3]]
    ```
  }];
  let arguments = (ins Variadic<Tw_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = [{
    $inputs `along` $axis attr-dict `:`
    custom<Signature>(ref($inputs), type($inputs), type($result))
  }];
}

def Tw_GatherOp : Tw_TensorOp<"gather"> {
  let summary = "reads `data` at positions that other tensors give";
  let description = [{
    `axes` says where the coordinate for each axis of `data` comes from. An entry of -1 takes it
    from the next tensor in `indices`; those tensors are i64 and broadcast to the result's shape.
    Any other entry n takes the coordinate of the result's axis n, which must have the same size. A
    negative index counts from the end, and an index out of range is an error.

    ```mlir
    %table = tw.constant i32[3, 2] = [1, 2, 3, 4, 5, 6]
    %ids = tw.constant i64[2, 1] = [-1, 0]
    // result[r, c] = table[ids[r, 0], c]
    %0 = tw.gather %table[%ids] axes [-1, 1] : i32[3, 2], i64[2, 1] -> i32[2, 2]
    // %0: i32[2, 2] = [[5, 6], [1, 2]]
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

def Tw_UnpackOp : Tw_TensorOp<"unpack"> {
  let summary = "reads bytes as a sequence of integers of 1 to 7 bits";
  let description = [{
    This is how weights of fewer than 8 bits are stored. The first integer is in the low bits of the
    first byte, and the result takes them in row-major order. It must use every bit. The input and
    the result are both u8, or both i8, which extends each integer's sign.

    ```mlir
    %bytes = tw.constant u8[2] = [33, 15]
    %0 = tw.unpack %bytes bits 4 : u8[2] -> u8[2, 2]
    // %0: u8[2, 2] = [[1, 2], [15, 0]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, I64Attr:$bits);
  let assemblyFormat = [{
    $input `bits` $bits attr-dict `:` custom<Tensor>(type($input)) `->`
    custom<Tensor>(type($result))
  }];
}

} // Tw_MovementGroup

#endif // TW_GRAPH_OPS
