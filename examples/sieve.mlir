// Keeps the primes of 2 to 1,000,001 and zeroes the rest, by trial division, and counts them.
//
//   tenweld run examples/sieve.mlir

tw.graph() {
  %positions = tw.iota d0 + 2 : i64[1000000]
  %numbers = tw.map cast %positions : i64[1000000] -> i32[1000000]
  %primes = tw.apply (%n = %numbers: i32[1000000]) -> i32[1000000] {
    %zero = tw.constant i32 = 0
    %one = tw.constant i32 = 1
    %two = tw.constant i32 = 2
    // The first divisor that divides %n, or whose square is beyond it.
    %last = tw.repeat carry(%d = %two: i32) {
      %square = tw.map mul %d, %d : i32
      %isSmall = tw.map le %square, %n : i32, i32 -> bool
      %rest = tw.map rem %n, %d : i32
      %leavesRest = tw.map ne %rest, %zero : i32, i32 -> bool
      %goesOn = tw.map and %isSmall, %leavesRest : bool
      tw.while %goesOn
      %next = tw.map add %d, %one : i32
      tw.yield %next : i32
    }
    %square = tw.map mul %last, %last : i32
    %isPrime = tw.map lt %n, %square : i32, i32 -> bool
    %kept = tw.if %isPrime -> i32 {
      tw.yield %n : i32
    } else {
      tw.yield %zero : i32
    }
    tw.yield %kept : i32
  }
  %isKept = tw.map cast %primes : i32[1000000] -> bool[1000000]
  %ones = tw.map cast %isKept : bool[1000000] -> i32[1000000]
  %count = tw.reduce add %ones over [0] : i32[1000000] -> i32[1]
  tw.output ["primes", "count"] %primes, %count : i32[1000000], i32[1]
}
