// RUN: tenweld-opt %s --split-input-file --tw-refine-means | FileCheck %s
// RUN: tenweld-opt %s --split-input-file --tw-refine-means --tw-refine-means | FileCheck %s
// RUN: tenweld-opt %s --split-input-file --tw-simplify --tw-fuse | FileCheck %s --check-prefix=FUSED

// The squares are those of the first differences, so they share a sweep with the correction.
// CHECK-LABEL: tw.graph(%norm
// CHECK:         %[[ROUGH:.+]] = tw.map div
// CHECK-NEXT:    %[[D:.+]] = tw.map sub %norm, %[[ROUGH]]
// CHECK-NEXT:    tw.reduce add %[[D]] over [1]
// CHECK:         %[[MEAN:.+]] = tw.map add %[[ROUGH]]
// CHECK:         %[[SQUARES:.+]] = tw.map mul %[[D]], %[[D]]
// CHECK-NEXT:    tw.reduce add %[[SQUARES]] over [1]
// CHECK-NOT:     tw.reduce
// CHECK:         tw.map sub %norm, %[[MEAN]]
// CHECK-NOT:     tw.reduce
// CHECK:         tw.output
// FUSED-LABEL: tw.graph(%norm
// FUSED-NEXT:    tw.launch
// FUSED-NEXT:    tw.output
tw.graph(%norm: f32[n, 7]) {
  %count = tw.constant f32 = 7.0
  %0 = tw.reduce add %norm over [1] : f32[n, 7] -> f32[n, 1]
  %1 = tw.map div %0, %count : f32[n, 1], f32 -> f32[n, 1]
  %2 = tw.map sub %norm, %1 : f32[n, 7], f32[n, 1] -> f32[n, 7]
  %3 = tw.map mul %2, %2 : f32[n, 7]
  %4 = tw.reduce add %3 over [1] : f32[n, 7] -> f32[n, 1]
  %5 = tw.map div %2, %4 : f32[n, 7], f32[n, 1] -> f32[n, 7]
  tw.output ["y"] %5 : f32[n, 7]
}

// -----

// Left alone: a sum over another number, and a mean that only scales its elements.
// CHECK-LABEL: tw.graph(%kept
// CHECK-COUNT-1: tw.reduce
// CHECK-NOT:     tw.reduce
tw.graph(%kept: f32[7, 7]) {
  %count = tw.constant f32 = 7.0
  %six = tw.constant f32 = 6.0
  %0 = tw.reduce add %kept over [1] : f32[7, 7] -> f32[7, 1]
  %1 = tw.map div %0, %six : f32[7, 1], f32 -> f32[7, 1]
  %2 = tw.map sub %kept, %1 : f32[7, 7], f32[7, 1] -> f32[7, 7]
  %3 = tw.map div %0, %count : f32[7, 1], f32 -> f32[7, 1]
  %4 = tw.map add %3, %six : f32[7, 1], f32 -> f32[7, 1]
  %5 = tw.map div %kept, %4 : f32[7, 7], f32[7, 1] -> f32[7, 7]
  tw.output ["a", "b"] %2, %5 : f32[7, 7], f32[7, 7]
}
