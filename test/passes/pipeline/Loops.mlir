// A loop through the passes. Its text reads back, and means the same for any number of steps.
// RUN: tenweld-opt %s --mlir-print-op-generic | tenweld-opt --tw-simplify --tw-fuse --tw-tile --tw-plan-memory -o %t.mlir
// RUN: tenweld-opt %t.mlir | FileCheck %s
// RUN: tenweld check %s --size=n=5 --size=m=5
// RUN: tenweld check %t.mlir --size=n=4 --size=m=9
// RUN: tenweld check %t.mlir --size=n=0 --size=m=0
// RUN: not tenweld check %s --size=n=6 --size=m=5 2>&1 | FileCheck %s --check-prefix=SHORT
// RUN: tenweld bench %s --size=n=50 --size=m=50 | FileCheck %s --check-prefix=PROFILE

// SHORT: {{needs .+ <= m|reads position 5}}
// PROFILE: product 1 {{[0-9.]+ [mu]?s}}

// The loop sees its constant, and so can pack it.
// CHECK:      tw.kernel @product
// CHECK-NEXT:   prepacked = true

// The state has two slots. The stack is the caller's buffer all along.
// CHECK:      tw.graph({{.+}}) arena [20, 20
// CHECK:        tw.launch @copy{{.*}}(%start) slots [0]
// CHECK:        tw.loop t below n carry(%[[STATE:.+]] = %{{.+}}: f32[1, 5], %[[STACK:.+]] = %{{.+}}: f32[n, 5]) read(
// CHECK:          %[[NEXT:.+]] = tw.launch @product({{.*}}%[[STATE]], {{.+}} slots [1]
// CHECK:          %[[MORE:.+]] = tw.launch @scatter({{.+}} slots [-1] {{.+}} into %[[STACK]]
// CHECK-NEXT:     tw.yield %[[NEXT]], %[[MORE]]
tw.graph(%start: f32[1, 5], %x: f32[m, 5], %steps: f32[n]) {
  %weights = tw.constant f32[5, 5] = [
      -1.0, 0.75, 0.25, -0.25, -0.75, 1.0, 0.5, 0.0, -0.5, -1.0, 0.75, 0.25, -0.25,
      -0.75, 1.0, 0.5, 0.0, -0.5, -1.0, 0.75, 0.25, -0.25, -0.75, 1.0, 0.5]
  %zeros = tw.constant f32[n, 5] = 0.0
  %0:2 = tw.loop t below n carry(%h = %start: f32[1, 5], %all = %zeros: f32[n, 5])
      read(%rows = %x: f32[m, 5], %w = %weights: f32[5, 5]) {
    %1 = tw.slice %rows from [t, 0] by [1, 1] : f32[m, 5] -> f32[1, 5]
    %2 = tw.matmul %h, %w : f32[1, 5], f32[5, 5] -> f32[1, 5]
    %3 = tw.map add %1, %2 : f32[1, 5]
    %4 = tw.map tanh %3 : f32[1, 5]
    %5 = tw.iota t : i64
    %6 = tw.scatter %4 to %all[%5] axes [-1, 1] : f32[1, 5], i64 -> f32[n, 5]
    tw.yield %4, %6 : f32[1, 5], f32[n, 5]
  }
  tw.output ["last", "all"] %0#0, %0#1 : f32[1, 5], f32[n, 5]
}
