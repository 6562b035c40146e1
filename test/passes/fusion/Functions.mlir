// A function of scalars reads back, loses its dead code, and fuses as a map does.
// RUN: tenweld-opt %s | tenweld-opt --mlir-print-op-generic | tenweld-opt --tw-simplify --tw-fuse | FileCheck %s

// A branch that is not taken cannot fail, and a fault in one that is names the function's node.
// RUN: tenweld run %s --input 'a=[7, -8, 9]' --input 'b=[2, 0, 1]' | FileCheck %s --check-prefix=GOOD
// RUN: not tenweld run %s --input 'a=[7, 8]' --input 'b=[2, 0]' 2>&1 | FileCheck %s --check-prefix=BAD
// GOOD: y: i32[1] = [20]
// BAD:  "quotient"{{.*}}division by zero

// CHECK:      tw.kernel @reduce
// CHECK:        tw.map neg
// CHECK:        tw.apply (%{{.*}}: i32, %{{.*}}: i32) -> i32 {
// CHECK-NEXT:     tw.constant i32 = 0
// CHECK-NEXT:     tw.map lt
// CHECK-NEXT:     tw.if %{{.*}} -> i32 {
// CHECK-NEXT:       tw.yield
// CHECK-NEXT:     } else {
// CHECK-NEXT:       tw.map div
// CHECK:        tw.map abs
// CHECK-NEXT:   tw.fold add
// CHECK-NOT:  tw.kernel
// CHECK:      tw.launch @reduce(%a, %b) blame [
tw.graph(%a: i32[n], %b: i32[n]) {
  %0 = tw.map neg %a : i32[n]
  %1 = tw.apply (%x = %0: i32[n], %y = %b: i32[n]) -> i32[n] {
    %zero = tw.constant i32 = 0
    %isPositive = tw.map lt %zero, %x : i32, i32 -> bool
    %result = tw.if %isPositive -> i32 {
      %unused = tw.map mul %x, %y : i32
      tw.yield %x : i32
    } else {
      %quotient = tw.map div %x, %y : i32
      tw.yield %quotient : i32
    }
    tw.yield %result : i32
  } loc("quotient")
  %2 = tw.map abs %1 : i32[n]
  %3 = tw.reduce add %2 over [0] : i32[n] -> i32[1]
  tw.output ["y"] %3 : i32[1]
}
