// RUN: tenweld-opt %s --split-input-file --tw-integer-products | FileCheck %s

// CHECK-LABEL: tw.graph(%scaled:
// CHECK:      %[[SUMS:.*]] = tw.matmul %scaled, %{{.*}} : u8[m, 2], i8[2, 2] -> i32[m, 2]
// CHECK-NEXT: %[[REAL:.*]] = tw.map cast %[[SUMS]] : i32[m, 2] -> f32[m, 2]
// CHECK-NEXT: %[[SCALED:.*]] = tw.map mul %[[REAL]], %columns
// CHECK-NEXT: tw.map mul %[[SCALED]], %rows
tw.graph(%scaled: u8[m, 2], %rows: f32[m, 1], %columns: f32[2]) {
  %w = tw.constant i8[2, 2] = [1, 2, 3, 4]
  %0 = tw.map cast %scaled : u8[m, 2] -> f32[m, 2]
  %1 = tw.map mul %0, %rows : f32[m, 2], f32[m, 1] -> f32[m, 2]
  %2 = tw.map cast %w : i8[2, 2] -> f32[2, 2]
  %3 = tw.map mul %2, %columns : f32[2, 2], f32[2] -> f32[2, 2]
  %4 = tw.matmul %1, %3 : f32[m, 2], f32[2, 2] -> f32[m, 2]
  tw.output ["y"] %4 : f32[m, 2]
}

// -----

// A scale that varies along the depth cannot leave the sum, and sums of an unknown depth may
// overflow.
// CHECK-LABEL: tw.graph(%kept:
// CHECK-COUNT-2: tw.matmul {{.*}} -> f32[2, 2]
tw.graph(%kept: u8[2, 2], %depths: f32[2], %a: u8[2, k], %b: i8[k, 2]) {
  %w = tw.constant i8[2, 2] = [1, 2, 3, 4]
  %0 = tw.map cast %kept : u8[2, 2] -> f32[2, 2]
  %1 = tw.map mul %0, %depths : f32[2, 2], f32[2] -> f32[2, 2]
  %2 = tw.map cast %w : i8[2, 2] -> f32[2, 2]
  %3 = tw.matmul %1, %2 : f32[2, 2], f32[2, 2] -> f32[2, 2]
  %4 = tw.map cast %a : u8[2, k] -> f32[2, k]
  %5 = tw.map cast %b : i8[k, 2] -> f32[k, 2]
  %6 = tw.matmul %4, %5 : f32[2, k], f32[k, 2] -> f32[2, 2]
  %7 = tw.map div %6, %depths : f32[2, 2], f32[2] -> f32[2, 2]
  %8 = tw.map round %7 : f32[2, 2]
  tw.output ["y", "z"] %3, %8 : f32[2, 2], f32[2, 2]
}
