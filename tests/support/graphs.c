#include "support/graphs.h"

#include <math.h>

#include "base/integers.h"
#include "ir/build.h"
#include "ir/patterns.h"
#include "support/test.h"

enum { MOST_RANK = 5, MOST_ARGUMENTS = 256 };

typedef struct generator {
    lz_builder b;
    uint64_t seed;
    bool portable;
    bool integers;
    int64_t most_elements;
    int depth;
    LZ_LIST(lz_value *) pool; /* the values in scope */
    /* A first pass finds the arguments' types, and the second declares them. */
    lz_value *arguments;
    lz_type argument_types[MOST_ARGUMENTS];
    int n_arguments;
} generator;

/* Choices */

static int64_t between(generator *g, int64_t low, int64_t high)
{
    return random_between(&g->seed, low, high);
}

static bool one_in(generator *g, int n)
{
    return between(g, 1, n) == 1;
}

#define ONE_OF(g, array) (array)[between(g, 0, LZ_COUNT_OF(array) - 1)]

static int64_t *new_ints(generator *g, int n)
{
    return LZ_NEW(&g->b.module->arena, int64_t, n);
}

static lz_dtype any_dtype(generator *g)
{
    static const lz_dtype integers[] = {LZ_BOOL, LZ_I8,  LZ_U8,  LZ_I16, LZ_U16, LZ_I32,
                                        LZ_I32,  LZ_I32, LZ_U32, LZ_I64, LZ_U64};
    static const lz_dtype floats[] = {LZ_F32, LZ_F32, LZ_F32, LZ_F32, LZ_F64, LZ_F16, LZ_BF16};
    return g->integers || one_in(g, 2) ? ONE_OF(g, integers) : ONE_OF(g, floats);
}

static int64_t any_size(generator *g, int64_t most)
{
    static const int64_t sizes[] = {1,  1,  2,  2,  3,  3,  4,  5,  7,   8,   8,   9,
                                    12, 16, 17, 24, 31, 32, 33, 64, 100, 257, 1024};
    int64_t size = one_in(g, 150) ? 0 : ONE_OF(g, sizes);
    return size <= most ? size : between(g, 1, lz_greatest(most, 1));
}

static lz_type any_type(generator *g)
{
    int rank = (int)between(g, 0, 3) + !one_in(g, 4);
    int64_t *dims = new_ints(g, rank), room = g->most_elements;
    for (int i = rank - 1; i >= 0; i--) {
        dims[i] = any_size(g, room);
        room /= lz_greatest(dims[i], 1);
    }
    return lz_tensor_type(any_dtype(g), rank, dims);
}

static lz_type scalar(lz_dtype dtype)
{
    return lz_tensor_type(dtype, 0, NULL);
}

static lz_ints shuffled_axes(generator *g, int rank)
{
    int64_t *axes = new_ints(g, rank);
    for (int i = 0; i < rank; i++) {
        int64_t other = between(g, 0, i);
        axes[i] = axes[other];
        axes[other] = i;
    }
    return (lz_ints){rank, axes};
}

static lz_ints some_axes(generator *g, int rank)
{
    int64_t *axes = new_ints(g, rank);
    int n = 0;
    for (int i = 0; i < rank; i++)
        if (one_in(g, 2) || (!n && i == rank - 1))
            axes[n++] = i;
    return (lz_ints){n, axes};
}

/* Operands */

static lz_value *fresh(generator *g, lz_type type)
{
    if (g->n_arguments == MOST_ARGUMENTS || one_in(g, 10))
        return lz_build_int(&g->b, type, between(g, 0, 5));
    g->argument_types[g->n_arguments++] = lz_type_copy(&g->b.module->arena, type);
    return g->arguments ? &g->arguments[g->n_arguments - 1] : lz_build_int(&g->b, type, 0);
}

/* Mostly a recent one, so that chains are long. */
static lz_value *any_value(generator *g)
{
    if (!g->pool.n || one_in(g, 12))
        return fresh(g, any_type(g));
    int64_t reach = one_in(g, 4) ? g->pool.n : lz_least(g->pool.n, 3);
    return g->pool.at[g->pool.n - between(g, 1, reach)];
}

/* x broadcast to the type's shape, if its axes can be found in that in order; or NULL. */
static lz_value *broadcast_to(generator *g, lz_value *x, lz_type type)
{
    int64_t *axes = new_ints(g, x->type.rank);
    for (int i = 0, axis = 0; i < x->type.rank; axes[i++] = axis++) {
        while (axis < type.rank && x->type.dims[i] != type.dims[axis] && x->type.dims[i] != 1)
            axis++;
        if (axis == type.rank)
            return NULL;
    }
    return lz_build_broadcast(&g->b, x, lz_shape_of(type), (lz_ints){x->type.rank, axes});
}

static lz_value *value_of(generator *g, lz_type type)
{
    for (int tries = 0; tries < 6 && g->pool.n; tries++) {
        lz_value *x = g->pool.at[g->pool.n - between(g, 1, lz_least(g->pool.n, 3 << tries))];
        x = lz_count_of(x) == lz_type_elements(type) ? lz_build_reshape(&g->b, x, lz_shape_of(type))
                                                     : broadcast_to(g, x, type);
        if (x)
            return lz_build_convert(&g->b, x, type.dtype);
    }
    return fresh(g, type);
}

/* Integers from -modulus / 4 on, and so partly out of the bounds that they are made for. */
static lz_value *small(generator *g, lz_value *x, int64_t modulus, lz_dtype dtype)
{
    lz_builder *b = &g->b;
    x = lz_build_convert(b, lz_build_convert(b, x, LZ_I32), LZ_U32);
    x = lz_build_binary(b, LZ_OP_REMAINDER, x, lz_build_int(b, x->type, modulus));
    x = lz_build_convert(b, x, LZ_I32);
    x = lz_build_binary(b, LZ_OP_SUBTRACT, x, lz_build_int(b, x->type, modulus / 4));
    return lz_build_convert(b, x, dtype);
}

static lz_value *indices(generator *g, int rank, const int64_t *dims, int64_t size)
{
    lz_value *x = value_of(g, lz_tensor_type(LZ_I32, rank, dims));
    return small(g, x, size + size / 2 + 1, one_in(g, 4) ? LZ_I64 : LZ_I32);
}

/* x in a form in which the op gives one result in any order. */
static lz_value *orderless(generator *g, lz_op op, lz_value *x)
{
    lz_dtype dtype = x->type.dtype;
    bool rounds = op == LZ_OP_ADD && (lz_dtype_is(dtype, LZ_FLOAT) || one_in(g, 4));
    return rounds ? small(g, x, 7, dtype == LZ_F64 ? LZ_F64 : LZ_F32) : x;
}

/* Back from the floats that a sum may have used. */
static lz_value *settled(generator *g, lz_value *x)
{
    return g->integers && lz_dtype_is(x->type.dtype, LZ_FLOAT) ? lz_build_convert(&g->b, x, LZ_I32)
                                                               : x;
}

static lz_op any_combiner(generator *g, lz_dtype dtype)
{
    static const lz_op numbers[] = {LZ_OP_ADD, LZ_OP_ADD, LZ_OP_MAXIMUM, LZ_OP_MINIMUM};
    static const lz_op bits[] = {LZ_OP_AND, LZ_OP_OR, LZ_OP_XOR, LZ_OP_MULTIPLY};
    bool on_bits = dtype == LZ_BOOL || (lz_dtype_is(dtype, LZ_INTEGER) && one_in(g, 3));
    return on_bits ? ONE_OF(g, bits) : ONE_OF(g, numbers);
}

/* A NaN's sign and payload must not show in a number. */
static lz_value *without_nan(generator *g, lz_value *x)
{
    lz_builder *b = &g->b;
    return lz_build_select(b, lz_build_compare(b, LZ_CMP_EQ, x, x), x, lz_build_int(b, x->type, 0));
}

/* Ops. Each makes a value from x, or gives NULL if x does not suit it. */

static lz_value *unary(generator *g, lz_value *x)
{
    static const lz_op floats[] = {
        LZ_OP_NEGATE,   LZ_OP_ABS,  LZ_OP_EXPONENTIAL,  LZ_OP_LOG,       LZ_OP_TANH,
        LZ_OP_SINE,     LZ_OP_SQRT, LZ_OP_RSQRT,        LZ_OP_FLOOR,     LZ_OP_SIGN,
        LZ_OP_LOGISTIC, LZ_OP_CBRT, LZ_OP_LOG_PLUS_ONE, LZ_OP_IS_FINITE, LZ_OP_ROUND_NEAREST_AFZ};
    static const lz_op integers[] = {LZ_OP_NOT, LZ_OP_NEGATE, LZ_OP_POPCNT,
                                     LZ_OP_COUNT_LEADING_ZEROS};
    lz_op op = x->type.dtype == LZ_BOOL               ? LZ_OP_NOT
               : lz_dtype_is(x->type.dtype, LZ_FLOAT) ? ONE_OF(g, floats)
                                                      : ONE_OF(g, integers);
    bool elementary = op == LZ_OP_EXPONENTIAL || op == LZ_OP_LOG || op == LZ_OP_TANH ||
                      op == LZ_OP_SINE || op == LZ_OP_LOGISTIC || op == LZ_OP_CBRT ||
                      op == LZ_OP_LOG_PLUS_ONE;
    return lz_build_unary(&g->b, elementary && g->portable ? LZ_OP_CEIL : op, x);
}

static lz_value *binary(generator *g, lz_value *x)
{
    static const lz_op numbers[] = {LZ_OP_ADD,    LZ_OP_ADD,     LZ_OP_SUBTRACT, LZ_OP_MULTIPLY,
                                    LZ_OP_DIVIDE, LZ_OP_MAXIMUM, LZ_OP_MINIMUM,  LZ_OP_REMAINDER};
    static const lz_op bits[] = {LZ_OP_AND, LZ_OP_OR, LZ_OP_XOR};
    static const lz_op shifts[] = {LZ_OP_SHIFT_LEFT, LZ_OP_SHIFT_RIGHT_LOGICAL,
                                   LZ_OP_SHIFT_RIGHT_ARITHMETIC};
    lz_dtype dtype = x->type.dtype;
    lz_value *y = value_of(g, x->type);
    if (lz_dtype_is(dtype, LZ_INTEGER) && one_in(g, 6))
        return lz_build_binary(&g->b, ONE_OF(g, shifts), x, small(g, y, 45, dtype));
    bool on_bits = dtype == LZ_BOOL || (lz_dtype_is(dtype, LZ_INTEGER) && one_in(g, 4));
    return lz_build_binary(&g->b, on_bits ? ONE_OF(g, bits) : ONE_OF(g, numbers), x, y);
}

static lz_value *choose(generator *g, lz_value *x)
{
    lz_value *y = value_of(g, x->type);
    lz_value *condition = lz_build_compare(&g->b, (lz_direction)between(g, 0, LZ_CMP_LT), x, y);
    lz_value *z = value_of(g, lz_with_dtype(x->type, any_dtype(g)));
    return one_in(g, 4) ? condition : lz_build_select(&g->b, condition, z, value_of(g, z->type));
}

static lz_value *convert(generator *g, lz_value *x)
{
    if (lz_dtype_is(x->type.dtype, LZ_FLOAT) && one_in(g, 3))
        return lz_build_bitcast(&g->b, without_nan(g, x),
                                lz_dtype_unsigned(lz_dtypes[x->type.dtype].bits));
    return lz_build_convert(&g->b, x, any_dtype(g));
}

static lz_value *iota(generator *g, lz_value *x)
{
    if (!x->type.rank)
        return NULL;
    lz_value *positions =
        lz_build_iota(&g->b, lz_with_dtype(x->type, LZ_I32), (int)between(g, 0, x->type.rank - 1));
    return lz_build_binary(&g->b, LZ_OP_MAXIMUM, x,
                           lz_build_convert(&g->b, positions, x->type.dtype));
}

static lz_value *transpose(generator *g, lz_value *x)
{
    return lz_build_transpose(&g->b, x, shuffled_axes(g, x->type.rank));
}

static lz_value *reshape(generator *g, lz_value *x)
{
    int rank = (int)between(g, 1, 4);
    int64_t *dims = new_ints(g, rank), rest = lz_count_of(x);
    for (int i = 1; i < rank; i++)
        rest /= dims[i] = lz_gcd(rest, lz_greatest(any_size(g, INT32_MAX), 1));
    dims[0] = rest;
    return lz_build_reshape(&g->b, x, (lz_ints){rank, dims});
}

static lz_value *broadcast(generator *g, lz_value *x)
{
    int rank = x->type.rank, added = (int)between(g, 0, rank);
    int64_t *dims = new_ints(g, rank + 1), *axes = new_ints(g, rank);
    for (int i = 0; i < rank; i++)
        dims[axes[i] = i + (i >= added)] = x->type.dims[i];
    dims[added] = any_size(g, g->most_elements / lz_greatest(lz_count_of(x), 1));
    return lz_build_broadcast(&g->b, x, (lz_ints){rank + 1, dims}, (lz_ints){rank, axes});
}

static lz_value *reverse(generator *g, lz_value *x)
{
    return lz_build(&g->b,
                    (lz_recipe){.op = LZ_OP_REVERSE,
                                LZ_IN(x),
                                LZ_ATTRS({LZ_A_DIMENSIONS, .ints = some_axes(g, x->type.rank)})});
}

static lz_value *slice(generator *g, lz_value *x)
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

static lz_value *pad(generator *g, lz_value *x)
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

static lz_type with_size(generator *g, lz_type type, int axis, int64_t size)
{
    int64_t *dims = LZ_COPY(&g->b.module->arena, type.dims, type.rank);
    dims[axis] = size;
    return lz_tensor_type(type.dtype, type.rank, dims);
}

static lz_value *concatenate(generator *g, lz_value *x)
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

/* Reads a block at a place that depends on data, and perhaps writes one back. */
static lz_value *move_block(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    int64_t *sizes = new_ints(g, rank);
    lz_value *in[2 + MOST_RANK] = {x, x};
    for (int i = 0; i < rank; i++) {
        int64_t size = x->type.dims[i];
        sizes[i] = one_in(g, 2) ? size : between(g, size > 0, size);
        in[2 + i] = lz_build_convert(&g->b, indices(g, 0, NULL, size), LZ_I32);
    }
    lz_value *block =
        lz_build(&g->b, (lz_recipe){.op = LZ_OP_DYNAMIC_SLICE,
                                    .n_in = 1 + rank,
                                    .in = in + 1,
                                    LZ_ATTRS({LZ_A_SLICE_SIZES, .ints = {rank, sizes}})});
    if (one_in(g, 3))
        return block;
    in[1] = one_in(g, 2) ? binary(g, block) : value_of(g, block->type);
    for (int i = 0; i < rank; i++)
        if (one_in(g, 2))
            in[2 + i] = lz_build_int(&g->b, scalar(LZ_I32), between(g, 0, 2));
    return lz_build(&g->b,
                    (lz_recipe){.op = LZ_OP_DYNAMIC_UPDATE_SLICE, .n_in = 2 + rank, .in = in});
}

/* Gathers along one axis, or scatters there. */
static lz_value *take_or_put(generator *g, lz_value *x)
{
    if (!x->type.rank || !lz_count_of(x))
        return NULL;
    int rank = x->type.rank, axis = (int)between(g, 0, rank - 1);
    int64_t count = any_size(g, g->most_elements * x->type.dims[axis] / lz_count_of(x));
    lz_value *places = indices(g, 1, &count, x->type.dims[axis]);
    int64_t *window = new_ints(g, rank);
    for (int i = 0; i < rank - 1; i++)
        window[i] = i + (i >= axis);
    const lz_attr attrs[] = {
        {LZ_A_WINDOW_AXES, .ints = {rank - 1, window}},
        {LZ_A_COLLAPSED_AXES, .ints = LZ_INTS(axis)},
        {LZ_A_INDEX_MAP, .ints = LZ_INTS(axis)},
        {LZ_A_INDEX_VECTOR_DIM, .integer = 1},
        {LZ_A_SLICE_SIZES, .ints = lz_shape_of(with_size(g, x->type, axis, 1))}};
    if (one_in(g, 2))
        return lz_build(
            &g->b, (lz_recipe){.op = LZ_OP_GATHER, LZ_IN(x, places), .n_attrs = 5, .attrs = attrs});
    lz_op op = any_combiner(g, x->type.dtype);
    x = orderless(g, op, x);
    lz_value *updates = value_of(g, with_size(g, x->type, axis, count));
    if (op == LZ_OP_ADD)
        updates = small(g, updates, 7, x->type.dtype);
    return settled(
        g, lz_build(&g->b, (lz_recipe){.op = LZ_OP_SCATTER,
                                       LZ_IN(x, places, updates),
                                       .n_attrs = 4,
                                       .attrs = attrs,
                                       LZ_REGIONS(lz_build_combiner(&g->b, op, x->type.dtype))}));
}

/* Often the result goes back over its operand, as in a softmax. */
static lz_value *reduce(generator *g, lz_value *x)
{
    lz_op op = any_combiner(g, x->type.dtype);
    lz_ints axes =
        x->type.rank && one_in(g, 2) ? LZ_INTS(x->type.rank - 1) : some_axes(g, x->type.rank);
    lz_value *total = settled(g, lz_build_reduce(&g->b, op, orderless(g, op, x), axes));
    if (one_in(g, 2))
        return total;
    LZ_PUSH(&g->b.module->arena, g->pool, total);
    return binary(g, x);
}

/* Pooling, or a running total. */
static lz_value *reduce_window(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    if (!rank || !lz_count_of(x))
        return NULL;
    int64_t *sizes = new_ints(g, 4 * rank), *strides = sizes + rank, *padding = strides + rank;
    int64_t running = one_in(g, 2) ? between(g, 0, rank - 1) : -1;
    for (int i = 0; i < rank; i++) {
        bool pools = running < 0 && one_in(g, 2);
        sizes[i] = i == running ? x->type.dims[i] : pools ? between(g, 1, 3) : 1;
        strides[i] = pools ? between(g, 1, 2) : 1;
        padding[2 * i + one_in(g, 2)] = i == running ? sizes[i] - 1 : between(g, 0, pools * 2);
    }
    lz_op op = any_combiner(g, x->type.dtype);
    x = orderless(g, op, x);
    lz_recipe recipe = {.op = LZ_OP_REDUCE_WINDOW,
                        LZ_IN(x, lz_build_identity(&g->b, op, x->type.dtype)),
                        LZ_ATTRS({LZ_A_WINDOW_DIMENSIONS, .ints = {rank, sizes}},
                                 {LZ_A_WINDOW_STRIDES, .ints = {rank, strides}},
                                 {LZ_A_PADDING, .ints = {2 * rank, padding}}),
                        LZ_REGIONS(lz_build_combiner(&g->b, op, x->type.dtype))};
    return settled(g, lz_build(&g->b, recipe));
}

static lz_value *product(generator *g, lz_value *x)
{
    int rank = x->type.rank;
    if (!rank || lz_count_of(x) > 1 << 16)
        return NULL;
    lz_ints order = shuffled_axes(g, rank);
    int batch = rank > 1 && one_in(g, 2);
    int64_t depth = x->type.dims[order.at[0]], *dims = new_ints(g, 3);
    lz_ints place = shuffled_axes(g, 2 + batch);
    dims[place.at[0]] = depth;
    dims[place.at[1]] = any_size(g, g->most_elements * depth / lz_greatest(lz_count_of(x), 1));
    if (batch)
        dims[place.at[2]] = x->type.dims[order.at[1]];

    lz_dtype dtype = one_in(g, 6) ? LZ_I32 : one_in(g, 5) ? LZ_F64 : LZ_F32;
    lz_value *y = small(g, value_of(g, lz_tensor_type(dtype, 2 + batch, dims)), 7, dtype);
    int64_t *shape = new_ints(g, rank);
    int n = 0;
    if (batch)
        shape[n++] = x->type.dims[order.at[1]];
    for (int i = 0; i < rank; i++)
        if (lz_ints_find((lz_ints){1 + batch, order.at}, i) < 0)
            shape[n++] = x->type.dims[i];
    shape[n] = dims[place.at[1]];
    lz_recipe recipe = {.op = LZ_OP_DOT_GENERAL,
                        LZ_IN(small(g, x, 7, dtype), y),
                        LZ_ATTRS({LZ_A_LHS_BATCHING, .ints = {batch, order.at + 1}},
                                 {LZ_A_RHS_BATCHING, .ints = {batch, place.at + 2}},
                                 {LZ_A_LHS_CONTRACTING, .ints = {1, order.at}},
                                 {LZ_A_RHS_CONTRACTING, .ints = {1, place.at}}),
                        LZ_TYPES(lz_tensor_type(dtype, rank, shape))};
    return settled(g, lz_build(&g->b, recipe));
}

/* Sorts a second operand by the keys x. */
static lz_value *sort(generator *g, lz_value *x)
{
    if (!x->type.rank || lz_count_of(x) > 1 << 14)
        return NULL;
    lz_builder *b = &g->b;
    lz_value *keys = without_nan(g, x),
             *payload = value_of(g, lz_with_dtype(x->type, any_dtype(g)));
    lz_type key = scalar(x->type.dtype), other = scalar(payload->type.dtype);
    lz_region *outer = lz_region_begin(b, 4, (lz_type[]){key, key, other, other});
    lz_value *first = lz_build_compare(b, one_in(g, 2) ? LZ_CMP_LT : LZ_CMP_GT, &b->region->args[0],
                                       &b->region->args[1]);
    lz_recipe recipe = {.op = LZ_OP_SORT,
                        LZ_IN(keys, payload),
                        LZ_ATTRS({LZ_A_DIMENSION, .integer = between(g, 0, x->type.rank - 1)},
                                 {LZ_A_IS_STABLE, .integer = 1}),
                        LZ_REGIONS(lz_region_end(b, outer, 1, &first))};
    return lz_build_all(b, recipe)[one_in(g, 2)];
}

/* Control flow */

static void add_ops(generator *g, int n);

/* A few ops that may use the region's arguments, and then values of these types. */
static void fill_region(generator *g, int n, const lz_type *types, lz_value **results)
{
    int outside = g->pool.n;
    for (int i = 0; i < g->b.region->n_args; i++)
        LZ_PUSH(&g->b.module->arena, g->pool, &g->b.region->args[i]);
    g->depth++;
    add_ops(g, (int)between(g, 0, 6));
    g->depth--;
    for (int i = 0; i < n; i++)
        results[i] = value_of(g, types[i]);
    g->pool.n = outside;
}

static lz_value *loop(generator *g, lz_value *x)
{
    if (g->depth == 2)
        return NULL;
    lz_builder *b = &g->b;
    lz_value *in[] = {lz_build_int(b, scalar(LZ_I32), 0), x, one_in(g, 2) ? x : any_value(g)};
    lz_value *limit = one_in(g, 4) ? small(g, value_of(g, in[0]->type), 5, LZ_I32)
                                   : lz_build_int(b, in[0]->type, between(g, 0, 4));
    lz_type types[] = {in[0]->type, in[1]->type, in[2]->type};
    lz_region *outer = lz_region_begin(b, 3, types);
    lz_value *goes_on = lz_build_compare(b, LZ_CMP_LT, &b->region->args[0], limit), *next[3];
    lz_region *condition = lz_region_end(b, outer, 1, &goes_on);

    lz_region_begin(b, 3, types);
    next[0] = lz_build_binary(b, LZ_OP_ADD, &b->region->args[0], lz_build_int(b, types[0], 1));
    fill_region(g, 2, types + 1, next + 1);
    lz_value **final =
        lz_build_all(b, (lz_recipe){.op = LZ_OP_WHILE,
                                    .n_in = 3,
                                    .in = in,
                                    LZ_REGIONS(condition, lz_region_end(b, outer, 3, next))});
    LZ_PUSH(&b->module->arena, g->pool, final[2]);
    return final[1];
}

static lz_value *branch(generator *g, lz_value *x)
{
    if (g->depth == 2)
        return NULL;
    lz_value *which = small(g, value_of(g, scalar(LZ_I32)), 4, LZ_I32), *results[2];
    lz_type types[] = {x->type, x->type};
    lz_region *branches[2];
    for (int i = 0; i < 2; i++) {
        lz_region *outer = lz_region_begin(&g->b, 0, NULL);
        fill_region(g, 2, types, results);
        branches[i] = lz_region_end(&g->b, outer, 2, results);
    }
    lz_value **taken = lz_build_all(
        &g->b, (lz_recipe){.op = LZ_OP_CASE, LZ_IN(which), .n_regions = 2, .regions = branches});
    LZ_PUSH(&g->b.module->arena, g->pool, taken[1]);
    return taken[0];
}

static void add_ops(generator *g, int n)
{
    static lz_value *(*const makers[])(generator *, lz_value *) = {
        unary,   unary,  binary,      binary,     binary,      binary,  choose,
        convert, iota,   transpose,   reshape,    broadcast,   reverse, slice,
        pad,     reduce, concatenate, move_block, take_or_put, reduce,  reduce_window,
        product, reduce, sort,        loop,       branch};
    while (n > 0) {
        lz_value *x = any_value(g), *y = ONE_OF(g, makers)(g, x);
        if (!y || y->type.rank > MOST_RANK || lz_count_of(y) > 4 * g->most_elements)
            continue;
        LZ_PUSH(&g->b.module->arena, g->pool, y);
        n--;
    }
}

static lz_region *generate(generator *g, graph_options options)
{
    static const int64_t sizes[] = {8, 60, 60, 600, 600, 600, 5000, 80000};
    lz_region *outer = lz_region_begin(&g->b, g->n_arguments, g->argument_types);
    g->arguments = g->n_arguments ? g->b.region->args : NULL;
    g->n_arguments = g->pool.n = 0;
    g->seed = options.seed;
    g->portable = options.portable;
    g->most_elements = ONE_OF(g, sizes);
    add_ops(g, options.ops);

    LZ_LIST(lz_value *) results = {0};
    for (int i = 0; i < g->pool.n; i++)
        if (lz_hash_mix(options.seed, i) % 5 == 0 || i == g->pool.n - 1)
            LZ_PUSH(&g->b.module->arena, results, g->pool.at[i]);
    return lz_region_end(&g->b, outer, results.n, results.at);
}

lz_function *random_program(lz_module *module, graph_options options)
{
    generator g = {.b.module = module, .integers = options.integers};
    generate(&g, options);
    return lz_module_add(module, "main", generate(&g, options));
}

void random_elements(uint64_t *seed, lz_type type, void *elements)
{
    static const double specials[] = {0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 1e-40, 3e38, 0.5};
    const lz_dtype_info *info = &lz_dtypes[type.dtype];
    bool wild = random_between(seed, 0, 3) == 0;
    for (int64_t i = 0; i < lz_type_elements(type); i++) {
        bool special = wild && random_between(seed, 0, 7) == 0;
        uint64_t bits =
            wild && !special ? random_bits(seed) : (uint64_t)random_between(seed, -40, 40);
        if (info->category == LZ_FLOAT)
            bits = lz_float_encode(type.dtype,
                                   special ? specials[random_between(seed, 0, 9)]
                                           : (double)random_between(seed, -9000, 9000) / 777);
        else if (special)
            bits = (UINT64_C(1) << (info->bits - 1)) - (bits & 1);
        lz_element_store(type.dtype, (char *)elements + i * info->bytes,
                         type.dtype == LZ_BOOL ? bits & 1 : bits);
    }
}
