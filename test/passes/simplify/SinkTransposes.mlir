// RUN: tenweld-opt %s --split-input-file --tw-sink-transposes --tw-fold-views --tw-remove-dead-code | FileCheck %s

// Between two convolutions no transpose of an activation is left.
// CHECK-LABEL: tw.graph(%between:
// CHECK:      %[[CONV:.*]] = tw.conv %between
// CHECK:      %[[BIAS:.*]] = tw.transpose %{{.*}} [0, 2, 1] : f32[1, 4, 1] -> f32[1, 1, 4]
// CHECK-NEXT: %[[SUM:.*]] = tw.map add %[[CONV]], %[[BIAS]]
// CHECK-NEXT: %[[PAD:.*]] = tw.pad %[[SUM]] with %zero before [0, 1, 0]
// CHECK-NEXT: %[[WINDOWS:.*]] = tw.window %[[PAD]] along [1] by [2] dilated [1] : f32[n, 9, 4] -> f32[n, 4, 4, 3]
// CHECK-NEXT: tw.reduce max %[[WINDOWS]] over [3]
// CHECK-NEXT: tw.reshape
// CHECK-NEXT: tw.concat %{{.*}} along 2
// CHECK-NEXT: tw.slice %{{.*}} from [0, 0, 2]
// CHECK-NEXT: tw.conv
tw.graph(%between: f32[n, 10, 4], %w: f32[3, 4, 4], %bias: f32[4, 1], %zero: f32) {
  %0 = tw.conv %between, %w by [1] dilated [1] groups 1 : f32[n, 10, 4], f32[3, 4, 4] -> f32[n, 8, 4]
  %1 = tw.transpose %0 [0, 2, 1] : f32[n, 8, 4] -> f32[n, 4, 8]
  %2 = tw.map add %1, %bias : f32[n, 4, 8], f32[4, 1] -> f32[n, 4, 8]
  %3 = tw.pad %2 with %zero before [0, 0, 1] : f32[n, 4, 8], f32 -> f32[n, 4, 9]
  %4 = tw.window %3 along [2] by [2] dilated [1] : f32[n, 4, 9] -> f32[n, 4, 4, 3]
  %5 = tw.reduce max %4 over [3] : f32[n, 4, 4, 3] -> f32[n, 4, 4, 1]
  %6 = tw.reshape %5 : f32[n, 4, 4, 1] -> f32[n, 4, 4]
  %7 = tw.concat %6, %6 along 1 : f32[n, 4, 4], f32[n, 4, 4] -> f32[n, 8, 4]
  %8 = tw.slice %7 from [0, 2, 0] by [1, 1, 1] : f32[n, 8, 4] -> f32[n, 4, 4]
  %9 = tw.transpose %8 [0, 2, 1] : f32[n, 4, 4] -> f32[n, 4, 4]
  %10 = tw.conv %9, %w by [1] dilated [1] groups 1 : f32[n, 4, 4], f32[3, 4, 4] -> f32[n, 2, 4]
  tw.output ["y"] %10 : f32[n, 2, 4]
}

// -----

// A transpose that no convolution made stays, and so does one that a larger operand outweighs.
// CHECK-LABEL: tw.graph(%plain:
// CHECK-NEXT: tw.transpose %plain
// CHECK-NEXT: tw.map exp
// CHECK-NEXT: tw.conv
// CHECK-NEXT: tw.transpose
// CHECK-NEXT: tw.map mul
tw.graph(%plain: f32[n, 3, 4], %w: f32[3, 4, 4]) {
  %0 = tw.transpose %plain [0, 2, 1] : f32[n, 3, 4] -> f32[n, 4, 3]
  %1 = tw.map exp %0 : f32[n, 4, 3]
  %2 = tw.conv %plain, %w by [1] dilated [1] groups 1 : f32[n, 3, 4], f32[3, 4, 4] -> f32[n, 1, 4]
  %3 = tw.transpose %2 [0, 2, 1] : f32[n, 1, 4] -> f32[n, 4, 1]
  %4 = tw.map mul %1, %3 : f32[n, 4, 3], f32[n, 4, 1] -> f32[n, 4, 3]
  tw.output ["y"] %4 : f32[n, 4, 3]
}
