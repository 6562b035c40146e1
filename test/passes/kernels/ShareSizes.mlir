// RUN: tenweld-opt %s --tw-merge-kernels | FileCheck %s

// The first two kernels differ only in the name of a size from data. An input's size stays.
// CHECK:     tw.kernel @first{{.*}} over [p0]
// CHECK-NOT: tw.kernel @second
// CHECK:     tw.kernel @third{{.*}} over [n]
// CHECK:     tw.launch @first{{.*}} with ["p0"] = [a]
// CHECK:     tw.launch @first{{.*}} with ["p0"] = [b]
// CHECK:     tw.launch @third
// CHECK-NOT: with
tw.kernel @first(%x: f32) -> (%y: f32) over [a] {
  %0 = tw.load %x[0] : f32
  tw.store %0, %y[d0] : f32
}
tw.kernel @second(%x: f32) -> (%y: f32) over [b] {
  %0 = tw.load %x[0] : f32
  tw.store %0, %y[d0] : f32
}
tw.kernel @third(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.load %x[0] : f32
  tw.store %0, %y[d0] : f32
}
tw.graph(%x: f32[1], %k: i64[2], %size: bool[n]) {
  tw.read "a" = %k[0] : i64[2]
  tw.read "b" = %k[1] : i64[2]
  %0 = tw.launch @first(%x) : f32[1] -> f32[a]
  %1 = tw.launch @second(%x) : f32[1] -> f32[b]
  %2 = tw.launch @third(%x) : f32[1] -> f32[n]
  tw.output ["u", "v", "w"] %0, %1, %2 : f32[a], f32[b], f32[n]
}
