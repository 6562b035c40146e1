// RUN: tenweld-opt %s --tw-skip-padding | FileCheck %s
// RUN: tenweld check %s

// CHECK-LABEL: tw.graph
tw.graph(%x: f32[1, 8, 64]) {
  %zero = tw.constant f32 = 0.0
  %w = tw.constant f32[3, 64, 4] = 0.5
  // CHECK-COUNT-2: tw.conv {{.*}} f32[1, 2, 64], f32[1, 64, 4] -> f32[1, 2, 4]
  // CHECK-NOT:     f32[1, 20, 64]
  %0 = tw.pad %x with %zero before [0, 6, 0] : f32[1, 8, 64], f32 -> f32[1, 20, 64]
  %1 = tw.conv %0, %w by [1] dilated [6] groups 1 : f32[1, 20, 64], f32[3, 64, 4] -> f32[1, 8, 4]

  // Few of these taps fall into the padding.
  // CHECK: tw.conv {{.*}} dilated [2]
  %2 = tw.pad %x with %zero before [0, 2, 0] : f32[1, 8, 64], f32 -> f32[1, 12, 64]
  %3 = tw.conv %2, %w by [1] dilated [2] groups 1 : f32[1, 12, 64], f32[3, 64, 4] -> f32[1, 8, 4]
  tw.output ["wide", "narrow"] %1, %3 : f32[1, 8, 4], f32[1, 8, 4]
}
