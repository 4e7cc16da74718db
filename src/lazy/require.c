#include "lazy/require.h"

#include <inttypes.h>

#include "runtime/devices.h"

static const char *describe_classes(unsigned classes)
{
    switch (classes) {
    case LZ_BOOLEAN: return "bool";
    case LZ_INTEGER: return "an integer type";
    case LZ_BOOLEAN | LZ_INTEGER: return "bool or an integer type";
    case LZ_FLOAT: return "a floating-point type";
    case LZ_INEXACT: return "a floating-point or complex type";
    case LZ_REAL: return "an integer or floating-point type";
    case LZ_ORDERED: return "a type that is not complex";
    default: return "a numeric type";
    }
}

lz_tensor *lz_require_type(const char *op, lz_tensor *x, unsigned classes)
{
    if (!x)
        return lz_error(op, LZ_ERR_ARGUMENT, "a tensor is NULL");
    if (lz_failed(x))
        return lz_pass_on(x);
    if (!lz_dtype_is(x->logical, classes))
        return lz_error(op, LZ_ERR_TYPE, "%s must have %s", LZ_TYPE_TEXT(x),
                        classes == LZ_BOOLEAN ? "type bool" : describe_classes(classes));
    return NULL;
}

lz_tensor *lz_require_alike(const char *op, lz_tensor *x, lz_tensor *y)
{
    LZ_CHECK(lz_require_type(op, y, LZ_ANY));
    if (x->logical != y->logical || x->type.dtype != y->type.dtype)
        return lz_error(op, LZ_ERR_TYPE, "%s and %s must have the same %s", LZ_TYPE_TEXT(x),
                        LZ_TYPE_TEXT(y), x->logical != y->logical ? "element type" : "precision");
    return lz_require_same_device(op, x, y);
}

lz_tensor *lz_require_same_device(const char *op, const lz_tensor *x, const lz_tensor *y)
{
    if (lz_same_device(x->device, y->device))
        return NULL;
    return lz_error(op, LZ_ERR_DEVICE, "%s is on %s, but %s is on %s", LZ_TYPE_TEXT(x),
                    lz_name_of_device(x->device).text, LZ_TYPE_TEXT(y),
                    lz_name_of_device(y->device).text);
}

lz_tensor *lz_require_gradient(const char *op, lz_tensor *x, lz_tensor *gradient)
{
    LZ_CHECK(lz_require_alike(op, x, gradient));
    if (!lz_same_sizes(lz_sizes_of(x), lz_sizes_of(gradient)))
        return lz_error(op, LZ_ERR_SHAPE, "%s and its gradient %s must have the same shape",
                        LZ_TYPE_TEXT(x), LZ_TYPE_TEXT(gradient));
    return NULL;
}

lz_tensor *lz_require_indices(const char *op, lz_tensor *x, lz_tensor *indices)
{
    LZ_CHECK(lz_require_type(op, indices, LZ_ANY));
    if (!lz_dtype_is(indices->logical, LZ_INTEGER))
        return lz_error(op, LZ_ERR_TYPE, "the indices %s must be integers", LZ_TYPE_TEXT(indices));
    return lz_require_same_device(op, x, indices);
}

lz_tensor *lz_require_rank(const char *op, lz_tensor *x, int least, int most)
{
    int rank = x->type.rank;
    if (rank >= least && rank <= most)
        return NULL;
    const char *bound = least == most ? "" : rank < least ? "at least " : "at most ";
    return lz_error(op, LZ_ERR_SHAPE, "%s must have rank %s%d", LZ_TYPE_TEXT(x), bound,
                    rank < least ? least : most);
}

lz_tensor *lz_require_predicate(const char *op, const char *name, lz_tensor *x)
{
    LZ_CHECK(lz_require_type(op, x, LZ_ANY));
    if (x->logical != LZ_BOOL || x->type.rank)
        return lz_error(op, x->logical != LZ_BOOL ? LZ_ERR_TYPE : LZ_ERR_SHAPE,
                        "the %s must be a bool scalar, but is %s", name, LZ_TYPE_TEXT(x));
    return NULL;
}

lz_tensor *lz_require_callback(const char *op, bool given)
{
    return given ? NULL : lz_error(op, LZ_ERR_ARGUMENT, "a callback is NULL");
}

lz_tensor *lz_require_list(const char *op, const char *name, int count, const void *items)
{
    if (count < 0)
        return lz_error(op, LZ_ERR_ARGUMENT, "the count of %s is %d", name, count);
    if (count && !items)
        return lz_error(op, LZ_ERR_ARGUMENT, "the list of %s is NULL", name);
    return NULL;
}

lz_tensor *lz_require_tensors(const char *op, int count, lz_tensor *const *tensors,
                              unsigned classes)
{
    LZ_CHECK(lz_require_list(op, "tensors", count, tensors));
    for (int i = 0; i < count; i++)
        LZ_CHECK(lz_require_type(op, tensors[i], classes));
    return NULL;
}

lz_tensor *lz_require_some(const char *op, int count, lz_tensor *const *tensors)
{
    if (!count)
        return lz_error(op, LZ_ERR_ARGUMENT, "needs at least one tensor");
    return lz_require_tensors(op, count, tensors, LZ_ANY);
}

lz_tensor *lz_require_per_axis(const char *op, lz_tensor *x, const char *name, int count,
                               const void *items)
{
    if (count != x->type.rank)
        return lz_error(op, LZ_ERR_SHAPE, "%s needs %d %s, one for each axis, but there are %d",
                        LZ_TYPE_TEXT(x), x->type.rank, name, count);
    return lz_require_list(op, name, count, items);
}

lz_tensor *lz_require_dtype(const char *op, lz_dtype dtype, unsigned classes)
{
    if (!lz_dtype_size(dtype))
        return lz_error(op, LZ_ERR_TYPE, "%d is not an element type", dtype);
    if (!lz_dtype_is(dtype, classes))
        return lz_error(op, LZ_ERR_TYPE, "%s is not %s", lz_dtype_name(dtype),
                        describe_classes(classes));
    return NULL;
}

lz_tensor *lz_require_shape(const char *op, lz_dtype dtype, int rank, const int64_t *shape)
{
    lz_status status = lz_check_shape(lz_public_name(op), dtype, rank, shape, NULL);
    return status == LZ_OK ? NULL : lz_error_from(status);
}

/* Axes */

static lz_tensor *find_axis(const char *op, lz_tensor *x, int rank, int64_t axis, int *found)
{
    if (axis < -rank || axis >= rank)
        return lz_error(op, LZ_ERR_ARGUMENT, "axis %" PRId64 " is out of range for %s", axis,
                        LZ_TYPE_TEXT(x));
    *found = (int)(axis < 0 ? axis + rank : axis);
    return NULL;
}

lz_tensor *lz_require_axis(const char *op, lz_tensor *x, int *axis)
{
    return find_axis(op, x, x->type.rank, *axis, axis);
}

lz_tensor *lz_require_new_axis(const char *op, lz_tensor *x, int *axis)
{
    if (x->type.rank == LZ_MAX_RANK)
        return lz_error(op, LZ_ERR_LIMIT, "%s already has the limit of %d axes", LZ_TYPE_TEXT(x),
                        LZ_MAX_RANK);
    return find_axis(op, x, x->type.rank + 1, *axis, axis);
}

lz_tensor *lz_require_axes(const char *op, lz_tensor *x, int count, const int64_t *axes,
                           lz_dims *found)
{
    LZ_CHECK(lz_require_list(op, "axes", count, axes));
    found->n = 0;
    for (int i = 0; i < count; i++) {
        int axis;
        LZ_CHECK(find_axis(op, x, x->type.rank, axes[i], &axis));
        if (lz_ints_find(lz_ints_in(found), axis) >= 0)
            return lz_error(op, LZ_ERR_ARGUMENT, "the axes %s name axis %d of %s twice",
                            LZ_LIST_TEXT(((lz_ints){count, axes})), axis, LZ_TYPE_TEXT(x));
        lz_dims_add(found, axis);
    }
    return NULL;
}

/* Broadcasting */

bool lz_broadcast_with(lz_dims *shape, lz_ints sizes)
{
    int added = sizes.n - shape->n;
    if (added > 0) {
        memmove(shape->at + added, shape->at, shape->n * sizeof *shape->at);
        memcpy(shape->at, sizes.at, added * sizeof *shape->at);
        shape->n = sizes.n;
    }
    for (int i = 0; i < sizes.n; i++) {
        int64_t *size = &shape->at[shape->n - sizes.n + i], other = sizes.at[i];
        if (*size == 1 || (*size == LZ_UNKNOWN && other != 1))
            *size = other;
        else if (other != 1 && other != LZ_UNKNOWN && other != *size)
            return false;
    }
    return true;
}

static lz_tensor *report_mismatch(const char *op, lz_tensor *const *tensors, int later)
{
    int earlier = 0;
    for (; earlier < later - 1; earlier++) {
        lz_dims shape = lz_dims_of(lz_sizes_of(tensors[earlier]));
        if (!lz_broadcast_with(&shape, lz_sizes_of(tensors[later])))
            break;
    }
    return lz_error(op, LZ_ERR_SHAPE, "cannot broadcast %s with %s: " LZ_BROADCAST_RULE,
                    LZ_TYPE_TEXT(tensors[earlier]), LZ_TYPE_TEXT(tensors[later]));
}

lz_tensor *lz_require_broadcast(const char *op, int count, lz_tensor **tensors)
{
    lz_dims shape;
    shape.n = 0;
    for (int i = 0; i < count; i++)
        if (!lz_broadcast_with(&shape, lz_sizes_of(tensors[i])))
            return report_mismatch(op, tensors, i);
    for (int i = 0; i < count; i++) {
        LZ_CHECK(lz_require_same_device(op, tensors[0], tensors[i]));
        tensors[i] = lz_stretched(tensors[i], lz_ints_in(&shape));
        if (lz_failed(tensors[i]))
            return tensors[i];
    }
    return NULL;
}

lz_tensor *lz_require_stretches(const char *op, lz_tensor *x, lz_ints shape)
{
    lz_dims both = lz_dims_of(shape);
    if (lz_broadcast_with(&both, lz_sizes_of(x)) && lz_same_sizes(lz_ints_in(&both), shape))
        return NULL;
    return lz_error(op, LZ_ERR_SHAPE, "cannot broadcast %s to %s: " LZ_BROADCAST_RULE,
                    LZ_TYPE_TEXT(x), LZ_LIST_TEXT(shape));
}
