/* Nodes that are put off while a region's order is rebuilt. They keep their order among themselves.
 */
#ifndef LZ_PASSES_LATE_H
#define LZ_PASSES_LATE_H

#include "ir/ir.h"

typedef struct lz_late {
    bool *marks; /* by value id, for the values that there were at first */
    int32_t n_values;
    lz_region nodes;
} lz_late;

/* A copy that has no nodes may serve for another region. */
lz_late lz_late_for(lz_module *module);
/* Whether the node, or anything in its regions, uses a result that has been put off. */
bool lz_needs_late(const lz_late *late, const lz_node *node);
void lz_put_off(lz_late *late, lz_node *node);
/* Moves all of them to the end of the region. */
void lz_catch_up(lz_late *late, lz_region *region);

#endif
