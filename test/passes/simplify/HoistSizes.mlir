// RUN: tenweld-opt %s --split-input-file --tw-hoist-sizes | FileCheck %s

// CHECK:      tw.map add
// CHECK-NEXT: tw.read "m"
// CHECK-NEXT: tw.map exp
tw.graph(%x: f32[n], %k: i64[1]) {
  %0 = tw.map exp %x : f32[n]
  %1 = tw.map add %k, %k : i64[1]
  tw.read "m" = %1[0] : i64[1]
  %2 = tw.iota d0 : i64[m]
  tw.output ["y", "z"] %0, %2 : f32[n], i64[m]
}

// -----

// A size that takes real work to find stays where it is.
// CHECK:      tw.map exp
// CHECK-NEXT: tw.reduce
// CHECK-NEXT: tw.read "m"
tw.graph(%x: f32[n], %k: i64[n]) {
  %0 = tw.map exp %x : f32[n]
  %1 = tw.reduce add %k over [0] : i64[n] -> i64[1]
  tw.read "m" = %1[0] : i64[1]
  %2 = tw.iota d0 : i64[m]
  tw.output ["y", "z"] %0, %2 : f32[n], i64[m]
}
