#include "fuzz/mutate.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "support/test.h"

typedef struct word {
    size_t length; /* 0 if none begins there */
    bool is_number;
} word;

static word word_at(const char *text, size_t size, size_t at)
{
    unsigned char before = at ? text[at - 1] : ' ';
    if ((isalnum(before) && before != 'x') || before == '%' || before == '#')
        return (word){0};
    size_t digits = 0;
    while (at + digits < size && isdigit((unsigned char)text[at + digits]))
        digits++;
    if (digits)
        return (word){digits, true};
    for (int i = 0; i < LZ_DTYPE_COUNT; i++) {
        size_t length = strlen(lz_dtypes[i].mlir_name);
        if (at + length < size && memcmp(text + at, lz_dtypes[i].mlir_name, length) == 0 &&
            !isalnum((unsigned char)text[at + length]))
            return (word){length, false};
    }
    return (word){0};
}

static int choose_replacement(uint64_t *seed, bool is_number, char *out, size_t capacity)
{
    if (!is_number)
        return snprintf(out, capacity, "%s",
                        lz_dtypes[random_between(seed, 0, LZ_DTYPE_COUNT - 1)].mlir_name);
    static const int widths[] = {8, 16, 20, 30, 31, 31, 32, 32, 40, 60, 61, 62, 62, 63, 63, 63};
    uint64_t power = UINT64_C(1) << widths[random_between(seed, 0, LZ_COUNT_OF(widths) - 1)];
    switch (random_between(seed, 0, 9)) {
    case 0: return snprintf(out, capacity, "?");
    case 1: return snprintf(out, capacity, "-%" PRIu64, power - random_between(seed, 0, 1));
    case 2: return snprintf(out, capacity, "%" PRId64, random_between(seed, -4, 40));
    case 3:
    case 4:
    case 5: return snprintf(out, capacity, "%" PRIu64, power - random_between(seed, 0, 1));
    default: return snprintf(out, capacity, "%" PRId64, random_between(seed, 0, 3));
    }
}

size_t replace_a_word(char *text, size_t size, size_t capacity, uint64_t seed)
{
    size_t chosen = size ? random_bits(&seed) % size : 0;
    while (chosen < size && !word_at(text, size, chosen).length)
        chosen++;
    if (chosen == size)
        return 0;
    word old = word_at(text, size, chosen);
    char new[32], result[capacity + sizeof new];
    size_t new_length = choose_replacement(&seed, old.is_number, new, sizeof new), n = 0, at = 0;
    bool everywhere = random_between(&seed, 0, 2);
    while (at < size && n < capacity) {
        if ((at == chosen || (everywhere && text[at] == text[chosen])) &&
            word_at(text, size, at).length == old.length &&
            memcmp(text + at, text + chosen, old.length) == 0) {
            memcpy(result + n, new, new_length);
            n += new_length;
            at += old.length;
        } else {
            result[n++] = text[at++];
        }
    }
    if (at < size || n > capacity)
        return 0;
    memcpy(text, result, n);
    return n;
}
