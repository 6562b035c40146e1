// RUN: tenweld-opt %s --split-input-file --tw-fold-requantization --tw-fold-constants --tw-remove-dead-code | FileCheck %s

// CHECK-LABEL: tw.graph(%folded:
// CHECK-DAG: %[[STEPS:.*]] = tw.constant i32[2] = [4, -6]
// CHECK-DAG: %[[FACTOR:.*]] = tw.constant f32 = 2.5{{0*}}e+00
// CHECK-DAG: tw.map add %{{.*}}, %[[STEPS]]
// CHECK-DAG: %[[SCALED:.*]] = tw.map mul %{{.*}}, %[[FACTOR]]
// CHECK:     tw.map round %[[SCALED]]
tw.graph(%folded: u8[m, 4], %w: i8[4, 2]) {
  %scale = tw.constant f32 = 0.75
  %bias = tw.constant f32[2] = [3.0, -4.5]
  %next = tw.constant f32 = 0.3
  %0 = tw.matmul %folded, %w : u8[m, 4], i8[4, 2] -> i32[m, 2]
  %1 = tw.map cast %0 : i32[m, 2] -> f32[m, 2]
  %2 = tw.map mul %1, %scale : f32[m, 2], f32 -> f32[m, 2]
  %3 = tw.map add %2, %bias : f32[m, 2], f32[2] -> f32[m, 2]
  %4 = tw.map div %3, %next : f32[m, 2], f32 -> f32[m, 2]
  %5 = tw.map round %4 : f32[m, 2]
  %6 = tw.map cast %5 : f32[m, 2] -> u8[m, 2]
  tw.output ["y"] %6 : u8[m, 2]
}

// -----

// A bias between two steps stays a float, and floats that are no scaled integers are divided.
// CHECK-LABEL: tw.graph(%kept:
// CHECK: tw.map add {{.*}} -> f32[m, 2]
// CHECK: tw.map div %real
tw.graph(%kept: u8[m, 4], %w: i8[4, 2], %real: f32[m]) {
  %scale = tw.constant f32 = 0.75
  %bias = tw.constant f32[2] = [3.0, 1.0]
  %0 = tw.matmul %kept, %w : u8[m, 4], i8[4, 2] -> i32[m, 2]
  %1 = tw.map cast %0 : i32[m, 2] -> f32[m, 2]
  %2 = tw.map mul %1, %scale : f32[m, 2], f32 -> f32[m, 2]
  %3 = tw.map add %2, %bias : f32[m, 2], f32[2] -> f32[m, 2]
  %next = tw.constant f32 = 0.3
  %4 = tw.map div %real, %next : f32[m], f32 -> f32[m]
  %5 = tw.map round %4 : f32[m]
  %6 = tw.map cast %5 : f32[m] -> u8[m]
  tw.output ["y", "z"] %3, %6 : f32[m, 2], u8[m]
}
