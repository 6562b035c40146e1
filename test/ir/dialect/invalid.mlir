// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{expected an element type}}
  %0 = tw.map exp %x : f8[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{expected a number, a dimension's name or an index}}
  %0 = tw.iota + : i64
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{the last index is d63}}
  %0 = tw.iota d64 : i64
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{has no axis 1}}
  %0 = tw.iota d1 : i64[n]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{uses the dimension "m", which no input or earlier step has}}
  %0 = tw.iota m : i64
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{has the impossible shape [-1]}}
  %0 = tw.iota 0 : i64[-1]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{more than 16 axes}}
  %0 = tw.iota 0 : i64[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{cannot use an index}}
  tw.guard d0 le 1
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{does not fit in u8}}
  %0 = tw.constant u8 = 256
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{needs one element or 3}}
  %0 = tw.constant u8[3] = [1, 2]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{has 1 bytes, but u8[3] needs 3}}
  %0 = tw.weight u8[3] = "00"
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{expected hexadecimal digits}}
  %0 = tw.weight u8[3] = "weights.bin"
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{missing.bin: No such file}}
  %0 = tw.weight u8[3] = "missing.bin" at 0
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{too few for 3 bytes at offset 1000000}}
  %0 = tw.weight u8[3] = "invalid.mlir" at 1000000
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{add takes 2 operands}}
  %0 = tw.map add %x : f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{not is not defined on f32}}
  %0 = tw.map not %x : f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4], %i: i32[n, 1]) {
  // expected-error @+1 {{needs f32 as operand 0, not i32}}
  %0 = tw.map add %i, %x : i32[n, 1], f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{cannot broadcast [n, 4] to [4, 4]}}
  %0 = tw.map exp %x : f32[n, 4] -> f32[4, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{gives bool[n, 4], not f32[n, 4]}}
  %0 = tw.map lt %x, %x : f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{cannot reduce f32 with sub}}
  %0 = tw.reduce sub %x over [1] : f32[n, 4] -> f32[n, 1]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{needs ascending axes below 2}}
  %0 = tw.reduce add %x over [2] : f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{cannot multiply f32[n, 4] by f32[n, 4]}}
  %0 = tw.matmul %x, %x : f32[n, 4], f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{changes the number of elements}}
  %0 = tw.reshape %x : f32[n, 4] -> f32[4 * n + 1]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{needs a permutation of 2 axes}}
  %0 = tw.transpose %x [0, 0] : f32[n, 4] -> f32[n, n]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{a step other than 0}}
  %0 = tw.slice %x from [0, 0] by [1, 0] : f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{reads position 4 of an axis of size 4}}
  %0 = tw.slice %x from [0, 1] by [1, 1] : f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{an axis below 2}}
  %0 = tw.concat %x, %x along 2 : f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4], %i: i32[n, 1]) {
  // expected-error @+1 {{cannot join i32[n, 1] into f32[n, 5]}}
  %0 = tw.concat %x, %i along 1 : f32[n, 4], i32[n, 1] -> f32[n, 5]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4], %i: i32[n, 1]) {
  // expected-error @+1 {{a -1 for each index}}
  %0 = tw.gather %x[%i] axes [0, 1] : f32[n, 4], i32[n, 1] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4], %i: i32[n, 1]) {
  // expected-error @+1 {{needs axis 0 of its result to have size 4}}
  %0 = tw.gather %x[%i] axes [-1, 0] : f32[n, 4], i32[n, 1] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4], %i: i32[n, 1]) {
  // expected-error @+1 {{needs i64 indices}}
  %0 = tw.gather %x[%i] axes [-1, 1] : f32[n, 4], i32[n, 1] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{names no kernel}}
  %0 = tw.launch @k(%x) : f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

// expected-error @+1 {{needs a number or a name as an input's dimension, not 2 * n}}
tw.graph(%x: f32[2 * n]) {
  tw.output ["y"] %x : f32[2 * n]
}

// -----

tw.graph(%x: f32) {
  // expected-error @+1 {{uses the name "y" twice}}
  tw.output ["y", "y"] %x, %x : f32, f32
}

// -----

// expected-error @+1 {{has a name that holds a NUL character}}
tw.graph("x\00y" %x: f32) {
  tw.output ["y"] %x : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  // expected-error @+1 {{reads an output}}
  %0 = tw.load %y[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{writes an input}}
  tw.store %0, %x[d0] : f32
}

// -----

// expected-error @+1 {{never writes one of its outputs}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  // expected-error @+1 {{uses d2, which has no extent}}
  %0 = tw.load %x[d2] : f32
  tw.store %0, %y[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{varies with an index not in its offset}}
  tw.store %0, %y[d1] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{needs ascending indices below 2}}
  %1 = tw.fold add %0 over [2] : f32
  tw.store %0, %y[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{cannot stand in a kernel}}
  %1 = tw.constant f32[2] = 0.0
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{is not a row program}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.rows<lanes = 4, in_registers = true, accumulators = 1, task_size = 1> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{is not attention}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.attention<lanes = 4, tile_rows = 1, tile_queries = 4, block_queries = 1, block_keys = 1> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{is not a matrix product}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.product<lanes = 4, tile_m = 1, tile_n = 4, block_m = 1, block_n = 1, block_k = 1, prepacked = false> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{tile_n must be a multiple of 4}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.product<lanes = 4, tile_m = 1, tile_n = 6, block_m = 1, block_n = 1, block_k = 1, prepacked = false> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{lanes must be a power of two}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.loops<lanes = 3, task_size = 1> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

// expected-error @+1 {{task_size must be between 1 and}}
tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] schedule #tw.loops<lanes = 4, task_size = 0> {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}
tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{needs 1 inputs and 1 results}}
  %0 = tw.launch @k(%x, %x) : f32[n, 4], f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}
tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{passes i8[n] as}}
  %0 = tw.launch @k(%x) : f32[n, 4] -> i8[n]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8, 4] {
  %0 = tw.load %x[d0] : f32
  tw.store %0, %y[d0] : f32
}
tw.graph(%x: f32[n, 4]) {
  // expected-error @+1 {{needs a node to blame}}
  %0 = tw.launch @k(%x) blame ["a"] : f32[n, 4] -> f32[n, 4]
  tw.output ["y"] %x : f32[n, 4]
}

// -----

tw.kernel @k(%x: f32) -> (%y: f32) over [8] {
  %0 = tw.load %x[d0] : f32
  // expected-error @+1 {{is never used}}
  %1 = tw.map exp %0 : f32
  tw.store %0, %y[d0] : f32
}
