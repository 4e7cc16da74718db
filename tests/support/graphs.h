/* Random well-typed programs whose results do not depend on the order of any sum: what is summed is
   first made a small integer. So every way to run one must give the same bits, a NaN's aside. */
#ifndef LZ_TESTS_GRAPHS_H
#define LZ_TESTS_GRAPHS_H

#include "ir/ir.h"

typedef struct graph_options {
    uint64_t seed;
    int ops;       /* with fewer, the same seed gives the beginning of the same program */
    bool integers; /* leave out rounding altogether, so that any compiler must agree */
    bool portable; /* leave out the elementary functions, which each device has its own of */
} graph_options;

/* Adds @main to an empty module. Throws. */
lz_function *random_program(lz_module *module, graph_options options);

/* Seeded elements, with extremes, zeros and NaNs among them. */
void random_elements(uint64_t *seed, lz_type type, void *elements);

#endif
