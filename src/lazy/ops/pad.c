/* Padding with a value, or with the tensor's own mirror image. */
#include <inttypes.h>

#include "lazy/require.h"

/* Widths for every axis. */
typedef struct margins {
    lz_dims low, high, interior;
} margins;

/* The list has per_axis widths for each of the last axes. */
static lz_tensor *require_margins(const char *op, lz_tensor *x, int per_axis, int count,
                                  const int64_t *widths, margins *found)
{
    LZ_CHECK(lz_require_type(op, x, LZ_ANY));
    LZ_CHECK(lz_require_list(op, "widths", count, widths));
    int rank = x->type.rank, first = rank - count / per_axis;
    if (count % per_axis || first < 0)
        return lz_error(op, LZ_ERR_ARGUMENT,
                        "%s takes %d widths an axis, for at most %d axes, but there are %d",
                        LZ_TYPE_TEXT(x), per_axis, rank, count);
    *found = (margins){.low.n = rank, .high.n = rank, .interior.n = rank};
    for (int axis = first; axis < rank; axis++, widths += per_axis) {
        found->low.at[axis] = widths[0];
        found->high.at[axis] = widths[1];
        found->interior.at[axis] = per_axis > 2 ? widths[2] : 0;
    }
    return NULL;
}

static lz_tensor *pad(const char *op, lz_tensor *x, int per_axis, int count, const int64_t *widths,
                      lz_tensor *value)
{
    margins m;
    LZ_CHECK(require_margins(op, x, per_axis, count, widths, &m));
    value = value ?: lz_constant(x, (lz_ints){0}, 0);
    LZ_CHECK(lz_require_alike(op, x, value));
    LZ_CHECK(lz_require_rank(op, value, 0, 0));
    for (int axis = 0; axis < x->type.rank; axis++) {
        __int128 size = x->type.dims[axis], gap = m.interior.at[axis];
        size += (size ? (size - 1) * gap : 0) + m.low.at[axis] + m.high.at[axis];
        if (gap < 0 || size < 0)
            return lz_error(op, LZ_ERR_SHAPE, "the widths %s %s along axis %d of %s",
                            LZ_LIST_TEXT(((lz_ints){count, widths})),
                            gap < 0 ? "have a negative gap" : "remove more than there is", axis,
                            LZ_TYPE_TEXT(x));
    }
    return lz_record_pad(x, value, lz_ints_in(&m.low), lz_ints_in(&m.high),
                         lz_ints_in(&m.interior));
}

lz_tensor *lz_pad(lz_tensor *x, int count, const int64_t *widths, lz_tensor *value)
{
    return pad(__func__, x, 2, count, widths, value);
}

lz_tensor *lz_pad_interior(lz_tensor *x, int count, const int64_t *widths, lz_tensor *value)
{
    return pad(__func__, x, 3, count, widths, value);
}

/* Mirrors */

/* One axis of a mirror padding. size is the original's, and skip is how many of its elements at
   each edge are not repeated. */
typedef struct mirror {
    int axis;
    int64_t size, low, high, skip;
} mirror;

static lz_tensor *mirrored(lz_tensor *x, int axis, int64_t start, int64_t count)
{
    return lz_record_reverse(lz_slice_axis(x, axis, start, start + count, 1), LZ_INTS(axis));
}

static lz_tensor *unfold(lz_tensor *x, mirror m)
{
    lz_tensor *before = mirrored(x, m.axis, m.skip, m.low);
    lz_tensor *after = mirrored(x, m.axis, m.size - m.skip - m.high, m.high);
    return lz_record_concatenate(LZ_TENSORS(before, x, after), m.axis);
}

/* Adds each margin back onto the elements that it was copied from. */
static lz_tensor *fold(lz_tensor *padded, mirror m)
{
    lz_tensor *middle = lz_slice_axis(padded, m.axis, m.low, m.low + m.size, 1);
    lz_tensor *before = mirrored(padded, m.axis, 0, m.low);
    lz_tensor *after = mirrored(padded, m.axis, m.low + m.size, m.high);
    before = lz_pad_axis(before, m.axis, m.skip, m.size - m.skip - m.low, 0);
    after = lz_pad_axis(after, m.axis, m.size - m.skip - m.high, m.skip, 0);
    return lz_add(lz_add(middle, before), after);
}

static lz_tensor *mirror_axes(const char *op, lz_tensor *x, int count, const int64_t *widths,
                              lz_mirror_mode mode, bool folding)
{
    margins all;
    LZ_CHECK(require_margins(op, x, 2, count, widths, &all));
    if (mode != LZ_MIRROR_REFLECT && mode != LZ_MIRROR_SYMMETRIC)
        return lz_error(op, LZ_ERR_ARGUMENT, "%d is not a mirror mode", mode);

    lz_tensor *result = lz_record_alias(x);
    for (int axis = 0; axis < x->type.rank; axis++) {
        mirror m = {axis, x->type.dims[axis], all.low.at[axis], all.high.at[axis],
                    mode == LZ_MIRROR_REFLECT};
        if (!m.low && !m.high)
            continue;
        __int128 size = folding ? (__int128)m.size - m.low - m.high : m.size;
        if (m.low < 0 || m.high < 0 || m.low > size - m.skip || m.high > size - m.skip)
            return lz_error(op, LZ_ERR_SHAPE,
                            "the widths %" PRId64 " and %" PRId64 " for axis %d of %s must be from "
                            "0 to %s size without padding",
                            m.low, m.high, axis, LZ_TYPE_TEXT(x),
                            m.skip ? "one less than its" : "its");
        m.size = (int64_t)size;
        result = folding ? fold(result, m) : unfold(result, m);
    }
    return result;
}

lz_tensor *lz_mirror_pad(lz_tensor *x, int count, const int64_t *widths, lz_mirror_mode mode)
{
    return mirror_axes(__func__, x, count, widths, mode, false);
}

lz_tensor *lz_mirror_pad_grad(lz_tensor *gradient, int count, const int64_t *widths,
                              lz_mirror_mode mode)
{
    LZ_CHECK(lz_require_type(__func__, gradient, LZ_NUMBER));
    return mirror_axes(__func__, gradient, count, widths, mode, true);
}
