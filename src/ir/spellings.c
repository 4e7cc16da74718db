/* What MLIR calls each attribute, and how it writes the value. */
#include "ir/syntax.h"

/* clang-format off */
#define IS(key_, form_) .key = LZ_A_##key_, .form = LZ_FORM_##form_
#define WORDS(prefix_, ...) .prefix = prefix_, .words = (const char *const[]){__VA_ARGS__, NULL}
#define FIELDS(prefix_, ...) \
    .form = LZ_FORM_FIELDS, .prefix = prefix_, .fields = (const lz_spelling[]){__VA_ARGS__, {0}}

#define DIRECTIONS "EQ", "NE", "GE", "GT", "LE", "LT"
#define PRECISIONS "DEFAULT", "HIGH", "HIGHEST"
#define DOT_FIELDS \
    {"lhs_batching_dimensions", IS(LHS_BATCHING, INTS)}, \
    {"rhs_batching_dimensions", IS(RHS_BATCHING, INTS)}, \
    {"lhs_contracting_dimensions", IS(LHS_CONTRACTING, INTS)}, \
    {"rhs_contracting_dimensions", IS(RHS_CONTRACTING, INTS)}
#define COMPARE_TYPES "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"

const lz_spelling lz_spellings[] = {
    {"value", IS(VALUE, DENSE)},
    {"result_accuracy", FIELDS("#stablehlo.result_accuracy",
        {"atol", IS(ACCURACY_ATOL, F64)},
        {"rtol", IS(ACCURACY_RTOL, F64)},
        {"ulps", IS(ACCURACY_ULPS, I64)},
        {"mode", IS(ACCURACY_MODE, ENUM),
         WORDS("#stablehlo.result_accuracy_mode<", "DEFAULT", "HIGHEST", "TOLERANCE")})},
    {"comparison_direction", IS(DIRECTION, ENUM),
     WORDS("#stablehlo<comparison_direction ", DIRECTIONS)},
    {"compare_type", IS(COMPARE_TYPE, ENUM), WORDS("#stablehlo<comparison_type ", COMPARE_TYPES)},
    {"exponent_bits", IS(EXPONENT_BITS, I32)},
    {"mantissa_bits", IS(MANTISSA_BITS, I32)},

    {"dimension", IS(DIMENSION, I64)},
    {"iota_dimension", IS(DIMENSION, I64)},
    {"dimensions", IS(DIMENSIONS, INTS)},
    {"broadcast_dimensions", IS(DIMENSIONS, INTS)},
    {"permutation", IS(DIMENSIONS, INTS)},
    {"start_indices", IS(START, INTS)},
    {"limit_indices", IS(LIMIT, INTS)},
    {"strides", IS(STRIDES, INTS)},
    {"slice_sizes", IS(SLICE_SIZES, INTS)},
    {"edge_padding_low", IS(LOW, INTS)},
    {"edge_padding_high", IS(HIGH, INTS)},
    {"interior_padding", IS(INTERIOR, INTS)},
    {"index", IS(INDEX, I32)},
    {"is_stable", IS(IS_STABLE, BOOL)},
    {"k", IS(K, I64)},
    {"offset", IS(OFFSET, I64)},
    {"descending", IS(DESCENDING, BOOL)},
    {"reverse", IS(REVERSE, BOOL)},

    {"dot_dimension_numbers", FIELDS("#stablehlo.dot", DOT_FIELDS)},
    {"precision_config", IS(PRECISION, ENUMS), WORDS("#stablehlo<precision ", PRECISIONS)},
    {"algorithm", FIELDS("#stablehlo.dot_algorithm",
        {"lhs_precision_type", IS(LHS_PRECISION_TYPE, TEXT)},
        {"rhs_precision_type", IS(RHS_PRECISION_TYPE, TEXT)},
        {"accumulation_type", IS(ACCUMULATION_TYPE, TEXT)},
        {"lhs_component_count", IS(LHS_COMPONENTS, I64)},
        {"rhs_component_count", IS(RHS_COMPONENTS, I64)},
        {"num_primitive_operations", IS(PRIMITIVE_OPERATIONS, I64)},
        {"allow_imprecise_accumulation", IS(IMPRECISE_ACCUMULATION, BOOL)})},

    {"dimension_numbers", IS(INPUT_LAYOUT, LAYOUT), .alias = "conv_numbers"},
    {"feature_group_count", IS(FEATURE_GROUPS, I64)},
    {"batch_group_count", IS(BATCH_GROUPS, I64)},
    {"window_dimensions", IS(WINDOW_DIMENSIONS, INTS)},
    {"window_strides", IS(WINDOW_STRIDES, INTS)},
    {"padding", IS(PADDING, PAIRS)},
    {"base_dilations", IS(BASE_DILATIONS, INTS)},
    {"lhs_dilation", IS(BASE_DILATIONS, INTS)},
    {"window_dilations", IS(WINDOW_DILATIONS, INTS)},
    {"rhs_dilation", IS(WINDOW_DILATIONS, INTS)},
    {"window_reversal", IS(WINDOW_REVERSAL, BOOLS)},

    {"dimension_numbers", .alias = "gather_numbers", FIELDS("#stablehlo.gather",
        {"offset_dims", IS(WINDOW_AXES, INTS)},
        {"collapsed_slice_dims", IS(COLLAPSED_AXES, INTS)},
        {"operand_batching_dims", IS(OPERAND_BATCHING, INTS)},
        {"start_indices_batching_dims", IS(INDICES_BATCHING, INTS)},
        {"start_index_map", IS(INDEX_MAP, INTS)},
        {"index_vector_dim", IS(INDEX_VECTOR_DIM, I64)})},
    {"scatter_dimension_numbers", FIELDS("#stablehlo.scatter",
        {"update_window_dims", IS(WINDOW_AXES, INTS)},
        {"inserted_window_dims", IS(COLLAPSED_AXES, INTS)},
        {"input_batching_dims", IS(OPERAND_BATCHING, INTS)},
        {"scatter_indices_batching_dims", IS(INDICES_BATCHING, INTS)},
        {"scatter_dims_to_operand_dims", IS(INDEX_MAP, INTS)},
        {"index_vector_dim", IS(INDEX_VECTOR_DIM, I64)})},
    {"indices_are_sorted", IS(INDICES_ARE_SORTED, BOOL)},
    {"unique_indices", IS(UNIQUE_INDICES, BOOL)},

    {"callee", IS(CALLEE, SYMBOL)},
    {"decomposition", IS(CALLEE, SYMBOL)},
    {"name", IS(NAME, STRING)},
    {"version", IS(VERSION, I32)},
    {"composite_attributes", IS(CONFIG, TEXT)},
    {"call_target_name", IS(CALLEE, TARGET)},
    {"api_version", IS(VERSION, I32)},
    {"has_side_effect", IS(HAS_SIDE_EFFECT, BOOL)},
    {"backend_config", IS(CONFIG, TEXT)},
    {"mhlo.backend_config", IS(MHLO_CONFIG, TEXT)},
    {"error_message", IS(MESSAGE, STRING)},

    {"known_expanding_dimensions", IS(EXPANDING, INTS)},
    {"known_nonexpanding_dimensions", IS(NONEXPANDING, INTS)},
    {"broadcast_sizes", IS(SIZES, INTS)},
    {"einsum_config", IS(EINSUM, STRING)},
    {"batch_dims", IS(BATCH_DIMS, I64)},
    {"dim", IS(DIMENSION, I64)},
    {"epsilon", IS(EPSILON, F32)},
    {"feature_index", IS(DIMENSION, I64)},
    {"lower", IS(LOWER, BOOL)},
    {"left_side", IS(LEFT_SIDE, BOOL)},
    {"unit_diagonal", IS(UNIT_DIAGONAL, BOOL)},
    {"transpose_a", IS(TRANSPOSE_A, ENUM),
     WORDS("#stablehlo<transpose ", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")},
    {"fft_type", IS(FFT_TYPE, ENUM), WORDS("#stablehlo<fft_type ", "FFT", "IFFT", "RFFT", "IRFFT")},
    {"fft_length", IS(SIZES, INTS)},
    {"rng_distribution", IS(DISTRIBUTION, ENUM),
     WORDS("#stablehlo<rng_distribution ", "UNIFORM", "NORMAL")},
    {"rng_algorithm", IS(GENERATOR, ENUM),
     WORDS("#stablehlo<rng_algorithm ", "DEFAULT", "THREE_FRY", "PHILOX")},

    {"replica_groups", IS(REPLICA_GROUPS, DENSE)},
    {"source_target_pairs", IS(SOURCE_TARGET_PAIRS, DENSE)},
    {"channel_handle", FIELDS("#stablehlo.channel_handle",
        {"handle", IS(CHANNEL, I64)},
        {"type", IS(CHANNEL_TYPE, I64)})},
    {"use_global_device_ids", IS(GLOBAL_IDS, UNIT)},
    {"has_dynamic_root", IS(DYNAMIC_ROOT, UNIT)},
    {"is_host_transfer", IS(HOST_TRANSFER, BOOL)},
    {"all_gather_dim", IS(DIMENSION, I64)},
    {"scatter_dimension", IS(DIMENSION, I64)},
    {"split_dimension", IS(DIMENSION, I64)},
    {"concat_dimension", IS(CONCAT_DIMENSION, I64)},
    {"split_count", IS(SPLIT_COUNT, I64)},

    {"value", IS(VALUE, SCALAR), .alias = "scalar_value"},
    {"comparison_direction", IS(DIRECTION, ENUM), .alias = "chlo_direction",
     WORDS("#chlo<comparison_direction ", DIRECTIONS)},
    {"compare_type", IS(COMPARE_TYPE, ENUM), .alias = "chlo_compare_type",
     WORDS("#chlo<comparison_type ", COMPARE_TYPES)},
    {"precision_config", IS(PRECISION, ENUMS), .alias = "chlo_precision",
     WORDS("#chlo<precision ", PRECISIONS)},
    {"ragged_dot_dimension_numbers", FIELDS("#chlo.ragged_dot", DOT_FIELDS,
        {"lhs_ragged_dimensions", IS(LHS_RAGGED, INTS)},
        {"rhs_group_dimensions", IS(RHS_GROUP, INTS)})},
    {"operandSegmentSizes", IS(SEGMENTS, INTS), .alias = "segments"},
    {"scan_dim_size", IS(SCAN_SIZE, I64)},
    {"is_reverse", IS(REVERSE, BOOL)},
    {"is_associative", IS(IS_ASSOCIATIVE, BOOL)},

    {"tolerance", IS(TOLERANCE, F64)},
    {"min_ulp_difference", IS(MIN_ULP, U64)},
    {"max_ulp_difference", IS(MAX_ULP, U64)},
    {0},
};

const lz_spelling lz_window_spellings[] = {
    {"stride", IS(WINDOW_STRIDES, INTS)},
    {"pad", IS(PADDING, PAIRS)},
    {"lhs_dilate", IS(BASE_DILATIONS, INTS)},
    {"rhs_dilate", IS(WINDOW_DILATIONS, INTS)},
    {"reverse", IS(WINDOW_REVERSAL, BOOLS)},
    {0},
};

const char *const lz_layout_fields[3][3] = {
    {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"},
    {"kernel_output_feature_dimension", "kernel_input_feature_dimension",
     "kernel_spatial_dimensions"},
    {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"},
};
/* clang-format on */
