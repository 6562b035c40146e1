// RUN: tenweld-opt %s --split-input-file --tw-simplify-arithmetic --tw-remove-dead-code \
// RUN:   | FileCheck %s

// CHECK-LABEL: tw.graph(%identities
// CHECK-NEXT:    %0 = tw.map mul %identities, %identities
// CHECK-NEXT:    tw.output ["y"] %0
tw.graph(%identities: f32[n, 1]) {
  %one = tw.constant f32 = 1.0
  %two = tw.constant f32 = 2.0
  %0 = tw.map mul %one, %identities : f32, f32[n, 1] -> f32[n, 1]
  %1 = tw.map cast %0 : f32[n, 1]
  %2 = tw.reduce add %1 over [1] : f32[n, 1] -> f32[n, 1]
  %3 = tw.map pow %2, %two : f32[n, 1], f32 -> f32[n, 1]
  tw.output ["y"] %3 : f32[n, 1]
}

// -----

// An identity that widens its operand still does.
// CHECK-LABEL: tw.graph(%widened
// CHECK-NEXT:    tw.broadcast %widened : f32[1] -> f32[3]
tw.graph(%widened: f32[1]) {
  %ones = tw.constant f32[3] = 1.0
  %0 = tw.map mul %widened, %ones : f32[1], f32[3] -> f32[3]
  tw.output ["y"] %0 : f32[3]
}

// -----

// Only a power of two has an exact reciprocal.
// CHECK-LABEL: tw.graph(%reciprocals
// CHECK:         %[[QUARTER:.+]] = tw.constant f32 = 2.500000e-01
// CHECK:         tw.map mul %reciprocals, %[[QUARTER]]
// CHECK:         %[[ROOT:.+]] = tw.map sqrt %v
// CHECK-NEXT:    tw.map div %reciprocals, %[[ROOT]]
tw.graph(%reciprocals: f32[n, 8], %v: f32[n, 1]) {
  %four = tw.constant f32 = 4.0
  %0 = tw.map div %reciprocals, %four : f32[n, 8], f32 -> f32[n, 8]
  %1 = tw.map sqrt %v : f32[n, 1]
  %2 = tw.map div %reciprocals, %1 : f32[n, 8], f32[n, 1] -> f32[n, 8]
  tw.output ["a", "b"] %0, %2 : f32[n, 8], f32[n, 8]
}

// -----

// Left alone: other divisions, an added zero, which changes the sign of a zero, and casts that lose
// something.
// CHECK-LABEL: tw.graph(%kept
// CHECK-COUNT-3: tw.map div
// CHECK:         tw.map add
// CHECK-COUNT-2: tw.map cast
// CHECK-NOT:     tw.map mul
tw.graph(%kept: f64[n, 49], %d: f64[n, 1]) {
  %count = tw.constant f64 = 49.0
  %zero = tw.constant f64 = 0.0
  %0 = tw.map div %kept, %count : f64[n, 49], f64 -> f64[n, 49]
  %1 = tw.map floor %0 : f64[n, 49]
  %2 = tw.reduce add %kept over [1] : f64[n, 49] -> f64[n, 1]
  %3 = tw.map div %2, %count : f64[n, 1], f64 -> f64[n, 1]
  %4 = tw.map div %kept, %d : f64[n, 49], f64[n, 1] -> f64[n, 49]
  %5 = tw.map add %d, %zero : f64[n, 1], f64 -> f64[n, 1]
  %6 = tw.map cast %5 : f64[n, 1] -> i32[n, 1]
  %7 = tw.map cast %6 : i32[n, 1] -> bool[n, 1]
  tw.output ["a", "b", "c", "d"] %1, %3, %4, %7 : f64[n, 49], f64[n, 1], f64[n, 49], bool[n, 1]
}

// -----

// A softmax that divides behind its product, by a reciprocal. The second product's totals divide its
// columns rather than its rows, so it is left alone.
// CHECK-LABEL: tw.graph(%scores
// CHECK:      %[[WEIGHTS:.*]] = tw.map exp
// CHECK-NEXT: %[[TOTAL:.*]] = tw.reduce add %[[WEIGHTS]] over [1]
// CHECK-NEXT: %[[SOFTMAX:.*]] = tw.map div %[[WEIGHTS]], %[[TOTAL]]
// CHECK-NEXT: tw.matmul %[[SOFTMAX]], %values
// CHECK:      %[[PRODUCT:.*]] = tw.matmul
// CHECK:      tw.map div %[[PRODUCT]]
tw.graph(%scores: f32[n, n], %shift: f32[n, 1], %values: f32[n, n]) {
  %one = tw.constant f32 = 1.0
  %0 = tw.map sub %scores, %shift : f32[n, n], f32[n, 1] -> f32[n, n]
  %1 = tw.map exp %0 : f32[n, n]
  %2 = tw.reduce add %1 over [1] : f32[n, n] -> f32[n, 1]
  %3 = tw.matmul %1, %values : f32[n, n], f32[n, n] -> f32[n, n]
  %4 = tw.map div %one, %2 : f32, f32[n, 1] -> f32[n, 1]
  %5 = tw.map mul %4, %3 : f32[n, 1], f32[n, n] -> f32[n, n]
  %6 = tw.map exp %0 : f32[n, n]
  %7 = tw.reduce add %6 over [1] : f32[n, n] -> f32[n, 1]
  %8 = tw.reshape %7 : f32[n, 1] -> f32[n]
  %9 = tw.matmul %6, %values : f32[n, n], f32[n, n] -> f32[n, n]
  %10 = tw.map div %9, %8 : f32[n, n], f32[n] -> f32[n, n]
  tw.output ["a", "b"] %5, %10 : f32[n, n], f32[n, n]
}

// -----

// A weight's zero points become bytes again, unless one does not fit.
// CHECK:      tw.graph(%zeros
// CHECK:        %[[BYTES:.+]] = tw.constant u8[2] = [1, 255]
// CHECK-NEXT:   %[[WIDE:.+]] = tw.map cast %[[BYTES]] : u8[2] -> i32[2]
// CHECK-NEXT:   tw.map sub %{{.+}}, %[[WIDE]]
// CHECK:        %[[KEPT:.+]] = tw.constant i32[2] = [1, 256]
// CHECK-NEXT:   tw.map sub %{{.+}}, %[[KEPT]]
tw.graph(%zeros: f32) {
  %codes = tw.constant u8[2] = [3, 4]
  %0 = tw.map cast %codes : u8[2] -> i32[2]
  %fit = tw.constant i32[2] = [1, 255]
  %1 = tw.map sub %0, %fit : i32[2]
  %large = tw.constant i32[2] = [1, 256]
  %2 = tw.map sub %0, %large : i32[2]
  tw.output ["a", "b"] %1, %2 : i32[2], i32[2]
}
