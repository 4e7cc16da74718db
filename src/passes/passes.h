/* From a function as it was written to the primitives of lower/lower.h. Everything here throws. */
#ifndef LZ_PASSES_PASSES_H
#define LZ_PASSES_PASSES_H

#include "ir/ir.h"
#include "lower/traits.h"

/* Rebuilds the function, for static argument types, as a region of the empty module `to`. In that
   one sweep calls are inlined, shapes refined, composite ops decomposed, and nodes simplified and
   shared. The new module borrows the old one's constants and source. `scratch` is for folding.
   The region sees a complex argument or result as the real tensor of its parts, so the results' own
   types are given too. */
lz_region *lz_expand(lz_module *to, lz_arena *scratch, const lz_module *from,
                     const lz_function *function, const lz_type *arguments, const lz_traits *traits,
                     const lz_type **result_types);

/* Removes the nodes that nothing needs. Returns, by value id, how many uses are left. */
const int *lz_prune(lz_module *module, lz_region *body);

/* Rebuilds products in the layouts that their neighbours have. The body has no dead nodes, before
   or after. */
void lz_orient_products(lz_module *module, lz_arena *scratch, lz_region *body, const int *uses);

#endif
