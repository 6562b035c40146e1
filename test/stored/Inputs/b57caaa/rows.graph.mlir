tw.graph(%z: f32[m], %x: f32[n, 12]) {
  %0 = tw.reduce add %x over [1] : f32[n, 12] -> f32[n, 1] loc("sum at store.py:49")
  %1 = tw.map sub %x, %0 : f32[n, 12], f32[n, 1] -> f32[n, 12] loc("subtract at store.py:49")
  %2 = tw.map mul %x, %x : f32[n, 12] loc("multiply at store.py:49")
  %3 = tw.reduce add %2 over [1] : f32[n, 12] -> f32[n, 1] loc("sum at store.py:49")
  %4 = tw.map mul %1, %3 : f32[n, 12], f32[n, 1] -> f32[n, 12] loc("multiply at store.py:49")
  %5 = tw.map neg %z : f32[m] loc("negative at store.py:50")
  tw.output ["y", "minus"] %4, %5 : f32[n, 12], f32[m] loc(unknown)
} loc(unknown)
