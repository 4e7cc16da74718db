/* Collectives: tensors that are computed from those of several processes, which a launcher such as
   mpirun has started together. Without one there is a single replica. Every process must compute
   the same collectives in the same order. docs/collectives.md has the details. */
#ifndef LAZULI_COLLECTIVE_H
#define LAZULI_COLLECTIVE_H

#include "lazuli/tensor.h"

/* Where this process is in the job. Either pointer may be NULL. The first function of this header
   to be called waits for all of the processes to call one. */
LZ_API lz_status lz_replicas(int *own, int *count);
LZ_API lz_status lz_partitions(int *own, int *count);
/* The same places, as u32 scalars. */
LZ_API lz_tensor *lz_replica_id(void);
LZ_API lz_tensor *lz_partition_id(void);

/* A collective works within each of some groups. `ids` has every replica once, and each run of
   group_size in it is a group. No ids stand for 0, 1, 2 and so on, and size 0 for one group. */
#define LZ_ALL_REPLICAS 0, 0, NULL
#define LZ_GROUPS_OF(size) size, 0, NULL
#define LZ_GROUPS(size, ...) size, LZ_COUNTED(int64_t, __VA_ARGS__)

typedef enum lz_reduction {
    LZ_REDUCE_SUM,
    LZ_REDUCE_PRODUCT,
    LZ_REDUCE_MIN,
    LZ_REDUCE_MAX,
} lz_reduction;

/* Combines the members' tensors element by element. Every member gets the same bits. */
LZ_API lz_tensor *lz_all_reduce(lz_tensor *x, lz_reduction reduction, int group_size, int n_ids,
                                const int64_t *ids);
/* Concatenates them along the axis, in the group's order. */
LZ_API lz_tensor *lz_all_gather(lz_tensor *x, int axis, int group_size, int n_ids,
                                const int64_t *ids);
/* Combines them, splits the result along the axis, and gives part i to member i. */
LZ_API lz_tensor *lz_reduce_scatter(lz_tensor *x, lz_reduction reduction, int axis, int group_size,
                                    int n_ids, const int64_t *ids);
/* Splits each along one axis. Member i concatenates part i of each along another. */
LZ_API lz_tensor *lz_all_to_all(lz_tensor *x, int split_axis, int concat_axis, int group_size,
                                int n_ids, const int64_t *ids);
/* The tensor of the member whose place in the group is root. */
LZ_API lz_tensor *lz_collective_broadcast(lz_tensor *x, int root, int group_size, int n_ids,
                                          const int64_t *ids);
/* ids are pairs of a source and its target. A replica that is no target gets zeros. */
LZ_API lz_tensor *lz_collective_permute(lz_tensor *x, int n_ids, const int64_t *ids);

/* Each tensor's sum over all replicas, times scale. results may be the array `tensors`. After a
   failure, each is the error. */
LZ_API lz_status lz_cross_replica_sum(int count, lz_tensor *const *tensors, double scale,
                                      lz_tensor **results);

#endif
