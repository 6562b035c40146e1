// Schedules: which generator runs a kernel, and with what sizes. The tiling pass writes them, and a
// person may edit them. `lanes` is the number of elements in one vector.

#ifndef TW_SCHEDULES
#define TW_SCHEDULES

include "ir/dialect/Base.td"

class Tw_Schedule<string name, string keyword> : AttrDef<Tw_Dialect, name # "Schedule"> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Tw_Integers : AttrParameter<"mlir::DenseI64ArrayAttr", "a list of integers">;

def Tw_LoopsSchedule : Tw_Schedule<"Loops", "loops"> {
  let summary = "a plain loop nest, which runs any kernel";
  let description = [{
    Each store is vectorised along its innermost index. A task stores about `task_size` elements.

    ```mlir
    #tw.loops<lanes = 8, task_size = 8192>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$task_size);
}

def Tw_RowsSchedule : Tw_Schedule<"Rows", "rows"> {
  let summary = "norms, softmax and reductions, in a few passes over each row";
  let description = [{
    With `in_registers` the passes are unrolled and the row never leaves the registers. Otherwise,
    values that a later pass needs are kept in scratch memory. Each reduction has `accumulators`
    vectors. A task takes about `task_size` elements, in whole rows. A plain reduction (one pass and
    one result per row) splits its rows into chunks if they are few and long. If its input is
    contiguous along the results, as for a matrix's column sums, it is vectorised along the results.

    ```mlir
    #tw.rows<lanes = 16, in_registers = true, accumulators = 4, task_size = 8192>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "bool":$in_registers, "int64_t":$accumulators,
                        "int64_t":$task_size);
}

def Tw_WindowSchedule : Tw_Schedule<"Window", "window"> {
  let summary = "pooling and depthwise convolution: a short reduction for each vector of results";
  let description = [{
    `tile` neighbouring windows are reduced at once, and share their loads. A task stores about
    `task_size` elements.

    ```mlir
    #tw.window<lanes = 8, tile = 4, task_size = 8192>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile, "int64_t":$task_size);
}

def Tw_ProductSchedule : Tw_Schedule<"Product", "product"> {
  let summary = "matmuls and convolutions, in register tiles and cache blocks";
  let description = [{
    A task computes at most `block_m` by `block_n` results, in register tiles of `tile_m` by
    `tile_n`, and goes through K in steps of `block_k`. With `prepacked` the right operands are
    weights, packed once at compile time; otherwise each task packs the blocks that it needs.

    With `dot_product`, each lane multiplies and sums four bytes or two bf16 in one step, as
    `vpdpbusd`, `sdot` and `vdpbf16ps` do. A processor that lacks the instruction gets the same
    results from several others. Without it, bytes are multiplied as pairs of 16-bit integers.
    `small_weights` says that no two neighbouring weights can make `vpmaddubsw` saturate, which is
    then faster. The tiling pass checks that of the weights, and otherwise chooses a new schedule.

    `matrix_tiles` goes with `dot_product`. A call with more than `tile_m` rows then multiplies 32
    rows by 32 columns at a time, in AMX's matrix registers or with a portable expansion of them.

    ```mlir
    #tw.product<lanes = 8, tile_m = 6, tile_n = 16, block_m = 256, block_n = 128, block_k = 256,
                prepacked = true>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_m, "int64_t":$tile_n, "int64_t":$block_m,
                        "int64_t":$block_n, "int64_t":$block_k, "bool":$prepacked,
                        DefaultValuedParameter<"bool", "false">:$dot_product,
                        DefaultValuedParameter<"bool", "false">:$small_weights,
                        DefaultValuedParameter<"bool", "false">:$matrix_tiles);
}

def Tw_LowBitSchedule : Tw_Schedule<"LowBit", "low_bit"> {
  let summary = "matmuls whose weights are quantised, straight from their packed codes";
  let description = [{
    A task computes at most `block_m` by `block_n` results. In a call with at most `few_rows` rows it
    takes only `few_n` columns, and decodes their weights in registers as they stream from memory.

    With more rows of floats, a task decodes `block_k` rows of its weights at a time into scratch
    memory, and multiplies by them in register tiles of `tile_m` by `tile_n`. Rows that are quantised
    too are multiplied as integers, in such tiles and straight from the codes. `dot_product` is as in
    `#tw.product`. Without it, x86 uses `pmaddubsw` for codes so narrow that it cannot saturate.

    ```mlir
    #tw.low_bit<lanes = 16, tile_m = 8, tile_n = 32, block_m = 64, block_n = 64, block_k = 576,
                few_rows = 8, few_n = 32, dot_product = true>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_m, "int64_t":$tile_n, "int64_t":$block_m,
                        "int64_t":$block_n, "int64_t":$block_k, "int64_t":$few_rows,
                        "int64_t":$few_n, "bool":$dot_product);
}

def Tw_WinogradSchedule : Tw_Schedule<"Winograd", "winograd"> {
  let summary = "a 3 by 3 convolution with a quarter of the multiplications";
  let description = [{
    The results are cut into patches of 4 by 4 pixels. A task computes `tile_n` channels of at most
    `block_m` patches, `block_k` input channels at a time, in register tiles of `tile_m` patches. A
    patch whose pixels do not suit the method is convolved directly.

    ```mlir
    #tw.winograd<lanes = 8, tile_m = 6, tile_n = 16, block_m = 24, block_k = 64>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_m, "int64_t":$tile_n, "int64_t":$block_m,
                        "int64_t":$block_k);
}

def Tw_AttentionSchedule : Tw_Schedule<"Attention", "attention"> {
  let summary = "attention with an online softmax, vectorised along the queries";
  let description = [{
    A task handles `block_queries` queries, and goes through the keys `block_keys` at a time. A
    register tile is `tile_rows` keys (or columns of V) by `tile_queries` queries.

    ```mlir
    #tw.attention<lanes = 8, tile_rows = 6, tile_queries = 16, block_queries = 64, block_keys = 96>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_rows, "int64_t":$tile_queries,
                        "int64_t":$block_queries, "int64_t":$block_keys);
}

def Tw_WalkSchedule : Tw_Schedule<"Walk", "walk"> {
  let summary = "scatters, scans, sorts and Fourier transforms, as a sequential loop over each row";
  let description = [{
    The loop is vectorised across neighbouring rows, or for a sort along its keys. A task takes
    about `task_size` steps, in whole rows.

    ```mlir
    #tw.walk<lanes = 8, task_size = 8192>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$task_size);
}

// On a GPU a task is a thread block, and `lanes` consecutive elements belong to one thread.

def Tw_GpuLoopsSchedule : Tw_Schedule<"GpuLoops", "gpu_loops"> {
  let summary = "one vector of results for each thread, which runs any kernel";
  let description = [{
    Each thread stores `lanes` results, which total at most 16 bytes. Where rows do not start on
    such vectors, a thread takes up to four results that lie far apart instead.

    ```mlir
    #tw.gpu_loops<lanes = 4, threads = 256>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$threads);
}

def Tw_GpuRowsSchedule : Tw_Schedule<"GpuRows", "gpu_rows"> {
  let summary = "norms, softmax and reductions, with each row spread over `row_threads` threads";
  let description = [{
    With `in_registers` the row is read once; otherwise each pass reads it again. Few rows are each
    split into up to `splits` chunks for different threads. Each pass is then a launch, and the
    next one combines the chunks' results. With `across`, the lanes and neighbouring threads take
    neighbouring rows, which suits the sums of a matrix's columns. A matmul with few rows or
    columns can have this schedule too, with a row for each of its results.

    ```mlir
    #tw.gpu_rows<lanes = 4, threads = 256, row_threads = 32, in_registers = true, splits = 1>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$threads, "int64_t":$row_threads,
                        "bool":$in_registers, "int64_t":$splits,
                        DefaultValuedParameter<"bool", "false">:$across);
}

def Tw_GpuWindowSchedule : Tw_Schedule<"GpuWindow", "gpu_window"> {
  let summary = "pooling and depthwise convolution";
  let description = [{
    A thread reduces `tile` neighbouring windows for one vector of results, and the windows share
    their loads.

    ```mlir
    #tw.gpu_window<lanes = 4, tile = 4, threads = 256>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile, "int64_t":$threads);
}

def Tw_GpuProductSchedule : Tw_Schedule<"GpuProduct", "gpu_product"> {
  let summary = "matmuls and convolutions, through shared memory";
  let description = [{
    A thread block computes `block` by `block` results, in steps of `block_k` along K, and each
    thread computes `tile` by `tile` of them. A K above 16384 is split among several thread blocks,
    and a second stage adds their partial sums in order.

    ```mlir
    #tw.gpu_product<block = 128, block_k = 8, tile = 8>
    ```
  }];
  let parameters = (ins "int64_t":$block, "int64_t":$block_k, "int64_t":$tile);
}

def Tw_GpuDirectSchedule : Tw_Schedule<"GpuDirect", "gpu_direct"> {
  let summary = "matmuls and convolutions with a small K or few columns, in registers alone";
  let description = [{
    A thread computes `tile` rows of `lanes` columns, and reads its operands straight from memory.
    This suits an image's first convolution, small groups of channels, and batches of small matrices.

    ```mlir
    #tw.gpu_direct<lanes = 4, tile = 4, threads = 128>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile, "int64_t":$threads);
}

def Tw_GpuAttentionSchedule : Tw_Schedule<"GpuAttention", "gpu_attention"> {
  let summary = "attention with an online softmax, as two matmuls through shared memory";
  let description = [{
    A thread block handles `block` queries and `block` columns of V, and goes through the keys
    `block` at a time.

    ```mlir
    #tw.gpu_attention<block = 64, block_k = 16, tile = 4>
    ```
  }];
  let parameters = (ins "int64_t":$block, "int64_t":$block_k, "int64_t":$tile);
}

def Tw_GpuMmaSchedule : Tw_Schedule<"GpuMma", "gpu_mma"> {
  let summary = "matmuls and convolutions on tensor cores, with `mma.sync` and `cp.async`";
  let description = [{
    A thread block of `warps` warps computes a tile of `block_m` by `block_n` results. Shared memory
    holds `stages` steps of the operands, each 128 bytes along K. If the tiles are too few to fill
    the GPU, K is split among up to `splits` thread blocks, and a second stage adds their sums in
    order. With `tf32` the operands are rounded to that type; otherwise they must be f16, bf16,
    bytes or f64.

    ```mlir
    #tw.gpu_mma<block_m = 64, block_n = 64, warps = 4, stages = 3, splits = 1, tf32 = false>
    ```
  }];
  let parameters = (ins "int64_t":$block_m, "int64_t":$block_n, "int64_t":$warps,
                        "int64_t":$stages, "int64_t":$splits, "bool":$tf32);
}

def Tw_GpuWgmmaSchedule : Tw_Schedule<"GpuWgmma", "gpu_wgmma"> {
  let summary = "matmuls and convolutions on sm_90a's tensor cores, with `wgmma` and TMA";
  let description = [{
    A producer warp fills a ring buffer of `stages` steps, from which `warpgroups` warpgroups
    compute one tile after another. If the tiles are too few, up to `splits` thread blocks of a
    cluster split one tile's K instead. With `constant_rhs` the right operands are weights, whose
    first steps are loaded while the previous launch is still running. The other fields are those of
    `#tw.gpu_mma`, except that without `tf32` it also takes f32 operands, at full accuracy. With
    `prepacked`, its f32 weights are split into their parts at compile time.

    ```mlir
    #tw.gpu_wgmma<block_m = 128, block_n = 256, warpgroups = 2, stages = 4, splits = 1,
                  constant_rhs = true, tf32 = false>
    ```
  }];
  let parameters = (ins "int64_t":$block_m, "int64_t":$block_n, "int64_t":$warpgroups,
                        "int64_t":$stages, "int64_t":$splits, "bool":$constant_rhs, "bool":$tf32,
                        DefaultValuedParameter<"bool", "false">:$prepacked);
}

def Tw_GpuQuantizedSchedule : Tw_Schedule<"GpuQuantized", "gpu_quantized"> {
  let summary = "matmuls on tensor cores whose weights have 2, 4 or 8 bits, decoded in registers";
  let description = [{
    A thread block of `warps` warps computes `block_m` rows by `block_n` columns. The warps form
    `teams` teams, which split K and add their sums in order. The warps of a team split the columns.
    Shared memory holds `stages` steps for each team, each 64 elements along K. With `wgmma`, a team
    is one or more warpgroups; otherwise the warps use `mma.sync`. The weights and their scales are
    packed at compile time, in one layout for all such schedules. Rows of f32 keep their accuracy.

    ```mlir
    #tw.gpu_quantized<block_m = 16, block_n = 64, warps = 8, teams = 8, stages = 3, wgmma = false>
    ```
  }];
  let parameters = (ins "int64_t":$block_m, "int64_t":$block_n, "int64_t":$warps,
                        "int64_t":$teams, "int64_t":$stages, "bool":$wgmma);
  let extraClassDeclaration = [{
    /// A panel is the 16 columns that a warp multiplies in one instruction.
    int64_t getPanelsInWarp() const { return getBlockN() / 16 / (getWarps() / getTeams()); }
  }];
}

def Tw_GpuFlashSchedule : Tw_Schedule<"GpuFlash", "gpu_flash"> {
  let summary = "attention on tensor cores, with the scores in registers";
  let description = [{
    A thread block handles `block_queries` queries, and goes through the keys in blocks of
    `block_keys`. Shared memory holds `stages` such blocks. With `wgmma`, a producer warp loads them
    by TMA for one warpgroup per 64 queries. Otherwise `warps` warps share the queries, and use
    `mma.sync` and `cp.async`. The keys may be split among up to `splits` thread blocks, whose
    results a second stage combines. Operands of f32 keep their accuracy, unless `tf32` is set.
    With `maps_mask`, a first stage finds the blocks of scores that a stored mask hides or leaves
    alone.

    ```mlir
    #tw.gpu_flash<wgmma = true, warps = 8, block_queries = 128, block_keys = 128, stages = 2,
                  splits = 1, tf32 = false>
    ```
  }];
  let parameters = (ins "bool":$wgmma, "int64_t":$warps, "int64_t":$block_queries,
                        "int64_t":$block_keys, "int64_t":$stages, "int64_t":$splits,
                        "bool":$tf32, DefaultValuedParameter<"bool", "false">:$maps_mask);
}

def Tw_GpuChoiceSchedule : Tw_Schedule<"GpuChoice", "gpu_choice"> {
  let summary = "several schedules, of which each call runs one";
  let description = [{
    Each call multiplies the extents of the indices `over`, and runs the first of `schedules` that
    fits. A schedule fits if that count is within its entry in `up_to` (if any), and if TMA (if
    used) can address the operands at the call's sizes. The last schedule always fits. A schedule
    may itself be a choice. If the last is a `#tw.gpu_product`, it also replaces the tensor cores
    whenever K exceeds 262144 for floats. For f32 at full accuracy, it does so above 16384 and up
    to 16.

    ```mlir
    #tw.gpu_choice<over = [0], up_to = [4096], schedules = [
        #tw.gpu_product<block = 32, block_k = 16, tile = 4>,
        #tw.gpu_product<block = 128, block_k = 8, tile = 8>]>
    ```
  }];
  let parameters = (ins Tw_Integers:$over, Tw_Integers:$up_to, "mlir::ArrayAttr":$schedules);
}

def Tw_GpuWalkSchedule : Tw_Schedule<"GpuWalk", "gpu_walk"> {
  let summary = "scatters, scans, sorts and Fourier transforms";
  let description = [{
    A long row of a scan is split into up to `pieces` chunks, and `row_threads` threads share each.
    A sort orders chunks of four keys for each of `threads` in shared memory, and has stages enough
    to merge `pieces` such chunks quickly. A scatter with more than one piece sorts its updates in
    that way, by the element that they change. With one piece, a thread takes a whole row. A
    group takes each row of a Fourier transform.

    ```mlir
    #tw.gpu_walk<threads = 256, pieces = 1024, row_threads = 32>
    ```
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$pieces,
                        DefaultValuedParameter<"int64_t", "1">:$row_threads);
}

#endif // TW_SCHEDULES
