/* Arrays: mutable strided views of counted storage. Sizes, strides and offsets count elements, and
   a negative axis counts from the last.

   Functions that make a storage or an array store it in their last argument, or NULL if they fail.
   The caller owns one reference to it. Any thread may keep, drop or read one; changing it needs the
   caller's own lock. */
#ifndef LAZULI_ARRAY_H
#define LAZULI_ARRAY_H

#include "lazuli/core.h"

typedef struct lz_storage lz_storage;
typedef struct lz_array lz_array;

/* Storage: bytes on a device */

/* Filled with zeros. */
LZ_API lz_status lz_storage_new(int64_t bytes, lz_device device, lz_storage **storage);
LZ_API lz_storage *lz_storage_keep(lz_storage *storage);
LZ_API void lz_storage_drop(lz_storage *storage);

LZ_API lz_device lz_storage_device(const lz_storage *storage);
LZ_API int64_t lz_storage_bytes(const lz_storage *storage);
LZ_API void *lz_storage_data(const lz_storage *storage);

/* Makes it hold at least that many bytes, keeping its contents and adding zeros. Its data then has
   a new address, which all of its arrays follow. Borrowed or mapped memory cannot grow. */
LZ_API lz_status lz_storage_grow(lz_storage *storage, int64_t bytes);

/* Making arrays. NULL strides mean row-major. */

/* A row-major array of zeros. */
LZ_API lz_status lz_array_new(lz_dtype dtype, int rank, const int64_t *shape, lz_device device,
                              lz_array **array);

/* A view of the caller's host memory, which is aligned to the type. release, if not NULL, is called
   with context once nothing uses the memory, but not if this call fails. */
LZ_API lz_status lz_array_wrap(void *data, lz_dtype dtype, int rank, const int64_t *shape,
                               const int64_t *strides, void (*release)(void *context),
                               void *context, lz_array **array);

/* A view of a storage, which grows if it must. */
LZ_API lz_status lz_array_of_storage(lz_storage *storage, lz_dtype dtype, int64_t offset, int rank,
                                     const int64_t *shape, const int64_t *strides,
                                     lz_array **array);

/* A row-major copy. */
LZ_API lz_status lz_array_clone(const lz_array *array, lz_array **copy);
/* The array itself if it is on that device, and otherwise a row-major copy there. */
LZ_API lz_status lz_array_to_device(const lz_array *array, lz_device device, lz_array **there);

LZ_API lz_array *lz_array_keep(lz_array *array);
LZ_API void lz_array_drop(lz_array *array);

/* Asking. The array owns what these return. */

LZ_API lz_dtype lz_array_dtype(const lz_array *array);
LZ_API lz_device lz_array_device(const lz_array *array);
LZ_API int lz_array_rank(const lz_array *array);
LZ_API const int64_t *lz_array_shape(const lz_array *array);
LZ_API const int64_t *lz_array_strides(const lz_array *array);
LZ_API lz_status lz_array_size(const lz_array *array, int axis, int64_t *size);
LZ_API lz_status lz_array_stride(const lz_array *array, int axis, int64_t *stride);
LZ_API int64_t lz_array_elements(const lz_array *array);
LZ_API lz_storage *lz_array_storage(const lz_array *array);
LZ_API int64_t lz_array_offset(const lz_array *array);
/* The element whose indices are all 0, as an address on the array's device. */
LZ_API void *lz_array_data(const lz_array *array);

/* As in Torch before it had scalars: one counts as a vector with size 1 and stride 1. */
LZ_API int lz_array_rank_no_scalars(const lz_array *array);
LZ_API lz_status lz_array_size_no_scalars(const lz_array *array, int axis, int64_t *size);
LZ_API lz_status lz_array_stride_no_scalars(const lz_array *array, int axis, int64_t *stride);
/* As in Torch before it had empty axes either: an array with no elements has rank 0. */
LZ_API int lz_array_rank_legacy(const lz_array *array);

/* Whether it is row-major with no gaps. */
LZ_API bool lz_array_is_contiguous(const lz_array *array);
/* Whether its count of elements, and the distance between any two, are below limit. */
LZ_API bool lz_array_is_indexable(const lz_array *array, int64_t limit);

LZ_API bool lz_arrays_are_contiguous(int count, lz_array *const *arrays);
LZ_API bool lz_arrays_share_device(int count, lz_array *const *arrays);
/* With a limit of INT32_MAX. */
LZ_API bool lz_arrays_are_32_bit_indexable(int count, lz_array *const *arrays);

/* Views: new arrays on the same storage */

LZ_API lz_status lz_array_view(const lz_array *array, lz_array **view);
/* As start:stop:step in Python. Bounds are clamped, so INT64_MIN and INT64_MAX are the ends. */
LZ_API lz_status lz_array_slice(const lz_array *array, int axis, int64_t start, int64_t stop,
                                int64_t step, lz_array **view);
/* Fixes an index, which may be negative, and removes its axis. */
LZ_API lz_status lz_array_select(const lz_array *array, int axis, int64_t index, lz_array **view);
LZ_API lz_status lz_array_flip(const lz_array *array, int n_axes, const int64_t *axes,
                               lz_array **view);
/* Axis i of the view is axis axes[i] of the array. */
LZ_API lz_status lz_array_transpose(const lz_array *array, int n_axes, const int64_t *axes,
                                    lz_array **view);
/* Replaces two axes by a last one along their diagonal; a positive offset is above the main one. */
LZ_API lz_status lz_array_diagonal(const lz_array *array, int64_t offset, int row_axis,
                                   int column_axis, lz_array **view);
/* Removes the axis if its size is 1. */
LZ_API lz_status lz_array_squeeze(const lz_array *array, int axis, lz_array **view);
/* Adds an axis of size 1, at that place in the view. */
LZ_API lz_status lz_array_unsqueeze(const lz_array *array, int axis, lz_array **view);
LZ_API lz_status lz_array_broadcast_to(const lz_array *array, int rank, const int64_t *shape,
                                       lz_array **view);
/* One size may be -1. Fails if the elements would have to move: reshape a clone then. */
LZ_API lz_status lz_array_reshape(const lz_array *array, int rank, const int64_t *shape,
                                  lz_array **view);

/* Changing what an array views. Its type and device stay, and a failure changes nothing. */

/* The storage grows if it must. With NULL strides and the shape that it has, nothing changes. */
LZ_API lz_status lz_array_resize(lz_array *array, int rank, const int64_t *shape,
                                 const int64_t *strides);
LZ_API lz_status lz_array_resize_as(lz_array *array, const lz_array *model);
/* Makes it view exactly what source does. */
LZ_API lz_status lz_array_set(lz_array *array, const lz_array *source);
LZ_API lz_status lz_array_set_storage(lz_array *array, lz_storage *storage, int64_t offset,
                                      int rank, const int64_t *shape, const int64_t *strides);
/* For the output of a reduction along an axis of an input. If the output lacks that axis and
   keep_axis is false, it gains it with size 1, so that resizing it will not disturb its strides. */
LZ_API lz_status lz_array_restore_reduced_axis(lz_array *array, int input_rank, int axis,
                                               bool keep_axis);

/* Elements */

/* Copies between arrays of one shape and element type, which may overlap or be on two devices. */
LZ_API lz_status lz_array_copy(lz_array *destination, const lz_array *source);

/* The elements as NumPy prints them. The caller frees the text with lz_text_free. */
LZ_API lz_status lz_array_format(const lz_array *array, char **text);

/* DLPack, without a copy. The structures are those of dlpack.h; "legacy" is the one from before its
   version 1.0. An import that succeeds takes over the duty to call the deleter, and an export gives
   that duty to the caller. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

LZ_API lz_status lz_array_from_dlpack(struct DLManagedTensorVersioned *managed, lz_array **array);
LZ_API lz_status lz_array_to_dlpack(const lz_array *array,
                                    struct DLManagedTensorVersioned **managed);
LZ_API lz_status lz_array_from_dlpack_legacy(struct DLManagedTensor *managed, lz_array **array);
LZ_API lz_status lz_array_to_dlpack_legacy(const lz_array *array, struct DLManagedTensor **managed);

#endif
