// RUN: tenweld-opt %s --tw-fuse --tw-merge-kernels | FileCheck %s

// The scale that differs becomes an input, and the one that does not stays in the kernel.
// CHECK:     tw.kernel @map(%in0: i32, %in1: f32)
// CHECK-DAG: tw.load %in1[0] : f32
// CHECK-DAG: tw.constant f32 = 7.0
// CHECK-NOT: tw.kernel
// CHECK:     %[[FIRST:.*]] = tw.constant f32[1] = 3.0
// CHECK:     tw.launch @map(%a, %[[FIRST]])
// CHECK:     %[[SECOND:.*]] = tw.constant f32[1] = 5.0
// CHECK:     tw.launch @map(%b, %[[SECOND]])
tw.graph(%a: i32[n], %b: i32[n]) {
  %first = tw.constant f32 = 3.0
  %second = tw.constant f32 = 5.0
  %shared = tw.constant f32 = 7.0
  %0 = tw.map cast %a : i32[n] -> f32[n]
  %1 = tw.map mul %0, %first : f32[n], f32 -> f32[n]
  %2 = tw.map div %1, %shared : f32[n], f32 -> f32[n]
  %3 = tw.map cast %b : i32[n] -> f32[n]
  %4 = tw.map mul %3, %second : f32[n], f32 -> f32[n]
  %5 = tw.map div %4, %shared : f32[n], f32 -> f32[n]
  tw.output ["y", "z"] %2, %5 : f32[n], f32[n]
}
