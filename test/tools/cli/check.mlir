// RUN: tenweld check %s --size n=1000 | FileCheck %s
// CHECK:      random inputs (seed 0): x f32[1000], i i64[1000]
// CHECK-NEXT: y: f32[1000] agrees, worst error {{.*}}e-0{{[67]}}
// CHECK-NEXT: twice: i64[1000] agrees, worst error 0

// The vector exp and the interpreter's differ in the last place here and there.
// RUN: not tenweld check %s --size n=1000 --rtol 0 --atol 0 2>&1 \
// RUN:   | FileCheck %s --check-prefix=EXACT
// EXACT:      y: f32[1000] DIFFERS in {{[0-9]+}} of 1000 elements, worst error {{.*}} at [{{[0-9]+}}]: compiled {{.*}}, interpreted
// EXACT-NEXT: twice: i64[1000] agrees
// EXACT-NEXT: first kernel that departs: map
// EXACT:      error: {{.*}}check.mlir: the compiled and interpreted results differ in 1 of 2 outputs

// A given input sets the sizes of the random ones.
// RUN: tenweld check %s --input 'x=[nan, inf, -inf]' | FileCheck %s --check-prefix=GIVEN
// GIVEN:      random inputs (seed 0): i i64[3]
// GIVEN-NEXT: y: f32[3] agrees, worst error 0

// RUN: not tenweld check %s --input 'x=[[1]]' 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: error: input "x" has the wrong rank: expected f32[n], but got f32[1, 1]

tw.graph(%x: f32[n], %i: i64[n]) {
  %0 = tw.map exp %x : f32[n]
  %1 = tw.map add %i, %i : i64[n]
  tw.output ["y", "twice"] %0, %1 : f32[n], i64[n]
}
