/* Copying between strided views. Axes are put in the destination's order and merged where they can
   be, so that most copies are a few long rows; a transposition goes a tile at a time. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integers.h"
#include "runtime/array.h"
#include "runtime/buffers.h"

enum { TILE = 32 };

typedef struct {
    int64_t size, to, from; /* strides in bytes */
} copy_axis;

/* Leaves the axes innermost first, and returns how many there are: at least 2. */
static int arrange(copy_axis *axes, int rank, int64_t element_bytes)
{
    for (int i = 1; i < rank; i++)
        for (int j = i; j > 0 && llabs(axes[j].to) < llabs(axes[j - 1].to); j--) {
            copy_axis inner = axes[j];
            axes[j] = axes[j - 1];
            axes[j - 1] = inner;
        }
    int n = 0;
    for (int i = 0; i < rank; i++) {
        copy_axis *last = n ? &axes[n - 1] : NULL;
        if (last && axes[i].to == last->to * last->size && axes[i].from == last->from * last->size)
            last->size *= axes[i].size;
        else
            axes[n++] = axes[i];
    }
    while (n < 2)
        axes[n++] = (copy_axis){1, element_bytes, element_bytes};

    for (int i = 2; i < n; i++) /* the source's fastest axis is the other side of a tile */
        if (axes[i].from && llabs(axes[i].from) < llabs(axes[1].from) &&
            llabs(axes[i].from) < llabs(axes[0].from)) {
            copy_axis faster = axes[i];
            axes[i] = axes[1];
            axes[1] = faster;
        }
    return n;
}

/* Inlined for each size, so that an element is one move. */
static inline __attribute__((always_inline)) void
copy_tiles(size_t bytes, copy_axis row, copy_axis column, char *to, const char *from)
{
    int64_t width = llabs(row.from) > llabs(column.from) && column.size > 1 ? TILE : row.size;
    for (int64_t top = 0; top < column.size; top += TILE)
        for (int64_t left = 0; left < row.size; left += width)
            for (int64_t i = top; i < lz_least(top + TILE, column.size); i++)
                for (int64_t j = left; j < lz_least(left + width, row.size); j++)
                    memcpy(to + i * column.to + j * row.to, from + i * column.from + j * row.from,
                           bytes);
}

static void copy_plane(int64_t bytes, copy_axis row, copy_axis column, char *to, const char *from)
{
    if (row.to == bytes && row.from == bytes) {
        for (int64_t i = 0; i < column.size; i++)
            memcpy(to + i * column.to, from + i * column.from, row.size * bytes);
        return;
    }
    switch (bytes) {
    case 1: copy_tiles(1, row, column, to, from); break;
    case 2: copy_tiles(2, row, column, to, from); break;
    case 4: copy_tiles(4, row, column, to, from); break;
    case 8: copy_tiles(8, row, column, to, from); break;
    default: copy_tiles(bytes, row, column, to, from);
    }
}

static void copy_axes(int64_t bytes, const copy_axis *axes, int n, char *to, const char *from)
{
    if (n == 2) {
        copy_plane(bytes, axes[0], axes[1], to, from);
        return;
    }
    copy_axis outer = axes[n - 1];
    for (int64_t i = 0; i < outer.size; i++)
        copy_axes(bytes, axes, n - 1, to + i * outer.to, from + i * outer.from);
}

void lz_copy_strided(int64_t element_bytes, int rank, const int64_t *shape, void *to,
                     const int64_t *to_strides, const void *from, const int64_t *from_strides)
{
    copy_axis axes[LZ_MAX_RANK];
    int n = 0;
    for (int i = rank - 1; i >= 0; i--) {
        if (shape[i] == 0)
            return;
        if (shape[i] > 1)
            axes[n++] = (copy_axis){shape[i], to_strides[i] * element_bytes,
                                    from_strides[i] * element_bytes};
    }
    copy_axes(element_bytes, axes, arrange(axes, n, element_bytes), to, from);
}

void lz_array_pack(void *dense, const lz_array *array)
{
    int64_t strides[LZ_MAX_RANK];
    lz_fill_dense_strides(array->rank, array->shape, strides);
    lz_copy_strided(lz_dtypes[array->dtype].bytes, array->rank, array->shape, dense, strides,
                    lz_array_data(array), array->strides);
}

void lz_array_unpack(lz_array *array, const void *dense)
{
    int64_t strides[LZ_MAX_RANK];
    lz_fill_dense_strides(array->rank, array->shape, strides);
    lz_copy_strided(lz_dtypes[array->dtype].bytes, array->rank, array->shape, lz_array_data(array),
                    array->strides, dense, strides);
}

lz_status lz_array_clone(const lz_array *array, lz_array **copy)
{
    LZ_PASS(lz_check_source(__func__, array, copy));
    LZ_PASS(lz_array_alloc(array->dtype, array->rank, array->shape, lz_array_device(array), copy));
    lz_array_pack(lz_array_data(*copy), array);
    return LZ_OK;
}

static lz_status copy_overlapping(lz_array *destination, const lz_array *source)
{
    int64_t bytes = lz_array_bytes(source);
    if (lz_array_is_contiguous(destination) && lz_array_is_contiguous(source)) {
        memmove(lz_array_data(destination), lz_array_data(source), bytes);
        return LZ_OK;
    }
    void *dense = lz_buffer_alloc(lz_array_device(source), bytes);
    if (!dense)
        return LZ_ERR_MEMORY;
    lz_array_pack(dense, source);
    lz_array_unpack(destination, dense);
    lz_buffer_free(lz_array_device(source), dense, bytes);
    return LZ_OK;
}

lz_status lz_array_copy(lz_array *destination, const lz_array *source)
{
    LZ_PASS(lz_check_given(__func__, "the destination", destination));
    LZ_PASS(lz_check_given(__func__, "the source", source));
    bool same_type = destination->dtype == source->dtype;
    if (!same_type || !lz_array_has_shape(destination, source->rank, source->shape))
        return lz_fail(same_type ? LZ_ERR_SHAPE : LZ_ERR_TYPE, "%s: cannot copy %s to %s", __func__,
                       lz_array_describe(source).text, lz_array_describe(destination).text);
    LZ_PASS(lz_check_writable(__func__, destination));
    if (lz_arrays_may_overlap(destination, source))
        return copy_overlapping(destination, source);
    lz_copy_strided(lz_dtypes[source->dtype].bytes, source->rank, source->shape,
                    lz_array_data(destination), destination->strides, lz_array_data(source),
                    source->strides);
    return LZ_OK;
}
