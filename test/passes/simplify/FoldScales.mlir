// RUN: tenweld-opt %s --split-input-file --tw-fold-scales --tw-fold-constants --tw-remove-dead-code | FileCheck %s

// CHECK-LABEL: tw.graph(%folded:
// CHECK-DAG: %[[WEIGHTS:.*]] = tw.constant f32[1, 1, 2] = [3.0{{.*}}, 8.0{{.*}}]
// CHECK-DAG: %[[BIAS:.*]] = tw.constant f32[1, 1, 2] = [1.5{{0*}}e+01, 2.4{{0*}}e+01]
// CHECK-DAG: %[[CONV:.*]] = tw.conv %folded, %[[WEIGHTS]]
// CHECK:      %[[SUM:.*]] = tw.map add %[[CONV]], %[[BIAS]]
// CHECK-NEXT: tw.output ["y"] %[[SUM]]
tw.graph(%folded: f32[n, 8, 1]) {
  %w = tw.constant f32[1, 1, 2] = [1.0, 2.0]
  %scale = tw.constant f32[2] = [3.0, 4.0]
  %bias = tw.constant f32[2] = [5.0, 6.0]
  %0 = tw.conv %folded, %w by [1] dilated [1] groups 1 : f32[n, 8, 1], f32[1, 1, 2] -> f32[n, 8, 2]
  %1 = tw.map add %0, %bias : f32[n, 8, 2], f32[2] -> f32[n, 8, 2]
  %2 = tw.map mul %scale, %1 : f32[2], f32[n, 8, 2] -> f32[n, 8, 2]
  tw.output ["y"] %2 : f32[n, 8, 2]
}

// -----

// It leaves a factor that is infinite, one for each position, and a result with another user.
// CHECK-LABEL: tw.graph(%kept:
// CHECK-COUNT-3: tw.map mul %{{.*}} -> f32[n, 2, 2]
tw.graph(%kept: f32[n, 2, 1]) {
  %w = tw.constant f32[1, 1, 2] = [1.0, 2.0]
  %infinite = tw.constant f32[2] = [3.0, 0x7F800000]
  %positions = tw.constant f32[2, 1] = [3.0, 4.0]
  %scale = tw.constant f32[2] = [3.0, 4.0]
  %0 = tw.conv %kept, %w by [1] dilated [1] groups 1 : f32[n, 2, 1], f32[1, 1, 2] -> f32[n, 2, 2]
  %1 = tw.map mul %0, %infinite : f32[n, 2, 2], f32[2] -> f32[n, 2, 2]
  %2 = tw.conv %kept, %w by [1] dilated [1] groups 1 : f32[n, 2, 1], f32[1, 1, 2] -> f32[n, 2, 2]
  %3 = tw.map mul %2, %positions : f32[n, 2, 2], f32[2, 1] -> f32[n, 2, 2]
  %4 = tw.conv %kept, %w by [1] dilated [1] groups 1 : f32[n, 2, 1], f32[1, 1, 2] -> f32[n, 2, 2]
  %5 = tw.map mul %4, %scale : f32[n, 2, 2], f32[2] -> f32[n, 2, 2]
  tw.output ["a", "b", "c", "d"] %1, %3, %4, %5 : f32[n, 2, 2], f32[n, 2, 2], f32[n, 2, 2], f32[n, 2, 2]
}
