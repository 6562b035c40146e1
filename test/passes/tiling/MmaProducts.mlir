// RUN: rm -rf %t && split-file %s %t && cd %t
// DEFINE: %{emit} = tenweld compile --device cuda --emit kernels -o -

// A symbolic size gets a variant for each range, and what is written can be read again.
// RUN: %{emit} linear.mlir --arch sm_90a | tenweld-opt | FileCheck %s --check-prefix=ANY
// ANY:      #tw.gpu_choice<over = [0], up_to = [880, 3520], schedules = [
// ANY-SAME: #tw.gpu_wgmma<block_m = 64, block_n = 64, {{[^>]*}} splits = 8, constant_rhs = false
// ANY-SAME: #tw.gpu_wgmma<block_m = 128, block_n = 128,
// ANY-SAME: #tw.gpu_wgmma<block_m = 128, block_n = 192, {{[^>]*}}>]>

// 128 blocks of 192 columns fill 132 multiprocessors once. Those of 256 would leave 36 idle.
// RUN: %{emit} linear.mlir --arch sm_90a --dim m=4096 | FileCheck %s --check-prefix=FIXED
// FIXED: schedule #tw.gpu_wgmma<block_m = 128, block_n = 192, warpgroups = 2, stages = 4, splits = 1,

// RUN: %{emit} any.mlir --arch sm_90a --dim m=8192 --dim k=8192 --dim n=8192 \
// RUN:   | FileCheck %s --check-prefix=LARGE
// LARGE: schedule #tw.gpu_wgmma<block_m = 128, block_n = 256,

// Rows of an unknown length may not start on 16 bytes, and those of an odd one do not.
// RUN: %{emit} any.mlir --arch sm_90a --dim m=8192 --dim n=8192 | FileCheck %s --check-prefix=EITHER
// EITHER: #tw.gpu_choice<over = [0], up_to = [], schedules = [#tw.gpu_wgmma<{{.*}}>, #tw.gpu_mma<
// RUN: %{emit} any.mlir --arch sm_90a --dim k=77 | FileCheck %s --check-prefix=MMA
// RUN: %{emit} any.mlir --arch sm_90 --dim k=64 | FileCheck %s --check-prefix=MMA
// MMA: schedules = [#tw.gpu_mma<{{[^>]*}}>, #tw.gpu_mma<{{[^>]*}}>]>

// Tensor cores truncate as they add, so they do not get the greatest depths.
// RUN: %{emit} any.mlir --arch sm_90 | FileCheck %s --check-prefix=DEEP
// DEEP: schedules = [#tw.gpu_mma<{{[^>]*}}>, #tw.gpu_mma<{{[^>]*}}>, #tw.gpu_product<
// RUN: %{emit} any.mlir --arch sm_90 --dim k=1000000 | FileCheck %s --check-prefix=PLAIN

// Hopper splits f32. The plain product takes the sizes that TMA cannot address, and the extreme depths.
// RUN: sed s/bf16/f32/g any.mlir > f32.mlir
// RUN: %{emit} f32.mlir --arch sm_90a --dim m=4096 --dim n=4096 | FileCheck %s --check-prefix=SPLIT
// SPLIT: schedules = [#tw.gpu_wgmma<block_m = 128, block_n = 128, {{[^>]*}} tf32 = false>, #tw.gpu_product<
// RUN: %{emit} f32.mlir --arch sm_90a --dim k=16 | FileCheck %s --check-prefix=DIRECT
// DIRECT: schedules = [#tw.gpu_direct<{{[^>]*}}>, #tw.gpu_direct<{{[^>]*}}>]
// RUN: %{emit} f32.mlir --arch sm_90a --dim k=77 | FileCheck %s --check-prefix=PLAIN
// RUN: %{emit} f32.mlir --arch sm_90a --dim k=32768 | FileCheck %s --check-prefix=PLAIN
// RUN: %{emit} f32.mlir --arch sm_90 | FileCheck %s --check-prefix=PLAIN

// A weight is split at compile time. A call of a single row still reads it in f32.
// RUN: head -c 16384 /dev/zero > w.bin
// RUN: %{emit} weight.mlir --arch sm_90a --dim m=512 | FileCheck %s --check-prefix=AHEAD
// AHEAD: prepacked = true
// RUN: %{emit} weight.mlir --arch sm_90a | FileCheck %s --check-prefix=BOTH
// BOTH: up_to = [1], schedules = [#tw.gpu_rows<{{.*}}prepacked = true
// A large model does not keep both forms. With 64 * m rows it needs only the parts.
// RUN: truncate -s 3G large.bin
// RUN: sed s/ROWS/m/g large.mlir > few.mlir
// RUN: %{emit} few.mlir --arch sm_90a | FileCheck %s --check-prefix=LATE --implicit-check-not=prepacked
// LATE: #tw.gpu_wgmma<
// RUN: sed 's/ROWS/64 * m/g' large.mlir > many.mlir
// RUN: %{emit} many.mlir --arch sm_90a | FileCheck %s --check-prefix=AHEAD --implicit-check-not=gpu_rows
// RUN: rm large.bin

// RUN: sed s/bf16/f64/g any.mlir > f64.mlir
// RUN: %{emit} f64.mlir --arch sm_90a | FileCheck %s --check-prefix=F64 --implicit-check-not=wgmma
// F64: #tw.gpu_mma<block_m = 128, block_n = 64, {{[^>]*}}>, #tw.gpu_product<

// RUN: tenweld compile any.mlir --device opencl --emit kernels -o - | FileCheck %s --check-prefix=PLAIN
// PLAIN-NOT: mma
// PLAIN:     #tw.gpu_product<

// Edited schedules that the device or the launch cannot run.
// RUN: %{emit} linear.mlir --arch sm_90a --dim m=4096 > fixed.mlir
// RUN: not tenweld compile fixed.mlir --device cuda --arch sm_90 -o x.twm 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ARCH
// ARCH: is scheduled for wgmma, which only sm_90a has
// RUN: %{emit} linear.mlir > mma.mlir
// RUN: not tenweld compile mma.mlir --device opencl -o x.twm 2>&1 | FileCheck %s --check-prefix=OPENCL
// OPENCL: is scheduled for tensor cores, which only CUDA can use

// DEFINE: %{refused} = not tenweld compile edited.mlir --device cuda --arch sm_90a -o x.twm 2>&1
// RUN: sed 's/stages = 4/stages = 5/' fixed.mlir > edited.mlir
// RUN: %{refused} | FileCheck %s --check-prefix=MEMORY
// MEMORY: 237648 bytes of shared memory, but the device has at most 1024 and 232448
// RUN: sed 's/constant_rhs = false/constant_rhs = true/' fixed.mlir > edited.mlir
// RUN: %{refused} | FileCheck %s --check-prefix=WEIGHT
// WEIGHT: has a constant right operand, but is not given a weight
// RUN: %{emit} any.mlir --arch sm_90a | sed 's/, #tw.gpu_mma<.*>]/]/' > edited.mlir
// RUN: %{refused} | FileCheck %s --check-prefix=FALLBACK
// FALLBACK: has sizes at which TMA cannot address its operands

//--- linear.mlir
tw.graph(%a: f16[m, 3072], %b: f16[3072, 768]) {
  %0 = tw.matmul %a, %b : f16[m, 3072], f16[3072, 768] -> f16[m, 768]
  tw.output ["y"] %0 : f16[m, 768]
}

//--- large.mlir
tw.graph(%x: f32[m, 262144]) {
  %all = tw.reshape %x : f32[m, 262144] -> f32[64 * m, 4096]
  %a = tw.slice %all from [0, 0] by [1, 1] : f32[64 * m, 4096] -> f32[ROWS, 4096]
  %w = tw.weight f32[4096, 196608] = "large.bin" at 0
  %0 = tw.matmul %a, %w : f32[ROWS, 4096], f32[4096, 196608] -> f32[ROWS, 196608]
  tw.output ["y"] %0 : f32[ROWS, 196608]
}
//--- weight.mlir
tw.graph(%a: f32[m, 64]) {
  %w = tw.weight f32[64, 64] = "w.bin" at 0
  %0 = tw.matmul %a, %w : f32[m, 64], f32[64, 64] -> f32[m, 64]
  tw.output ["y"] %0 : f32[m, 64]
}

//--- any.mlir
tw.graph(%a: bf16[m, k], %b: bf16[k, n]) {
  %0 = tw.matmul %a, %b : bf16[m, k], bf16[k, n] -> bf16[m, n]
  tw.output ["y"] %0 : bf16[m, n]
}
