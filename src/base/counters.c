#include "base/counters.h"

#include <stdatomic.h>
#include <time.h>

enum { COUNTERS = LZ_COUNT_SENT_BYTES + 1 };
static _Atomic int64_t counters[COUNTERS];

void lz_counter_add(lz_counter counter, int64_t amount)
{
    int64_t now = atomic_fetch_add_explicit(&counters[counter], amount, memory_order_relaxed);
    if (counter != LZ_COUNT_LIVE_BYTES)
        return;
    now += amount;
    int64_t peak = counters[LZ_COUNT_PEAK_BYTES];
    while (peak < now && !atomic_compare_exchange_weak(&counters[LZ_COUNT_PEAK_BYTES], &peak, now))
        continue;
}

int64_t lz_counter_value(lz_counter counter)
{
    return (unsigned)counter < COUNTERS ? counters[counter] : 0;
}

void lz_counters_reset(void)
{
    for (int i = 0; i < COUNTERS; i++)
        if (i != LZ_COUNT_LIVE_BYTES)
            counters[i] = i == LZ_COUNT_PEAK_BYTES ? counters[LZ_COUNT_LIVE_BYTES] : 0;
}

int64_t lz_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
