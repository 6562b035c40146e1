// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-widen-halves | FileCheck %s
// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-widen-halves --tw-widen-halves | FileCheck %s

// Nothing is rounded between the load and the store.
// CHECK:      tw.load {{.*}} : f16
// CHECK-NEXT: tw.map cast {{.*}} : f16 -> f32
// CHECK-NEXT: tw.constant f32 = 1.5
// CHECK-NEXT: tw.map mul {{.*}} : f32
// CHECK-NEXT: tw.fold add {{.*}} : f32
// CHECK-NEXT: tw.map cast {{.*}} : f32 -> f16
// CHECK-NEXT: tw.store {{.*}} : f16
// CHECK:      tw.graph(%sum
tw.graph(%sum: f16[n, 8]) {
  %factor = tw.constant f16 = 1.5
  %0 = tw.map mul %sum, %factor : f16[n, 8], f16 -> f16[n, 8]
  %1 = tw.reduce add %0 over [1] : f16[n, 8] -> f16[n, 1]
  tw.output ["y"] %1 : f16[n, 1]
}

// -----

// An operator's own casts round nothing, unlike the model's.
// CHECK:      tw.map exp {{.*}} : f32
// CHECK-NEXT: tw.fold add {{.*}} : f32
// CHECK-NEXT: tw.map sqrt {{.*}} : f32
// CHECK-NEXT: tw.map cast {{%[0-9]+}} : f32 -> f16
// CHECK-NEXT: tw.map cast {{%[0-9]+}} : f16 -> f32
// CHECK-NEXT: tw.store
// CHECK:      tw.graph(%implicit
tw.graph(%implicit: f16[n, 8]) {
  %0 = tw.map exp %implicit : f16[n, 8]
  %1 = tw.map cast %0 {tw.implicit} : f16[n, 8] -> f32[n, 8]
  %2 = tw.reduce add %1 over [1] : f32[n, 8] -> f32[n, 1]
  %3 = tw.map cast %2 {tw.implicit} : f32[n, 1] -> f16[n, 1]
  %4 = tw.map sqrt %3 : f16[n, 1]
  %5 = tw.map cast %4 : f16[n, 1] -> f32[n, 1]
  tw.output ["y"] %5 : f32[n, 1]
}

// -----

// A comparison sees the rounded value.
// CHECK:      tw.map exp {{.*}} : f32
// CHECK-NEXT: tw.map cast {{.*}} : f32 -> bf16
// CHECK-NEXT: tw.map cast {{.*}} : bf16 -> f32
// CHECK-NEXT: tw.map lt
// CHECK:      tw.graph(%decision
tw.graph(%decision: bf16[n]) {
  %0 = tw.map exp %decision : bf16[n]
  %1 = tw.map lt %0, %decision : bf16[n], bf16[n] -> bool[n]
  tw.output ["y"] %1 : bool[n]
}

// -----

// A copy converts nothing.
// CHECK:      tw.load {{.*}} : f16
// CHECK-NEXT: tw.store {{.*}} : f16
// CHECK:      tw.graph(%copy
tw.graph(%copy: f16[m, n]) {
  %0 = tw.transpose %copy [1, 0] : f16[m, n] -> f16[n, m]
  tw.output ["y"] %0 : f16[n, m]
}

// -----

// A product's operand is rounded only on request.
// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-widen-halves=round-operands \
// RUN:   | FileCheck %s --check-prefix=ROUNDED
// CHECK:        %[[NEGATED:.*]] = tw.map neg
// CHECK:        tw.dot %[[NEGATED]],
// ROUNDED:      tw.map neg {{.*}} : f32
// ROUNDED-NEXT: tw.map cast {{.*}} : f32 -> f16
// ROUNDED-NEXT: %[[OPERAND:.*]] = tw.map cast {{.*}} : f16 -> f32
// ROUNDED:      tw.dot %[[OPERAND]],
tw.graph(%x: f16[m, 8], %w: f16[8, 8]) {
  %0 = tw.map neg %x : f16[m, 8]
  %1 = tw.matmul %0, %w : f16[m, 8], f16[8, 8] -> f16[m, 8]
  tw.output ["y"] %1 : f16[m, 8]
}

// -----

// A function may be approximate only if its result is rounded to 16 bits, and decides nothing.
// RUN: tenweld-opt %s --split-input-file --tw-fuse --tw-widen-halves=coarse \
// RUN:   | FileCheck %s --check-prefix=COARSE
// COARSE-DAG: tw.map sigmoid {{.*}}tw.coarse
// COARSE-DAG: tw.map tanh %{{[0-9]+}} : f32
// COARSE-DAG: tw.map erf %{{[0-9]+}} : f32
tw.graph(%x: f16[n], %wide: f32[n]) {
  %0 = tw.map sigmoid %x : f16[n]
  %1 = tw.map tanh %x : f16[n]
  %2 = tw.map floor %1 : f16[n]
  %3 = tw.map erf %wide : f32[n]
  tw.output ["a", "b", "c"] %0, %2, %3 : f16[n], f16[n], f32[n]
}
