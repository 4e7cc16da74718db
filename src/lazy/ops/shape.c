/* Ops that rearrange elements: reshaping, transposing, joining and broadcasting. */
#include <inttypes.h>

#include "lazy/require.h"

static bool has_negative(lz_ints list)
{
    for (int i = 0; i < list.n; i++)
        if (list.at[i] < 0)
            return true;
    return false;
}

lz_tensor *lz_reshape(lz_tensor *x, int rank, const int64_t *shape)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    if (rank < 0 || rank > LZ_MAX_RANK || (rank && !shape))
        return lz_require_shape(__func__, x->logical, rank, shape);
    lz_ints asked = {rank, shape};
    lz_dims sizes = lz_dims_of(asked);
    int open = lz_ints_find(asked, -1);
    if (open >= 0)
        sizes.at[open] = 1;
    if (has_negative(lz_ints_in(&sizes)))
        return lz_error(__func__, LZ_ERR_SHAPE,
                        "cannot arrange %s as %s: one size may be -1, and no other negative",
                        LZ_TYPE_TEXT(x), LZ_LIST_TEXT(asked));
    LZ_CHECK(lz_require_shape(__func__, x->type.dtype, rank, sizes.at));

    int64_t count = lz_type_elements(x->type), given = lz_ints_product(lz_ints_in(&sizes));
    if (open >= 0 ? !given || count % given : count != given)
        return lz_error(__func__, LZ_ERR_SHAPE,
                        "cannot arrange the %" PRId64 " elements of %s as %s", count,
                        LZ_TYPE_TEXT(x), LZ_LIST_TEXT(asked));
    if (open >= 0)
        sizes.at[open] = count / given;
    return lz_record_reshape(x, lz_ints_in(&sizes));
}

lz_tensor *lz_resize(lz_tensor *x, int rank, const int64_t *shape)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_shape(__func__, x->type.dtype, rank, shape));
    lz_ints sizes = {rank, shape};
    int64_t count = lz_type_elements(x->type);
    lz_tensor *flat = lz_record_reshape(x, LZ_INTS(count));
    return lz_record_reshape(lz_pad_axis(flat, 0, 0, lz_ints_product(sizes) - count, 0), sizes);
}

lz_tensor *lz_flatten(lz_tensor *x, int first, int last)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    if (!x->type.rank && (first == 0 || first == -1) && (last == 0 || last == -1))
        return lz_record_reshape(x, LZ_INTS(1));
    LZ_CHECK(lz_require_axis(__func__, x, &first));
    LZ_CHECK(lz_require_axis(__func__, x, &last));
    if (first > last)
        return lz_error(__func__, LZ_ERR_ARGUMENT, "axis %d of %s comes after axis %d", first,
                        LZ_TYPE_TEXT(x), last);
    int64_t merged = lz_ints_product(lz_ints_between(lz_sizes_of(x), first, last + 1));
    return lz_replace_axes(x, first, last + 1, LZ_INTS(merged));
}

lz_tensor *lz_squeeze(lz_tensor *x, int axis)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_axis(__func__, x, &axis));
    return lz_replace_axes(x, axis, axis + (x->type.dims[axis] == 1), (lz_ints){0});
}

lz_tensor *lz_unsqueeze(lz_tensor *x, int axis)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_new_axis(__func__, x, &axis));
    return lz_replace_axes(x, axis, axis, LZ_INTS(1));
}

lz_tensor *lz_transpose(lz_tensor *x, int n_axes, const int64_t *axes)
{
    lz_dims order;
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_per_axis(__func__, x, "axes", n_axes, axes));
    LZ_CHECK(lz_require_axes(__func__, x, n_axes, axes, &order));
    return lz_record_transpose(x, lz_ints_in(&order));
}

lz_tensor *lz_swap_axes(lz_tensor *x, int first, int second)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_axis(__func__, x, &first));
    LZ_CHECK(lz_require_axis(__func__, x, &second));
    lz_dims order = lz_dims_of(lz_axes_between(0, x->type.rank));
    order.at[first] = second;
    order.at[second] = first;
    return lz_record_transpose(x, lz_ints_in(&order));
}

lz_tensor *lz_flip(lz_tensor *x, int n_axes, const int64_t *axes)
{
    lz_dims flipped;
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_axes(__func__, x, n_axes, axes, &flipped));
    return lz_record_reverse(x, lz_ints_in(&flipped));
}

lz_tensor *lz_roll(lz_tensor *x, int axis, int64_t shift)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_axis(__func__, x, &axis));
    int64_t size = x->type.dims[axis], moved = size ? shift % size : 0;
    int64_t cut = moved < 0 ? -moved : size - moved;
    lz_tensor *end = lz_slice_axis(x, axis, cut, size, 1),
              *start = lz_slice_axis(x, axis, 0, cut, 1);
    return lz_record_concatenate(LZ_TENSORS(end, start), axis);
}

/* Each repeated axis gets a new one in front of it, and then the two are merged. */
lz_tensor *lz_tile(lz_tensor *x, int count, const int64_t *multiples)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_list(__func__, "multiples", count, multiples));
    if (count <= LZ_MAX_RANK && has_negative((lz_ints){count, multiples}))
        return lz_error(__func__, LZ_ERR_SHAPE, "the multiples %s of %s must not be negative",
                        LZ_LIST_TEXT(((lz_ints){count, multiples})), LZ_TYPE_TEXT(x));
    LZ_CHECK(lz_require_shape(__func__, x->logical, count, multiples));
    lz_dims spread = {0}, places = {0}, merged = {0};
    for (int back = count > x->type.rank ? count : x->type.rank; back > 0; back--) {
        int64_t times = back <= count ? multiples[count - back] : 1, size = 1;
        if (times != 1)
            lz_dims_add(&spread, times);
        if (back <= x->type.rank) {
            lz_dims_add(&places, spread.n);
            lz_dims_add(&spread, size = x->type.dims[x->type.rank - back]);
        }
        lz_dims_add(&merged, lz_ints_product(LZ_INTS(times, size)));
    }
    lz_tensor *copies = lz_record_broadcast(x, lz_ints_in(&spread), lz_ints_in(&places));
    return lz_record_reshape(copies, lz_ints_in(&merged));
}

/* Joining */

/* Their shapes may differ only along free_axis, which may be none of them. */
static lz_tensor *require_matching(const char *op, int count, lz_tensor *const *tensors,
                                   int free_axis)
{
    for (int i = 1; i < count; i++) {
        lz_tensor *first = tensors[0], *x = tensors[i];
        LZ_CHECK(lz_require_alike(op, first, x));
        bool match = x->type.rank == first->type.rank;
        for (int axis = 0; match && axis < x->type.rank; axis++)
            match = axis == free_axis || x->type.dims[axis] == first->type.dims[axis];
        if (!match)
            return lz_error(op, LZ_ERR_SHAPE, "tensor 0 is %s and tensor %d is %s: %s",
                            LZ_TYPE_TEXT(first), i, LZ_TYPE_TEXT(x),
                            free_axis < 0 ? "their shapes must be equal"
                                          : "their shapes may differ only along the joined axis");
    }
    return NULL;
}

lz_tensor *lz_concat(int count, lz_tensor *const *tensors, int axis)
{
    LZ_CHECK(lz_require_some(__func__, count, tensors));
    LZ_CHECK(lz_require_axis(__func__, tensors[0], &axis));
    LZ_CHECK(require_matching(__func__, count, tensors, axis));
    return lz_record_concatenate(count, tensors, axis);
}

lz_tensor *lz_stack(int count, lz_tensor *const *tensors, int axis)
{
    LZ_CHECK(lz_require_some(__func__, count, tensors));
    LZ_CHECK(lz_require_new_axis(__func__, tensors[0], &axis));
    LZ_CHECK(require_matching(__func__, count, tensors, -1));
    lz_tensor **layers = lz_scope_memory(count, sizeof *layers);
    if (!layers)
        return lz_out_of_memory();
    for (int i = 0; i < count; i++)
        layers[i] = lz_replace_axes(tensors[i], axis, axis, LZ_INTS(1));
    return lz_record_concatenate(count, layers, axis);
}

static lz_tensor *split(const char *op, lz_tensor *x, int axis, int count, lz_tensor **parts)
{
    LZ_CHECK(lz_require_type(op, x, LZ_ANY));
    LZ_CHECK(lz_require_axis(op, x, &axis));
    LZ_CHECK(lz_require_list(op, "parts", count, parts));
    if (!count || x->type.dims[axis] % count)
        return lz_error(op, LZ_ERR_SHAPE, "axis %d of %s does not divide into %d equal parts", axis,
                        LZ_TYPE_TEXT(x), count);
    int64_t size = x->type.dims[axis] / count;
    for (int i = 0; i < count; i++)
        parts[i] = lz_slice_axis(x, axis, i * size, (i + 1) * size, 1);
    return NULL;
}

lz_status lz_split(lz_tensor *x, int axis, int count, lz_tensor **parts)
{
    return lz_conclude(split(__func__, x, axis, count, parts), count, parts);
}

/* Broadcasting */

lz_tensor *lz_broadcast_to(lz_tensor *x, int rank, const int64_t *shape)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    if (rank < 0 || rank > LZ_MAX_RANK || (rank && !shape))
        return lz_require_shape(__func__, x->logical, rank, shape);
    lz_dims sizes = lz_dims_of((lz_ints){rank, shape});
    for (int back = 1; back <= rank && back <= x->type.rank; back++)
        if (shape[rank - back] == -1)
            sizes.at[rank - back] = x->type.dims[x->type.rank - back];
    LZ_CHECK(lz_require_shape(__func__, x->type.dtype, rank, sizes.at));
    LZ_CHECK(lz_require_stretches(__func__, x, lz_ints_in(&sizes)));
    return lz_record_broadcast(x, lz_ints_in(&sizes), lz_axes_between(rank - x->type.rank, rank));
}

lz_tensor *lz_broadcast_axes(lz_tensor *x, int rank, const int64_t *shape, int n_axes,
                             const int64_t *axes)
{
    lz_dims places;
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    LZ_CHECK(lz_require_shape(__func__, x->type.dtype, rank, shape));
    LZ_CHECK(lz_require_per_axis(__func__, x, "axes", n_axes, axes));
    lz_tensor *model = lz_constant(x, (lz_ints){rank, shape}, 0);
    LZ_CHECK(lz_require_type(__func__, model, LZ_ANY));
    LZ_CHECK(lz_require_axes(__func__, model, n_axes, axes, &places));
    for (int i = 0; i < n_axes; i++)
        if (x->type.dims[i] != 1 && x->type.dims[i] != shape[places.at[i]])
            return lz_error(__func__, LZ_ERR_SHAPE,
                            "axis %d of %s must have size 1, or that of axis %" PRId64 " of %s", i,
                            LZ_TYPE_TEXT(x), places.at[i], LZ_TYPE_TEXT(model));
    return lz_record_broadcast(x, (lz_ints){rank, shape}, lz_ints_in(&places));
}

static lz_tensor *broadcast_all(const char *op, int count, lz_tensor *const *tensors,
                                lz_tensor **results)
{
    LZ_CHECK(lz_require_tensors(op, count, tensors, LZ_ANY));
    LZ_CHECK(lz_require_list(op, "results", count, results));
    for (int i = 0; i < count; i++)
        results[i] = lz_record_alias(tensors[i]);
    return lz_require_broadcast(op, count, results);
}

lz_status lz_broadcast_all(int count, lz_tensor *const *tensors, lz_tensor **results)
{
    return lz_conclude(broadcast_all(__func__, count, tensors, results), count, results);
}

static lz_status check_sizes(lz_ints sizes)
{
    if (sizes.n < 0 || sizes.n > LZ_MAX_RANK || (sizes.n && !sizes.at))
        return lz_check_shape("broadcast_shapes", LZ_BOOL, sizes.n, sizes.at, NULL);
    for (int i = 0; i < sizes.n; i++)
        if (sizes.at[i] < LZ_UNKNOWN)
            return lz_fail(LZ_ERR_SHAPE, "broadcast_shapes: %s has a negative size",
                           LZ_LIST_TEXT(sizes));
    return LZ_OK;
}

lz_status lz_broadcast_shapes(int rank_a, const int64_t *a, int rank_b, const int64_t *b,
                              int64_t *shape)
{
    lz_ints first = {rank_a, a}, second = {rank_b, b};
    LZ_PASS(check_sizes(first));
    LZ_PASS(check_sizes(second));
    lz_dims both = lz_dims_of(first);
    if (!lz_broadcast_with(&both, second))
        return lz_fail(LZ_ERR_SHAPE,
                       "broadcast_shapes: cannot broadcast %s with %s: " LZ_BROADCAST_RULE,
                       LZ_LIST_TEXT(first), LZ_LIST_TEXT(second));
    if (both.n) {
        LZ_PASS(lz_check_given("broadcast_shapes", "the place for the shape", shape));
        memcpy(shape, both.at, both.n * sizeof *shape);
    }
    return LZ_OK;
}

bool lz_is_numpy_broadcast(int rank_a, int rank_b, int n_axes, const int64_t *axes)
{
    int lower = rank_a < rank_b ? rank_a : rank_b, higher = rank_a < rank_b ? rank_b : rank_a;
    if (lower < 0 || higher > LZ_MAX_RANK || (n_axes && !axes))
        return false;
    return (lower == higher && !n_axes) ||
           lz_same_sizes((lz_ints){n_axes, axes}, lz_axes_between(higher - lower, higher));
}
