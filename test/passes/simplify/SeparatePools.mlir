// RUN: tenweld-opt %s --tw-separate-pools | FileCheck %s
// RUN: tenweld check %s

tw.graph(%x: f32[32, 32]) {
  // CHECK: tw.window {{.*}} along [0] {{.*}} -> f32[20, 32, 13]
  // CHECK: tw.window {{.*}} along [1] {{.*}} -> f32[20, 20, 13]
  %0 = tw.window %x along [0, 1] by [1, 1] dilated [1, 1] : f32[32, 32] -> f32[20, 20, 13, 13]
  %1 = tw.reduce max %0 over [2, 3] : f32[20, 20, 13, 13] -> f32[20, 20, 1, 1]

  // These windows do not overlap, so nothing is reduced twice.
  // CHECK: tw.window {{.*}} along [0, 1]
  %2 = tw.window %x along [0, 1] by [16, 16] dilated [1, 1] : f32[32, 32] -> f32[2, 2, 16, 16]
  %3 = tw.reduce max %2 over [2, 3] : f32[2, 2, 16, 16] -> f32[2, 2, 1, 1]
  tw.output ["near", "far"] %1, %3 : f32[20, 20, 1, 1], f32[2, 2, 1, 1]
}
