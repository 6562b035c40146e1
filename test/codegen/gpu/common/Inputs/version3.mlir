// version3.twm is this graph in the third version of the format, as Tenweld 0.1.0 wrote it:
//   tenweld compile version3.mlir --device auto --arch x86-64-v2,sm_80 -o version3.twm
tw.graph(%z: f32[m], %x: f32[n, 12]) {
  %sum = tw.reduce add %x over [1] : f32[n, 12] -> f32[n, 1]
  %squares = tw.map mul %x, %x : f32[n, 12]
  %energy = tw.reduce add %squares over [1] : f32[n, 12] -> f32[n, 1]
  %centred = tw.map sub %x, %sum : f32[n, 12], f32[n, 1] -> f32[n, 12]
  %y = tw.map mul %centred, %energy : f32[n, 12], f32[n, 1] -> f32[n, 12]
  %minus = tw.map neg %z : f32[m]
  tw.output ["y", "minus"] %y, %minus : f32[n, 12], f32[m]
}
