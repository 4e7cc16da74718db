/* Arrays: mutable strided views of counted storage. Sizes, strides and offsets count elements. */
#ifndef LAZULI_ARRAY_H
#define LAZULI_ARRAY_H

#include "lazuli/core.h"

typedef struct lz_storage lz_storage;
typedef struct lz_array lz_array;

/* Functions that make an array store it in their last argument, or NULL if they fail. The caller
   owns one reference to it. */

/* A row-major array of zeros. */
LZ_API lz_status lz_array_new(lz_dtype dtype, int rank, const int64_t *shape, lz_device device,
                              lz_array **array);

/* A view of the caller's host memory. NULL strides mean row-major. release, if not NULL, is called
   with context once nothing uses the memory, but not if this call fails. */
LZ_API lz_status lz_array_wrap(void *data, lz_dtype dtype, int rank, const int64_t *shape,
                               const int64_t *strides, void (*release)(void *context),
                               void *context, lz_array **array);

LZ_API lz_array *lz_array_keep(lz_array *array);
LZ_API void lz_array_drop(lz_array *array);

LZ_API lz_dtype lz_array_dtype(const lz_array *array);
LZ_API lz_device lz_array_device(const lz_array *array);
LZ_API int lz_array_rank(const lz_array *array);
LZ_API const int64_t *lz_array_shape(const lz_array *array);
LZ_API const int64_t *lz_array_strides(const lz_array *array);
LZ_API int64_t lz_array_elements(const lz_array *array);
/* The element whose indices are all 0. */
LZ_API void *lz_array_data(const lz_array *array);
LZ_API bool lz_array_is_contiguous(const lz_array *array);

/* Copies between arrays of one shape and element type, which may overlap. */
LZ_API lz_status lz_array_copy(lz_array *destination, const lz_array *source);

/* The elements as NumPy prints them. The caller frees the text with lz_text_free. */
LZ_API lz_status lz_array_format(const lz_array *array, char **text);

#endif
