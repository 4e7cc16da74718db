/* The process's counters, and the clock that the timed ones use. */
#ifndef LZ_BASE_COUNTERS_H
#define LZ_BASE_COUNTERS_H

#include "lazuli/core.h"

/* Adding to LZ_COUNT_LIVE_BYTES also keeps LZ_COUNT_PEAK_BYTES. */
void lz_counter_add(lz_counter counter, int64_t amount);

int64_t lz_now_ns(void);

#endif
