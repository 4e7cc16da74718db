/* The heap, arenas and growable lists. */
#ifndef LZ_BASE_MEMORY_H
#define LZ_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LZ_COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* All of the library's bookkeeping comes from here. The memory is zeroed; on failure the result is
   NULL and the thread's message is set. */
void *lz_heap_alloc(size_t bytes);
/* As realloc: what is added is not zeroed, and a failure leaves the old block. */
void *lz_heap_resize(void *block, size_t bytes);
void lz_heap_free(void *block);

/* Memory that is freed all at once. A zeroed arena is empty. */
typedef struct lz_arena {
    char *next, *end;
    struct lz_chunk *chunks;
} lz_arena;

void lz_arena_free(lz_arena *arena);
/* Frees all but the newest chunk, for an arena that is about to be filled again. */
void lz_arena_reset(lz_arena *arena);
/* How much it holds from the heap. */
int64_t lz_arena_bytes(const lz_arena *arena);
void *lz_arena_grow(lz_arena *arena, size_t count, size_t size);

/* Room for count items, aligned to 8 bytes, never NULL and not zeroed. Throws LZ_ERR_MEMORY. */
static inline void *lz_arena_take(lz_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >= (size_t)(arena->end - arena->next))
        return lz_arena_grow(arena, count, size);
    void *block = arena->next;
    arena->next += (bytes + 7) & ~(size_t)7;
    return block;
}

static inline void *lz_arena_zeroed(lz_arena *arena, size_t count, size_t size)
{
    return memset(lz_arena_take(arena, count, size), 0, count * size);
}

static inline void *lz_arena_copy(lz_arena *arena, const void *items, size_t count, size_t size)
{
    void *block = lz_arena_take(arena, count, size);
    return count ? memcpy(block, items, count * size) : block;
}

#define LZ_NEW(arena, type, count) ((type *)lz_arena_zeroed(arena, count, sizeof(type)))
#define LZ_COPY(arena, items, count) lz_arena_copy(arena, items, count, sizeof *(items))

/* A growable list in an arena. A zeroed list is empty. Growing moves the items. */
#define LZ_LIST(type)                                                                              \
    struct {                                                                                       \
        type *at;                                                                                  \
        int n, capacity;                                                                           \
    }

#define LZ_EACH(item, list)                                                                        \
    for (__typeof__(&*(list).at) item = (list).at; item != (list).at + (list).n; item++)

void *lz_list_grow(lz_arena *arena, const void *items, int *capacity, size_t size);

/* The item is evaluated first, so computing it may itself push to the list. */
#define LZ_PUSH(arena, list, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(list).at) pushed_ = __VA_ARGS__;                                              \
        if ((list).n == (list).capacity)                                                           \
            (list).at = lz_list_grow(arena, (list).at, &(list).capacity, sizeof pushed_);          \
        (list).at[(list).n++] = pushed_;                                                           \
    } while (0)

#endif
