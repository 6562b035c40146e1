// RUN: tenweld-opt %s --split-input-file --tw-keep-bytes | FileCheck %s

// CHECK-LABEL: tw.graph(%pooled:
// CHECK-NEXT: %[[WINDOWS:.*]] = tw.window %pooled {{.*}} -> u8[3, 2]
// CHECK-NEXT: %[[LARGEST:.*]] = tw.reduce max %[[WINDOWS]]
// CHECK-NEXT: tw.output ["y"] %[[LARGEST]]
tw.graph(%pooled: u8[6]) {
  %scale = tw.constant f32 = 0.1
  %0 = tw.map cast %pooled : u8[6] -> f32[6]
  %1 = tw.map mul %0, %scale : f32[6], f32 -> f32[6]
  %2 = tw.window %1 along [0] by [2] dilated [1] : f32[6] -> f32[3, 2]
  %3 = tw.reduce max %2 over [1] : f32[3, 2] -> f32[3, 1]
  %4 = tw.map div %3, %scale : f32[3, 1], f32 -> f32[3, 1]
  %5 = tw.map round %4 : f32[3, 1]
  %6 = tw.map cast %5 : f32[3, 1] -> u8[3, 1]
  tw.output ["y"] %6 : u8[3, 1]
}

// -----

// A negative scale would turn a maximum into a minimum, and plain floats may hold a NaN.
// CHECK-LABEL: tw.graph(%kept:
// CHECK-COUNT-2: tw.reduce max {{.*}} -> f32[1]
tw.graph(%kept: u8[6], %real: f32[6]) {
  %negative = tw.constant f32 = -0.1
  %0 = tw.map cast %kept : u8[6] -> f32[6]
  %1 = tw.map mul %0, %negative : f32[6], f32 -> f32[6]
  %2 = tw.reduce max %1 over [0] : f32[6] -> f32[1]
  %3 = tw.map div %2, %negative : f32[1], f32 -> f32[1]
  %4 = tw.map round %3 : f32[1]
  %5 = tw.map cast %4 : f32[1] -> u8[1]
  %positive = tw.constant f32 = 0.1
  %6 = tw.reduce max %real over [0] : f32[6] -> f32[1]
  %7 = tw.map div %6, %positive : f32[1], f32 -> f32[1]
  %8 = tw.map round %7 : f32[1]
  %9 = tw.map cast %8 : f32[1] -> u8[1]
  tw.output ["y", "z"] %5, %9 : u8[1], u8[1]
}

// -----

// CHECK-LABEL: tw.graph(%signed:
// CHECK: %[[TWIN:.*]] = tw.map cast {{.*}} : i8[4, 4] -> u8[4, 4]
// CHECK: tw.map cast %[[TWIN]] : u8[4, 4] -> i32[4, 4]
tw.graph(%signed: f32[4, 4], %w: i32[4, 4]) {
  %0 = tw.map round %signed : f32[4, 4]
  %1 = tw.map cast %0 : f32[4, 4] -> i8[4, 4]
  %2 = tw.map cast %1 : i8[4, 4] -> i32[4, 4]
  %3 = tw.matmul %2, %w : i32[4, 4], i32[4, 4] -> i32[4, 4]
  tw.output ["y"] %3 : i32[4, 4]
}
