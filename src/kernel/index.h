/* Index arithmetic. An index is an affine map with known bounds, and those bounds usually show that
   a division, a clamp or a comparison is not needed. When splitting or cutting a loop would make
   that so, these functions also leave a wish in the builder. Their results are right either way. */
#ifndef LZ_KERNEL_INDEX_H
#define LZ_KERNEL_INDEX_H

#include "kernel/builder.h"

const lz_index *lz_index_constant(lz_kernel_builder *k, int64_t value);
/* x is a loop, or an integer known to lie between low >= 0 and high. */
const lz_index *lz_index_of(lz_kernel_builder *k, lz_expr *x, int64_t low, int64_t high);
/* a + scale * b */
const lz_index *lz_index_add(lz_kernel_builder *k, const lz_index *a, const lz_index *b,
                             int64_t scale);
const lz_index *lz_index_shift(lz_kernel_builder *k, const lz_index *a, int64_t amount);
const lz_index *lz_index_scale(lz_kernel_builder *k, const lz_index *a, int64_t scale);

/* Returns *a modulo a positive divisor, and leaves the floored quotient in *a. */
const lz_index *lz_index_take_digit(lz_kernel_builder *k, const lz_index **a, int64_t divisor);
const lz_index *lz_index_clamp(lz_kernel_builder *k, const lz_index *a, int64_t low, int64_t high);

/* A bool: whether a >= bound. */
lz_expr *lz_index_at_least(lz_kernel_builder *k, const lz_index *a, int64_t bound);
/* A bool: whether low <= a <= high. */
lz_expr *lz_index_within(lz_kernel_builder *k, const lz_index *a, int64_t low, int64_t high);
/* As an i32 if its bounds allow, and otherwise as an i64. */
lz_expr *lz_index_value(lz_kernel_builder *k, const lz_index *a);

#endif
