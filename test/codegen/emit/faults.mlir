// Equal kernels are compiled once, and a fault still names the node that met it. Lanes past the end
// of a tensor hold zeros, which are no divisors.
// RUN: tenweld run %s --input 'a=[7, -8, 9]' --input 'b=[2, 3, -1]' --input 'c=[1, 1, 3]' | FileCheck %s
// RUN: not tenweld run %s --input 'a=[7]' --input 'b=[0]' --input 'c=[1]' 2>&1 | FileCheck %s --check-prefix=FIRST
// RUN: not tenweld run %s --input 'a=[7]' --input 'b=[1]' --input 'c=[0]' 2>&1 | FileCheck %s --check-prefix=SECOND
// RUN: tenweld compile %s --emit kernels -o - | grep -c tw.kernel | FileCheck %s --check-prefix=KERNELS

// CHECK: y: i32[3] = [3, -2, -9]
// CHECK: z: i32[3] = [7, -8, 3]
// FIRST: "first"{{.*}}zero
// SECOND: "second"{{.*}}zero
// KERNELS: {{^}}1{{$}}
tw.graph(%a: i32[n], %b: i32[n], %c: i32[n]) {
  %0 = tw.map div %a, %b : i32[n] loc("first")
  %1 = tw.map div %a, %c : i32[n] loc("second")
  tw.output ["y", "z"] %0, %1 : i32[n], i32[n]
}
