// Every op that both Lazuli and JAX know, at least once.

func.func @elementwise(%x: tensor<2x3xf32>, %i: tensor<2x3xi32>, %p: tensor<2x3xi1>, %z: tensor<2x3xcomplex<f32>>) {
  %1 = stablehlo.abs %x : tensor<2x3xf32>
  %2 = stablehlo.cbrt %x : tensor<2x3xf32>
  %3 = stablehlo.ceil %x : tensor<2x3xf32>
  %4 = stablehlo.cosine %x : tensor<2x3xf32>
  %5 = stablehlo.exponential %x : tensor<2x3xf32>
  %6 = stablehlo.exponential_minus_one %x : tensor<2x3xf32>
  %7 = stablehlo.floor %x : tensor<2x3xf32>
  %8 = stablehlo.log %x : tensor<2x3xf32>
  %9 = stablehlo.log_plus_one %x : tensor<2x3xf32>
  %10 = stablehlo.logistic %x : tensor<2x3xf32>
  %11 = stablehlo.negate %x : tensor<2x3xf32>
  %12 = stablehlo.round_nearest_afz %x : tensor<2x3xf32>
  %13 = stablehlo.round_nearest_even %x : tensor<2x3xf32>
  %14 = stablehlo.rsqrt %x : tensor<2x3xf32>
  %15 = stablehlo.sign %x : tensor<2x3xf32>
  %16 = stablehlo.sine %x : tensor<2x3xf32>
  %17 = stablehlo.sqrt %x : tensor<2x3xf32>
  %18 = stablehlo.tan %x : tensor<2x3xf32>
  %19 = stablehlo.tanh %x : tensor<2x3xf32>
  %20 = stablehlo.add %x, %x : tensor<2x3xf32>
  %21 = stablehlo.atan2 %x, %x : tensor<2x3xf32>
  %22 = stablehlo.divide %x, %x : tensor<2x3xf32>
  %23 = stablehlo.maximum %x, %x : tensor<2x3xf32>
  %24 = stablehlo.minimum %x, %x : tensor<2x3xf32>
  %25 = stablehlo.multiply %x, %x : tensor<2x3xf32>
  %26 = stablehlo.power %x, %x : tensor<2x3xf32>
  %27 = stablehlo.remainder %x, %x : tensor<2x3xf32>
  %28 = stablehlo.subtract %x, %x : tensor<2x3xf32>
  %29 = stablehlo.count_leading_zeros %i : tensor<2x3xi32>
  %30 = stablehlo.not %i : tensor<2x3xi32>
  %31 = stablehlo.popcnt %i : tensor<2x3xi32>
  %32 = stablehlo.and %i, %i : tensor<2x3xi32>
  %33 = stablehlo.or %i, %i : tensor<2x3xi32>
  %34 = stablehlo.xor %i, %i : tensor<2x3xi32>
  %35 = stablehlo.shift_left %i, %i : tensor<2x3xi32>
  %36 = stablehlo.shift_right_arithmetic %i, %i : tensor<2x3xi32>
  %37 = stablehlo.shift_right_logical %i, %i : tensor<2x3xi32>
  %38 = stablehlo.real %z : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  %39 = stablehlo.imag %z : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  %40 = stablehlo.abs %z : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
  %41 = stablehlo.bitcast_convert %x : (tensor<2x3xf32>) -> tensor<2x3x4xui8>
  %42 = stablehlo.clamp %x, %x, %x : tensor<2x3xf32>
  %43 = stablehlo.compare GE, %x, %x, TOTALORDER : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  %44 = stablehlo.complex %x, %x : tensor<2x3xcomplex<f32>>
  %45 = stablehlo.convert %x : (tensor<2x3xf32>) -> tensor<2x3xf8E4M3FN>
  %46 = stablehlo.is_finite %x : (tensor<2x3xf32>) -> tensor<2x3xi1>
  %47 = stablehlo.reduce_precision %x, format = e5m10 : tensor<2x3xf32>
  %48 = stablehlo.select %p, %x, %x : tensor<2x3xi1>, tensor<2x3xf32>
  %49 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2x3xf32>
  return
}

func.func @constants() {
  %1 = stablehlo.constant dense<[[1.5, -0.0], [0x7FC00001, 1.0e-40]]> : tensor<2x2xf32>
  %2 = stablehlo.constant dense<[0.1, 1.7976931348623157e308]> : tensor<2xf64>
  %3 = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
  %4 = stablehlo.constant dense<[-8, 7]> : tensor<2xi4>
  %5 = stablehlo.constant dense<18446744073709551615> : tensor<ui64>
  %6 = stablehlo.constant dense<[(1.0, -2.0), (0.5, 0.25)]> : tensor<2xcomplex<f64>>
  %7 = stablehlo.constant dense<"0x803F0040"> : tensor<2xbf16>
  %8 = stablehlo.constant dense<> : tensor<0x3xf16>
  %9 = stablehlo.iota dim = 1 : tensor<2x3xi32>
  return
}

func.func @movement(%x: tensor<2x3xf32>, %s: tensor<f32>, %n: tensor<i32>, %rows: tensor<4x1xi32>) {
  %1 = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<2x3xf32>) -> tensor<3x5x2xf32>
  %2 = stablehlo.broadcast %x, sizes = [4] : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %3 = stablehlo.concatenate %x, %x, dim = 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  %4 = stablehlo.dynamic_slice %x, %n, %n, sizes = [1, 2] : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
  %5 = stablehlo.dynamic_update_slice %x, %4, %n, %n : (tensor<2x3xf32>, tensor<1x2xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
  %6 = stablehlo.pad %x, %s, low = [1, -1], high = [0, 2], interior = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3x6xf32>
  %7 = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %8 = stablehlo.reverse %x, dims = [1] : tensor<2x3xf32>
  %9 = stablehlo.slice %x [1:2, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
  %10 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %11 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>
  %12 = "stablehlo.gather"(%x, %rows) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}> : (tensor<2x3xf32>, tensor<4x1xi32>) -> tensor<4x3xf32>
  %13 = "stablehlo.scatter"(%x, %rows, %12) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true} : (tensor<2x3xf32>, tensor<4x1xi32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %14 = "stablehlo.torch_index_select"(%x, %rows) {batch_dims = 0 : i64, dim = 1 : i64} : (tensor<2x3xf32>, tensor<4x1xi32>) -> tensor<2x4x1xf32>
  return
}

func.func @dynamic(%x: tensor<2x3xf32>, %s: tensor<f32>, %n: tensor<i32>, %v: tensor<2xi64>, %rows: tensor<4x1xi32>, %image: tensor<1x8x4xf32>, %kernel: tensor<3x4x6xf32>, %padding: tensor<1x2xi64>) {
  %1 = stablehlo.dynamic_broadcast_in_dim %x, %v, dims = [0, 1] {known_nonexpanding_dimensions = array<i64: 0>} : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  %2 = stablehlo.dynamic_iota %v, dim = 0 : (tensor<2xi64>) -> tensor<?x?xf32>
  %3 = stablehlo.dynamic_pad %x, %s, %v, %v, %v : (tensor<2x3xf32>, tensor<f32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<?x?xf32>
  %4 = stablehlo.dynamic_reshape %x, %v : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  %5 = stablehlo.real_dynamic_slice %x, %v, %v, %v : (tensor<2x3xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> tensor<?x?xf32>
  %6 = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<2x3xf32>, tensor<i32>) -> tensor<?x3xf32>
  %7 = stablehlo.add %1, %x : (tensor<?x?xf32>, tensor<2x3xf32>) -> tensor<2x?xf32>
  %8 = "stablehlo.dynamic_gather"(%x, %rows, %v) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>} : (tensor<2x3xf32>, tensor<4x1xi32>, tensor<2xi64>) -> tensor<4x?xf32>
  %9 = "stablehlo.dynamic_conv"(%image, %kernel, %padding) {batch_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, f, 0]>, feature_group_count = 1 : i64} : (tensor<1x8x4xf32>, tensor<3x4x6xf32>, tensor<1x2xi64>) -> tensor<1x6x?xf32>
  return
}

func.func @contractions(%x: tensor<2x3xf32>, %y: tensor<3x3xf32>, %image: tensor<1x8x4xf32>, %kernel: tensor<3x2x6xf32>) {
  %1 = stablehlo.dot_general %x, %y, batching_dims = [1] x [0], contracting_dims = [] x [], precision = [HIGHEST, DEFAULT] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<3x2x3xf32>
  %2 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
  %3 = stablehlo.dot %x, %y, precision = [HIGH, HIGH] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
  %4 = stablehlo.einsum %x, %y, config = "ab,bc->ca" : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<3x2xf32>
  %5 = stablehlo.unary_einsum %x, config = "ab->b" : (tensor<2x3xf32>) -> tensor<3xf32>
  %6 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 2]], lhs_dilate = [2], rhs_dilate = [3], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x8x4xf32>, tensor<3x2x6xf32>) -> tensor<1x6x6xf32>
  return
}

func.func @reductions(%x: tensor<2x3xf32>, %i: tensor<2x3xi32>, %s: tensor<f32>, %n: tensor<i32>) {
  %1 = stablehlo.reduce(%x init: %s) applies stablehlo.maximum across dimensions = [0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3xf32>
  %2:2 = stablehlo.reduce(%x init: %s), (%i init: %n) across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<2x3xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
  reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
    stablehlo.return %b, %c : tensor<f32>, tensor<i32>
  }
  %3 = "stablehlo.reduce_window"(%x, %s) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {padding = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>, window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 1, 2>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<1x2xf32>
  %4 = "stablehlo.select_and_scatter"(%x, %3, %s) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>} : (tensor<2x3xf32>, tensor<1x2xf32>, tensor<f32>) -> tensor<2x3xf32>
  %5 = "stablehlo.map"(%x, %x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {dimensions = array<i64: 0, 1>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %6 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 1 : i64, is_stable = true} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

func.func private @"only declared"(tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<i32>)

func.func private @identity(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  return %x : tensor<2x3xf32>
}

func.func @control(%x: tensor<2x3xf32>, %p: tensor<i1>, %n: tensor<i32>) {
  %1 = "stablehlo.if"(%p) ({
    stablehlo.return %x : tensor<2x3xf32>
  }, {
    stablehlo.return %x : tensor<2x3xf32>
  }) : (tensor<i1>) -> tensor<2x3xf32>
  %2 = "stablehlo.case"(%n) ({
    stablehlo.return %x : tensor<2x3xf32>
  }) : (tensor<i32>) -> tensor<2x3xf32>
  %3:2 = stablehlo.while(%going = %p, %y = %x) : tensor<i1>, tensor<2x3xf32>
  cond {
    stablehlo.return %going : tensor<i1>
  } do {
    stablehlo.return %going, %x : tensor<i1>, tensor<2x3xf32>
  }
  %4:2 = call @"only declared"(%3#1) : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<i32>)
  %5 = stablehlo.composite "my.identity" %x {composite_attributes = {k = 1 : i64, s = "a, \22b\22}"}, decomposition = @identity, version = 2 : i32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  stablehlo.custom_call @target(%x) {api_version = 4 : i32, backend_config = {uplo = 76 : ui8}, has_side_effect = true} : (tensor<2x3xf32>) -> ()
  %7:2 = stablehlo.optimization_barrier %x, %n : tensor<2x3xf32>, tensor<i32>
  %8 = stablehlo.tuple %x, %n : tuple<tensor<2x3xf32>, tensor<i32>>
  %9 = stablehlo.get_tuple_element %8[1] : (tuple<tensor<2x3xf32>, tensor<i32>>) -> tensor<i32>
  return
}

func.func @numerical(%x: tensor<2x3xf32>, %y: tensor<3x3xf32>, %w: tensor<3xf32>, %s: tensor<f32>, %state: tensor<2xui64>) {
  %1 = "stablehlo.batch_norm_inference"(%x, %w, %w, %w, %w) {epsilon = 1.0e-03 : f32, feature_index = 1 : i64} : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %2:3 = "stablehlo.batch_norm_training"(%x, %w, %w) {epsilon = 1.0e-03 : f32, feature_index = 1 : i64} : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  %3:3 = "stablehlo.batch_norm_grad"(%x, %w, %w, %w, %x) {epsilon = 1.0e-03 : f32, feature_index = 1 : i64} : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  %4 = stablehlo.cholesky %y, lower = true : tensor<3x3xf32>
  %5 = "stablehlo.triangular_solve"(%y, %x) {left_side = false, lower = true, transpose_a = #stablehlo<transpose ADJOINT>, unit_diagonal = false} : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %6 = stablehlo.fft %x, type = RFFT, length = [2, 3] : (tensor<2x3xf32>) -> tensor<2x2xcomplex<f32>>
  %7 = stablehlo.constant dense<[2, 3]> : tensor<2xi64>
  %8 = stablehlo.rng %s, %s, %7, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<2x3xf32>
  %9:2 = stablehlo.rng_bit_generator %state, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
  return
}

func.func @processes(%x: tensor<2x3xf32>) {
  %1 = stablehlo.create_token : !stablehlo.token
  %2 = stablehlo.after_all %1, %1 : !stablehlo.token
  %3 = stablehlo.partition_id : tensor<ui32>
  %4 = stablehlo.replica_id : tensor<ui32>
  %5 = "stablehlo.all_gather"(%x) {all_gather_dim = 1 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, use_global_device_ids} : (tensor<2x3xf32>) -> tensor<2x6xf32>
  %6 = "stablehlo.all_reduce"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %7 = "stablehlo.all_to_all"(%x) {concat_dimension = 1 : i64, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, split_count = 2 : i64, split_dimension = 0 : i64} : (tensor<2x3xf32>) -> tensor<1x6xf32>
  %8 = "stablehlo.collective_broadcast"(%x) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %9 = "stablehlo.cross-replica-sum"(%x) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %10 = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %11 = "stablehlo.reduce_scatter"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>, scatter_dimension = 0 : i64} : (tensor<2x3xf32>) -> tensor<1x3xf32>
  %12 = "stablehlo.send"(%x, %1) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>} : (tensor<2x3xf32>, !stablehlo.token) -> !stablehlo.token
  %13:2 = "stablehlo.recv"(%1) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>} : (!stablehlo.token) -> (tensor<2x3xf32>, !stablehlo.token)
  %14 = "stablehlo.async_start"(%x) ({
  ^bb0(%a: tensor<2x3xf32>):
    %part = stablehlo.slice %a [0:2, 0:3] : (tensor<2x3xf32>) -> tensor<2x3xf32>
    stablehlo.return %part : tensor<2x3xf32>
  }) : (tensor<2x3xf32>) -> !stablehlo.future<tensor<2x3xf32>>
  %15 = "stablehlo.async_done"(%14) : (!stablehlo.future<tensor<2x3xf32>>) -> tensor<2x3xf32>
  return
}

func.func @chlo(%x: tensor<2x3xf32>, %i: tensor<2x3xi32>, %p: tensor<2x3xi1>, %z: tensor<2x3xcomplex<f32>>, %w: tensor<3xf32>, %experts: tensor<4x3x5xf32>, %groups: tensor<4xi32>) {
  %1 = chlo.acos %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %2 = chlo.acosh %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %3 = chlo.asin %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %4 = chlo.asinh %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %5 = chlo.atan %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %6 = chlo.atanh %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %7 = chlo.bessel_i1e %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %8 = chlo.cosh %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %9 = chlo.digamma %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %10 = chlo.erf %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %11 = chlo.erf_inv %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %12 = chlo.erfc %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %13 = chlo.lgamma %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %14 = chlo.sinh %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %15 = chlo.square %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %16 = chlo.tan %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %17 = chlo.conj %z : tensor<2x3xcomplex<f32>> -> tensor<2x3xcomplex<f32>>
  %18 = chlo._asin_acos_kernel %z : tensor<2x3xcomplex<f32>> -> tensor<2x3xcomplex<f32>>
  %19 = chlo.is_inf %x : tensor<2x3xf32> -> tensor<2x3xi1>
  %20 = chlo.is_neg_inf %x : tensor<2x3xf32> -> tensor<2x3xi1>
  %21 = chlo.is_pos_inf %x : tensor<2x3xf32> -> tensor<2x3xi1>
  %22 = chlo.next_after %x, %x : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  %23 = chlo.polygamma %x, %x : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  %24 = chlo.zeta %x, %x : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  %25 = chlo.mulhi %i, %i : tensor<2x3xi32>, tensor<2x3xi32> -> tensor<2x3xi32>
  %26 = "chlo.constant_like"(%i) {value = -2.5 : f32} : (tensor<2x3xi32>) -> tensor<2x3xf32>
  %27:2 = chlo.top_k(%x, k = 2) : tensor<2x3xf32> -> (tensor<2x2xf32>, tensor<2x2xi32>)
  %28 = "chlo.ragged_dot"(%x, %experts, %groups) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>} : (tensor<2x3xf32>, tensor<4x3x5xf32>, tensor<4xi32>) -> tensor<2x5xf32>
  %29:2 = chlo.scan(%x) inits(%w) dimension=0 attributes {is_reverse = true} {
  ^bb0(%row: tensor<3xf32>, %carry: tensor<3xf32>):
    stablehlo.return %carry, %row : tensor<3xf32>, tensor<3xf32>
  } : (tensor<2x3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>)
  %30 = chlo.broadcast_add %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %31 = chlo.broadcast_atan2 %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %32 = chlo.broadcast_divide %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %33 = chlo.broadcast_maximum %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %34 = chlo.broadcast_minimum %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %35 = chlo.broadcast_multiply %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %36 = chlo.broadcast_next_after %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %37 = chlo.broadcast_polygamma %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %38 = chlo.broadcast_power %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %39 = chlo.broadcast_remainder %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %40 = chlo.broadcast_subtract %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %41 = chlo.broadcast_zeta %x, %w : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %42 = chlo.broadcast_and %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %43 = chlo.broadcast_or %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %44 = chlo.broadcast_xor %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %45 = chlo.broadcast_shift_left %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %46 = chlo.broadcast_shift_right_arithmetic %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %47 = chlo.broadcast_shift_right_logical %i, %i : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
  %48 = chlo.broadcast_complex %w, %x {broadcast_dimensions = array<i64: 1>} : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xcomplex<f32>>
  %49 = chlo.broadcast_compare %x, %w {comparison_direction = #chlo<comparison_direction LT>} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi1>
  %50 = chlo.broadcast_select %p, %w, %w : (tensor<2x3xi1>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}
