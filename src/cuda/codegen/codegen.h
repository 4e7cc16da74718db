/* From one part of a kernel to CUDA C, and how to launch it. Nothing here needs the toolkit.

   Extents, strides and offsets are arguments unless they are small, so the text depends on the
   structure of a part and on the rough class of its sizes, but not on the sizes themselves. */
#ifndef LZ_CUDA_CODEGEN_CODEGEN_H
#define LZ_CUDA_CODEGEN_CODEGEN_H

#include "kernel/kernel.h"

/* Every buffer that a kernel is given begins at a multiple of this. */
enum { LZ_CUDA_ALIGNMENT = 16 };

typedef struct lz_cuda_request {
    const lz_kernel *kernel;
    const lz_part *part;
    const int *memory;    /* for each parameter, the first that is the same buffer */
    const int64_t *bytes; /* of each parameter */
    bool deterministic;   /* a scatter must keep its order */
} lz_cuda_request;

typedef struct lz_cuda_argument {
    enum { LZ_PASS_BUFFER, LZ_PASS_SCRATCH, LZ_PASS_VALUE } kind;
    int64_t value; /* which parameter of the kernel, or the value's bits */
} lz_cuda_argument;

typedef struct lz_cuda_function {
    const char *parameters, *body;
    int n_arguments;
    const lz_cuda_argument *arguments;
    int64_t blocks;
    int threads, shared_bytes;
    int64_t scratch_bytes; /* in the device's memory, for what does not fit on the chip */
} lz_cuda_function;

/* Both allocate in the arena, and so may throw. */
lz_cuda_function lz_cuda_write_part(lz_arena *arena, const lz_cuda_request *request);
/* For a comparator, whose three i64 are the parameter `query`. The body defines
   `precedes(first, second)` and does nothing else, so there is no launch to describe. */
lz_cuda_function lz_cuda_write_comparator(lz_arena *arena, const lz_cuda_request *request,
                                          int query);

#endif
