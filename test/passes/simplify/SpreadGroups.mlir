// RUN: tenweld-opt %s --tw-spread-groups | FileCheck %s
// RUN: tenweld check %s

tw.graph(%x: f32[1, 9, 64]) {
  // CHECK: tw.window {{.*}} -> f32[1, 1, 7, 4, 16, 3]
  // CHECK: tw.reduce add {{.*}} -> f32[1, 4, 7, 1, 16, 1]
  %w = tw.constant f32[3, 4, 64] = 0.5
  %0 = tw.conv %x, %w by [1] dilated [1] groups 16 : f32[1, 9, 64], f32[3, 4, 64] -> f32[1, 7, 64]

  // These groups fill a vector each.
  // CHECK: tw.conv {{.*}} groups 4
  %v = tw.constant f32[3, 16, 64] = 0.5
  %1 = tw.conv %x, %v by [1] dilated [1] groups 4 : f32[1, 9, 64], f32[3, 16, 64] -> f32[1, 7, 64]
  tw.output ["small", "large"] %0, %1 : f32[1, 7, 64], f32[1, 7, 64]
}
