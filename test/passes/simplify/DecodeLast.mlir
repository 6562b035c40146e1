// RUN: tenweld-opt %s --split-input-file --tw-decode-last | FileCheck %s

// CHECK-LABEL: tw.graph(%ids:
// CHECK:     %[[BYTES:.*]] = tw.gather {{.*}} -> u8[n, 2]
// CHECK:     tw.unpack %[[BYTES]] bits 4 : u8[n, 2] -> u8[n, 4]
// CHECK:     tw.gather {{.*}} -> f32[n, 1]
// CHECK-NOT: tw.gather
tw.graph(%ids: i64[n, 1]) {
  %bytes = tw.constant u8[6] = [1, 2, 3, 4, 5, 6]
  %scales = tw.constant f32[3, 1] = [1.0, 2.0, 3.0]
  %0 = tw.unpack %bytes bits 4 : u8[6] -> u8[3, 4]
  %1 = tw.map cast %0 : u8[3, 4] -> f32[3, 4]
  %2 = tw.map mul %1, %scales : f32[3, 4], f32[3, 1] -> f32[3, 4]
  %3 = tw.gather %2[%ids] axes [-1, 1] : f32[3, 4], i64[n, 1] -> f32[n, 4]
  tw.output ["y"] %3 : f32[n, 4]
}

// -----

// CHECK-LABEL: tw.graph(%image:
// CHECK: %[[TAPS:.*]] = tw.transpose {{.*}} -> i8[2, 1, 2]
// CHECK: tw.map cast %[[TAPS]]
tw.graph(%image: f32[1, 8, 1]) {
  %w = tw.constant i8[2, 1, 2] = [1, 2, 3, 4]
  %0 = tw.map cast %w : i8[2, 1, 2] -> f32[2, 1, 2]
  %1 = tw.transpose %0 [2, 1, 0] : f32[2, 1, 2] -> f32[2, 1, 2]
  %2 = tw.conv %image, %1 by [1] dilated [1] groups 1 : f32[1, 8, 1], f32[2, 1, 2] -> f32[1, 7, 2]
  tw.output ["y"] %2 : f32[1, 7, 2]
}

// -----

// A table that is no constant stays as it is.
// CHECK-LABEL: tw.graph(%table:
// CHECK: tw.gather {{.*}} -> f32[n, 2]
tw.graph(%table: i8[3, 2], %ids: i64[n, 1]) {
  %0 = tw.map cast %table : i8[3, 2] -> f32[3, 2]
  %1 = tw.gather %0[%ids] axes [-1, 1] : f32[3, 2], i64[n, 1] -> f32[n, 2]
  tw.output ["y"] %1 : f32[n, 2]
}
