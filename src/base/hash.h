/* Hashing, and a hash set of pointers in an arena. */
#ifndef LZ_BASE_HASH_H
#define LZ_BASE_HASH_H

#include <stdbool.h>

#include "base/memory.h"

static inline uint64_t lz_hash_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t lz_hash_bytes(uint64_t hash, const void *bytes, size_t count);

typedef struct lz_set_entry {
    uint64_t hash;
    void *item;
} lz_set_entry;

/* A zeroed set is empty. */
typedef struct lz_hash_set {
    lz_set_entry *entries;
    size_t n, capacity;
} lz_hash_set;

/* The item with this hash for which same(item, key) holds, or NULL. */
static inline void *lz_hash_find(const lz_hash_set *set, uint64_t hash,
                                 bool (*same)(const void *item, const void *key), const void *key)
{
    for (size_t i = hash; set->capacity; i++) {
        const lz_set_entry *entry = &set->entries[i & (set->capacity - 1)];
        if (!entry->item || (entry->hash == hash && same(entry->item, key)))
            return entry->item;
    }
    return NULL;
}

void lz_hash_add(lz_hash_set *set, lz_arena *arena, uint64_t hash, void *item);

#endif
