// RUN: rm -rf %t && mkdir %t && cp %s %t/graphs.mlir && head -c 4096 /dev/zero > %t/w.bin
// RUN: tenweld-opt %t/graphs.mlir --split-input-file --tw-quantize-products | FileCheck %s
// RUN: tenweld-opt %t/graphs.mlir --split-input-file --tw-compile='arch=x86-64-v3 precision=int8' \
// RUN:   | FileCheck %s --check-prefix=KERNELS

// Two products share one quantisation of their left operand, and no float weight is left. One
// kernel finds each row's range, and stores its codes, its scale and its zero point.
// CHECK-LABEL: tw.graph(%shared:
// CHECK-NOT:     tw.weight bf16
// CHECK:         tw.reduce min {{.*}} -> f32[n, 1]
// CHECK:         tw.reduce max {{.*}} -> f32[n, 1]
// CHECK:         tw.map cast {{.*}} -> u8[n, 32]
// CHECK-NOT:     {{tw.reduce|tw.weight bf16}}
// CHECK:         tw.matmul %[[X:[0-9]+]], {{.*}} -> f32[n, 33]
// CHECK-NOT:     tw.reduce
// CHECK:         tw.matmul %[[X]], {{.*}} -> f32[n, 34]
// KERNELS-LABEL: tw.graph(%shared:
// KERNELS:         tw.launch @reduce(%shared, {{.*}} -> u8[n, 32], u8[n, 1], f32[n, 1]
// KERNELS-NOT:     tw.launch
// KERNELS:         tw.launch @products
// KERNELS-NOT:     tw.launch
// KERNELS:         tw.output
tw.graph(%shared: bf16[n, 32]) {
  %a = tw.weight bf16[32, 33] = "w.bin" at 0
  %b = tw.weight bf16[32, 34] = "w.bin" at 0
  %0 = tw.matmul %shared, %a : bf16[n, 32], bf16[32, 33] -> bf16[n, 33]
  %1 = tw.matmul %shared, %b : bf16[n, 32], bf16[32, 34] -> bf16[n, 34]
  tw.output ["a", "b"] %0, %1 : bf16[n, 33], bf16[n, 34]
}

// -----

// A product with few results for each row stays as it is, and so does one that has no weight.
// CHECK-LABEL: tw.graph(%alone:
// CHECK-NEXT:    %[[W:.*]] = tw.weight bf16[64, 17]
// CHECK-NEXT:    tw.matmul %alone, %[[W]]
// CHECK-NEXT:    tw.matmul %alone, %keys
// CHECK-NEXT:    tw.output
tw.graph(%alone: bf16[n, 64], %keys: bf16[64, 64]) {
  %w = tw.weight bf16[64, 17] = "w.bin" at 0
  %0 = tw.matmul %alone, %w : bf16[n, 64], bf16[64, 17] -> bf16[n, 17]
  %1 = tw.matmul %alone, %keys : bf16[n, 64], bf16[64, 64] -> bf16[n, 64]
  tw.output ["narrow", "scores"] %0, %1 : bf16[n, 17], bf16[n, 64]
}
