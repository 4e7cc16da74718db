#include "support/test.h"

#include <string.h>

void check_status(lz_status got, lz_status want, const char *part, const char *file, int line)
{
    if (got == want && (got == LZ_OK || strstr(lz_last_error(), part)))
        return;
    print_error("wanted status %d \"%s\", but got %d \"%s\"\n", want, part, got,
                got == LZ_OK ? "" : lz_last_error());
    _fail(file, line);
}

uint64_t random_bits(uint64_t *seed) /* SplitMix64 */
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(seed) % (uint64_t)(high - low + 1));
}
