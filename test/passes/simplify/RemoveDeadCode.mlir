// RUN: tenweld-opt %s --tw-remove-dead-code | FileCheck %s

// CHECK-NOT:  tw.kernel
// CHECK:      tw.graph(%x: f32[n], %unused: f32[m])
// CHECK-NEXT:   tw.guard m le n
// CHECK-NEXT:   %0 = tw.map abs %x
// CHECK-NEXT:   tw.output ["y"] %0
tw.kernel @copy(%in0: f32) -> (%out0: f32) over [n] {
  %0 = tw.load %in0[d0] : f32
  tw.store %0, %out0[d0] : f32
}

tw.graph(%x: f32[n], %unused: f32[m]) {
  tw.guard m le n
  %0 = tw.map exp %x : f32[n]
  %1 = tw.launch @copy(%0) : f32[n] -> f32[n]
  %2 = tw.map abs %x : f32[n]
  tw.output ["y"] %2 : f32[n]
}
