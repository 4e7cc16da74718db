/* Recording collectives, with the conventions of record.h. */
#ifndef LZ_LAZY_OPS_COLLECTIVES_H
#define LZ_LAZY_OPS_COLLECTIVES_H

#include "lazy/record.h"

/* A collective's words are its table of groups or of pairs: the length of a row, then the ids. */
static inline int64_t lz_group_size(lz_ints table)
{
    return table.at[0];
}

/* all_reduce, collective_reduce, collective_broadcast or collective_permute. */
lz_tensor *lz_record_collective(lz_op op, lz_op combiner, lz_tensor *x, lz_ints table);
lz_tensor *lz_record_all_gather(lz_tensor *x, int axis, lz_ints table);
/* Of a sum. */
lz_tensor *lz_record_reduce_scatter(lz_tensor *x, int axis, lz_ints table);
lz_tensor *lz_record_all_to_all(lz_tensor *x, int split_axis, int concat_axis, lz_ints table);

#endif
