// RUN: tenweld-opt %s --split-input-file --tw-stack-rows | FileCheck %s

// Seven rows of three channels, filled up to 48 bytes.
// CHECK: tw.conv {{.*}} : f16[n, 5, 16, 24], f16[1, 7, 24, 64] -> f16[n, 5, 5, 64]
tw.graph(%x: f16[n, 15, 15, 3], %w: f16[7, 7, 3, 64]) {
  %0 = tw.conv %x, %w by [2, 2] dilated [1, 1] groups 1 : f16[n, 15, 15, 3], f16[7, 7, 3, 64] -> f16[n, 5, 5, 64]
  tw.output ["y"] %0 : f16[n, 5, 5, 64]
}

// -----

// A window of 27 terms is not worth a copy.
// CHECK: tw.conv {{.*}} : f16[n, 15, 15, 3], f16[3, 3, 3, 64]
tw.graph(%x: f16[n, 15, 15, 3], %w: f16[3, 3, 3, 64]) {
  %0 = tw.conv %x, %w by [2, 2] dilated [1, 1] groups 1 : f16[n, 15, 15, 3], f16[3, 3, 3, 64] -> f16[n, 7, 7, 64]
  tw.output ["y"] %0 : f16[n, 7, 7, 64]
}
