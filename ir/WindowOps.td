// Padding, sliding windows and convolution.

#ifndef TW_WINDOW_OPS
#define TW_WINDOW_OPS

include "ir/GraphOps.td"

def Tw_PadOp : Tw_TensorOp<"pad"> {
  let summary = "a tensor inside a border of one value";
  let description = [{
    The input starts at position `before` of the result, and must fit there.

    ```mlir
    %1 = tw.pad %0 with %zero before [1, 1] : f32[h, w], f32 -> f32[h + 2, w + 2]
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
    Along each of `axes`, which ascend, the result counts windows. Its last axes count the taps of
    one window. Tap t of window w is position `w * stride + t * dilation` of the input, which must
    exist. Pooling is a reduction over the taps.

    ```mlir
    %1 = tw.window %0 along [1] by [2] dilated [1] : f32[n, 9, 4] -> f32[n, 4, 4, 3]
    ```
  }];
  let arguments = (ins Tw_Tensor:$input, DenseI64ArrayAttr:$axes, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations);
}

def Tw_ConvOp : Tw_TensorOp<"conv"> {
  let summary = "`[N, ..., C]` convolved with `[taps..., C / groups, M]`, giving `[N, ..., M]`";
  let description = [{
    The windows are those of `tw.window`, so any padding is a `tw.pad` before it. Each of `groups`
    equal runs of the M results sums over its own run of the C channels.

    ```mlir
    %2 = tw.conv %0, %1 by [1, 1] dilated [1, 1] groups 1
        : f32[n, 58, 58, 64], f32[3, 3, 64, 32] -> f32[n, 56, 56, 32]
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

#endif // TW_WINDOW_OPS
