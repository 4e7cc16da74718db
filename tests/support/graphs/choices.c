/* Random numbers, types and axes. */
#include "support/graphs/generator.h"
#include "support/test.h"

int64_t between(generator *g, int64_t low, int64_t high)
{
    return random_between(&g->seed, low, high);
}

bool one_in(generator *g, int n)
{
    return between(g, 1, n) == 1;
}

int64_t *new_ints(generator *g, int n)
{
    return LZ_NEW(&g->b.module->arena, int64_t, n);
}

lz_dtype any_dtype(generator *g)
{
    static const lz_dtype integers[] = {LZ_BOOL, LZ_I8,  LZ_U8,  LZ_I16, LZ_U16, LZ_I32,
                                        LZ_I32,  LZ_I32, LZ_U32, LZ_I64, LZ_U64};
    static const lz_dtype floats[] = {LZ_F32, LZ_F32, LZ_F32, LZ_F32, LZ_F64, LZ_F16, LZ_BF16};
    if (g->exotic && one_in(g, 2))
        return (lz_dtype)between(g, LZ_C64, one_in(g, 3) ? LZ_C128 : LZ_DTYPE_COUNT - 1);
    return g->integers || one_in(g, 2) ? ONE_OF(g, integers) : ONE_OF(g, floats);
}

int64_t any_size(generator *g, int64_t most)
{
    static const int64_t sizes[] = {1,  1,  2,  2,  3,  3,  4,  5,  7,   8,   8,   9,
                                    12, 16, 17, 24, 31, 32, 33, 64, 100, 257, 1024};
    int64_t size = one_in(g, 150) ? 0 : ONE_OF(g, sizes);
    return size <= most ? size : between(g, 1, lz_greatest(most, 1));
}

lz_type any_type(generator *g)
{
    int rank = (int)between(g, 0, 3) + !one_in(g, 4);
    int64_t *dims = new_ints(g, rank), room = g->most_elements;
    for (int i = rank - 1; i >= 0; i--) {
        dims[i] = !i && one_in(g, 4) ? between(g, room / 2, room) : any_size(g, room);
        room /= lz_greatest(dims[i], 1);
    }
    return lz_tensor_type(any_dtype(g), rank, dims);
}

lz_type scalar(lz_dtype dtype)
{
    return lz_tensor_type(dtype, 0, NULL);
}

lz_type with_size(generator *g, lz_type type, int axis, int64_t size)
{
    int64_t *dims = LZ_COPY(&g->b.module->arena, type.dims, type.rank);
    dims[axis] = size;
    return lz_tensor_type(type.dtype, type.rank, dims);
}

lz_ints shuffled_axes(generator *g, int rank)
{
    int64_t *axes = new_ints(g, rank);
    for (int i = 0; i < rank; i++) {
        int64_t other = between(g, 0, i);
        axes[i] = axes[other];
        axes[other] = i;
    }
    return (lz_ints){rank, axes};
}

lz_ints some_axes(generator *g, int rank)
{
    int64_t *axes = new_ints(g, rank);
    int n = 0;
    for (int i = 0; i < rank; i++)
        if (one_in(g, 2) || (!n && i == rank - 1))
            axes[n++] = i;
    return (lz_ints){n, axes};
}

lz_type laid_out(generator *g, lz_dtype dtype, const int64_t *sizes, lz_ints layout)
{
    int64_t *dims = new_ints(g, layout.n);
    for (int i = 0; i < layout.n; i++)
        dims[layout.at[i]] = sizes[i];
    return lz_tensor_type(dtype, layout.n, dims);
}

lz_op any_combiner(generator *g, lz_dtype dtype)
{
    static const lz_op numbers[] = {LZ_OP_ADD, LZ_OP_ADD, LZ_OP_MAXIMUM, LZ_OP_MINIMUM};
    static const lz_op bits[] = {LZ_OP_AND, LZ_OP_OR, LZ_OP_XOR, LZ_OP_MULTIPLY};
    bool on_bits = dtype == LZ_BOOL || (lz_dtype_is(dtype, LZ_INTEGER) && one_in(g, 3));
    return on_bits ? ONE_OF(g, bits) : ONE_OF(g, numbers);
}
