// RUN: tenweld-opt %s --split-input-file --verify-diagnostics

tw.graph(%x: f32[4], %fill: f32) {
  // expected-error @+1 {{cannot fit 4 elements from position 2 into 5}}
  %0 = tw.pad %x with %fill before [2] : f32[4], f32 -> f32[5]
  tw.output ["y"] %0 : f32[5]
}

// -----

tw.graph(%x: f32[4], %fill: f32) {
  // expected-error @+1 {{needs a start and a size for each axis}}
  %0 = tw.pad %x with %fill before [1, 0] : f32[4], f32 -> f32[5]
  tw.output ["y"] %0 : f32[5]
}

// -----

tw.graph(%x: f32[4], %fill: f64) {
  // expected-error @+1 {{needs one element type}}
  %0 = tw.pad %x with %fill before [1] : f32[4], f64 -> f32[5]
  tw.output ["y"] %0 : f32[5]
}

// -----

tw.graph(%x: f32[8]) {
  // expected-error @+1 {{reads position 8 of an axis of size 8}}
  %0 = tw.window %x along [0] by [2] dilated [1] : f32[8] -> f32[4, 3]
  tw.output ["y"] %0 : f32[4, 3]
}

// -----

tw.graph(%x: f32[8]) {
  // expected-error @+1 {{needs strides and dilations between 1 and}}
  %0 = tw.window %x along [0] by [0] dilated [1] : f32[8] -> f32[4, 3]
  tw.output ["y"] %0 : f32[4, 3]
}

// -----

tw.graph(%x: f32[8]) {
  // expected-error @+1 {{needs ascending axes below 1}}
  %0 = tw.window %x along [1] by [1] dilated [1] : f32[8] -> f32[4, 3]
  tw.output ["y"] %0 : f32[4, 3]
}

// -----

tw.graph(%x: f32[8]) {
  // expected-error @+1 {{needs a stride, a dilation and an axis of taps for each of its axes}}
  %0 = tw.window %x along [0] by [1] dilated [1] : f32[8] -> f32[4]
  tw.output ["y"] %0 : f32[4]
}

// -----

tw.graph(%x: f32[2, 8]) {
  // expected-error @+1 {{gives f32[2, 4, 3], not f32[3, 4, 3]}}
  %0 = tw.window %x along [1] by [1] dilated [1] : f32[2, 8] -> f32[3, 4, 3]
  tw.output ["y"] %0 : f32[3, 4, 3]
}

// -----

tw.graph(%x: f32[n, 8, 4], %w: f32[3, 2, 5]) {
  // expected-error @+1 {{cannot convolve f32[n, 8, 4] with f32[3, 2, 5] in 2 groups into f32[n, 6, 5]}}
  %0 = tw.conv %x, %w by [1] dilated [1] groups 2 : f32[n, 8, 4], f32[3, 2, 5] -> f32[n, 6, 5]
  tw.output ["y"] %0 : f32[n, 6, 5]
}

// -----

tw.graph(%x: f32[n, 8, 4], %w: f32[3, 4, 5]) {
  // expected-error @+1 {{needs a stride and a dilation for all but two axes of each tensor}}
  %0 = tw.conv %x, %w by [1, 1] dilated [1] groups 1 : f32[n, 8, 4], f32[3, 4, 5] -> f32[n, 6, 5]
  tw.output ["y"] %0 : f32[n, 6, 5]
}
