// RUN: tenweld-opt %s --tw-fuse --tw-tile --tw-group-kernels | FileCheck %s

tw.graph(%x: f32[1, 64, 4096], %few: f32[1, 64, 64]) {
  // CHECK:      tw.launch {{.*}}(%x) {tw.prologue}
  // CHECK-NEXT: tw.launch @window
  // CHECK-NOT:  tw.prologue
  %0 = tw.map exp %x : f32[1, 64, 4096]
  %1 = tw.window %0 along [1] by [2] dilated [1] : f32[1, 64, 4096] -> f32[1, 32, 4096, 2]
  %2 = tw.reduce max %1 over [3] : f32[1, 32, 4096, 2] -> f32[1, 32, 4096, 1]

  // These rows stay in the cache anyway.
  %3 = tw.map exp %few : f32[1, 64, 64]
  %4 = tw.window %3 along [1] by [2] dilated [1] : f32[1, 64, 64] -> f32[1, 32, 64, 2]
  %5 = tw.reduce max %4 over [3] : f32[1, 32, 64, 2] -> f32[1, 32, 64, 1]
  tw.output ["y", "z"] %2, %5 : f32[1, 32, 4096, 1], f32[1, 32, 64, 1]
}
