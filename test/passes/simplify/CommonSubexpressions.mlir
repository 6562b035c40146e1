// RUN: tenweld-opt %s --cse | FileCheck %s

// Ops are the same only if their attributes and types are too. Guards are never dropped.
// CHECK:      tw.guard n le 4
// CHECK-NEXT: %0 = tw.map exp %x
// CHECK-NEXT: %1 = tw.map add %0, %0
// CHECK-NEXT: %2 = tw.map sub %0, %0
// CHECK-NEXT: %3 = tw.iota d0 : i64[n]
// CHECK-NEXT: %4 = tw.iota d0 : i64[2 * n]
// CHECK-NEXT: tw.output ["a", "b", "c", "d", "e"] %1, %2, %3, %4, %4
tw.graph(%x: f32[n]) {
  tw.guard n le 4
  %0 = tw.map exp %x : f32[n]
  %1 = tw.map exp %x : f32[n]
  %2 = tw.map add %0, %1 : f32[n]
  %3 = tw.map sub %0, %1 : f32[n]
  %4 = tw.iota d0 : i64[n]
  %5 = tw.iota d0 : i64[n + n]
  %6 = tw.iota d0 : i64[n * 2]
  tw.output ["a", "b", "c", "d", "e"] %2, %3, %4, %5, %6 : f32[n], f32[n], i64[n], i64[2 * n], i64[2 * n]
}
