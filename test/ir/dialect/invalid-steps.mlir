// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

tw.graph(%x: f32[2]) {
  // expected-error @+1 {{needs i64, i32 or bool in a fixed shape, not f32[2]}}
  tw.read "n" = %x[0] : f32[2]
  tw.output ["y"] %x : f32[2]
}

// -----

tw.graph(%x: i64[2]) {
  // expected-error @+1 {{finds no element 2 in i64[2]}}
  tw.read "n" = %x[2] : i64[2]
  tw.output ["y"] %x : i64[2]
}

// -----

tw.graph(%x: i64[2]) {
  // expected-error @+1 {{uses the dimension "n", which no input or earlier step has}}
  %0 = tw.iota d0 : i64[n]
  tw.read "n" = %x[0] : i64[2]
  tw.output ["y"] %0 : i64[n]
}

// -----

tw.graph(%x: i64[n]) {
  // expected-error @+1 {{defines the dimension "n" a second time}}
  tw.let "n" = 2
  tw.output ["y"] %x : i64[n]
}

// -----

tw.graph(%x: i64[n]) {
  %0 = tw.branch n defines [] read(%a = %x: i64[n]) -> i64[n] {
    tw.let "m" = 2
    tw.yield %a : i64[n]
  } else(%b) {
    tw.yield %b : i64[n]
  }
  // expected-error @+1 {{uses the dimension "m", which no input or earlier step has}}
  %1 = tw.iota d0 : i64[m]
  tw.output ["y"] %0 : i64[n]
}

// -----

tw.graph(%x: i64[3]) {
  // expected-error @+1 {{needs i64[2], but is given i64[3]}}
  %0 = tw.branch 1 defines ["m"] read(%a = %x: i64[3]) -> i64[m] {
    tw.yield %a with [3] : i64[3]
  } else(%b) {
    tw.yield %b with [2] : i64[3]
  }
  tw.output ["y"] %0 : i64[m]
}

// -----

tw.graph(%x: i64[3]) {
  // expected-error @+1 {{needs 1 tensors and 1 sizes, but is given 1 and 0}}
  %0 = tw.iterate ["t"] from [0] while 3 - t carry(%a = %x: i64[3]) -> i64[3] {
    tw.yield %a : i64[3]
  }
  tw.output ["y"] %0 : i64[3]
}

// -----

tw.graph(%x: i64[3]) {
  %0 = tw.iterate ["t"] from [0] while 3 - t carry(%a = %x: i64[3]) -> i64[3] {
    // expected-error @+1 {{cannot change the element type}}
    %1 = tw.extend %a : i64[3] -> f32[4]
    tw.yield %a with [t + 1] : i64[3]
  }
  tw.output ["y"] %0 : i64[3]
}
