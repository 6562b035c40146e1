// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

tw.graph(%x: f32[3]) {
  // expected-error @+1 {{cannot broadcast [3] to [4]}}
  %0 = tw.apply (%a = %x: f32[3]) -> f32[4] {
    tw.yield %a : f32
  }
  tw.output ["y"] %0 : f32[4]
}

// -----

tw.graph(%x: f32[3]) {
  // expected-error @+1 {{must yield i32}}
  %0 = tw.apply (%a = %x: f32[3]) -> i32[3] {
    tw.yield %a : f32
  }
  tw.output ["y"] %0 : i32[3]
}

// -----

tw.graph() {
  // expected-error @+1 {{needs an operand}}
  %0 = tw.apply () -> f32 {
    %1 = tw.constant f32 = 1.0
    tw.yield %1 : f32
  }
  tw.output ["y"] %0 : f32
}

// -----

tw.graph(%x: f32[3]) {
  %0 = tw.apply (%a = %x: f32[3]) -> f32[3] {
    // expected-error @+1 {{cannot stand in a function of scalars}}
    %1 = tw.broadcast %a : f32 -> f32[2]
    tw.yield %a : f32
  }
  tw.output ["y"] %0 : f32[3]
}

// -----

tw.graph(%x: f32[3]) {
  %0 = tw.apply (%a = %x: f32[3]) -> f32[3] {
    // expected-error @+1 {{needs exactly one tw.while}}
    %1 = tw.repeat carry(%b = %a: f32) {
      tw.yield %b : f32
    }
    tw.yield %1 : f32
  }
  tw.output ["y"] %0 : f32[3]
}

// -----

tw.graph(%x: bool[3]) {
  %0 = tw.apply (%a = %x: bool[3]) -> bool[3] {
    // expected-error @+1 {{must yield bool}}
    %1 = tw.if %a -> bool {
      tw.yield %a : bool
    } else {
      tw.yield %a, %a : bool, bool
    }
    tw.yield %1 : bool
  }
  tw.output ["y"] %0 : bool[3]
}

// -----

tw.graph(%x: bool) {
  // expected-error @+1 {{expects parent op to be one of 'tw.apply, tw.if, tw.repeat'}}
  %0 = tw.if %x -> bool {
    tw.yield %x : bool
  } else {
    tw.yield %x : bool
  }
  tw.output ["y"] %0 : bool
}
