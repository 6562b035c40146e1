// RUN: tenweld-opt %s --tw-fold-constants --tw-fuse --tw-fuse-gates | FileCheck %s
// RUN: tenweld check %s --size=n=3

// CHECK-LABEL: tw.kernel @gates
// CHECK-COUNT-2: tw.dot
// CHECK-LABEL: tw.loop
// CHECK:         %[[NEXT:.+]] = tw.launch @gates
// CHECK-NEXT:    tw.launch @scatter{{.*}}(%[[NEXT]])
// CHECK-NEXT:    tw.yield
tw.graph(%start: f32[1, 2], %steps: f32[n]) {
  %weights = tw.constant f32[2, 4] = [0.5, -1.0, 0.25, 2.0, 1.0, 0.5, -0.5, 0.25]
  %zeros = tw.constant f32[n, 2] = 0.0
  %0:2 = tw.loop t below n carry(%h = %start: f32[1, 2], %all = %zeros: f32[n, 2])
      read(%w = %weights: f32[2, 4]) {
    %1 = tw.matmul %h, %w : f32[1, 2], f32[2, 4] -> f32[1, 4]
    %2 = tw.slice %1 from [0, 0] by [1, 1] : f32[1, 4] -> f32[1, 2]
    %3 = tw.slice %1 from [0, 2] by [1, 1] : f32[1, 4] -> f32[1, 2]
    %4 = tw.map sigmoid %3 : f32[1, 2]
    %5 = tw.map mul %2, %4 : f32[1, 2]
    %6 = tw.iota t : i64
    %7 = tw.scatter %5 to %all[%6] axes [-1, 1] : f32[1, 2], i64 -> f32[n, 2]
    tw.yield %5, %7 : f32[1, 2], f32[n, 2]
  }
  tw.output ["last", "all"] %0#0, %0#1 : f32[1, 2], f32[n, 2]
}
