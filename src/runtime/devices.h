/* Which devices there are, and what the runtime asks of them.

   Work on a GPU is queued, and done in the order in which it was asked for. Only a download or
   lz_device_wait waits for it, so a fault in queued work is reported by a later call. */
#ifndef LZ_RUNTIME_DEVICES_H
#define LZ_RUNTIME_DEVICES_H

#include "lazuli/core.h"

#define LZ_HOST ((lz_device){LZ_DEVICE_CPU, 0})

static inline bool lz_is_host(lz_device device)
{
    return device.kind == LZ_DEVICE_CPU;
}

static inline bool lz_same_device(lz_device a, lz_device b)
{
    return a.kind == b.kind && a.index == b.index;
}

/* Whether compiled code can use a buffer that begins there. A GPU's moves 16 bytes at a time. */
static inline bool lz_suits_kernels(lz_device device, const void *address)
{
    return lz_is_host(device) || (uintptr_t)address % 16 == 0;
}

/* Fails, saying why, if the device cannot be used. */
lz_status lz_check_device(lz_device device);

/* For messages: "cpu" or "cuda:N". */
typedef struct lz_device_name {
    char text[24];
} lz_device_name;
lz_device_name lz_name_of_device(lz_device device);

/* Between any two devices, or within one, where the two ranges must not overlap unless it is the
   host. Host memory is finished with when this returns. */
lz_status lz_transfer(lz_device to_device, void *to, lz_device from_device, const void *from,
                      int64_t bytes);
lz_status lz_fill_zeros(lz_device device, void *to, int64_t bytes);

/* A copy between two views that do not overlap. Strides count elements. */
typedef struct lz_strided_copy {
    int64_t element_bytes;
    int rank;
    const int64_t *shape, *to_strides, *from_strides;
} lz_strided_copy;

/* A kind of device with memory of its own. Each is named by an index that `start` has accepted. */
typedef struct lz_accelerator {
    lz_status (*start)(int index);
    /* Adds a line for each one that can be used to the string. */
    void (*describe)(char *text, size_t capacity);
    lz_status (*wait)(int index);

    /* As lz_buffer_alloc and lz_buffer_free. A buffer may be freed while queued work uses it. */
    lz_status (*allocate)(int index, int64_t bytes, void **buffer);
    void (*free)(int index, void *buffer, int64_t bytes);

    lz_status (*upload)(int index, void *to, const void *from, int64_t bytes);
    lz_status (*download)(int index, void *to, const void *from, int64_t bytes);
    lz_status (*fill_zeros)(int index, void *to, int64_t bytes);
    lz_status (*copy)(int index, const lz_strided_copy *copy, void *to, const void *from);
} lz_accelerator;

extern const lz_accelerator lz_cuda_accelerator;

#endif
