/* Elementwise ops that are made of others. */
#include <math.h>

#include "passes/rewrite.h"

static lz_value *like_result(lz_builder *b, const lz_node *node, lz_value *x)
{
    return x->type.rank ? x : lz_build_filled(b, x, lz_shape_of(node->out->type));
}

bool lz_rule_clamp(lz_builder *b, const lz_node *node, lz_value **results)
{
    lz_value *raised =
        lz_build_binary(b, LZ_OP_MAXIMUM, node->in[1], like_result(b, node, node->in[0]));
    return lz_give(results,
                   lz_build_binary(b, LZ_OP_MINIMUM, raised, like_result(b, node, node->in[2])));
}

bool lz_rule_select(lz_builder *b, const lz_node *node, lz_value **results)
{
    const lz_dense *known = lz_dense_of(node->in[0]);
    if (known && known->splat)
        return lz_give(results, node->in[lz_dense_bits(known, 0) ? 1 : 2]);
    return node->in[0]->type.rank != node->out->type.rank &&
           lz_give(results,
                   lz_build_select(b, like_result(b, node, node->in[0]), node->in[1], node->in[2]));
}

bool lz_rule_convert(lz_builder *b, const lz_node *node, lz_value **results)
{
    (void)b;
    return node->in[0]->type.dtype == node->out->type.dtype && lz_give(results, node->in[0]);
}

bool lz_rule_square(lz_builder *b, const lz_node *node, lz_value **results)
{
    return lz_give(results, lz_build_binary(b, LZ_OP_MULTIPLY, node->in[0], node->in[0]));
}

/* x * x is the correctly rounded square, special values included. */
bool lz_rule_power(lz_builder *b, const lz_node *node, lz_value **results)
{
    const lz_dense *exponent = lz_dense_of(node->in[1]);
    lz_dtype dtype = node->out->type.dtype;
    return exponent && exponent->splat && lz_dtype_is(dtype, LZ_FLOAT) &&
           lz_float_decode(dtype, lz_dense_bits(exponent, 0)) == 2 &&
           lz_rule_square(b, node, results);
}

bool lz_rule_map(lz_builder *b, const lz_node *node, lz_value **results)
{
    if (!lz_map_region(b, node->regions[0], node->in, 1, node->regions[0]->results, results))
        lz_throw_at(b->module, node->at, LZ_ERR_UNSUPPORTED,
                    "stablehlo.map: its region must be elementwise");
    return true;
}

/* Between two widths, the narrow elements are the wide one's bits, lowest first. */
bool lz_rule_bitcast(lz_builder *b, const lz_node *node, lz_value **results)
{
    lz_value *x = node->in[0];
    lz_type from = x->type, to = node->out->type;
    int from_bits = lz_dtypes[from.dtype].bits, to_bits = lz_dtypes[to.dtype].bits;
    if (from_bits == to_bits)
        return lz_rule_convert(b, node, results);

    bool joins = from_bits < to_bits;
    int narrow_bits = joins ? from_bits : to_bits;
    lz_type pieces =
        lz_with_dtype(joins ? from : to, lz_dtype_unsigned(joins ? to_bits : from_bits));
    lz_value *shifts = lz_build_binary(b, LZ_OP_MULTIPLY, lz_build_iota(b, pieces, pieces.rank - 1),
                                       lz_build_int(b, pieces, narrow_bits));
    x = lz_build_bitcast(b, x, lz_dtype_unsigned(from_bits));
    if (joins) {
        x = lz_build_binary(b, LZ_OP_SHIFT_LEFT, lz_build_convert(b, x, pieces.dtype), shifts);
        x = lz_build_reduce(b, LZ_OP_OR, x, LZ_INTS(pieces.rank - 1));
    } else {
        x = lz_build_broadcast(b, x, lz_shape_of(pieces), lz_axis_range(b, 0, from.rank));
        x = lz_build_binary(b, LZ_OP_SHIFT_RIGHT_LOGICAL, x, shifts);
        x = lz_build_binary(b, LZ_OP_AND, x,
                            lz_build_int(b, pieces, (INT64_C(1) << narrow_bits) - 1));
        x = lz_build_convert(b, x, lz_dtype_unsigned(to_bits));
    }
    return lz_give(results, lz_build_bitcast(b, x, to.dtype));
}

/* Giles's approximation ("Approximating the erfinv function", 2010), in w = -log(1 - x^2). */
bool lz_rule_erf_inv(lz_builder *b, const lz_node *node, lz_value **results)
{
    static const double central_and_tail[][2] = {
        {2.81022636e-08, -0.000200214257}, {3.43273939e-07, 0.000100950558},
        {-3.5233877e-06, 0.00134934322},   {-4.39150654e-06, -0.00367342844},
        {0.00021858087, 0.00573950773},    {-0.00125372503, -0.0076224613},
        {-0.00417768164, 0.00943887047},   {0.246640727, 1.00167406},
        {1.50140941, 2.83297682}};
    if (node->out->type.dtype == LZ_F64)
        return false;
    lz_value *x = lz_build_convert(b, node->in[0], LZ_F32);
    lz_type t = x->type;
    lz_value *minus_square =
        lz_build_binary(b, LZ_OP_MULTIPLY, x, lz_build_unary(b, LZ_OP_NEGATE, x));
    lz_value *w =
        lz_build_unary(b, LZ_OP_NEGATE, lz_build_unary(b, LZ_OP_LOG_PLUS_ONE, minus_square));
    lz_value *central = lz_build_compare(b, LZ_CMP_LT, w, lz_build_float(b, t, 5));
    w = lz_build_select(b, central,
                        lz_build_binary(b, LZ_OP_SUBTRACT, w, lz_build_float(b, t, 2.5)),
                        lz_build_binary(b, LZ_OP_SUBTRACT, lz_build_unary(b, LZ_OP_SQRT, w),
                                        lz_build_float(b, t, 3)));
    lz_value *sum = NULL;
    for (int i = 0; i < LZ_COUNT_OF(central_and_tail); i++) {
        lz_value *c = lz_build_select(b, central, lz_build_float(b, t, central_and_tail[i][0]),
                                      lz_build_float(b, t, central_and_tail[i][1]));
        sum =
            sum ? lz_build_binary(b, LZ_OP_ADD, c, lz_build_binary(b, LZ_OP_MULTIPLY, sum, w)) : c;
    }
    lz_value *at_end =
        lz_build_compare(b, LZ_CMP_EQ, lz_build_unary(b, LZ_OP_ABS, x), lz_build_float(b, t, 1));
    sum = lz_build_select(b, at_end, lz_build_float(b, t, INFINITY), sum);
    return lz_give(results, lz_build_convert(b, lz_build_binary(b, LZ_OP_MULTIPLY, sum, x),
                                             node->out->type.dtype));
}
