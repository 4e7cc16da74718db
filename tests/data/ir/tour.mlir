// A little of everything that runs: a product with an epilogue, a loop in one kernel, a loop of
// steps, a sort, a call, and a size that depends on data. Its literals round differently in each
// floating-point mode, and one is subnormal. tour.mlirbc is the same program as bytecode.
func.func private @normalise(%x: tensor<8x12xf32>) -> tensor<8x12xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %e = stablehlo.exponential %x : tensor<8x12xf32>
  %sums = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<8x12xf32>, tensor<f32>) -> tensor<8xf32>
  %wide = stablehlo.broadcast_in_dim %sums, dims = [0] : (tensor<8xf32>) -> tensor<8x12xf32>
  %y = stablehlo.divide %e, %wide : tensor<8x12xf32>
  return %y : tensor<8x12xf32>
}

func.func @main(%x: tensor<8x12xf32>, %n: tensor<i32>) -> (tensor<8x12xf32>, tensor<3xf64>, tensor<8x12xf32>) {
  %start = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %tenth = stablehlo.constant dense<0.1> : tensor<12x12xf32>
  %ramp = stablehlo.iota dim = 1 : tensor<12x12xf32>
  %w = stablehlo.multiply %ramp, %tenth : tensor<12x12xf32>
  %large:2 = stablehlo.while(%i = %start, %h = %x) : tensor<i32>, tensor<8x12xf32>
  cond {
    %again = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %p = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0] : (tensor<8x12xf32>, tensor<12x12xf32>) -> tensor<8x12xf32>
    %s = stablehlo.sine %p : tensor<8x12xf32>
    %y = func.call @normalise(%s) : (tensor<8x12xf32>) -> tensor<8x12xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<8x12xf32>
  }
  %seeds = stablehlo.constant dense<[0.1, 0.7, 1.0e-310]> : tensor<3xf64>
  %small:2 = stablehlo.while(%i = %start, %v = %seeds) : tensor<i32>, tensor<3xf64>
  cond {
    %again = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %sum = stablehlo.add %v, %seeds : tensor<3xf64>
    stablehlo.return %next, %sum : tensor<i32>, tensor<3xf64>
  }
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %before = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 1 : i64, is_stable = true} : (tensor<8x12xf32>) -> tensor<8x12xf32>
  return %large#1, %small#1, %sorted : tensor<8x12xf32>, tensor<3xf64>, tensor<8x12xf32>
}

func.func @staged(%x: tensor<8x12xf32>, %n: tensor<i32>) -> tensor<?xf32> {
  %twice = stablehlo.add %n, %n : tensor<i32>
  %shape = stablehlo.reshape %twice : (tensor<i32>) -> tensor<1xi32>
  %ramp = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %roots = stablehlo.sqrt %ramp : tensor<?xf32>
  return %roots : tensor<?xf32>
}
