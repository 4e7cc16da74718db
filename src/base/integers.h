/* Arithmetic on sizes and indices. */
#ifndef LZ_BASE_INTEGERS_H
#define LZ_BASE_INTEGERS_H

#include <stdint.h>

static inline int64_t lz_least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t lz_greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t lz_clamped(int64_t x, int64_t low, int64_t high)
{
    return lz_least(lz_greatest(x, low), high);
}

/* The divisor is positive in these three. */
static inline int64_t lz_divide_down(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t lz_divide_up(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

static inline int64_t lz_round_up(int64_t a, int64_t b)
{
    return lz_divide_up(a, b) * b;
}

/* Of two numbers that are not negative. */
static inline int64_t lz_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
