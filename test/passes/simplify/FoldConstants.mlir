// RUN: tenweld-opt %s --split-input-file --tw-fold-constants --tw-remove-dead-code | FileCheck %s

// CHECK-LABEL: tw.graph(%chain
// CHECK-NEXT:    %0 = tw.constant i32[2] = [-9, -4]
// CHECK-NEXT:    tw.map add %chain, %0
tw.graph(%chain: i32[2]) {
  %0 = tw.constant i32[2] = [2, -3]
  %1 = tw.map mul %0, %0 : i32[2]
  %2 = tw.slice %1 from [1] by [-1] : i32[2] -> i32[2]
  %3 = tw.map neg %2 : i32[2]
  %4 = tw.map add %chain, %3 : i32[2]
  tw.output ["y"] %4 : i32[2]
}

// -----

// One value fills any shape, a symbolic one too.
// CHECK-LABEL: tw.graph(%splat
// CHECK-NEXT:    tw.constant f32[n, 4] = 3.0
// CHECK-NEXT:    tw.output
tw.graph(%splat: f32[n]) {
  %0 = tw.constant f32 = 9.0
  %1 = tw.broadcast %0 : f32 -> f32[n, 4]
  %2 = tw.map sqrt %1 : f32[n, 4]
  tw.output ["y"] %2 : f32[n, 4]
}

// -----

// CHECK-LABEL: tw.graph(%empty
// CHECK-NEXT:    tw.constant f32[n, 3] = 0.0
// CHECK-NEXT:    tw.constant f32[n, 1] = 0xFF800000
// CHECK-NEXT:    tw.output
tw.graph(%empty: f32[n, 0], %w: f32[0, 3]) {
  %0 = tw.matmul %empty, %w : f32[n, 0], f32[0, 3] -> f32[n, 3]
  %1 = tw.reduce max %empty over [1] : f32[n, 0] -> f32[n, 1]
  tw.output ["a", "b"] %0, %1 : f32[n, 3], f32[n, 1]
}

// -----

// Left alone: what would grow, what depends on a dimension, and what must fail at run time.
// CHECK-LABEL: tw.graph(%kept
// CHECK:         tw.broadcast
// CHECK:         tw.iota n + d0
// CHECK:         tw.map div
tw.graph(%kept: f32[n]) {
  %0 = tw.constant i64[2] = [1, 0]
  %1 = tw.broadcast %0 : i64[2] -> i64[100000, 2]
  %2 = tw.iota n + d0 : i64[2]
  %3 = tw.map div %0, %0 : i64[2]
  tw.output ["a", "b", "c"] %1, %2, %3 : i64[100000, 2], i64[2], i64[2]
}

// -----

// A view of a weight is free, so it is not worth a copy. Any file will do for the weight's bytes.
// CHECK-LABEL: tw.graph(%viewed
// CHECK-NEXT:    tw.weight u8[40, 40] = "{{.*}}FoldConstants.mlir" at 0
// CHECK-NEXT:    tw.transpose
tw.graph(%viewed: f32) {
  %0 = tw.weight u8[40, 40] = "FoldConstants.mlir" at 0
  %1 = tw.transpose %0 [1, 0] : u8[40, 40] -> u8[40, 40]
  tw.output ["y"] %1 : u8[40, 40]
}

// -----

// Positions stay a formula, but what else is made of them is computed.
// CHECK-LABEL: tw.graph(%positions
// CHECK-NEXT:    tw.iota d0 : i64[100]
// CHECK-NEXT:    tw.constant i64 = 7
// CHECK-NEXT:    tw.map sub
// CHECK-NEXT:    tw.reshape
// CHECK-NEXT:    tw.constant i64[1] = 4250
// CHECK-NEXT:    tw.output
tw.graph(%positions: f32) {
  %0 = tw.iota d0 : i64[100]
  %1 = tw.constant i64 = 7
  %2 = tw.map sub %0, %1 : i64[100], i64 -> i64[100]
  %3 = tw.reshape %2 : i64[100] -> i64[100, 1]
  %4 = tw.reduce add %2 over [0] : i64[100] -> i64[1]
  tw.output ["a", "b"] %3, %4 : i64[100, 1], i64[1]
}
