// Every op of MLIR's own dialects that Lazuli reads, in text that MLIR 19 accepts.

func.func @tensors(%a: tensor<6x10xf32>, %d: tensor<?x?xf32>, %u: tensor<*xf32>, %v: tensor<6xf32>,
                   %p: tensor<3x3x2x4xf32>, %at: tensor<5x1xi32>, %shape: tensor<2xindex>, %i: index, %f: f32) {
  %bits = tensor.bitcast %a : tensor<6x10xf32> to tensor<?x10xui32>
  %ranked = tensor.cast %u : tensor<*xf32> to tensor<4x?xf32>
  %flat = tensor.collapse_shape %p [[0, 1], [2, 3]] : tensor<3x3x2x4xf32> into tensor<9x8xf32>
  %joined = tensor.concat dim(1) %a, %d : (tensor<6x10xf32>, tensor<?x?xf32>) -> tensor<6x?xf32>
  %size = tensor.dim %u, %i : tensor<*xf32>
  %empty = tensor.empty(%i) : tensor<3x?xbf16>
  %split = tensor.expand_shape %d [[0, 1], [2]] output_shape [%i, 4, %i] : tensor<?x?xf32> into tensor<?x4x?xf32>
  %element = tensor.extract %a[%i, %size] : tensor<6x10xf32>
  %row = tensor.extract_slice %a[%i, 1] [1, %size] [1, 2] : tensor<6x10xf32> to tensor<?xf32>
  %pair = tensor.from_elements %i, %size : tensor<2xindex>
  %rows = tensor.gather %a[%at] gather_dims([0]) unique : (tensor<6x10xf32>, tensor<5x1xi32>) -> tensor<5x10xf32>
  %made = tensor.generate %i {
  ^bb0(%y: index, %x: index):
    tensor.yield %x : index
  } : tensor<?x5xindex>
  %set = tensor.insert %f into %d[%i, %size] : tensor<?x?xf32>
  %placed = tensor.insert_slice %v into %a[0, %i] [6, 1] [1, 1] : tensor<6xf32> into tensor<6x10xf32>
  %packed = tensor.pack %a padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %p : tensor<6x10xf32> -> tensor<3x3x2x4xf32>
  %padded = tensor.pad %v nofold low[%i] high[1] {
  ^bb0(%x: index):
    tensor.yield %f : f32
  } : tensor<6xf32> to tensor<?xf32>
  %rank = tensor.rank %u : tensor<*xf32>
  %reshaped = tensor.reshape %a(%shape) : (tensor<6x10xf32>, tensor<2xindex>) -> tensor<?x15xf32>
  %scattered = tensor.scatter %rows into %a[%at] scatter_dims([0]) unique : (tensor<5x10xf32>, tensor<6x10xf32>, tensor<5x1xi32>) -> tensor<6x10xf32>
  %same = tensor.splat %f[%i] : tensor<?x8xf32>
  %tiles = tensor.empty(%i, %i) : tensor<?x10x?xf32>
  %unpacked = tensor.unpack %tiles inner_dims_pos = [0] inner_tiles = [%i] into %a : tensor<?x10x?xf32> -> tensor<6x10xf32>

  %extents = shape.shape_of %d : tensor<?x?xf32> -> tensor<2xindex>
  %fit = shape.is_broadcastable %extents, %shape : tensor<2xindex>, tensor<2xindex>
  cf.assert %fit, "the \"shapes\" must fit"
  %common = shape.broadcast %extents, %shape : tensor<2xindex>, tensor<2xindex> -> tensor<2xindex>
  return
}

func.func @control(%a: tensor<6x10xf32>, %v: tensor<6xf32>, %i: index, %f: f32, %c: i1, %n: i32) {
  %sums:2 = scf.for %k = %n to %n step %n iter_args(%x = %f, %y = %a) -> (f32, tensor<6x10xf32>) : i32 {
    scf.yield %x, %y : f32, tensor<6x10xf32>
  }
  scf.for %k = %i to %i step %i {
    scf.if %c {
      cf.assert %c, "never"
    }
  }
  %chosen = scf.if %c -> f32 {
    scf.yield %f : f32
  } else {
    scf.yield %sums#0 : f32
  }
  %last = scf.while (%x = %f) : (f32) -> i32 {
    scf.condition(%c) %n : i32
  } do {
  ^bb0(%y: i32):
    scf.yield %f : f32
  }
  %filled = scf.forall (%j, %k) = (0, %i) to (6, 4) step (1, %i) shared_outs(%o = %a) -> tensor<6x10xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %v into %o[0, %j] [6, 1] [1, 1] : tensor<6xf32> into tensor<6x10xf32>
    }
  }
  scf.forall (%j) in (%i) {
    scf.forall.in_parallel {
    }
  }
  %switched:2 = scf.index_switch %i -> f32, i32
  case 2 {
    scf.yield %f, %n : f32, i32
  }
  default {
    scf.yield %chosen, %last : f32, i32
  }
  %once = scf.execute_region -> f32 {
    scf.yield %f : f32
  }
  return
}

func.func @numbers(%f: f32, %n: i32, %c: i1, %v: tensor<?xf32>, %mask: tensor<?xi1>) {
  %true = arith.constant true
  %three = arith.constant 3 : index
  %half = arith.constant 0.5 : bf16
  %sizes = arith.constant dense<[2, 3]> : tensor<2xindex>
  %loose = arith.addf %v, %v fastmath<nnan, ninf> : tensor<?xf32>
  %exact = arith.addi %n, %n overflow<nsw> : i32
  %sum, %carry = arith.addui_extended %n, %n : i32, i1
  %signed:2 = arith.mulsi_extended %n, %n : i32
  %unsigned:2 = arith.mului_extended %n, %n : i32
  %less = arith.cmpf ult, %v, %v : tensor<?xf32>
  %more = arith.cmpi sge, %n, %n : i32
  %either = arith.select %c, %v, %loose : tensor<?xf32>
  %each = arith.select %mask, %v, %loose : tensor<?xi1>, tensor<?xf32>
  %bits = arith.bitcast %f : f32 to i32
  %extf = arith.extf %v : tensor<?xf32> to tensor<?xf64>
  %extsi = arith.extsi %c : i1 to i8
  %extui = arith.extui %n : i32 to i64
  %fptosi = arith.fptosi %f : f32 to i16
  %fptoui = arith.fptoui %f : f32 to i64
  %index = arith.index_cast %n : i32 to index
  %narrow = arith.index_castui %three : index to i8
  %sitofp = arith.sitofp %n : i32 to f16
  %truncf = arith.truncf %f toward_zero fastmath<fast> : f32 to f16
  %trunci = arith.trunci %n : i32 to i1
  %uitofp = arith.uitofp %n : i32 to f64
  %fpowi = math.fpowi %f, %n : f32, i32
  %addf = arith.addf %f, %f : f32
  %addi = arith.addi %n, %n : i32
  %andi = arith.andi %n, %n : i32
  %ceildivsi = arith.ceildivsi %n, %n : i32
  %ceildivui = arith.ceildivui %n, %n : i32
  %divf = arith.divf %f, %f : f32
  %divsi = arith.divsi %n, %n : i32
  %divui = arith.divui %n, %n : i32
  %floordivsi = arith.floordivsi %n, %n : i32
  %maximumf = arith.maximumf %f, %f : f32
  %maxnumf = arith.maxnumf %f, %f : f32
  %maxsi = arith.maxsi %n, %n : i32
  %maxui = arith.maxui %n, %n : i32
  %minimumf = arith.minimumf %f, %f : f32
  %minnumf = arith.minnumf %f, %f : f32
  %minsi = arith.minsi %n, %n : i32
  %minui = arith.minui %n, %n : i32
  %mulf = arith.mulf %f, %f : f32
  %muli = arith.muli %n, %n : i32
  %negf = arith.negf %f : f32
  %ori = arith.ori %n, %n : i32
  %remf = arith.remf %f, %f : f32
  %remsi = arith.remsi %n, %n : i32
  %remui = arith.remui %n, %n : i32
  %shli = arith.shli %n, %n : i32
  %shrsi = arith.shrsi %n, %n : i32
  %shrui = arith.shrui %n, %n : i32
  %subf = arith.subf %f, %f : f32
  %subi = arith.subi %n, %n : i32
  %xori = arith.xori %n, %n : i32
  %absf = math.absf %f : f32
  %absi = math.absi %n : i32
  %acos = math.acos %f : f32
  %acosh = math.acosh %f : f32
  %asin = math.asin %f : f32
  %asinh = math.asinh %f : f32
  %atan = math.atan %f : f32
  %atan2 = math.atan2 %f, %f : f32
  %atanh = math.atanh %f : f32
  %cbrt = math.cbrt %f : f32
  %ceil = math.ceil %f : f32
  %copysign = math.copysign %f, %f : f32
  %cos = math.cos %f : f32
  %cosh = math.cosh %f : f32
  %ctlz = math.ctlz %n : i32
  %ctpop = math.ctpop %n : i32
  %cttz = math.cttz %n : i32
  %erf = math.erf %f : f32
  %exp = math.exp %f : f32
  %exp2 = math.exp2 %f : f32
  %expm1 = math.expm1 %f : f32
  %floor = math.floor %f : f32
  %fma = math.fma %f, %f, %f : f32
  %ipowi = math.ipowi %n, %n : i32
  %log = math.log %f : f32
  %log10 = math.log10 %f : f32
  %log1p = math.log1p %f : f32
  %log2 = math.log2 %f : f32
  %powf = math.powf %f, %f : f32
  %round = math.round %f : f32
  %roundeven = math.roundeven %f : f32
  %rsqrt = math.rsqrt %f : f32
  %sin = math.sin %f : f32
  %sinh = math.sinh %f : f32
  %sqrt = math.sqrt %f : f32
  %tan = math.tan %f : f32
  %tanh = math.tanh %f : f32
  %trunc = math.trunc %f : f32
  return
}
