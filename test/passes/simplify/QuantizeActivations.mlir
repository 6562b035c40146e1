// RUN: tenweld-opt %s --split-input-file --tw-quantize-activations --cse | FileCheck %s
// RUN: tenweld-opt %s --split-input-file --tw-compile='arch=sm_80' | not grep 'i8'

// The blocks are the weight's. Two products share them, and the one without the mark reads floats.
// CHECK-LABEL: tw.graph(%x:
// CHECK:         tw.reduce max {{.*}} : f32[2 * n, 32] -> f32[2 * n, 1]
// CHECK:         tw.map cast {{.*}} -> i8[2 * n, 32]
// CHECK:         %[[X:.+]] = tw.reshape {{.*}} -> f32[n, 64]
// CHECK-NEXT:    tw.matmul %[[X]], %{{[0-9]+}} :
// CHECK-NEXT:    tw.matmul %[[X]], %{{[0-9]+}} :
// CHECK-NEXT:    tw.matmul %x,
tw.graph(%x: f32[n, 64]) {
  %codes = tw.weight u8[2, 32, 3] = "QuantizeActivations.mlir" at 0
  %scales = tw.constant f32[2, 1, 3] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
  %0 = tw.map cast %codes : u8[2, 32, 3] -> f32[2, 32, 3]
  %1 = tw.map mul %0, %scales : f32[2, 32, 3], f32[2, 1, 3] -> f32[2, 32, 3]
  %w = tw.reshape %1 : f32[2, 32, 3] -> f32[64, 3]
  %v = tw.slice %w from [0, 1] by [1, 1] : f32[64, 3] -> f32[64, 2]
  %2 = tw.matmul %x, %w {tw.may_quantize} : f32[n, 64], f32[64, 3] -> f32[n, 3]
  %3 = tw.matmul %x, %v {tw.may_quantize} : f32[n, 64], f32[64, 2] -> f32[n, 2]
  %4 = tw.matmul %x, %w : f32[n, 64], f32[64, 3] -> f32[n, 3]
  tw.output ["a", "b", "c"] %2, %3, %4 : f32[n, 3], f32[n, 2], f32[n, 3]
}

// -----

// A weight of floats has no sums of integers to gain.
// CHECK-LABEL: tw.graph(%floats:
// CHECK-NEXT:    tw.weight
// CHECK-NEXT:    tw.matmul %floats, %{{[0-9]+}} :
tw.graph(%floats: f32[n, 64]) {
  %w = tw.weight f32[64, 3] = "QuantizeActivations.mlir" at 0
  %0 = tw.matmul %floats, %w {tw.may_quantize} : f32[n, 64], f32[64, 3] -> f32[n, 3]
  tw.output ["y"] %0 : f32[n, 3]
}
