// Padding, sliding windows and convolution.

#ifndef TW_WINDOW_OPS
#define TW_WINDOW_OPS

include "ir/dialect/GraphOps.td"

def Tw_WindowGroup : OpDocGroup {
  let summary = "Windows and convolution";
  let description = [{
    Padding is an op of its own, so no window reaches outside its tensor.
  }];
}

let opDocGroup = Tw_WindowGroup in {

def Tw_PadOp : Tw_TensorOp<"pad"> {
  let summary = "surrounds a tensor with a border of one value";
  let description = [{
    The input starts at position `before` of the result, and must fit there.

    ```mlir
    %x = tw.constant i32[2] = [1, 2]
    %zero = tw.constant i32 = 0
    %0 = tw.pad %x with %zero before [1] : i32[2], i32 -> i32[5]
    // %0: i32[5] = [0, 1, 2, 0, 0]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, Tw_Scalar:$fill, Tw_ExprsAttr:$before);
  let assemblyFormat = [{
    $input `with` $fill `before` custom<Exprs>($before) attr-dict `:` custom<Tensor>(type($input))
    `,` custom<Tensor>(type($fill)) `->` custom<Tensor>(type($result))
  }];
}

def Tw_WindowOp : Tw_ViewOp<"window", "`along` $axes `by` $strides `dilated` $dilations"> {
  let summary = "sliding windows, as a view with one more axis for each of `axes`";
  let description = [{
    `axes` must be in ascending order. Along each of them, the result has one position per window.
    The added last axes index the elements of one window, which are called taps. Tap t of window w
    is position `w * stride + t * dilation` of the input, which must exist. Pooling reduces the
    taps.

    ```mlir
    %x = tw.constant i32[5] = [1, 2, 3, 4, 5]
    %0 = tw.window %x along [0] by [2] dilated [1] : i32[5] -> i32[2, 3]
    // %0: i32[2, 3] = [[1, 2, 3], [3, 4, 5]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, DenseI64ArrayAttr:$axes, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations);
}

def Tw_ConvOp : Tw_TensorOp<"conv"> {
  let summary = "`[N, ..., C]` convolved with `[taps..., C / groups, M]`, giving `[N, ..., M]`";
  let description = [{
    The windows are those of `tw.window`, so any padding is a `tw.pad` before it. The M output
    channels and the C input channels are each split into `groups` equal parts, and each output part
    reads only its own input part. The element types are those of `tw.matmul`.

    ```mlir
    %x = tw.constant f32[1, 4, 1] = [1.0, 2.0, 3.0, 4.0]
    %w = tw.constant f32[2, 1, 1] = [10.0, 1.0]
    %0 = tw.conv %x, %w by [1] dilated [1] groups 1 : f32[1, 4, 1], f32[2, 1, 1] -> f32[1, 3, 1]
    // %0: f32[1, 3, 1] = [[[12], [23], [34]]]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, Tw_Tensor:$weights, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, I64Attr:$groups);
  let assemblyFormat = [{
    $input `,` $weights `by` $strides `dilated` $dilations `groups` $groups attr-dict `:`
    custom<Tensor>(type($input)) `,` custom<Tensor>(type($weights)) `->`
    custom<Tensor>(type($result))
  }];
  let extraClassDeclaration = [{
    llvm::ArrayRef<Expr> getTaps() { return getWeights().getType().getShape().drop_back(2); }
    /// How many of the M results each group gives.
    Expr getResultsInGroup();
    /// Where the input is read for `position` of the result and `term` of its sum, which is a
    /// position in the weights without the last coordinate.
    Shape getInputPosition(llvm::ArrayRef<Expr> position, llvm::ArrayRef<Expr> term);
  }];
}

} // Tw_WindowGroup

#endif // TW_WINDOW_OPS
