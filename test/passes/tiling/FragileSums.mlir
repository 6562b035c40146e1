// RUN: tenweld-opt %s --tw-tile=arch=x86-64-v3 | FileCheck %s

// Its result is rounded by the launch after it.
// CHECK-LABEL: tw.kernel @before_floor
// CHECK-NEXT:  #tw.product<
tw.kernel @before_floor(%x: f32, %w: f32) -> (%y: f32) over [8, 8, 16, 3, 48] {
  %0 = tw.load %x[160 * d0 + 16 * d1 + 160 * d3 + d4] : f32
  %1 = tw.load %w[d2 + 768 * d3 + 16 * d4] : f32
  %2 = tw.dot %0, %1 over [3, 4] : f32
  tw.store %2, %y[128 * d0 + 16 * d1 + d2] : f32
}

// A further sum comes first.
// CHECK-LABEL: tw.kernel @before_sum
// CHECK-NEXT:  #tw.winograd<
tw.kernel @before_sum(%x: f32, %w: f32) -> (%y: f32) over [8, 8, 16, 3, 48] {
  %0 = tw.load %x[160 * d0 + 16 * d1 + 160 * d3 + d4] : f32
  %1 = tw.load %w[d2 + 768 * d3 + 16 * d4] : f32
  %2 = tw.dot %0, %1 over [3, 4] : f32
  tw.store %2, %y[128 * d0 + 16 * d1 + d2] : f32
}

tw.kernel @floor(%x: f32) -> (%y: f32) over [1024] {
  %0 = tw.load %x[d0] : f32
  %1 = tw.map floor %0 : f32
  tw.store %1, %y[d0] : f32
}

tw.kernel @floor_of_sum(%x: f32) -> (%y: f32) over [64, 16] {
  %0 = tw.load %x[16 * d0 + d1] : f32
  %1 = tw.fold add %0 over [1] : f32
  %2 = tw.map floor %1 : f32
  tw.store %2, %y[d0] : f32
}

tw.graph(%x: f32[10, 10, 16]) {
  // Tiling asks only whether the weights are constant.
  %w = tw.constant f32[2] = [1.0, 2.0]
  %0 = tw.launch @before_floor(%x, %w) : f32[10, 10, 16], f32[2] -> f32[1024]
  %1 = tw.launch @floor(%0) : f32[1024] -> f32[1024]
  %2 = tw.launch @before_sum(%x, %w) : f32[10, 10, 16], f32[2] -> f32[1024]
  %3 = tw.launch @floor_of_sum(%2) : f32[1024] -> f32[64]
  tw.output ["a", "b"] %1, %3 : f32[1024], f32[64]
}
