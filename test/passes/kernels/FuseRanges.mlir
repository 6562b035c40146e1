// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-fuse-ranges | FileCheck %s

// CHECK:     tw.store %{{.*}}, %out0[d0] range %out1 : f32
// CHECK-NOT: tw.fold
// CHECK:     tw.graph(%found:
tw.graph(%found: f32[n]) {
  %0 = tw.map exp %found : f32[n]
  %1 = tw.reduce max %0 over [0] : f32[n] -> f32[1]
  %2 = tw.reduce min %0 over [0] : f32[n] -> f32[1]
  %3 = tw.map sub %1, %2 : f32[1]
  tw.output ["y", "z"] %0, %3 : f32[n], f32[1]
}

// -----

// No kernel stores an input, and the maximum of a part is not that of the whole.
// CHECK-NOT: range %
// CHECK:     tw.graph(%kept:
tw.graph(%kept: f32[n], %x: f32[4, 4]) {
  %0 = tw.reduce max %kept over [0] : f32[n] -> f32[1]
  %1 = tw.matmul %x, %x : f32[4, 4], f32[4, 4] -> f32[4, 4]
  %2 = tw.slice %1 from [0, 0] by [1, 1] : f32[4, 4] -> f32[2, 4]
  %3 = tw.reduce max %2 over [0, 1] : f32[2, 4] -> f32[1, 1]
  tw.output ["a", "b", "c"] %0, %1, %3 : f32[1], f32[4, 4], f32[1, 1]
}
