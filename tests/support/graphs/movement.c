/* Ops that move elements to places that are known beforehand. */
#include "support/graphs/generator.h"

lz_value *make_transpose(generator *g, lz_value *x)
{
    return lz_build_transpose(&g->b, x, shuffled_axes(g, x->type.rank));
}

lz_value *make_reshape(generator *g, lz_value *x)
{
    int rank = (int)between(g, 1, 4);
    int64_t *dims = new_ints(g, rank), rest = lz_count_of(x);
    for (int i = 1; i < rank; i++)
        rest /= dims[i] = lz_gcd(rest, lz_greatest(any_size(g, INT32_MAX), 1));
    dims[0] = rest;
    return lz_build_reshape(&g->b, x, (lz_ints){rank, dims});
}

lz_value *make_broadcast(generator *g, lz_value *x)
{
    int rank = x->type.rank, added = (int)between(g, 0, rank);
    int64_t *dims = new_ints(g, rank + 1), *axes = new_ints(g, rank);
    for (int i = 0; i < rank; i++)
        dims[axes[i] = i + (i >= added)] = x->type.dims[i];
    dims[added] = any_size(g, g->most_elements / lz_greatest(lz_count_of(x), 1));
    return lz_build_broadcast(&g->b, x, (lz_ints){rank + 1, dims}, (lz_ints){rank, axes});
}

lz_value *make_reverse(generator *g, lz_value *x)
{
    return lz_build(&g->b,
                    (lz_recipe){.op = LZ_OP_REVERSE,
                                LZ_IN(x),
                                LZ_ATTRS({LZ_A_DIMENSIONS, .ints = some_axes(g, x->type.rank)})});
}

lz_value *make_slice(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    int64_t *start = new_ints(g, 3 * rank), *limit = start + rank, *strides = limit + rank;
    for (int i = 0; i < rank; i++) {
        int64_t size = x->type.dims[i];
        start[i] = one_in(g, 2) ? 0 : between(g, 0, size / 3);
        limit[i] = size - (one_in(g, 2) ? 0 : between(g, 0, size / 3));
        strides[i] = one_in(g, 5) ? between(g, 2, 3) : 1;
    }
    return lz_build(&g->b, (lz_recipe){.op = LZ_OP_SLICE,
                                       LZ_IN(x),
                                       LZ_ATTRS({LZ_A_START, .ints = {rank, start}},
                                                {LZ_A_LIMIT, .ints = {rank, limit}},
                                                {LZ_A_STRIDES, .ints = {rank, strides}})});
}

lz_value *make_pad(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    int64_t *low = new_ints(g, 3 * rank), *high = low + rank, *interior = high + rank;
    for (int i = 0; i < rank; i++) {
        if (one_in(g, 2))
            continue;
        low[i] = between(g, -x->type.dims[i] / 3, 3);
        high[i] = between(g, -x->type.dims[i] / 3, 3);
        interior[i] = one_in(g, 4);
    }
    return lz_build(&g->b, (lz_recipe){.op = LZ_OP_PAD,
                                       LZ_IN(x, value_of(g, scalar(x->type.dtype))),
                                       LZ_ATTRS({LZ_A_LOW, .ints = {rank, low}},
                                                {LZ_A_HIGH, .ints = {rank, high}},
                                                {LZ_A_INTERIOR, .ints = {rank, interior}})});
}

lz_value *make_concatenation(generator *g, lz_value *x)
{
    if (!x->type.rank)
        return NULL;
    int axis = (int)between(g, 0, x->type.rank - 1), n = one_in(g, 12) ? 10 : (int)between(g, 2, 3);
    lz_value *parts[10] = {x};
    for (int i = 1; i < n; i++)
        parts[i] =
            value_of(g, one_in(g, 2) ? x->type : with_size(g, x->type, axis, between(g, 0, 4)));
    return lz_build_concatenate(&g->b, n, parts, axis);
}
