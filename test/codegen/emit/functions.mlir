// The interpreter runs branches and loops as written, before fusion and after it, and the compiled
// code agrees. 6 takes 8 steps to reach 1, 27 takes 111, and 7 takes 16.
// RUN: tenweld run %s --input 'n=[1, 6, 27, 7]' --input 'step=0.5' | FileCheck %s
// RUN: tenweld check %s --input 'n=[1, 6, 27, 7]' --input 'step=0.3'
// RUN: tenweld compile %s --emit kernels -o %t.mlir
// RUN: tenweld check %t.mlir --input 'n=[1, 6, 27, 7]' --input 'step=0.3'

// CHECK: y: f16[4] = [0{{(\.0)?}}, 4{{(\.0)?}}, 55.5, 8{{(\.0)?}}]
tw.graph(%n: i32[count], %step: f16) {
  %half = tw.map abs %step : f16
  %y = tw.apply (%first = %n: i32[count], %each = %half: f16) -> f16[count] {
    %one = tw.constant i32 = 1
    %none = tw.constant f16 = 0.0
    %last:2 = tw.repeat carry(%k = %first: i32, %total = %none: f16) {
      %goesOn = tw.map ne %k, %one : i32, i32 -> bool
      tw.while %goesOn
      %bit = tw.map and %k, %one : i32
      %isOdd = tw.map cast %bit : i32 -> bool
      %next = tw.if %isOdd -> i32 {
        %three = tw.constant i32 = 3
        %tripled = tw.map mul %k, %three : i32
        %even = tw.map add %tripled, %one : i32
        tw.yield %even : i32
      } else {
        %halved = tw.map shr %k, %one : i32
        tw.yield %halved : i32
      }
      %more = tw.map add %total, %each : f16
      tw.yield %next, %more : i32, f16
    }
    tw.yield %last#1 : f16
  }
  tw.output ["y"] %y : f16[count]
}
