/* The driver, and the GPUs that it has.

   Each GPU has one stream in its primary context, which other libraries in the process share. One
   thread at a time may queue work. Apart from the first two, these functions throw. */
#ifndef LZ_CUDA_DRIVER_GPU_H
#define LZ_CUDA_DRIVER_GPU_H

#include <cuda.h>
#include <pthread.h>

#include "base/error.h"
#include "cuda/driver/library.h"

/* clang-format off */
#define LZ_DRIVER_FUNCTIONS(F)                                                                     \
    F(cuInit) F(cuDriverGetVersion) F(cuGetErrorName) F(cuGetErrorString)                          \
    F(cuDeviceGetCount) F(cuDeviceGet) F(cuDeviceGetName) F(cuDeviceGetAttribute)                  \
    F(cuDeviceTotalMem) F(cuDevicePrimaryCtxRetain) F(cuCtxPushCurrent) F(cuCtxPopCurrent)         \
    F(cuStreamCreate) F(cuStreamSynchronize)                                                       \
    F(cuEventCreate) F(cuEventRecord) F(cuEventSynchronize)                                        \
    F(cuMemAlloc) F(cuMemFree) F(cuMemHostAlloc) F(cuMemsetD8Async)                                \
    F(cuMemcpyHtoDAsync) F(cuMemcpyDtoHAsync) F(cuMemcpyDtoDAsync)                                 \
    F(cuModuleLoadData) F(cuModuleUnload) F(cuModuleGetFunction) F(cuFuncSetAttribute)             \
    F(cuLaunchKernel)                                                                              \
    F(cuStreamBeginCapture) F(cuStreamEndCapture) F(cuGraphInstantiate) F(cuGraphLaunch)           \
    F(cuGraphDestroy) F(cuGraphExecDestroy)
/* clang-format on */

extern struct lz_driver_functions {
    LZ_DRIVER_FUNCTIONS(LZ_FUNCTION_MEMBER)
} lz_driver;

enum { LZ_MOST_GPUS = 64 };

typedef struct lz_gpu {
    int index;
    int architecture; /* 90 for sm_90 */
    CUcontext context;
    CUstream stream;    /* where work goes: `queue`, or `recording` while a graph is captured */
    CUstream queue;     /* it takes turns with the default stream, as DLPack's partners expect */
    CUstream recording; /* never runs anything */
    pthread_mutex_t lock;
    atomic_bool started;
} lz_gpu;

/* Starts it, if this is its first use. */
lz_status lz_gpu_find(int index, lz_gpu **gpu);
/* Calls body with the GPU locked and its context current, and returns what it threw. May nest. */
lz_status lz_gpu_try(lz_gpu *gpu, void (*body)(void *context), void *context);

/* Calls a function of the driver. A failure is LZ_ERR_MEMORY or LZ_ERR_DEVICE, and names it. */
#define LZ_DRIVER(function, ...) lz_check_driver(lz_driver.function(__VA_ARGS__), #function)
void lz_check_driver(CUresult result, const char *function);

void lz_gpu_wait(lz_gpu *gpu);

/* Adds a line for each GPU to the string, without starting any. It does not throw. */
void lz_gpus_describe(char *text, size_t capacity);

static inline CUdeviceptr lz_gpu_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

#endif
