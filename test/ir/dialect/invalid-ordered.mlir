// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

tw.graph(%x: f32[3, 4], %u: f32[2, 5], %i: i64[2, 1]) {
  // expected-error @+1 {{needs axis 1 of its updates to have at most size 4}}
  %0 = tw.scatter %u to %x[%i] axes [-1, 1] : f32[2, 5], i64[2, 1] -> f32[3, 4]
  tw.output ["y"] %0 : f32[3, 4]
}

// -----

tw.graph(%x: f32[3], %i: i64[3]) {
  // expected-error @+1 {{cannot combine f32 with sub}}
  %0 = tw.scatter sub %x to %x[%i] axes [-1] : f32[3], i64[3] -> f32[3]
  tw.output ["y"] %0 : f32[3]
}

// -----

tw.graph(%x: f32[3], %i: i64[2]) {
  // expected-error @+1 {{needs i64 indices that broadcast to [3]}}
  %0 = tw.scatter %x to %x[%i] axes [-1] : f32[3], i64[2] -> f32[3]
  tw.output ["y"] %0 : f32[3]
}

// -----

tw.graph(%x: bool[n]) {
  // expected-error @+1 {{cannot scan bool with add}}
  %0 = tw.scan add %x along 0 : bool[n]
  tw.output ["y"] %0 : bool[n]
}

// -----

tw.graph(%x: f32[n]) {
  // expected-error @+1 {{gives i64[n], not i64[n + 1]}}
  %0 = tw.sort %x along 0 : f32[n] -> i64[n + 1]
  tw.output ["y"] %0 : i64[n + 1]
}

// -----

tw.graph(%x: f32[n], %z: f32) {
  // expected-error @+1 {{must yield the types that it carries}}
  %0 = tw.loop t below n carry(%a = %x: f32[n]) read(%b = %z: f32) {
    tw.yield %b : f32
  }
  tw.output ["y"] %0 : f32[n]
}

// -----

tw.graph(%x: f32[n]) {
  // expected-error @+1 {{cannot count with the dimension "n"}}
  %0 = tw.loop n below 3 carry(%a = %x: f32[n]) {
    tw.yield %a : f32[n]
  }
  tw.output ["y"] %0 : f32[n]
}

// -----

tw.graph(%x: f32[n]) {
  %0 = tw.loop t below n carry(%a = %x: f32[n]) {
    // expected-error @+1 {{uses the dimension "t", which no input or earlier step has}}
    %1 = tw.slice %a from [0] by [1] : f32[n] -> f32[t]
    tw.yield %a : f32[n]
  }
  tw.output ["y"] %0 : f32[n]
}

// -----

tw.graph(%x: f32[n]) {
  %0 = tw.loop t below n carry(%a = %x: f32[n]) {
    // expected-error @+1 {{must move by the same amount at each step, unlike t * t}}
    %1 = tw.slice %a from [t * t] by [1] : f32[n] -> f32[1]
    tw.yield %a : f32[n]
  }
  tw.output ["y"] %0 : f32[n]
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [4] {
  %0 = tw.load %x[d0] : f32
  %1 = tw.prefix add %0 over [0] : f32
  // expected-error @+1 {{cannot share a kernel with tw.prefix}}
  %2 = tw.fold max %1 over [0] : f32
  tw.store %2, %y[0] : f32
}

// -----

// expected-error @+1 {{needs a schedule that walks}}
tw.kernel @k(%x: f32) -> (%y: f32) over [4] schedule #tw.loops<lanes = 4, task_size = 64> {
  %0 = tw.load %x[d0] : f32
  %1 = tw.prefix add %0 over [0] : f32
  tw.store %1, %y[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: i64) over [4] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{needs different indices for its keys and for its places}}
  %1 = tw.order %0 over [0] places [0] : f32 -> i64
  tw.store %1, %y[d0] : i64
}

// -----

tw.kernel @k(%x: i64) -> (%y: i64) over [4] {
  %0 = tw.load %x[d0] : i64
  // expected-error @+1 {{varies with an index that it neither walks nor has in its offset}}
  tw.update %0, %y[0] at %0 below [4] times [1] over [] : i64
}

// -----

tw.kernel @k(%x: i64) -> (%y: i64) over [4] {
  %0 = tw.load %x[d0] : i64
  tw.update %0, %y[0] at %0 below [4] times [1] over [0] : i64
}

tw.graph(%x: i64[4]) {
  // expected-error @+1 {{needs a tensor to go `into` if, and only if, its kernel updates one}}
  %0 = tw.launch @k(%x) : i64[4] -> i64[4]
  tw.output ["y"] %0 : i64[4]
}
