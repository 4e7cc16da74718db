/* cmocka, with the headers that it needs first, and assertions on statuses. */
#ifndef LZ_TESTS_TEST_H
#define LZ_TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lazuli/core.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_ok(status) check_status(status, LZ_OK, "", __FILE__, __LINE__)
/* The call fails with that status, and its message contains part. */
#define assert_fails(status, want, part) check_status(status, want, part, __FILE__, __LINE__)

void check_status(lz_status got, lz_status want, const char *part, const char *file, int line);

/* A seeded generator: the same seed gives the same numbers everywhere. */
uint64_t random_bits(uint64_t *seed);
/* From low to high, inclusive. */
int64_t random_between(uint64_t *seed, int64_t low, int64_t high);

#endif
