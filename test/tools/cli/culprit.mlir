// With no tolerance, a rounding that the compiler may change stands in for a fault.
// DEFINE: %{check} = not tenweld check --rtol 0 --atol 0 --size n=1000
// RUN: split-file %s %t

// The first launch is exact, and the third only passes the second's error on.
// RUN: %{check} %t/kernel.mlir 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL:      y: f32[1000] DIFFERS
// KERNEL-NEXT: first kernel that departs: map, in launch 2
// KERNEL-NEXT:   nodes "second/Exp"
// KERNEL-NEXT:   schedule #tw.loops<
// KERNEL-NEXT:   result 0 f32[1000] DIFFERS in {{.*}}: compiled {{.*}}, interpreted
// KERNEL-NEXT: error:

// RUN: %{check} %t/kernel.mlir --json 2>/dev/null | FileCheck %s --check-prefix=JSON
// JSON: "culprit":{"launches":[{"kernel":"map","nodes":["second/Exp"],"number":2,{{.*}}],"pass":null,"repeatable":true}

// A third power becomes two multiplications.
// RUN: %{check} %t/pass.mlir 2>&1 | FileCheck %s --check-prefix=PASS
// PASS:      first pass that changes the interpreter's results: tw-simplify-arithmetic
// PASS-NEXT: each kernel agrees with the interpreter on its own operands
// RUN: tenweld check --rtol 0 --atol 0 --size n=1000 %t/pass.mlir --disable simplify-arithmetic

// RUN: %{check} %t/loop.mlir 2>&1 | FileCheck %s --check-prefix=LOOP
// LOOP:      in the first loop that departs: map
// LOOP-NEXT:   nodes "step/Exp"

// A difference makes that rounding a thousandth of the result, which tf32 is allowed and f32 is not.
// RUN: not tenweld check --size n=1000 %t/difference.mlir
// RUN: tenweld check --size n=1000 %t/difference.mlir --precision tf32

//--- difference.mlir
tw.graph(%x: f32[n]) {
  %three = tw.constant f32 = 3.0
  %nearly = tw.constant f32 = 0.9999
  %0 = tw.map pow %x, %three : f32[n], f32 -> f32[n]
  %less = tw.map mul %x, %nearly : f32[n], f32 -> f32[n]
  %square = tw.map mul %x, %x : f32[n]
  %1 = tw.map mul %square, %less : f32[n]
  %2 = tw.map sub %0, %1 : f32[n]
  tw.output ["y"] %2 : f32[n]
}

//--- loop.mlir
tw.graph(%x: f32[n]) {
  %0 = tw.loop t below 1 carry(%state = %x: f32[n]) {
    %1 = tw.map exp %state : f32[n] loc("step/Exp")
    tw.yield %1 : f32[n]
  }
  tw.output ["y"] %0 : f32[n]
}

//--- kernel.mlir
tw.kernel @negate(%in0: f32) -> (%out0: f32) over [n] {
  %0 = tw.load %in0[d0] : f32
  %1 = tw.map neg %0 : f32
  tw.store %1, %out0[d0] : f32
}

tw.graph(%x: f32[n]) {
  %0 = tw.launch @negate(%x) : f32[n] -> f32[n] loc("first/Neg")
  %1 = tw.map exp %0 : f32[n] loc("second/Exp")
  %2 = tw.launch @negate(%1) : f32[n] -> f32[n] loc("third/Neg")
  tw.output ["y"] %2 : f32[n]
}

//--- pass.mlir
tw.graph(%x: f32[n]) {
  %three = tw.constant f32 = 3.0
  %0 = tw.map pow %x, %three : f32[n], f32 -> f32[n]
  tw.output ["y"] %0 : f32[n]
}
