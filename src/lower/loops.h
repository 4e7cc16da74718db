/* A while over small state, as one kernel. */
#ifndef LZ_LOWER_LOOPS_H
#define LZ_LOWER_LOOPS_H

#include "lower/evaluate.h"

void lz_lower_small_loop(lz_lowering *l, const lz_node *node);

#endif
