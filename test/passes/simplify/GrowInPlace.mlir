// RUN: tenweld-opt %s --split-input-file --tw-grow-in-place | FileCheck %s

// CHECK:      %[[LONGER:.*]] = tw.extend %{{.*}} : f32[m, 3] -> f32[m + 2, 3]
// CHECK-NEXT: %[[ROWS:.*]] = tw.iota m : i64[1, 1]
// CHECK-NEXT: tw.scatter %{{.*}} to %[[LONGER]][%[[ROWS]]] axes [-1, 1] along 0
tw.graph(%x: f32[2, 3]) {
  %0 = tw.iterate ["m"] from [2] while max(9 - m, 0) carry(%a = %x: f32[2, 3])
      read(%b = %x: f32[2, 3]) -> f32[m, 3] {
    %1 = tw.concat %a, %b along 0 : f32[m, 3], f32[2, 3] -> f32[m + 2, 3]
    tw.yield %1 with [m + 2] : f32[m + 2, 3]
  }
  tw.output ["y"] %0 : f32[m, 3]
}

// -----

// A step that reads the earlier rows keeps them.
// CHECK-NOT: tw.extend
// CHECK:     tw.concat
tw.graph(%x: f32[2, 3]) {
  %0 = tw.iterate ["m"] from [2] while max(9 - m, 0) carry(%a = %x: f32[2, 3]) -> f32[m, 3] {
    %1 = tw.map neg %a : f32[m, 3]
    %2 = tw.concat %a, %1 along 0 : f32[m, 3], f32[m, 3] -> f32[2 * m, 3]
    tw.yield %2 with [2 * m] : f32[2 * m, 3]
  }
  tw.output ["y"] %0 : f32[m, 3]
}
