// Kernels, their launches, and the ops that only a kernel's body holds.

#ifndef TW_KERNEL_OPS
#define TW_KERNEL_OPS

include "ir/dialect/Dialect.td"

def Tw_KernelGroup : OpDocGroup {
  let summary = "Kernels and launches";
  let description = [{
    Fusion makes these ops. Equal kernels are merged, so one kernel may serve all layers of a model.
  }];
}

let opDocGroup = Tw_KernelGroup in {

def Tw_KernelOp : Tw_Op<"kernel", [IsolatedFromAbove, Symbol, NoTerminator, SingleBlock,
    HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "fused work, written as scalar formulas over loop indices";
  let description = [{
    The loop index `d<n>` runs from 0 up to, but not including, extent n in the list after `over`.
    The body has no loops: each value depends on the indices that its operands use, except those
    that it reduces over. Besides the ops that only a kernel holds, the body may have `tw.constant`,
    `tw.iota`, `tw.map` and `tw.apply` on scalars. A schedule never changes what a kernel means.

    ```mlir
    tw.kernel @center(%in0: f32) -> (%out0: f32) over [rows, 64]
        schedule #tw.loops<lanes = 8, task_size = 8192> {
      %0 = tw.load %in0[64 * d0 + d1] : f32
      %1 = tw.fold max %0 over [1] : f32
      %2 = tw.map sub %0, %1 : f32
      tw.store %2, %out0[64 * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$numInputs, Tw_ExprsAttr:$extents,
                       OptionalAttr<AnyAttr>:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    mlir::Block::BlockArgListType getInputs() {
      return getBody()->getArguments().take_front(getNumInputs());
    }
    mlir::Block::BlockArgListType getOutputs() {
      return getBody()->getArguments().drop_front(getNumInputs());
    }
    /// The ops that can fail at run time, in order: lookups, updates and integer divisions.
    llvm::SmallVector<mlir::Operation *> getFallibleOps();
  }];
}

def Tw_LaunchOp : Tw_Op<"launch", [Pure, AttrSizedOperandSegments,
                                   ParentOneOf<["GraphOp", "LoopOp", "BranchOp", "IterateOp"]>,
                                   DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs a kernel";
  let description = [{
    Several launches may share a kernel, so the launch records the source nodes. Its location lists
    them all, and `blame` names the node behind each op of the kernel that can fail. `slots` gives
    each result's slot in the arena, or -1 for an output of the graph. A kernel with a `tw.update`
    is launched `into` a tensor, which gives the first result its initial contents. Fusion ensures
    that nothing else needs that tensor, so the result reuses its memory.

    A kernel may also use names that are no dimensions of the graph. Each launch then gives them
    values, as in `with ["p0"] = [2 * n]`.

    ```mlir
    tw.kernel @negate(%in0: f32) -> (%out0: f32) over [n] {
      %0 = tw.load %in0[d0] : f32
      %1 = tw.map neg %0 : f32
      tw.store %1, %out0[d0] : f32
    }
    tw.graph(%x: f32[n]) arena [4 * n] {
      %0 = tw.launch @negate(%x) slots [0] : f32[n] -> f32[n]
      %1 = tw.launch @negate(%0) slots [-1] : f32[n] -> f32[n]
      tw.output ["y"] %1 : f32[n]
    }
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Tw_Tensor>:$inputs,
                       Optional<Tw_Tensor>:$target, OptionalAttr<StrArrayAttr>:$blame,
                       OptionalAttr<DenseI64ArrayAttr>:$slots,
                       OptionalAttr<StrArrayAttr>:$parameters,
                       OptionalAttr<Tw_ExprsAttr>:$arguments);
  let results = (outs Variadic<Tw_Tensor>:$outputs);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` (`with` $parameters^ `=` custom<Exprs>($arguments))?
    (`blame` $blame^)? (`slots` $slots^)? attr-dict `:`
    custom<Tensors>(type($inputs)) `->` custom<Tensors>(type($outputs))
    `` custom<Target>($target, type($target), ref(type($outputs)))
  }];
  let builders = [
    OpBuilder<(ins "mlir::TypeRange":$outputs, "llvm::StringRef":$kernel,
                   "mlir::ValueRange":$inputs, "mlir::ArrayAttr":$blame,
                   "mlir::DenseI64ArrayAttr":$slots),
              [{ build($_builder, $_state, outputs, kernel, inputs, nullptr, blame, slots, nullptr,
                       nullptr); }]>
  ];
  let extraClassDeclaration = [{
    /// The entry of `slots` for a result that is written to the caller's buffer.
    static constexpr int64_t noSlot = -1;
    llvm::SmallVector<llvm::StringRef> getParameterNames();
    llvm::ArrayRef<Expr> getParameterValues() {
      return getArguments().value_or(llvm::ArrayRef<Expr>());
    }
  }];
}

} // Tw_KernelGroup

class Tw_BodyOp<string mnemonic, list<Trait> traits = []>
    : Tw_Op<mnemonic, traits # [Pure, HasParent<"KernelOp">]> {
  let results = (outs Tw_Scalar:$result);
}

class Tw_HoldsElementOf<string scalar> : TypesMatchWith<"buffer has the scalar's type", scalar,
    "buffer", "BufferType::get($_ctxt, ::llvm::cast<TensorType>($_self).getDtype())">;

def Tw_RangeBuffer : Type<And<[Tw_Buffer.predicate,
    CPred<"::llvm::cast<::tw::BufferType>($_self).getDtype() == ::tw::DType::F32">]>,
    "buffer of f32", "::tw::BufferType">,
    BuildableType<"::tw::BufferType::get($_builder.getContext(), ::tw::DType::F32)">;

def Tw_BodyGroup : OpDocGroup {
  let summary = "In a kernel";
  let description = [{
    These ops appear only in a kernel's body, and their values are scalars.
  }];
}

let opDocGroup = Tw_BodyGroup in {

def Tw_LoadOp : Tw_BodyOp<"load", [Tw_HoldsElementOf<"result">]> {
  let summary = "the element of an input at an offset";
  let description = [{
    An offset counts elements. An offset that is linear in the indices is bounds-checked, at compile
    time or on each call. An offset that divides an index is not checked.

    ```mlir
    tw.kernel @transpose(%in0: f32) -> (%out0: f32) over [4, n] {
      %0 = tw.load %in0[d0 + 4 * d1] : f32
      tw.store %0, %out0[n * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Buffer:$buffer, Tw_ExprAttr:$offset);
  let assemblyFormat = [{
    $buffer `[` custom<Expr>($offset) `]` attr-dict `:` custom<Tensor>(type($result))
  }];
}

def Tw_FieldOp : Tw_BodyOp<"field", [Tw_HoldsElementOf<"result">]> {
  let summary = "a load of an integer of 1 to 7 bits, which is what `tw.unpack` becomes";
  let description = [{
    The offset counts such integers.

    ```mlir
    tw.kernel @nibbles(%in0: u8) -> (%out0: u8) over [64] {
      %0 = tw.field %in0[d0] bits 4 : u8
      tw.store %0, %out0[d0] : u8
    }
    ```
  }];
  let arguments = (ins Tw_Buffer:$buffer, Tw_ExprAttr:$offset, I64Attr:$bits);
  let assemblyFormat = [{
    $buffer `[` custom<Expr>($offset) `]` `bits` $bits attr-dict `:` custom<Tensor>(type($result))
  }];
  let hasVerifier = 1;
}

def Tw_LookupOp : Tw_BodyOp<"lookup", [Tw_HoldsElementOf<"result">]> {
  let summary = "a load whose offset depends on data";
  let description = [{
    The op multiplies each index after `at` by its stride after `times`, and adds that to the
    offset. `below` gives each index's axis size. A negative index counts from the end, and an index
    out of range fails the call.

    ```mlir
    tw.kernel @embed(%table: f32, %ids: i64) -> (%out0: f32) over [seq, 384] {
      %0 = tw.load %ids[d0] : i64
      %1 = tw.lookup %table[d1] at %0 below [30522] times [384] : f32
      tw.store %1, %out0[384 * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Buffer:$buffer, Tw_ExprAttr:$offset, Variadic<Tw_Scalar>:$indices,
                       Tw_ExprsAttr:$sizes, Tw_ExprsAttr:$strides);
  let assemblyFormat = [{
    $buffer `[` custom<Expr>($offset) `]` `at` $indices `below` custom<Exprs>($sizes) `times`
    custom<Exprs>($strides) attr-dict `:` custom<Tensor>(type($result))
    `` custom<IndexTypes>(ref($indices), type($indices))
  }];
  let hasVerifier = 1;
}

def Tw_StoreOp : Tw_Op<"store", [HasParent<"KernelOp">, Tw_HoldsElementOf<"value">]> {
  let summary = "writes a value to an output, for every value of the indices in the offset";
  let description = [{
    The value may depend only on indices that the offset uses. A kernel never reads an output.

    On a CPU, a store of f32 may name a second output after `range`. Its two elements receive the
    minimum and the maximum of all that the op stores, as `tw.reduce` would find them.

    ```mlir
    tw.kernel @negate(%in0: f32) -> (%out0: f32, %out1: f32) over [n] {
      %0 = tw.load %in0[d0] : f32
      %1 = tw.map neg %0 : f32
      tw.store %1, %out0[d0] range %out1 : f32
    }
    ```
  }];
  let arguments = (ins Tw_Scalar:$value, Tw_Buffer:$buffer, Tw_ExprAttr:$offset,
                       Optional<Tw_RangeBuffer>:$range);
  let assemblyFormat = [{
    $value `,` $buffer `[` custom<Expr>($offset) `]` (`range` $range^)? attr-dict `:`
    custom<Tensor>(type($value))
  }];
  let builders = [
    OpBuilder<(ins "mlir::Value":$value, "mlir::Value":$buffer, "Expr":$offset),
              [{ build($_builder, $_state, value, buffer, offset, nullptr); }]>
  ];
  let hasVerifier = 1;
}

def Tw_FoldOp : Tw_BodyOp<"fold", [AllTypesMatch<["input", "result"]>]> {
  let summary = "a reduction: `add`, `mul`, `min` or `max` of a value over some indices";
  let description = [{
    The result no longer depends on those indices.

    ```mlir
    tw.kernel @rowSums(%in0: f32) -> (%out0: f32) over [rows, 64] {
      %0 = tw.load %in0[64 * d0 + d1] : f32
      %1 = tw.fold add %0 over [1] : f32
      tw.store %1, %out0[d0] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Fn:$fn, Tw_Scalar:$input, DenseI64ArrayAttr:$over);
  let assemblyFormat = "$fn $input `over` $over attr-dict `:` custom<Tensor>(type($result))";
  let hasVerifier = 1;
}

def Tw_DotOp : Tw_BodyOp<"dot", [AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "the sum of `lhs * rhs` over some indices";
  let description = [{
    Matmuls and convolutions both become this op. Its type is that of the sums. An operand of a
    narrower type, such as f16 or i8, reaches it through a cast that loses nothing. A generator looks
    behind that cast where the processor multiplies the narrow type.

    ```mlir
    tw.kernel @product(%in0: f32, %in1: f32) -> (%out0: f32) over [rows, 32, 64] {
      %0 = tw.load %in0[64 * d0 + d2] : f32
      %1 = tw.load %in1[d1 + 32 * d2] : f32
      %2 = tw.dot %0, %1 over [2] : f32
      tw.store %2, %out0[32 * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Scalar:$lhs, Tw_Scalar:$rhs, DenseI64ArrayAttr:$over);
  let assemblyFormat = "$lhs `,` $rhs `over` $over attr-dict `:` custom<Tensor>(type($result))";
  let hasVerifier = 1;
}

def Tw_SoftmaxOp : Tw_BodyOp<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`exp(x - max x) / sum exp(x - max x)` over some indices";
  let description = [{
    Fusion makes this op only in attention, between two `tw.dot`s. With `nan_to_zero`, a result that
    would be NaN is 0.

    ```mlir
    tw.kernel @attention(%q: f32, %k: f32, %v: f32) -> (%out0: f32) over [seq, 64, seq, 64] {
      %0 = tw.load %q[64 * d0 + d3] : f32
      %1 = tw.load %k[64 * d2 + d3] : f32
      %2 = tw.dot %0, %1 over [3] : f32
      %3 = tw.softmax %2 over [2] : f32
      %4 = tw.load %v[d1 + 64 * d2] : f32
      %5 = tw.dot %3, %4 over [2] : f32
      tw.store %5, %out0[64 * d0 + d1] : f32
    }
    ```
  }];
  let arguments = (ins Tw_Scalar:$input, DenseI64ArrayAttr:$over, UnitAttr:$nanToZero);
  let assemblyFormat = [{
    $input `over` $over (`nan_to_zero` $nanToZero^)? attr-dict `:` custom<Tensor>(type($result))
  }];
  let hasVerifier = 1;
}

} // Tw_BodyGroup

#endif // TW_KERNEL_OPS
