#include "base/budget.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A limit that was asked for but cannot be read allows nothing, so that the mistake shows. */
enum { NO_LIMIT = 0, UNREADABLE = -1 };

static _Atomic int64_t limit, held;
static void (*reclaim_spares)(void);

void lz_budget_reclaim_with(void (*reclaim)(void))
{
    reclaim_spares = reclaim;
}

static bool try_to_charge(int64_t bytes)
{
    int64_t most = limit == NO_LIMIT ? INT64_MAX : limit, before = held;
    while (bytes <= most - before)
        if (atomic_compare_exchange_weak(&held, &before, before + bytes))
            return true;
    return false;
}

lz_status lz_budget_charge(int64_t bytes)
{
    if (try_to_charge(bytes))
        return LZ_OK;
    reclaim_spares();
    if (try_to_charge(bytes))
        return LZ_OK;
    if (limit == UNREADABLE)
        return lz_fail(LZ_ERR_MEMORY, "LAZULI_MEMORY_LIMIT must be a whole number of bytes, which "
                                      "K, M or G may follow");
    return lz_fail(LZ_ERR_MEMORY,
                   "out of memory: %" PRId64 " bytes beside the %" PRId64
                   " in use are past the limit of %" PRId64,
                   bytes, (int64_t)held, limit ?: INT64_MAX);
}

void lz_budget_refund(int64_t bytes)
{
    atomic_fetch_sub_explicit(&held, bytes, memory_order_relaxed);
}

lz_status lz_set_memory_limit(int64_t bytes)
{
    if (bytes < 0)
        return lz_fail(LZ_ERR_ARGUMENT, "set_memory_limit: %" PRId64 " is negative", bytes);
    limit = bytes;
    reclaim_spares();
    return LZ_OK;
}

int64_t lz_memory_limit(void)
{
    return limit == UNREADABLE ? 1 : limit;
}

int64_t lz_memory_held(void)
{
    return held;
}

static int64_t read_size(const char *text)
{
    static const char units[] = "KMG";
    char *end;
    int64_t count = strtoll(text, &end, 10);
    const char *unit = *end && end != text ? strchr(units, *end) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    return count < 0 || count > INT64_MAX >> shift || end[unit != NULL] ? UNREADABLE
                                                                        : count << shift;
}

__attribute__((constructor)) static void read_the_environment(void)
{
    limit = read_size(getenv("LAZULI_MEMORY_LIMIT") ?: "");
}
