// RUN: tenweld-opt %s --split-input-file --tw-sink-updates | FileCheck %s

// CHECK:      tw.launch @reverse
// CHECK-NEXT: tw.launch @negate
tw.kernel @negate(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.load %x[d0] : f32
  %1 = tw.map neg %0 : f32
  tw.store %1, %y[d0] : f32
}
tw.kernel @reverse(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.load %x[n - 1 - d0] : f32
  tw.store %0, %y[d0] : f32
}
tw.graph(%w: f32[n]) {
  %0 = tw.launch @negate(%w) : f32[n] -> f32[n]
  %1 = tw.launch @reverse(%w) : f32[n] -> f32[n]
  tw.output ["y", "z"] %0, %1 : f32[n], f32[n]
}

// -----

// A launch stays in front of what needs its result.
// CHECK:      tw.launch @negate
// CHECK-NEXT: tw.launch @add
tw.kernel @negate(%x: f32) -> (%y: f32) over [n] {
  %0 = tw.load %x[d0] : f32
  %1 = tw.map neg %0 : f32
  tw.store %1, %y[d0] : f32
}
tw.kernel @add(%a: f32, %b: f32) -> (%y: f32) over [n] {
  %0 = tw.load %a[d0] : f32
  %1 = tw.load %b[d0] : f32
  %2 = tw.map add %0, %1 : f32
  tw.store %2, %y[d0] : f32
}
tw.graph(%w: f32[n]) {
  %0 = tw.launch @negate(%w) : f32[n] -> f32[n]
  %1 = tw.launch @add(%w, %0) : f32[n], f32[n] -> f32[n]
  tw.output ["y", "z"] %0, %1 : f32[n], f32[n]
}
