// RUN: rm -rf %t && split-file %s %t && cd %t
// RUN: head -c 16777216 /dev/zero > weights.bin
// DEFINE: %{emit} = tenweld compile --device cuda --emit kernels -o -

// Few rows get a group on each multiprocessor, whose warps split the depth. Many get wgmma.
// RUN: %{emit} weight.mlir --arch sm_90a | tenweld-opt | FileCheck %s --check-prefix=ANY
// ANY:      #tw.gpu_choice<over = [0], up_to = [8, 16,
// ANY-SAME: #tw.gpu_quantized<block_m = 8, block_n = 64, warps = 8, teams = 8, stages = 4, wgmma = false>,
// ANY-SAME: #tw.gpu_quantized<block_m = 16, block_n = 64, warps = 8, teams = 8, stages = 3, wgmma = false>,
// ANY-SAME: #tw.gpu_quantized<block_m = 128, block_n = 256, warps = 8, teams = 1, stages = 5, wgmma = true>]>

// RUN: %{emit} weight.mlir --arch sm_90a --dim m=1 | FileCheck %s --check-prefix=ONE
// ONE: schedule #tw.gpu_quantized<block_m = 8,

// RUN: %{emit} weight.mlir --arch sm_80 --dim m=4096 | FileCheck %s --check-prefix=AMPERE
// AMPERE: schedule #tw.gpu_quantized<block_m = 128, block_n = 128, {{.*}} wgmma = false>

// Codes that arrive with each call cannot be packed.
// RUN: %{emit} input.mlir --arch sm_90a | FileCheck %s --check-prefix=INPUT --implicit-check-not=gpu_quantized
// INPUT: #tw.gpu_mma<

//--- weight.mlir
tw.graph(%x: f16[m, 4096]) {
  %bytes = tw.weight i8[4096, 4096] = "weights.bin" at 0
  %scales = tw.weight f16[8192] = "weights.bin" at 0
  %0 = tw.unpack %bytes bits 4 : i8[4096, 4096] -> i8[4096, 8192]
  %1 = tw.map cast %0 : i8[4096, 8192] -> f16[4096, 8192]
  %2 = tw.map mul %1, %scales : f16[4096, 8192], f16[8192] -> f16[4096, 8192]
  %3 = tw.matmul %x, %2 : f16[m, 4096], f16[4096, 8192] -> f16[m, 8192]
  tw.output ["y"] %3 : f16[m, 8192]
}

//--- input.mlir
tw.graph(%x: f16[m, 64], %codes: i8[64, 64], %scales: f16[64]) {
  %0 = tw.map cast %codes : i8[64, 64] -> f16[64, 64]
  %1 = tw.map mul %0, %scales : f16[64, 64], f16[64] -> f16[64, 64]
  %2 = tw.matmul %x, %1 : f16[m, 64], f16[64, 64] -> f16[m, 64]
  tw.output ["y"] %2 : f16[m, 64]
}
