/* Changing bytes at random seldom leaves a valid program, and so seldom reaches the compiler. */
#ifndef LZ_TESTS_FUZZ_MUTATE_H
#define LZ_TESTS_FUZZ_MUTATE_H

#include <stddef.h>
#include <stdint.h>

/* Replaces one number or element type by another, in one place or in all. Returns the new size, or
   0 if it changed nothing. */
size_t replace_a_word(char *text, size_t size, size_t capacity, uint64_t seed);

#endif
