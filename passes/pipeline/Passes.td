// The passes, in the order in which they run. `./dev docs` writes docs/passes.md from this file,
// with what the command at the top of each example prints.

include "mlir/Pass/PassBase.td"

class Tw_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::tw::TwDialect"];
}

def Gradient : Tw_Pass<"tw-gradient"> {
  let summary = "Add the gradients of one output to the graph's outputs";
  let description = [{
    The output must have a single element. No pipeline includes this pass. Run it first, since
    simplifying removes each `tw.detach`.

    ```mlir
    // tenweld-opt --tw-gradient --tw-simplify
    tw.graph(%x: f32) {
      %0 = tw.map sin %x : f32
      tw.output ["y"] %0 : f32
    }
    ```
  }];
  let options = [
    Option<"of", "of", "std::string", "", "The output to differentiate; by default the first">,
    ListOption<"wrt", "wrt", "std::string", "The inputs; by default all that hold floats">
  ];
}

def QuantizeProducts : Tw_Pass<"tw-quantize-products"> {
  let summary = "Quantise the weights of matmuls by channel, and their activations by row";
  let description = [{
    The pass implements `--precision int8`, and runs only for that. Each operand becomes bytes that
    are dequantised again, as in a quantised file. A tensor that several matmuls read is quantised
    once. Weights that are small or not finite stay as they are.
    [Precision](precision.md#int8) has the rules.
  }];
}

def QuantizeToInt4 : Tw_Pass<"tw-quantize-to-int4"> {
  let summary = "Quantise the weights of matmuls to 4 bits, in blocks of 32";
  let description = [{
    The pass implements `--precision int4`, and runs only for that. Each block gets a zero point,
    and the scale with the least squared error among a few. A tied embedding gets 8 bits, and
    weights that are small or not finite stay as they are. The matmuls are marked
    `tw.may_quantize`.
  }];
}

def QuantizeActivations : Tw_Pass<"tw-quantize-activations"> {
  let summary = "Quantise in blocks the left operand of each matmul that is marked `tw.may_quantize`";
  let description = [{
    The pass runs only for a CPU, and only where the right operand is a quantised weight. A
    MatMulNBits with an `accuracy_level` of 4 has that mark. The blocks are no longer than the
    weight's, and each becomes i8 with a scale that takes its largest magnitude to 127.
  }];
}

def RefineMeans : Tw_Pass<"tw-refine-means"> {
  let summary = "Correct a mean that is subtracted from its elements";
  let description = [{
    A computed mean is a few ULP off, and normalising equal values would magnify that error. So the
    pass adds the mean of the differences `x - mean` to the mean. The sum of their squares is
    computed in the same pass over the data, and is corrected algebraically.

    ```mlir
    // tenweld-opt --tw-refine-means
    tw.graph(%x: f32[7]) {
      %count = tw.constant f32 = 7.0
      %0 = tw.reduce add %x over [0] : f32[7] -> f32[1]
      %1 = tw.map div %0, %count : f32[1], f32 -> f32[1]
      %2 = tw.map sub %x, %1 : f32[7], f32[1] -> f32[7]
      tw.output ["y"] %2 : f32[7]
    }
    ```
  }];
}

def KeepBytes : Tw_Pass<"tw-keep-bytes"> {
  let summary = "Move quantised tensors as bytes, and give them the sign that products take";
  let description = [{
    Views, padding, concats, gathers and max pools between a dequantisation and a quantisation work
    on the bytes themselves. The windows of an average pool read bytes too. In a graph with
    products, each quantised activation becomes u8, or i8 for Arm. No result changes.

    ```mlir
    // tenweld-opt --tw-keep-bytes
    tw.graph(%x: u8[4, 6]) {
      %scale = tw.constant f32 = 0.1
      %0 = tw.map cast %x : u8[4, 6] -> f32[4, 6]
      %1 = tw.map mul %0, %scale : f32[4, 6], f32 -> f32[4, 6]
      %2 = tw.reduce max %1 over [1] : f32[4, 6] -> f32[4, 1]
      %3 = tw.map div %2, %scale : f32[4, 1], f32 -> f32[4, 1]
      %4 = tw.map round %3 : f32[4, 1]
      %5 = tw.map cast %4 : f32[4, 1] -> u8[4, 1]
      tw.output ["y"] %5 : u8[4, 1]
    }
    ```
  }];
  let options = [Option<"isSigned", "signed", "bool", "false", "Make activations i8 rather than u8">];
}

def StackRows : Tw_Pass<"tw-stack-rows"> {
  let summary = "Give a convolution of few channels windows that start on 16 bytes";
  let description = [{
    A copy stacks the rows of each window as further channels, so that TMA can load an image's first
    convolution. The pass runs only for `sm_90a`, and leaves alone a window of fewer than 64 terms.
  }];
}

def SkipPadding : Tw_Pass<"tw-skip-padding"> {
  let summary = "Keep a widely dilated convolution from multiplying its padding";
  let description = [{
    Where a quarter or more of the taps fall into the padding, each tap becomes a 1 by 1 convolution
    of just the pixels that it reaches. The pass runs only for a CPU, on finite weights of floats. For
    a picture of a symbolic size, it decides as if each dimension were 512.
  }];
}

def SeparatePools : Tw_Pass<"tw-separate-pools"> {
  let summary = "Pool large overlapping windows along one axis at a time";
  let description = [{
    A window of 13 by 13 then takes 26 steps for each result, and not 169. The pass runs only for a
    CPU, where that saves at least half of the steps.
  }];
}

def SpreadGroups : Tw_Pass<"tw-spread-groups"> {
  let summary = "Vectorise a convolution of many small groups across its groups";
  let description = [{
    A group of four channels fills only a part of a vector. So the channels are reordered to have
    the groups innermost, and the convolution becomes a sum over windows. The pass runs only for a
    CPU.
  }];
}

def SinkTransposes : Tw_Pass<"tw-sink-transposes"> {
  let summary = "Keep the channels innermost from one convolution to the next";
  let description = [{
    `tw.conv` has its channels last, so in a channels-first network it lies between two transposes.
    The second transpose moves down through the following ops until it cancels the one before the
    next convolution. Only the transposes at the network's inputs and outputs remain.

    ```mlir
    // tenweld-opt --tw-sink-transposes --tw-fold-views
    tw.graph(%x: f32[1, 9, 4], %w: f32[3, 4, 4]) {
      %0 = tw.conv %x, %w by [1] dilated [1] groups 1 : f32[1, 9, 4], f32[3, 4, 4] -> f32[1, 7, 4]
      %1 = tw.transpose %0 [0, 2, 1] : f32[1, 7, 4] -> f32[1, 4, 7]
      %2 = tw.map tanh %1 : f32[1, 4, 7]
      %3 = tw.transpose %2 [0, 2, 1] : f32[1, 4, 7] -> f32[1, 7, 4]
      tw.output ["y"] %3 : f32[1, 7, 4]
    }
    ```
  }];
}

def IntegerProducts : Tw_Pass<"tw-integer-products"> {
  let summary = "Multiply quantised operands as bytes";
  let description = [{
    Both operands must be `(codes - zero) * scale`, with a zero point and a scale that do not vary
    along the depth. Those move behind the product. A product of floats stays as it is if its
    integer sums could overflow.

    ```mlir
    // tenweld-opt --tw-integer-products
    tw.graph(%x: u8[m, 64], %w: i8[64, 8]) {
      %0 = tw.map cast %x : u8[m, 64] -> i32[m, 64]
      %1 = tw.map cast %w : i8[64, 8] -> i32[64, 8]
      %2 = tw.matmul %0, %1 : i32[m, 64], i32[64, 8] -> i32[m, 8]
      tw.output ["y"] %2 : i32[m, 8]
    }
    ```
  }];
  let options = [Option<"isSigned", "signed", "bool", "false", "Make activations i8 rather than u8">];
}

def FoldConstants : Tw_Pass<"tw-fold-constants"> {
  let summary = "Compute at compile time what does not depend on the inputs";
  let description = [{
    The pass skips views of weights, the indices behind a mask, ops that fail, and ops that would
    make a large tensor from small ones or a weight larger in bytes. It runs again after
    `--tw-fold-requantization`.

    ```mlir
    // tenweld-opt --tw-fold-constants --tw-remove-dead-code
    tw.graph(%x: f32[2]) {
      %0 = tw.constant f32[2] = [1.0, 4.0]
      %1 = tw.map sqrt %0 : f32[2]
      %2 = tw.map add %x, %1 : f32[2]
      tw.output ["y"] %2 : f32[2]
    }
    ```
  }];
}

def DecodeLast : Tw_Pass<"tw-decode-last"> {
  let summary = "Gather and transpose a narrow weight before it is widened";
  let description = [{
    A gather needs its table in memory, and a convolution needs its weights in their layout. Both
    then apply to the weight as it is stored, and only what they give is widened or dequantised.

    ```mlir
    // tenweld-opt --tw-decode-last
    tw.graph(%ids: i64[n, 1]) {
      %table = tw.constant i8[3, 2] = [1, 2, 3, 4, 5, 6]
      %0 = tw.map cast %table : i8[3, 2] -> f32[3, 2]
      %1 = tw.gather %0[%ids] axes [-1, 1] : f32[3, 2], i64[n, 1] -> f32[n, 2]
      tw.output ["y"] %1 : f32[n, 2]
    }
    ```
  }];
}

def FoldScales : Tw_Pass<"tw-fold-scales"> {
  let summary = "Move a constant per-channel factor into a convolution's weights";
  let description = [{
    This is how BatchNorm disappears. Constant folding then makes new weights, so other users of the
    old weights are not affected.

    ```mlir
    // tenweld-opt --tw-fold-scales --tw-fold-constants --tw-remove-dead-code
    tw.graph(%x: f32[1, 9, 1]) {
      %w = tw.constant f32[1, 1, 2] = [1.0, 2.0]
      %scale = tw.constant f32[2] = [10.0, 100.0]
      %0 = tw.conv %x, %w by [1] dilated [1] groups 1 : f32[1, 9, 1], f32[1, 1, 2] -> f32[1, 9, 2]
      %1 = tw.map mul %0, %scale : f32[1, 9, 2], f32[2] -> f32[1, 9, 2]
      tw.output ["y"] %1 : f32[1, 9, 2]
    }
    ```
  }];
}

def FoldRequantization : Tw_Pass<"tw-fold-requantization"> {
  let summary = "Fold the constants between one quantised tensor and the next";
  let description = [{
    A bias that is a whole number of scales joins a product's integer sums. Where a sum of scaled
    integers is quantised again, the division by the new scale joins their own scales, unless it is
    by a round number. A value within a few ULP of a tie may then round the other way.

    ```mlir
    // tenweld-opt --tw-fold-requantization --tw-fold-constants --tw-remove-dead-code
    tw.graph(%a: u8[n, 64], %b: i8[64, 8]) {
      %scale = tw.constant f32 = 0.01
      %next = tw.constant f32 = 0.08
      %sums = tw.matmul %a, %b : u8[n, 64], i8[64, 8] -> i32[n, 8]
      %0 = tw.map cast %sums : i32[n, 8] -> f32[n, 8]
      %1 = tw.map mul %0, %scale : f32[n, 8], f32 -> f32[n, 8]
      %2 = tw.map div %1, %next : f32[n, 8], f32 -> f32[n, 8]
      %3 = tw.map round %2 : f32[n, 8]
      %4 = tw.map cast %3 : f32[n, 8] -> u8[n, 8]
      tw.output ["y"] %4 : u8[n, 8]
    }
    ```
  }];
}

def SimplifyArithmetic : Tw_Pass<"tw-simplify-arithmetic"> {
  let summary = "Remove elementwise ops that change nothing, and replace slow ops by fast ones";
  let description = [{
    Small powers become multiplications, and so does a division by a power of two. The powers -2,
    -1, ±0.5 and 1.5 take a division or a square root. A softmax that
    divides only after the next matmul is rewritten to the usual form, so that fusion recognises
    attention. NaN, infinity and the sign of zero are preserved.

    ```mlir
    // tenweld-opt --tw-simplify-arithmetic --tw-remove-dead-code
    tw.graph(%x: f32[n]) {
      %two = tw.constant f32 = 2.0
      %0 = tw.map pow %x, %two : f32[n], f32 -> f32[n]
      %1 = tw.map div %0, %two : f32[n], f32 -> f32[n]
      tw.output ["y"] %1 : f32[n]
    }
    ```
  }];
}

def FoldViews : Tw_Pass<"tw-fold-views"> {
  let summary = "Join neighbouring views, drop identities, and broadcast as late as possible";
  let description = [{
    Each elementwise op then computes as few elements as possible. A concat that swaps the halves of
    a tensor, as a rotary embedding does, becomes a view too.

    ```mlir
    // tenweld-opt --tw-fold-views
    tw.graph(%x: f32[n]) {
      %0 = tw.broadcast %x : f32[n] -> f32[n, n]
      %1 = tw.map exp %0 : f32[n, n]
      tw.output ["y"] %1 : f32[n, n]
    }
    ```
  }];
}

def NarrowResults : Tw_Pass<"tw-narrow-results"> {
  let summary = "Compute only the rows of a product that a slice or a gather keeps";
  let description = [{
    A slice along one axis, or a gather of one position, moves up through the ops that treat those
    rows apart and have no other user. So a decoder finds the logits of its last token alone, and a
    classifier that reads the first token skips the others in most of its last layer. It moves only
    if that narrows a matmul, and never past an op that can fail.
  }];
}

def SinkUpdates : Tw_Pass<"tw-sink-updates"> {
  let summary = "Write an output that updates an input after that input's last reader";
  let description = [{
    A launch that makes an output element by element from an input of its type moves behind the other
    launches that read the input. A caller may then give the output that input's memory, as a
    training step does with its weights.
  }];
}

def FusePrologues : Tw_Pass<"tw-fuse-prologues"> {
  let summary = "Let the products and the attention of a step do the small launches before them";
  let description = [{
    For tensor cores. A norm before products, and the rotary embedding and the cache's update before
    attention, move right before that launch and get the mark `tw.prologue`. A call with small sizes
    then runs each such group as one launch, and any other call runs its launches one by one. Only a
    model with a cache gets marks for symbolic sizes.
  }];
  let options = [Option<"marks", "marks", "bool", "true", "Without it, marks are only removed">];
}

def FuseGates : Tw_Pass<"tw-fuse-gates"> {
  let summary = "Make the gates of a recurrent step the epilogue of its product";
  let description = [{
    For a CPU. Where the maps behind a product in a loop read several ranges of its columns, the two
    kernels become one, which has a `tw.dot` for each range. A thread then finishes its own hidden
    units. If the maps also stacked a result, a launch of its own copies that.
  }];
}

def GroupKernels : Tw_Pass<"tw-group-kernels"> {
  let summary = "Let launches share a loop over tiles, so that their intermediates stay in the cache";
  let description = [{
    For a CPU. A run of products, windows and norms becomes a group if each reads rows of the one
    before, those rows are too many for the second-level cache, and all of their weights fit into it.
    All but the last launch get the mark `tw.prologue`. A thread then takes a tile of rows through all
    of the group's kernels, and keeps the rows that neighbouring windows share. Where the number of
    rows is symbolic, a call with few of them runs the launches one by one.
  }];
  let options = [Option<"cacheBytes", "cache-bytes", "int64_t", "1 << 20",
                        "the size of the second-level cache">];
}

def GrowInPlace : Tw_Pass<"tw-grow-in-place"> {
  let summary = "Add rows to a loop's carried tensor without copying the earlier ones";
  let description = [{
    Where a step of a `tw.iterate` uses a carried tensor only to put rows behind it, the concat
    becomes a `tw.extend` and a scatter. A loop that collects its results so takes linear time.
  }];
}

def HoistSizes : Tw_Pass<"tw-hoist-sizes"> {
  let summary = "Find the sizes that need only a few numbers before any other work";
  let description = [{
    A step that defines a dimension moves to the start of its body, if only tensors of a few
    elements lead to it. A GPU then waits for all such sizes at once, and the work after them fuses
    and writes the outputs as it does in a graph without steps.
  }];
}

def RemoveDeadCode : Tw_Pass<"tw-remove-dead-code"> {
  let summary = "Remove ops and kernels that no output needs";
  let description = [{
    Inputs and guards stay, since they are part of what a caller sees.
  }];
}

def Fuse : Tw_Pass<"tw-fuse"> {
  let summary = "Turn the graph's ops into kernels and their launches";
  let description = [{
    The pass makes as few kernels as it can without repeating work, by [these rules](#fusion-rules).
    Afterwards a graph holds only guards, constants, launches, steps, loops, and reshapes that
    give a result its shape.

    ```mlir
    // tenweld-opt --tw-fuse
    tw.graph(%x: f32[n, 64]) {
      %0 = tw.reduce max %x over [1] : f32[n, 64] -> f32[n, 1]
      %1 = tw.map sub %x, %0 : f32[n, 64], f32[n, 1] -> f32[n, 64]
      tw.output ["y"] %1 : f32[n, 64]
    }
    ```
  }];
  let options = [
    Option<"join", "join", "bool", "true", "Let a kernel compute more than one op">,
    Option<"attention", "attention", "bool", "true", "Make attention one kernel">,
    Option<"notes", "notes", "bool", "false",
           "Record in each launch's location the traffic saved, and why fusion stopped there">,
    Option<"pieces", "pieces", "int64_t", "16", "The most pieces of a concat in one kernel">
  ];
}

def WidenHalves : Tw_Pass<"tw-widen-halves"> {
  let summary = "Make kernels do their f16 and bf16 arithmetic in f32";
  let description = [{
    Those types are then left only in loads, stores and casts, so no generator needs 16-bit
    arithmetic. A value is still rounded where its last bit can change a comparison or a rounding.
    For CUDA, any other transcendental function is marked `tw.coarse`, which lets it use the GPU's
    approximate instructions.

    ```mlir
    // tenweld-opt --tw-widen-halves
    tw.kernel @map(%in0: f16) -> (%out0: f16) over [n] {
      %0 = tw.load %in0[d0] : f16
      %1 = tw.map exp %0 : f16
      %2 = tw.map neg %1 : f16
      tw.store %2, %out0[d0] : f16
    }
    ```
  }];
  let options = [
    Option<"roundOperands", "round-operands", "bool", "false",
           "Round matmul operands to their declared type, for tensor cores">,
    Option<"coarse", "coarse", "bool", "false", "Mark the functions that may be approximate">
  ];
}

def CompactWeights : Tw_Pass<"tw-compact-weights"> {
  let summary = "Keep in 16 bits the f32 weights that lose nothing by it";
  let description = [{
    Many f32 files hold weights that were trained in bf16 or f16. A matmul that may have few rows
    waits for its weights, so on a CPU it gets the narrow form if every element is exact in it.
    The arithmetic stays in f32.
  }];
  let options = [
    Option<"f16", "f16", "bool", "true", "Use f16 too, which needs an instruction to widen it">,
    Option<"fewestBytes", "fewest-bytes", "int64_t", "2 << 20",
           "Do nothing if all such weights are smaller together, and so stay in the caches">
  ];
}

def NarrowPrecision : Tw_Pass<"tw-narrow-precision"> {
  let summary = "Narrow the f32 operands of matmuls, and stored activations, to 16 bits";
  let description = [{
    The pass implements `--precision f16` and `bf16`, and runs only for those. It runs after fusion,
    since only then is it known which tensors are stored. Masks, statistics and the graph's inputs
    and outputs stay f32.

    ```mlir
    // tenweld-opt --tw-fuse --tw-narrow-precision
    tw.graph(%a: f32[n, 64], %b: f32[64, 32]) {
      %0 = tw.matmul %a, %b : f32[n, 64], f32[64, 32] -> f32[n, 32]
      tw.output ["y"] %0 : f32[n, 32]
    }
    ```
  }];
  let options = [Option<"type", "type", "std::string", "\"bf16\"", "f16 or bf16">];
}

def TransposeWeights : Tw_Pass<"tw-transpose-weights"> {
  let summary = "Store the weights of matmuls with the reduction dimension K innermost";
  let description = [{
    Tensor cores transpose 16-bit operands as they read them, but take i8 and u8 only in this
    layout, and tf32 at full speed. Other weights are transposed if their columns do not fill the
    last block of 64, since TMA is slow to read past the end of a line. Each line of bytes is padded
    to a multiple of 16. The pass runs only for CUDA.
  }];
  let options = [Option<"tf32", "tf32", "bool", "true", "Transpose all f32 weights">];
}

def AlignOperands : Tw_Pass<"tw-align-operands"> {
  let summary = "Copy the operands of 8-bit matmuls that tensor cores cannot read as they lie";
  let description = [{
    An operand is copied if K is not its innermost dimension. It is also copied if it is computed,
    or if its lines may not start on 16 bytes, unless the matmul reads it only once. A convolution's
    windows are never copied. The pass runs only for CUDA.
  }];
}

def MergeProducts : Tw_Pass<"tw-merge-products"> {
  let summary = "Run matmuls that share their left operand as one launch";
  let description = [{
    Attention's Q, K and V projections are such matmuls. The pass works on kernels rather than on
    the graph, so each matmul keeps its width and epilogue, and no weight is copied.
  }];
}

def FuseRanges : Tw_Pass<"tw-fuse-ranges"> {
  let summary = "Find a tensor's minimum and maximum in the kernel that stores it";
  let description = [{
    Dynamic quantisation needs both for each layer's input. The pass runs only for a CPU.

    ```mlir
    // tenweld-opt --tw-fuse --tw-fuse-ranges
    tw.graph(%x: f32[n]) {
      %0 = tw.map exp %x : f32[n]
      %1 = tw.reduce max %0 over [0] : f32[n] -> f32[1]
      %2 = tw.map div %0, %1 : f32[n], f32[1] -> f32[n]
      tw.output ["y"] %2 : f32[n]
    }
    ```
  }];
}

def Tile : Tw_Pass<"tw-tile"> {
  let summary = "Give a schedule to each kernel that has none";
  let description = [{
    The sizes come from formulas over the target's vector width, registers and caches. There is no
    search. A kernel keeps a schedule that it already has for this kind of device, so you can edit a
    schedule and compile the file again.

    ```mlir
    // tenweld-opt --tw-tile=arch=x86-64-v4
    tw.kernel @rowSums(%in0: f32) -> (%out0: f32) over [n, 64] {
      %0 = tw.load %in0[64 * d0 + d1] : f32
      %1 = tw.fold add %0 over [1] : f32
      tw.store %1, %out0[d0] : f32
    }
    ```
  }];
  let options = [Option<"arch", "arch", "std::string", "\"native\"", "The target's name">];
}

def MergeKernels : Tw_Pass<"tw-merge-kernels"> {
  let summary = "Keep one of each set of equal kernels";
  let description = [{
    Kernels are equal if their indices, schedules and bodies are. So a model's repeated layers
    compile once. Where the kernels of a quantised model differ only in their scales, those become
    an input.
  }];
}

def PlanMemory : Tw_Pass<"tw-plan-memory"> {
  let summary = "Give each launch's results a slot of the arena";
  let description = [{
    Results that are not alive at the same time share a slot. The slots' sizes are symbolic, so one
    plan serves every shape. An output goes to the caller's buffer, which is slot -1.

    ```mlir
    // tenweld-opt --tw-plan-memory
    tw.kernel @copy(%in0: f32) -> (%out0: f32) over [n] {
      %0 = tw.load %in0[d0] : f32
      tw.store %0, %out0[d0] : f32
    }
    tw.graph(%x: f32[n]) {
      %0 = tw.launch @copy(%x) : f32[n] -> f32[n]
      %1 = tw.launch @copy(%0) : f32[n] -> f32[n]
      %2 = tw.launch @copy(%1) : f32[n] -> f32[n]
      %3 = tw.launch @copy(%2) : f32[n] -> f32[n]
      tw.output ["y"] %3 : f32[n]
    }
    ```
  }];
  let options = [Option<"reuse", "reuse", "bool", "true", "Let results share a slot">];
}
