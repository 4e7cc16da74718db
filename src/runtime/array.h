/* What arrays are made of. An array views a storage, and a storage holds a block.

   A block never moves or changes size. A storage grows by changing to a larger block, so whatever
   needs elements to stay where they are, such as a lazy tensor, keeps the block itself. All three
   are counted atomically. */
#ifndef LZ_RUNTIME_ARRAY_H
#define LZ_RUNTIME_ARRAY_H

#include <stdatomic.h>

#include "base/dtype.h"
#include "lazuli/array.h"

typedef enum lz_ownership {
    LZ_OWNED,    /* from lz_buffer_alloc */
    LZ_BORROWED, /* the caller's, or another library's */
    LZ_MAPPED,   /* part of a file's private mapping */
} lz_ownership;

typedef struct lz_block {
    _Atomic int64_t references;
    lz_ownership ownership;
    lz_device device;
    char *data;
    int64_t bytes;
    void (*release)(void *context); /* unless it is owned; may be NULL */
    void *context;
} lz_block;

/* Not zeroed. These two give NULL, with the thread's message set, if there is no memory; release
   is not called then. */
lz_block *lz_block_new(lz_device device, int64_t bytes);
lz_block *lz_block_adopt(lz_ownership ownership, void *data, int64_t bytes,
                         void (*release)(void *context), void *context);
lz_block *lz_block_keep(lz_block *block);
void lz_block_drop(lz_block *block); /* takes NULL too */

/* Whether the holder of one reference may overwrite it: nothing else can reach the memory. */
static inline bool lz_block_is_donatable(const lz_block *block)
{
    return block->ownership == LZ_OWNED && block->references == 1;
}

struct lz_storage {
    _Atomic int64_t references;
    lz_block *block;
};

/* Every element lies inside the storage, and is aligned to its type (a complex one to its parts).
   Strides may be zero or negative. */
struct lz_array {
    _Atomic int64_t references;
    lz_storage *storage;
    lz_dtype dtype;
    int rank;
    int64_t offset;
    int64_t shape[LZ_MAX_RANK], strides[LZ_MAX_RANK];
};

/* Checks the type, the rank and the sizes where they enter the library, and gives the bytes of a
   dense array. Messages begin with who. */
lz_status lz_check_shape(const char *who, lz_dtype dtype, int rank, const int64_t *shape,
                         int64_t *bytes);
void lz_row_major_strides(int rank, const int64_t *shape, int64_t *strides);

/* A row-major array that is not zeroed. */
lz_status lz_array_alloc(lz_dtype dtype, int rank, const int64_t *shape, lz_device device,
                         lz_array **array);
/* A row-major array over the start of a block, which it keeps. The shape must have been checked. */
lz_status lz_array_of_block(lz_block *block, lz_dtype dtype, int rank, const int64_t *shape,
                            lz_array **array);

/* Whether it is contiguous from the start of a donatable block that only it can reach. */
bool lz_array_is_donatable(const lz_array *array);
/* Whether the ranges of addresses that they span intersect. */
bool lz_arrays_may_overlap(const lz_array *a, const lz_array *b);
/* Fails if some axis repeats one element, as in a broadcast, so that writes would collide. */
lz_status lz_check_writable(const char *who, const lz_array *array);

/* Between an array and dense row-major host memory that does not overlap it. */
void lz_array_pack(void *dense, const lz_array *array);
void lz_array_unpack(lz_array *array, const void *dense);

/* Copies elements of that many bytes between views that do not overlap. Strides count elements. */
void lz_copy_strided(int64_t element_bytes, int rank, const int64_t *shape, void *to,
                     const int64_t *to_strides, const void *from, const int64_t *from_strides);

/* For messages: like "f32[32,784]", cut short if it must be. */
typedef struct lz_array_description {
    char text[160];
} lz_array_description;
lz_array_description lz_shape_describe(lz_dtype dtype, int rank, const int64_t *shape);
lz_array_description lz_array_describe(const lz_array *array);

#endif
