#include "base/memory.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/error.h"
#include "base/sanitizer.h"

static void *reported(void *block, size_t bytes)
{
    if (!block)
        lz_fail(LZ_ERR_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return block;
}

void *lz_heap_alloc(size_t bytes)
{
    return reported(calloc(1, bytes ? bytes : 1), bytes);
}

void *lz_heap_resize(void *block, size_t bytes)
{
    return reported(realloc(block, bytes ? bytes : 1), bytes);
}

void lz_heap_free(void *block)
{
    free(block);
}

void lz_text_free(char *text)
{
    free(text);
}

struct lz_chunk {
    struct lz_chunk *older;
    size_t capacity;
    size_t fenced; /* how much take_fenced has handed out */
    char bytes[];
};

/* An arena's chunks double from the first size to the full one. A few full and large chunks are
   kept when their arena goes: touching fresh pages would cost a compilation as much as its own
   work. */
enum { FIRST_CHUNK = 2 << 10, FULL_CHUNK = 64 << 10, LARGE_CHUNK = 512 << 10 };
enum { SPARE_FULL = 64, SPARE_LARGE = 6 };
static _Atomic(struct lz_chunk *) spares[SPARE_FULL + SPARE_LARGE];

typedef struct range {
    int begin, end;
} range;

static range spares_for(size_t capacity)
{
    if (capacity == LARGE_CHUNK)
        return (range){SPARE_FULL, SPARE_FULL + SPARE_LARGE};
    return (range){0, capacity == FULL_CHUNK ? SPARE_FULL : 0};
}

static struct lz_chunk *new_chunk(size_t capacity)
{
    lz_throw_if(lz_budget_charge((int64_t)capacity));
    struct lz_chunk *chunk = NULL;
    range places = spares_for(capacity);
    for (int i = places.begin; !chunk && i < places.end; i++)
        if (atomic_load_explicit(&spares[i], memory_order_relaxed))
            chunk = atomic_exchange(&spares[i], NULL);
    if (!chunk)
        chunk = lz_heap_resize(NULL, sizeof *chunk + capacity);
    if (!chunk) {
        lz_budget_refund((int64_t)capacity);
        lz_throw_if(LZ_ERR_MEMORY);
    }
    chunk->capacity = capacity;
    return chunk;
}

static void free_chunk(struct lz_chunk *chunk)
{
    lz_budget_refund((int64_t)chunk->capacity);
    ASAN_POISON_MEMORY_REGION(chunk->bytes, chunk->capacity);
    range places = spares_for(chunk->capacity);
    for (int i = places.begin; i < places.end; i++) {
        struct lz_chunk *none = NULL;
        if (!atomic_load_explicit(&spares[i], memory_order_relaxed) &&
            atomic_compare_exchange_strong(&spares[i], &none, chunk))
            return;
    }
    lz_heap_free(chunk);
}

static void free_chunks(struct lz_chunk *chunk)
{
    while (chunk) {
        struct lz_chunk *older = chunk->older;
        free_chunk(chunk);
        chunk = older;
    }
}

/* Under AddressSanitizer an arena always seems full, so every block comes from here, with poisoned
   bytes after it. */
static void *take_fenced(lz_arena *arena, size_t bytes)
{
    size_t room = ((bytes + 7) & ~(size_t)7) + 16;
    struct lz_chunk *chunk = arena->chunks;
    if (!chunk || chunk->capacity - chunk->fenced < room) {
        chunk = new_chunk(room > FULL_CHUNK ? room : FULL_CHUNK);
        ASAN_POISON_MEMORY_REGION(chunk->bytes, chunk->capacity);
        chunk->fenced = 0;
        chunk->older = arena->chunks;
        arena->chunks = chunk;
    }
    char *block = chunk->bytes + chunk->fenced;
    chunk->fenced += room;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
}

void *lz_arena_grow(lz_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        lz_throw(LZ_ERR_MEMORY, "out of memory: cannot allocate %zu items of %zu bytes", count,
                 size);
    if (LZ_ADDRESS_SANITIZER)
        return take_fenced(arena, bytes);
    bytes = (bytes + 7) & ~(size_t)7;

    struct lz_chunk *newest = arena->chunks;
    if (newest && bytes > FULL_CHUNK / 2) { /* a chunk of its own, behind the one being filled */
        size_t usual = bytes <= FULL_CHUNK ? FULL_CHUNK : LARGE_CHUNK;
        struct lz_chunk *chunk = new_chunk(bytes < usual ? usual : bytes);
        chunk->older = newest->older;
        newest->older = chunk;
        return chunk->bytes;
    }
    size_t capacity = newest ? newest->capacity * 2 : FIRST_CHUNK;
    capacity = capacity < FULL_CHUNK ? capacity : FULL_CHUNK;
    struct lz_chunk *chunk = new_chunk(bytes > capacity ? bytes : capacity);
    chunk->older = newest;
    *arena = (lz_arena){chunk->bytes + bytes, chunk->bytes + chunk->capacity, chunk};
    return chunk->bytes;
}

void lz_arena_free(lz_arena *arena)
{
    free_chunks(arena->chunks);
    *arena = (lz_arena){0};
}

void lz_arena_reset(lz_arena *arena)
{
    if (LZ_ADDRESS_SANITIZER)
        lz_arena_free(arena);
    if (!arena->chunks)
        return;
    free_chunks(arena->chunks->older);
    arena->chunks->older = NULL;
    arena->next = arena->chunks->bytes;
}

int64_t lz_arena_bytes(const lz_arena *arena)
{
    int64_t bytes = 0;
    for (const struct lz_chunk *chunk = arena->chunks; chunk; chunk = chunk->older)
        bytes += (int64_t)chunk->capacity;
    return bytes;
}

void *lz_list_grow(lz_arena *arena, const void *items, int *capacity, size_t size)
{
    int old = *capacity;
    if (old > INT_MAX / 2)
        lz_throw(LZ_ERR_LIMIT, "a list has more than %d items", old);
    int room = old ? old * 2 : 8;
    void *larger = lz_arena_take(arena, room, size);
    *capacity = room; /* not before: the list may outlive a throw */
    return old ? memcpy(larger, items, old * size) : larger;
}
