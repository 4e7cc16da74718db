#include "base/hash.h"

uint64_t lz_hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    const unsigned char *at = bytes;
    hash = lz_hash_mix(hash, count);
    if (count >= 64) { /* four chains, so that no product waits for the one before */
        uint64_t chains[4] = {hash, 1, 2, 3}, words[4];
        for (; count >= sizeof words; count -= sizeof words, at += sizeof words) {
            memcpy(words, at, sizeof words);
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++)
                chains[i] = lz_hash_mix(chains[i], words[i]);
        }
        for (int i = 0; i < 4; i++)
            hash = lz_hash_mix(hash, chains[i]);
    }
    for (; count >= 8; count -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        hash = lz_hash_mix(hash, word);
    }
    uint64_t rest = 0;
    for (size_t i = 0; i < count; i++)
        rest = rest << 8 | at[i];
    return count ? lz_hash_mix(hash, rest) : hash;
}

static void place(lz_hash_set *set, lz_set_entry entry)
{
    size_t i = entry.hash;
    while (set->entries[i & (set->capacity - 1)].item)
        i++;
    set->entries[i & (set->capacity - 1)] = entry;
    set->n++;
}

void lz_hash_add(lz_hash_set *set, lz_arena *arena, uint64_t hash, void *item)
{
    if (2 * set->n >= set->capacity) {
        lz_hash_set larger = {.capacity = set->capacity ? 4 * set->capacity : 64};
        larger.entries = LZ_NEW(arena, lz_set_entry, larger.capacity);
        for (size_t i = 0; i < set->capacity; i++)
            if (set->entries[i].item)
                place(&larger, set->entries[i]);
        *set = larger;
    }
    place(set, (lz_set_entry){hash, item});
}
