// RUN: rm -rf %t && mkdir %t && cp %s %t/graphs.mlir && head -c 8192 /dev/zero > %t/w.bin
// RUN: tenweld-opt %t/graphs.mlir --split-input-file --tw-quantize-to-int4 | FileCheck %s
// RUN: tenweld-opt %t/graphs.mlir --split-input-file --tw-compile='arch=x86-64-v3 precision=int4' \
// RUN:   | FileCheck %s --check-prefix=KERNELS

// A depth of 40 is two blocks. Each column has two scales, and a byte for its two zero points.
// Both products read the one quantised copy.
// CHECK-LABEL: tw.graph(%shared:
// CHECK-DAG:     tw.weight bf16[26, 2, 1]
// CHECK-DAG:     tw.weight u8[26, 1, 1]
// CHECK-DAG:     tw.weight u8[26, 2, 16]
// CHECK-NOT:     tw.weight
// CHECK-COUNT-2: tw.matmul %shared, %{{[0-9]+}} {tw.may_quantize}
// KERNELS:         #tw.low_bit
// KERNELS-LABEL: tw.graph(%shared:
tw.graph(%shared: bf16[n, 40]) {
  %w = tw.weight bf16[40, 26] = "w.bin" at 0
  %0 = tw.matmul %shared, %w : bf16[n, 40], bf16[40, 26] -> bf16[n, 26]
  %1 = tw.matmul %shared, %w : bf16[n, 40], bf16[40, 26] -> bf16[n, 26]
  tw.output ["a", "b"] %0, %1 : bf16[n, 26], bf16[n, 26]
}

// -----

// A tied embedding becomes bytes, which the lookup reads too. The table is never stored as floats.
// CHECK-LABEL: tw.graph(%ids:
// CHECK-NOT:     tw.weight bf16[26, 40]
// CHECK:         tw.weight i8[26, 2, 32]
// CHECK-NOT:     tw.weight bf16[26, 40]
// CHECK:         tw.output
// KERNELS-LABEL: tw.graph(%ids:
// KERNELS-NOT:     -> {{(bf16|f32)}}[26,
// KERNELS:         tw.output
tw.graph(%ids: i64[n, 1]) {
  %table = tw.weight bf16[26, 40] = "w.bin" at 0
  %0 = tw.gather %table[%ids] axes [-1, 1] : bf16[26, 40], i64[n, 1] -> bf16[n, 40]
  %w = tw.transpose %table [1, 0] : bf16[26, 40] -> bf16[40, 26]
  %1 = tw.matmul %0, %w : bf16[n, 40], bf16[40, 26] -> bf16[n, 26]
  tw.output ["logits"] %1 : bf16[n, 26]
}

// -----

// A tiny weight stays as it is, and so does a product that has no weight.
// CHECK-LABEL: tw.graph(%alone:
// CHECK-NEXT:    %[[W:.*]] = tw.weight bf16[64, 16]
// CHECK-NEXT:    tw.matmul %alone, %[[W]]
// CHECK-NEXT:    tw.matmul %alone, %keys :
// CHECK-NEXT:    tw.output
tw.graph(%alone: bf16[n, 64], %keys: bf16[64, 64]) {
  %w = tw.weight bf16[64, 16] = "w.bin" at 0
  %0 = tw.matmul %alone, %w : bf16[n, 64], bf16[64, 16] -> bf16[n, 16]
  %1 = tw.matmul %alone, %keys : bf16[n, 64], bf16[64, 64] -> bf16[n, 64]
  tw.output ["tiny", "scores"] %0, %1 : bf16[n, 16], bf16[n, 64]
}
