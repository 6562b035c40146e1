// Sequential ops, whose steps have an order: scatters, scans, sorts, Fourier transforms and counted
// loops.

#ifndef TW_ORDERED_OPS
#define TW_ORDERED_OPS

include "ir/dialect/GraphOps.td"
include "ir/dialect/KernelOps.td"

def Tw_OrderedGroup : OpDocGroup {
  let summary = "Scatters, scans, sorts and loops";
  let description = [{
    The results of these ops depend on the order of their steps, which is the same on every device.
  }];
}

let opDocGroup = Tw_OrderedGroup in {

def Tw_ScatterOp : Tw_TensorOp<"scatter", [AllTypesMatch<["data", "result"]>]> {
  let summary = "`data`, with `updates` written at positions that other tensors give";
  let description = [{
    This op mirrors `tw.gather`: `axes` and `indices` map each position of `updates` to a position
    in `data`. An axis of `updates` may be shorter than the axis of `data` that takes its
    coordinate. Each update replaces its element, or is combined with it by `add`, `mul`, `min` or
    `max`. Updates of one element take effect in row-major order.

    With `along`, the one index is the start of a run along that axis, so it must leave room for the
    updates, and no two of them collide.

    ```mlir
    %table = tw.constant i32[3, 2] = 0
    %ids = tw.constant i64[2, 1] = [2, 2]
    %rows = tw.constant i32[2, 2] = [1, 2, 10, 20]
    // result[ids[r, 0], c] += rows[r, c]
    %0 = tw.scatter add %rows to %table[%ids] axes [-1, 1] : i32[2, 2], i64[2, 1] -> i32[3, 2]
    // %0: i32[3, 2] = [[0, 0], [0, 0], [11, 22]]
    ```
  }];
  let arguments = (ins OptionalAttr<Tw_Fn>:$fn, Tw_Tensor:$data, Tw_Tensor:$updates,
                       Variadic<Tw_Tensor>:$indices, DenseI64ArrayAttr:$axes,
                       OptionalAttr<I64Attr>:$along);
  let assemblyFormat = [{
    ($fn^)? $updates `to` $data `[` $indices `]` `axes` $axes (`along` $along^)? attr-dict `:`
    custom<Tensor>(type($updates)) `,` custom<Tensors>(type($indices)) `->`
    custom<Tensor>(type($result))
  }];
}

def Tw_ScanOp : Tw_TensorOp<"scan", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`add`, `mul`, `min` or `max` of each element and those before it along an axis";
  let description = [{
    With `exclusive`, the element itself is left out.

    ```mlir
    %x = tw.constant i32[3] = [1, 2, 3]
    %0 = tw.scan add %x along 0 : i32[3]
    %1 = tw.scan add %x along 0 exclusive : i32[3]
    // %0: i32[3] = [1, 3, 6]
    // %1: i32[3] = [0, 1, 3]
    ```
  }];
  let arguments = (ins Tw_Fn:$fn, Tw_Tensor:$input, I64Attr:$axis, UnitAttr:$exclusive);
  let assemblyFormat = [{
    $fn $input `along` $axis (`exclusive` $exclusive^)? attr-dict `:` custom<Tensor>(type($result))
  }];
}

def Tw_SortOp : Tw_TensorOp<"sort"> {
  let summary = "an argsort: the indices that put an axis in order";
  let description = [{
    The result may be shorter along the axis, and then holds only the first indices, as for a top-k.
    A `tw.gather` fetches the sorted elements. Equal elements keep their order, in either direction.
    The two zeros are equal, and so are all NaNs, which are greater than infinity.

    ```mlir
    %x = tw.constant f32[4] = [5.0, 7.0, 6.0, 7.0]
    %0 = tw.sort %x along 0 descending : f32[4] -> i64[3]
    // %0: i64[3] = [1, 3, 2]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, I64Attr:$axis, UnitAttr:$descending);
  let assemblyFormat = [{
    $input `along` $axis (`descending` $descending^)? attr-dict `:` custom<Tensor>(type($input))
    `->` custom<Tensor>(type($result))
  }];
}

def Tw_FourierOp : Tw_TensorOp<"fourier"> {
  let summary = "the discrete Fourier transform of each row";
  let description = [{
    The last axis holds complex numbers, each as its real part and then its imaginary part. With
    `from_real` the input has only real parts, and with `to_real` the result has. The result may be
    shorter than the transform, and zeros fill one that is longer. With `inverse` the exponent is
    positive. Neither direction divides by the length.

    ```mlir
    %x = tw.constant f32[4] = [1.0, 2.0, 3.0, 4.0]
    %0 = tw.fourier %x from_real : f32[4] -> f32[6]
    // %0: f32[6] = [10, 0, -2, 2, -2, 0]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, UnitAttr:$inverse, UnitAttr:$fromReal, UnitAttr:$toReal);
  let assemblyFormat = [{
    $input (`inverse` $inverse^)? (`from_real` $fromReal^)? (`to_real` $toReal^)? attr-dict `:`
    custom<Tensor>(type($input)) `->` custom<Tensor>(type($result))
  }];
}

def Tw_LoopOp : Tw_Op<"loop", [Pure, IsolatedFromAbove, Tw_InBody, Tw_ControlInterface]> {
  let summary = "runs its body `steps` times";
  let description = [{
    The body sees only its arguments. The `carry` arguments start as the loop's first operands, take
    the yielded values after each step, and end as the loop's results. The `read` arguments never
    change. The counter (`t` below) is the number of the step. An iota may use the counter, and so
    may the start of a slice if it moves by the same amount at each step, but no shape may.

    Scattering into a carried value that nothing else uses copies nothing, and is how a loop
    collects the results of all its steps.

    ```mlir
    %x = tw.constant i32[3, 2] = [1, 2, 3, 4, 5, 6]
    %zeros = tw.constant i32[1, 2] = 0
    %0 = tw.loop t below 3 carry(%sum = %zeros: i32[1, 2]) read(%rows = %x: i32[3, 2]) {
      %1 = tw.slice %rows from [t, 0] by [1, 1] : i32[3, 2] -> i32[1, 2]
      %2 = tw.map add %sum, %1 : i32[1, 2]
      tw.yield %2 : i32[1, 2]
    }
    // %0: i32[1, 2] = [[9, 12]]
    ```
  }];
  let arguments = (ins StrAttr:$counter, Tw_ExprAttr:$steps, Variadic<Tw_Tensor>:$inputs);
  let results = (outs Variadic<Tw_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block &getBody() { return getRegion().front(); }
    YieldOp getYield();
    unsigned getNumCarried() { return getNumResults(); }
    /// What the carried values start as.
    mlir::OperandRange getInitial() { return getInputs().take_front(getNumResults()); }
    mlir::Block::BlockArgListType getCarried() {
      return getBody().getArguments().take_front(getNumResults());
    }
  }];
}

def Tw_YieldOp : Tw_Op<"yield", [Terminator, ParentOneOf<[
    "LoopOp", "BranchOp", "IterateOp", "ApplyOp", "IfOp", "RepeatOp"]>]> {
  let summary = "what a loop carries to its next step, or what a function or a branch gives";
  let description = [{
    This op ends the body of a `tw.loop`, `tw.branch`, `tw.iterate`, `tw.apply`, `tw.if` or
    `tw.repeat`. After `with` come the values of the dimensions that the op around it defines.
  }];
  let arguments = (ins Variadic<Tw_Tensor>:$values, OptionalAttr<Tw_ExprsAttr>:$sizes);
  let assemblyFormat = [{
    $values (`with` custom<Exprs>($sizes)^)? attr-dict `:` custom<Tensors>(type($values))
  }];
  let builders = [
    OpBuilder<(ins "mlir::ValueRange":$values), [{ build($_builder, $_state, values, nullptr); }]>
  ];
  let extraClassDeclaration = [{
    llvm::ArrayRef<Expr> getYieldedSizes() { return getSizes().value_or(llvm::ArrayRef<Expr>()); }
  }];
}

} // Tw_OrderedGroup

def Tw_WalkGroup : OpDocGroup {
  let summary = "Sequential ops in a kernel";
  let description = [{
    Each of these ops steps through the indices `over` in row-major order, once for each value of
    the kernel's other indices. A kernel has at most one such op, and then no reduction.
  }];
}

let opDocGroup = Tw_WalkGroup in {

def Tw_UpdateOp : Tw_Op<"update", [HasParent<"KernelOp">, Tw_HoldsElementOf<"value">]> {
  let summary = "a store whose offset depends on data";
  let description = [{
    The op finds its element as `tw.lookup` does, and replaces the element or combines it with the
    value. The buffer is the kernel's first output, which starts as the launch's `into` tensor.

    ```mlir
    tw.kernel @addRows(%rows: f32, %ids: i64) -> (%table: f32) over [seq, 384] {
      %0 = tw.load %rows[384 * d0 + d1] : f32
      %1 = tw.load %ids[d0] : i64
      tw.update add %0, %table[d1] at %1 below [30522] times [384] over [0] : f32
    }
    ```
  }];
  let arguments = (ins OptionalAttr<Tw_Fn>:$fn, Tw_Scalar:$value, Tw_Buffer:$buffer,
                       Tw_ExprAttr:$offset, Variadic<Tw_Scalar>:$indices, Tw_ExprsAttr:$sizes,
                       Tw_ExprsAttr:$strides, DenseI64ArrayAttr:$over);
  let assemblyFormat = [{
    ($fn^)? $value `,` $buffer `[` custom<Expr>($offset) `]` `at` $indices `below`
    custom<Exprs>($sizes) `times` custom<Exprs>($strides) `over` $over attr-dict `:`
    custom<Tensor>(type($value)) `` custom<IndexTypes>(ref($indices), type($indices))
  }];
  let hasVerifier = 1;
}

def Tw_PrefixOp : Tw_BodyOp<"prefix", [AllTypesMatch<["input", "result"]>]> {
  let summary = "a running reduction over the steps so far";
  let description = [{
    A `tw.scan` becomes this op. With `exclusive`, the current step is left out.

    ```mlir
    tw.kernel @runningSums(%in0: i64) -> (%out0: i64) over [rows, n] {
      %0 = tw.load %in0[n * d0 + d1] : i64
      %1 = tw.prefix add %0 over [1] exclusive : i64
      tw.store %1, %out0[n * d0 + d1] : i64
    }
    ```
  }];
  let arguments = (ins Tw_Fn:$fn, Tw_Scalar:$input, DenseI64ArrayAttr:$over, UnitAttr:$exclusive);
  let assemblyFormat = [{
    $fn $input `over` $over (`exclusive` $exclusive^)? attr-dict `:` custom<Tensor>(type($result))
  }];
  let hasVerifier = 1;
}

def Tw_OrderOp : Tw_BodyOp<"order"> {
  let summary = "the index of the key that has a given rank among the sorted keys";
  let description = [{
    A `tw.sort` becomes this op. Its indices `places` give the rank, counted from 0.

    ```mlir
    tw.kernel @bestFive(%in0: f32) -> (%out0: i64) over [rows, 5, 1000] {
      %0 = tw.load %in0[1000 * d0 + d2] : f32
      %1 = tw.order %0 over [2] places [1] descending : f32 -> i64
      tw.store %1, %out0[5 * d0 + d1] : i64
    }
    ```
  }];
  let arguments = (ins Tw_Scalar:$key, DenseI64ArrayAttr:$over, DenseI64ArrayAttr:$places,
                       UnitAttr:$descending);
  let assemblyFormat = [{
    $key `over` $over `places` $places (`descending` $descending^)? attr-dict `:`
    custom<Tensor>(type($key)) `->` custom<Tensor>(type($result))
  }];
  let hasVerifier = 1;
}

def Tw_SpectrumOp : Tw_BodyOp<"spectrum", [AllTypesMatch<["input", "result"]>]> {
  let summary = "one element of the Fourier transform of a row";
  let description = [{
    A `tw.fourier` becomes this op. The row runs along `over`, and its transform along `places`.

    ```mlir
    tw.kernel @halfSpectra(%in0: f32) -> (%out0: f32) over [rows, 402, 400] {
      %0 = tw.load %in0[400 * d0 + d2] : f32
      %1 = tw.spectrum %0 over [2] places [1] from_real : f32
      tw.store %1, %out0[402 * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Scalar:$input, DenseI64ArrayAttr:$over, DenseI64ArrayAttr:$places,
                       UnitAttr:$inverse, UnitAttr:$fromReal, UnitAttr:$toReal);
  let assemblyFormat = [{
    $input `over` $over `places` $places (`inverse` $inverse^)? (`from_real` $fromReal^)?
    (`to_real` $toReal^)? attr-dict `:` custom<Tensor>(type($result))
  }];
  let hasVerifier = 1;
}

} // Tw_WalkGroup

#endif // TW_ORDERED_OPS
