// A product and a sum round as written where a later op would magnify the difference. Fused, 10 *
// 0.7 - 7 is just below zero.
// RUN: tenweld run %s --input 'x=[10, 20]' | FileCheck %s
// CHECK: y: f32[2] = [0, 7]
tw.graph(%x: f32[2]) {
  %scale = tw.constant f32 = 0.7
  %shift = tw.constant f32 = -7.0
  %0 = tw.map mul %x, %scale : f32[2], f32 -> f32[2]
  %1 = tw.map add %0, %shift : f32[2], f32 -> f32[2]
  %2 = tw.map floor %1 : f32[2]
  tw.output ["y"] %2 : f32[2]
}
