/* Checking an op's arguments, in its user's terms.

   Each returns NULL if all is well, and otherwise an error tensor for the op to return: a new one
   whose message begins with op (see lz_error), or the argument itself if that is an error. A tensor
   is checked by lz_require_type before anything else looks at it. */
#ifndef LZ_LAZY_REQUIRE_H
#define LZ_LAZY_REQUIRE_H

#include "lazuli/ops.h"
#include "lazy/record.h"

/* Returns the error, if the check gives one. */
#define LZ_CHECK(check)                                                                            \
    do {                                                                                           \
        lz_tensor *error_ = check;                                                                 \
        if (error_)                                                                                \
            return error_;                                                                         \
    } while (0)

enum { LZ_REAL = LZ_INTEGER | LZ_FLOAT, LZ_ORDERED = LZ_BOOLEAN | LZ_REAL };

/* Each of these fills a %s. */
#define LZ_TYPE_TEXT(x) lz_describe(x).text
#define LZ_LIST_TEXT(list) lz_ints_describe(list).text

/* x is not NULL or an error, and its element type is in one of the classes. */
lz_tensor *lz_require_type(const char *op, lz_tensor *x, unsigned classes);
/* y passes that check, and has the element type, precision and device of x. */
lz_tensor *lz_require_alike(const char *op, lz_tensor *x, lz_tensor *y);
lz_tensor *lz_require_same_device(const char *op, const lz_tensor *x, const lz_tensor *y);
/* The gradient passes that check, and has the shape of x too. */
lz_tensor *lz_require_gradient(const char *op, lz_tensor *x, lz_tensor *gradient);
/* Of an integer type, on the device of x. */
lz_tensor *lz_require_indices(const char *op, lz_tensor *x, lz_tensor *indices);
lz_tensor *lz_require_rank(const char *op, lz_tensor *x, int least, int most);
/* A bool scalar, which may be unchecked. */
lz_tensor *lz_require_predicate(const char *op, const char *name, lz_tensor *x);
lz_tensor *lz_require_callback(const char *op, bool given);

/* The count is not negative, and items is not NULL unless the count is 0. */
lz_tensor *lz_require_list(const char *op, const char *name, int count, const void *items);
lz_tensor *lz_require_tensors(const char *op, int count, lz_tensor *const *tensors,
                              unsigned classes);
/* At least one, of any type. */
lz_tensor *lz_require_some(const char *op, int count, lz_tensor *const *tensors);
/* A list with an item for each axis of x. */
lz_tensor *lz_require_per_axis(const char *op, lz_tensor *x, const char *name, int count,
                               const void *items);

lz_tensor *lz_require_dtype(const char *op, lz_dtype dtype, unsigned classes);
/* A type, rank and sizes within the limits. */
lz_tensor *lz_require_shape(const char *op, lz_dtype dtype, int rank, const int64_t *shape);

/* These count negative axes from the end, and store the result. */
lz_tensor *lz_require_axis(const char *op, lz_tensor *x, int *axis);
/* For an axis of a result that has one more than x. */
lz_tensor *lz_require_new_axis(const char *op, lz_tensor *x, int *axis);
/* They must be distinct. Their order is kept. */
lz_tensor *lz_require_axes(const char *op, lz_tensor *x, int count, const int64_t *axes,
                           lz_dims *found);

#define LZ_BROADCAST_RULE "from the last axis, sizes must be equal or 1"

/* Makes shape the one that it and sizes broadcast to, unless there is none. */
bool lz_broadcast_with(lz_dims *shape, lz_ints sizes);
/* Replaces each tensor, which has been checked, by itself at the shape that they broadcast to. */
lz_tensor *lz_require_broadcast(const char *op, int count, lz_tensor **tensors);
/* x can be broadcast to exactly that shape. */
lz_tensor *lz_require_stretches(const char *op, lz_tensor *x, lz_ints shape);

#endif
