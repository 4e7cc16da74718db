/* What the lane ops mean, in C. The portable executor runs these, constant folding runs them on one
   lane, and native code calls them for what its instruction set lacks, so all three agree. */
#ifndef LZ_KERNEL_LANES_H
#define LZ_KERNEL_LANES_H

#include "kernel/kernel.h"

/* Over arrays of n lanes. out is none of the operands. */
void lz_lanes_apply(lz_opcode code, int n, void *out, const void *a, const void *b, const void *c);

/* The elementary functions among them. */
void lz_lanes_elementary(lz_kop op, lz_lane lane, int n, void *out, const void *a, const void *b);

#endif
