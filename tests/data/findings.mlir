// Each program must succeed on zeros. One marked "compiles" is not called, and one marked "refused"
// must fail with those words.

// Only the second result of an unrolled reduction is stored, to spare its views their work.
func.func @main(%x: tensor<2xi32>) {
  %i = stablehlo.iota dim = 0 : tensor<2xi32>
  %0 = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %0), (%i init: %0) across dimensions = [0]
    : (tensor<2xi32>, tensor<2xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  reducer(%a: tensor<i32>, %b: tensor<i32>) (%c: tensor<i32>, %d: tensor<i32>) {
    %1 = stablehlo.add %a, %b : tensor<i32>
    %2 = stablehlo.add %c, %d : tensor<i32>
    stablehlo.return %1, %2 : tensor<i32>, tensor<i32>
  }
  %line = stablehlo.reshape %r#1 : (tensor<i32>) -> tensor<1xi32>
  %twice = stablehlo.add %line, %line : tensor<1xi32>
  %both = stablehlo.concatenate %line, %twice, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  check.expect_eq_const %both, dense<[1, 2]> : tensor<2xi32>
  return
}

// -----
// The planner's costs overflowed.
// compiles
// refused: i8[4611686018427387904] is past the limit of 2^48 elements
func.func @main(%x: tensor<i8>) -> tensor<i8> {
  %wide = stablehlo.iota dim = 0 : tensor<4611686018427387904xi8>
  %sum = stablehlo.reduce(%wide init: %x) applies stablehlo.add across dimensions = [0]
    : (tensor<4611686018427387904xi8>, tensor<i8>) -> tensor<i8>
  return %sum : tensor<i8>
}

// -----
// This took seconds and gigabytes to refuse.
// compiles
// refused: a matrix of order 1048576 would take it past the limit
func.func @main(%x: tensor<1048576x1048576xf32>) -> tensor<1048576x1048576xf32> {
  %factor = stablehlo.cholesky %x : tensor<1048576x1048576xf32>
  return %factor : tensor<1048576x1048576xf32>
}

// -----
// Once optimised, the constant was still printed as of indices, and its user was not.
// compiles
func.func @main(%x: tensor<3xindex>) -> tensor<3xindex> {
  %two = stablehlo.constant dense<2> : tensor<3xindex>
  %less = stablehlo.subtract %x, %two : tensor<3xindex>
  return %less : tensor<3xindex>
}
