// DEFINE: %{emit} = tenweld compile %s --device cuda --emit kernels -o -

// A decoder's steps split their keys, and its prompts do not. What is written can be read again.
// RUN: %{emit} --arch sm_90a --dim d=128 | tenweld-opt | FileCheck %s --check-prefix=ANY
// ANY:      #tw.gpu_choice<over = [{{.}}], up_to = [32], schedules = [
// ANY-SAME: #tw.gpu_flash<wgmma = false, warps = 1, block_queries = 16, {{[^>]*}} splits = 1056,
// ANY-SAME: #tw.gpu_flash<wgmma = true, warps = 8, block_queries = 128, block_keys = 128,

// RUN: %{emit} --arch sm_90a --dim d=128 --dim h=4 --dim n=1 --dim m=100 \
// RUN:   | FileCheck %s --check-prefix=SHORT
// SHORT: schedule #tw.gpu_flash<wgmma = false, warps = 1, {{.*}} splits = 1,

// Ampere has no wgmma, and rows of 20 halves do not start on 16 bytes.
// RUN: %{emit} --arch sm_80 --dim d=64 --dim n=512 | FileCheck %s --check-prefix=MMA
// RUN: %{emit} --arch sm_90a --dim d=20 --dim n=512 | FileCheck %s --check-prefix=MMA
// MMA: schedule #tw.gpu_flash<wgmma = false, warps = 4, block_queries = 128, block_keys = 64,

// Left to the other generator: heads of an unknown size, and those too large for the registers.
// RUN: %{emit} --arch sm_90a | FileCheck %s --check-prefix=PLAIN
// RUN: %{emit} --arch sm_90a --dim d=512 | FileCheck %s --check-prefix=PLAIN
// PLAIN: schedule #tw.gpu_attention<

// A schedule that is edited is checked.
// RUN: %{emit} --arch sm_90a --dim d=128 --dim n=512 > %t
// RUN: sed 's/block_keys = 128/block_keys = 256/' %t | not tenweld-opt 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REGISTERS
// REGISTERS: has too few registers for so many queries and keys in a block
// RUN: sed 's/warps = 8/warps = 4/' %t | not tenweld-opt 2>&1 | FileCheck %s --check-prefix=WARPS
// WARPS: block_queries must be between 1 and 64
// RUN: sed 's/splits = 1/splits = 2/' %t | not tenweld-opt 2>&1 | FileCheck %s --check-prefix=SPLITS
// SPLITS: splits must be between 1 and 1
// RUN: sed 's/tf32 = false/tf32 = true/' %t | not tenweld-opt 2>&1 | FileCheck %s --check-prefix=TMA
// TMA: has an operand that TMA cannot address
// RUN: sed 's/m, 128\]$/m, m]/' %t | not tenweld-opt 2>&1 | FileCheck %s --check-prefix=HEADS
// HEADS: is not attention of f16, bf16 or f32 with heads of a constant size up to 256

tw.graph(%q: f16[h, n, d], %k: f16[h, m, d], %v: f16[h, m, d]) {
  %0 = tw.transpose %k [0, 2, 1] : f16[h, m, d] -> f16[h, d, m]
  %1 = tw.matmul %q, %0 : f16[h, n, d], f16[h, d, m] -> f16[h, n, m]
  %2 = tw.reduce max %1 over [2] : f16[h, n, m] -> f16[h, n, 1]
  %3 = tw.map sub %1, %2 : f16[h, n, m], f16[h, n, 1] -> f16[h, n, m]
  %4 = tw.map exp %3 : f16[h, n, m]
  %5 = tw.reduce add %4 over [2] : f16[h, n, m] -> f16[h, n, 1]
  %6 = tw.map div %4, %5 : f16[h, n, m], f16[h, n, 1] -> f16[h, n, m]
  %7 = tw.matmul %6, %v : f16[h, n, m], f16[h, m, d] -> f16[h, n, d]
  tw.output ["y"] %7 : f16[h, n, d]
}
