/* From the text of kernels to functions that can be launched.

   A kernel is named by a hash of its text. It is looked for among those that the GPU has loaded,
   and then on the disk. The rest are compiled together, in a batch for each thread. */
#ifndef LZ_CUDA_DRIVER_KERNELS_H
#define LZ_CUDA_DRIVER_KERNELS_H

#include "base/text.h"
#include "cuda/driver/gpu.h"

/* The text of the files in device/. Every kernel may use the first. */
extern const char lz_cuda_prelude[], lz_cuda_sorting[], lz_cuda_matrices[], lz_cuda_attention[];

typedef struct lz_cuda_source {
    const char *header; /* another of those that it uses, or NULL */
    const char *parameters, *body;
    int threads;
} lz_cuda_source;

typedef struct lz_cuda_kernel {
    uint64_t hash[2];
    char name[36];
    int shared_bytes; /* the most that a launch asks for */
    CUfunction function;
    struct lz_loaded_cubin *cubin; /* a reference */
    lz_cuda_source source;         /* need last only until it is loaded */
} lz_cuda_kernel;

lz_cuda_kernel lz_cuda_kernel_of(lz_cuda_source source);

/* A whole source file that defines the kernels. */
void lz_cuda_print_kernels(lz_text *out, int n, lz_cuda_kernel *const *kernels);

/* The kernels are distinct. This throws, and they must be unloaded even then. */
void lz_cuda_load_kernels(lz_gpu *gpu, lz_arena *arena, int n, lz_cuda_kernel *const *kernels,
                          bool no_cache);
/* Within lz_gpu_try. */
void lz_cuda_unload_kernel(lz_gpu *gpu, lz_cuda_kernel *kernel);

#endif
