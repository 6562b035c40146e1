// RUN: tenweld-opt %s --tw-plan-memory | FileCheck %s

tw.kernel @f(%a: f32, %b: f32) -> (%y: f32) over [] {
  %0 = tw.constant f32 = 1.0
  tw.store %0, %y[0] : f32
}

// CHECK: tw.graph(%x: f32[n], %z: f32[m]) arena [4 * n, 8 * n, 4 * n, 4 * m]
tw.graph(%x: f32[n], %z: f32[m]) {
  // CHECK-NEXT: slots [0]
  %0 = tw.launch @f(%x, %x) : f32[n], f32[n] -> f32[n]
  // A result never takes the slot of the launch's own input.
  // CHECK-NEXT: slots [1]
  %1 = tw.launch @f(%0, %0) : f32[n], f32[n] -> f32[n]
  // Nor that of a value that is still needed, even through a reshape.
  // CHECK-NEXT: tw.reshape
  // CHECK-NEXT: slots [2]
  %view = tw.reshape %0 : f32[n] -> f32[n, 1]
  %2 = tw.launch @f(%1, %1) : f32[n], f32[n] -> f32[n]
  // A free slot grows to fit.
  // CHECK-NEXT: slots [1]
  %3 = tw.launch @f(%2, %view) : f32[n], f32[n, 1] -> f32[2 * n]
  // Sizes that cannot be compared do not share.
  // CHECK-NEXT: slots [3]
  %4 = tw.launch @f(%3, %z) : f32[2 * n], f32[m] -> f32[m]
  // An output is written to the caller's buffer.
  // CHECK-NEXT: slots [-1]
  %5 = tw.launch @f(%4, %4) : f32[m], f32[m] -> f32[m]
  %6 = tw.reshape %5 : f32[m] -> f32[1, m]
  tw.output ["y"] %6 : f32[1, m]
}
