/* Loop nests that find their own shape.

   A nest begins as one flat loop. If building its body leaves a wish, that attempt is abandoned,
   and the body is built again with the loop split in two nested ones, or cut into two consecutive
   ones. So contiguous axes stay merged, divisions leave the inner loops, and a padded or
   concatenated array gets a loop for each piece. A granted wish leaves only shorter loops, so this
   terminates. */
#ifndef LZ_KERNEL_NEST_H
#define LZ_KERNEL_NEST_H

#include "kernel/index.h"

/* It may be called many times, and must redo all of its work each time. Once the builder has a wish
 * nothing that it builds is kept, so it may hurry. */
typedef void lz_nest_body(void *context, const lz_index *trip);

typedef struct lz_nest {
    lz_loop_kind kind;
    int64_t trips; /* at least 1 */
    lz_nest_body *body;
    void *context;
    lz_carried carried;
    /* Its pieces are independent, and large enough that each is to be a part. */
    bool in_parts;
} lz_nest;

void lz_nest_build(lz_kernel_builder *k, const lz_nest *nest);

/* A nest that carries nothing, and is one part. */
static inline void lz_nest_loop(lz_kernel_builder *k, lz_loop_kind kind, int64_t trips,
                                lz_nest_body *body, void *context)
{
    lz_nest_build(k, &(lz_nest){.kind = kind, .trips = trips, .body = body, .context = context});
}

#endif
