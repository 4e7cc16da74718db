// Each program is called on zeros and must succeed, unless its comment says otherwise.

// Only a view of the second result of an unrolled reduction is dear enough to store.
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
  %wide = stablehlo.broadcast_in_dim %r#1, dims = [] : (tensor<i32>) -> tensor<2xi32>
  %sum = stablehlo.add %wide, %x : tensor<2xi32>
  %back = stablehlo.reverse %x, dims = [0] : tensor<2xi32>
  %both = stablehlo.concatenate %sum, %back, %wide, dim = 0
    : (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<6xi32>
  check.expect_eq_const %both, dense<[1, 1, 0, 0, 1, 1]> : tensor<6xi32>
  return
}
