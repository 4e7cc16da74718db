/* Numerical algorithms, on problems whose answers are integers. */
#include "support/graphs/generator.h"

static lz_value *transform(generator *g, lz_fft_type type, lz_value *x, lz_ints lengths)
{
    return lz_build(&g->b, (lz_recipe){.op = LZ_OP_FFT,
                                       LZ_IN(x),
                                       LZ_ATTRS({LZ_A_FFT_TYPE, .integer = type},
                                                {LZ_A_SIZES, .ints = lengths})});
}

/* A circular convolution. */
lz_value *make_fourier(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    if (!rank || g->integers || !lz_count_of(x) || lz_count_of(x) > 2000)
        return NULL;
    int n = (int)between(g, 1, lz_least(rank, 3));
    lz_ints lengths = {n, x->type.dims + rank - n};
    bool real = one_in(g, 2), wide = one_in(g, 3);
    lz_dtype dtype = wide ? LZ_C128 : LZ_C64;
    x = small(g, x, 7, real ? lz_dtype_real(dtype) : dtype);
    lz_fft_type forward = real ? LZ_FFT_FROM_REAL : LZ_FFT_FORWARD;
    lz_value *other = transform(g, forward, small_value(g, x->type), lengths);
    x = lz_build_binary(&g->b, LZ_OP_MULTIPLY, transform(g, forward, x, lengths), other);
    return rounded(g, transform(g, real ? LZ_FFT_TO_REAL : LZ_FFT_INVERSE, x, lengths));
}

static lz_value *flipped(generator *g, lz_value *x)
{
    return lz_build_transpose(&g->b, x, LZ_INTS(0, 2, 1));
}

/* Factors a matrix that is made from a triangle of small integers with ones on its diagonal, and
   solves with the factor. */
lz_value *make_solve(generator *g, lz_value *x)
{
    if (g->integers)
        return NULL;
    lz_builder *b = &g->b;
    int64_t batch = between(g, 1, 3), order = between(g, 1, g->most_elements < 5000 ? 6 : 36);
    lz_type type = lz_tensor_type(LZ_I32, 3, (int64_t[]){batch, order, order});
    lz_value *rows = lz_build_iota(b, type, 1), *columns = lz_build_iota(b, type, 2);
    lz_value *diagonal = lz_build_convert(b, lz_build_compare(b, LZ_CMP_EQ, rows, columns), LZ_F64);
    lz_value *triangle = lz_build_select(b, lz_build_compare(b, LZ_CMP_GT, rows, columns),
                                         small(g, value_of(g, type), 2, LZ_F64), diagonal);
    lz_value *square = build_product(g, triangle, flipped(g, triangle));
    bool lower = one_in(g, 2), left = one_in(g, 2), transposed = one_in(g, 2);
    lz_value *factor = lz_build(
        b,
        (lz_recipe){.op = LZ_OP_CHOLESKY, LZ_IN(square), LZ_ATTRS({LZ_A_LOWER, .integer = lower})});

    x = small_value(g, with_size(g, square->type, left ? 2 : 1, between(g, 1, 9)));
    lz_value *matrix = lower == transposed ? flipped(g, triangle) : triangle;
    x = left ? build_product(g, matrix, x) : build_product(g, x, matrix);
    return rounded(g,
                   lz_build(b, (lz_recipe){.op = LZ_OP_TRIANGULAR_SOLVE,
                                           LZ_IN(factor, x),
                                           LZ_ATTRS({LZ_A_LEFT_SIDE, .integer = left},
                                                    {LZ_A_LOWER, .integer = lower},
                                                    {LZ_A_UNIT_DIAGONAL, .integer = one_in(g, 2)},
                                                    {LZ_A_TRANSPOSE_A, .integer = transposed})}));
}

lz_value *make_batch_norm(generator *g, lz_value *x)
{
    if (!x->type.rank || g->portable || !lz_dtype_is(x->type.dtype, LZ_FLOAT))
        return NULL;
    int axis = (int)between(g, 0, x->type.rank - 1);
    lz_value *in[5] = {x};
    for (int i = 1; i < 5; i++)
        in[i] = value_of(g, lz_tensor_type(x->type.dtype, 1, &x->type.dims[axis]));
    return lz_build(&g->b, (lz_recipe){.op = LZ_OP_BATCH_NORM_INFERENCE,
                                       .n_in = 5,
                                       .in = in,
                                       LZ_ATTRS({LZ_A_EPSILON, .real = 0.5},
                                                {LZ_A_DIMENSION, .integer = axis})});
}

lz_value *make_random_bits(generator *g, lz_value *x)
{
    if (g->portable)
        return NULL;
    int64_t algorithm = between(g, LZ_RNG_THREE_FRY, LZ_RNG_PHILOX);
    lz_value *state = value_of(g, lz_tensor_type(LZ_U64, 1, (int64_t[]){algorithm + 1}));
    lz_type type = lz_with_dtype(x->type, lz_dtype_unsigned(8 << between(g, 0, 3)));
    lz_value **made =
        lz_build_all(&g->b, (lz_recipe){.op = LZ_OP_RNG_BIT_GENERATOR,
                                        LZ_IN(state),
                                        LZ_ATTRS({LZ_A_GENERATOR, .integer = algorithm}),
                                        LZ_TYPES(state->type, type)});
    offer(g, made[0]);
    return made[1];
}
