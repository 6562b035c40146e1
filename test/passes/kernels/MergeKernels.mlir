// RUN: tenweld-opt %s --tw-merge-kernels | FileCheck %s

// Only @map_7 equals @map. The others differ in a constant, an extent or the schedule.
// CHECK-COUNT-4: tw.kernel
// CHECK-NOT:     tw.kernel
// CHECK:         %0 = tw.launch @map(%x)
// CHECK-NEXT:    %1 = tw.launch @map(%0)
// CHECK-NEXT:    %2 = tw.launch @map_1(%1)
// CHECK-NEXT:    %3 = tw.launch @map_2(%2)
// CHECK-NEXT:    %4 = tw.launch @map_3(%3)
tw.kernel @map(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.constant f32 = 1.0
  tw.store %0, %y[d0] : f32
}
tw.kernel @map_7(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.constant f32 = 1.0
  tw.store %0, %y[d0] : f32
}
tw.kernel @map_8(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.constant f32 = 2.0
  tw.store %0, %y[d0] : f32
}
tw.kernel @map_9(%x: f32) -> (%y: f32) over [n] schedule #tw.loops<lanes = 2, task_size = 10> {
  %0 = tw.constant f32 = 1.0
  tw.store %0, %y[d0] : f32
}
tw.kernel @map_10(%x: f32) -> (%y: f32) over [2 * n] {
  %0 = tw.constant f32 = 1.0
  tw.store %0, %y[d0] : f32
}

tw.graph(%x: f32[n]) {
  %0 = tw.launch @map(%x) : f32[n] -> f32[n]
  %1 = tw.launch @map_7(%0) : f32[n] -> f32[n]
  %2 = tw.launch @map_8(%1) : f32[n] -> f32[n]
  %3 = tw.launch @map_9(%2) : f32[n] -> f32[n]
  %4 = tw.launch @map_10(%3) : f32[n] -> f32[2 * n]
  tw.output ["y"] %4 : f32[2 * n]
}
