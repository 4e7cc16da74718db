// Each program is called on zeros and must succeed, unless its comment says otherwise.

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
