/* The standard floating-point mode: round to nearest, with subnormals kept and no traps. Whatever
   computes with floats does so in it. lz_try and lz_run set it, and the pool's threads keep it. */
#ifndef LZ_BASE_FLOAT_MODE_H
#define LZ_BASE_FLOAT_MODE_H

#include <stdint.h>

/* Returns the mode to restore. */
uint64_t lz_float_mode_enter(void);
void lz_float_mode_leave(const uint64_t *saved);

/* For the rest of the block. */
#define LZ_USE_STANDARD_FLOATS()                                                                   \
    __attribute__((cleanup(lz_float_mode_leave), unused)) const uint64_t callers_mode_ =           \
        lz_float_mode_enter()

#endif
