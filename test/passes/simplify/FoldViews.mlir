// RUN: tenweld-opt %s --split-input-file --tw-fold-views --tw-remove-dead-code | FileCheck %s

// CHECK-LABEL: tw.graph(%joined
// CHECK-NEXT:    %0 = tw.reshape %joined : f32[n, 24] -> f32[n, 4, 6]
// CHECK-NEXT:    %1 = tw.transpose %0 [1, 2, 0] : f32[n, 4, 6] -> f32[4, 6, n]
// CHECK-NEXT:    %2 = tw.slice %1 from [1, 3, 0] by [1, -2, 1] : f32[4, 6, n] -> f32[3, 2, n]
// CHECK-NEXT:    tw.output
tw.graph(%joined: f32[n, 24]) {
  %0 = tw.reshape %joined : f32[n, 24] -> f32[24 * n]
  %1 = tw.reshape %0 : f32[24 * n] -> f32[n, 4, 6]
  %2 = tw.transpose %1 [1, 0, 2] : f32[n, 4, 6] -> f32[4, n, 6]
  %3 = tw.transpose %2 [0, 2, 1] : f32[4, n, 6] -> f32[4, 6, n]
  %4 = tw.slice %3 from [0, 1, 0] by [1, 2, 1] : f32[4, 6, n] -> f32[4, 3, n]
  %5 = tw.slice %4 from [1, 1, 0] by [1, -1, 1] : f32[4, 3, n] -> f32[3, 2, n]
  tw.output ["y"] %5 : f32[3, 2, n]
}

// -----

// CHECK-LABEL: tw.graph(%identities
// CHECK-NEXT:    tw.output ["y"] %identities
tw.graph(%identities: f32[2, 2], %none: f32[0, 2]) {
  %0 = tw.transpose %identities [0, 1] : f32[2, 2] -> f32[2, 2]
  %1 = tw.slice %0 from [0, 0] by [1, 1] : f32[2, 2] -> f32[2, 2]
  %2 = tw.broadcast %1 : f32[2, 2] -> f32[2, 2]
  %3 = tw.concat %none, %2 along 0 : f32[0, 2], f32[2, 2] -> f32[2, 2]
  tw.output ["y"] %3 : f32[2, 2]
}

// -----

// CHECK-LABEL: tw.graph(%late
// CHECK-NEXT:    %0 = tw.map exp %late : f32[n] -> f32[1, n]
// CHECK-NEXT:    %1 = tw.map neg %0 : f32[1, n]
// CHECK-NEXT:    %2 = tw.broadcast %1 : f32[1, n] -> f32[n, n]
tw.graph(%late: f32[n]) {
  %0 = tw.broadcast %late : f32[n] -> f32[n, n]
  %1 = tw.map exp %0 : f32[n, n]
  %2 = tw.map neg %1 : f32[n, n]
  tw.output ["y"] %2 : f32[n, n]
}

// -----

// Left alone: views that keep the type but move the elements.
// CHECK-LABEL: tw.graph(%kept
// CHECK-NEXT:    tw.transpose
// CHECK-NEXT:    tw.slice
tw.graph(%kept: f32[2, 2]) {
  %0 = tw.transpose %kept [1, 0] : f32[2, 2] -> f32[2, 2]
  %1 = tw.slice %0 from [1, 0] by [-1, 1] : f32[2, 2] -> f32[2, 2]
  tw.output ["y"] %1 : f32[2, 2]
}

// -----

// Swapped halves become a view. One half taken twice is left alone.
// CHECK-LABEL: tw.graph(%rotated
// CHECK:         %[[PAIRS:.*]] = tw.reshape %rotated : f32[n, 8] -> f32[n, 2, 4]
// CHECK-NEXT:    %[[SWAPPED:.*]] = tw.slice %[[PAIRS]] from [0, 1, 0] by [1, -1, 1]
// CHECK-NEXT:    tw.iota 2 * d0 - 1 : i64[2, 1]
// CHECK-NEXT:    %[[SIGNS:.*]] = tw.map cast
// CHECK-NEXT:    %[[SIGNED:.*]] = tw.map mul %[[SWAPPED]], %[[SIGNS]]
// CHECK-NEXT:    %[[Y:.*]] = tw.reshape %[[SIGNED]] : f32[n, 2, 4] -> f32[n, 8]
// CHECK:         %[[TWICE:.*]] = tw.concat
// CHECK-NEXT:    tw.output ["y", "twice"] %[[Y]], %[[TWICE]]
tw.graph(%rotated: f32[n, 8]) {
  %0 = tw.slice %rotated from [0, 0] by [1, 1] : f32[n, 8] -> f32[n, 4]
  %1 = tw.slice %rotated from [0, 4] by [1, 1] : f32[n, 8] -> f32[n, 4]
  %2 = tw.map neg %1 : f32[n, 4]
  %3 = tw.concat %2, %0 along 1 : f32[n, 4], f32[n, 4] -> f32[n, 8]
  %4 = tw.concat %1, %1 along 1 : f32[n, 4], f32[n, 4] -> f32[n, 8]
  tw.output ["y", "twice"] %3, %4 : f32[n, 8], f32[n, 8]
}

// -----

// CHECK-LABEL: tw.graph(%ids
// CHECK:         %[[TABLE:.*]] = tw.weight
// CHECK:         tw.gather %[[TABLE]][%ids] axes [1, -1] : u8[2, 3], i64[n, 1] -> u8[n, 2]
tw.graph(%ids: i64[n, 1]) {
  %0 = tw.weight u8[2, 3] = "010203040506"
  %1 = tw.transpose %0 [1, 0] : u8[2, 3] -> u8[3, 2]
  %2 = tw.gather %1[%ids] axes [-1, 1] : u8[3, 2], i64[n, 1] -> u8[n, 2]
  tw.output ["y"] %2 : u8[n, 2]
}
