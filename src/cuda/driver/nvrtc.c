#include "cuda/driver/nvrtc.h"

#include <nvrtc.h>
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "cuda/driver/library.h"

/* clang-format off */
#define FUNCTIONS(F)                                                                               \
    F(nvrtcGetErrorString) F(nvrtcCreateProgram) F(nvrtcDestroyProgram) F(nvrtcCompileProgram)     \
    F(nvrtcGetProgramLogSize) F(nvrtcGetProgramLog) F(nvrtcGetCUBINSize) F(nvrtcGetCUBIN)
/* clang-format on */

static struct {
    FUNCTIONS(LZ_FUNCTION_MEMBER)
} nvrtc;

static lz_library library =
    LZ_LIBRARY("libnvrtc", LZ_CUDA_MAJOR, "NVRTC, from the package cuda-nvrtc", FUNCTIONS, nvrtc);

#define NVRTC(function, ...) check(nvrtc.function(__VA_ARGS__), #function)

static void check(nvrtcResult result, const char *function)
{
    if (result != NVRTC_SUCCESS)
        lz_throw(result == NVRTC_ERROR_OUT_OF_MEMORY ? LZ_ERR_MEMORY : LZ_ERR_DEVICE,
                 "%s failed: %s", function, nvrtc.nvrtcGetErrorString(result));
}

typedef struct compilation {
    const char *source;
    int architecture;
    nvrtcProgram program;
    lz_cubin *cubin;
} compilation;

static char *room_for(lz_cubin *cubin, size_t size)
{
    *cubin = (lz_cubin){lz_heap_resize(NULL, size), size, 0};
    lz_throw_if(cubin->bytes ? LZ_OK : LZ_ERR_MEMORY);
    return cubin->bytes;
}

static void compile(void *context)
{
    compilation *c = context;
    lz_library_require(&library);
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", c->architecture);
    /* By default subnormals are kept and division is exact, but products and sums are contracted,
       and the driver is asked to keep a cache beside ours. */
    const char *const options[] = {target,       "--std=c++17", "--fmad=false",
                                   "--no-cache", "--minimal",   "--disable-warnings"};
    NVRTC(nvrtcCreateProgram, &c->program, c->source, "lazuli.cu", 0, NULL, NULL);
    nvrtcResult result = nvrtc.nvrtcCompileProgram(c->program, LZ_COUNT_OF(options), options);
    size_t size;
    if (result != NVRTC_SUCCESS) {
        NVRTC(nvrtcGetProgramLogSize, c->program, &size);
        NVRTC(nvrtcGetProgramLog, c->program, room_for(c->cubin, size));
        lz_throw(LZ_ERR_DEVICE, "cannot compile kernels for sm_%d: %s\n%s", c->architecture,
                 nvrtc.nvrtcGetErrorString(result), c->cubin->bytes);
    }
    NVRTC(nvrtcGetCUBINSize, c->program, &size);
    NVRTC(nvrtcGetCUBIN, c->program, room_for(c->cubin, size));
}

static void destroy(void *program)
{
    NVRTC(nvrtcDestroyProgram, program);
}

lz_status lz_nvrtc_compile(const char *source, int architecture, lz_cubin *cubin)
{
    compilation c = {source, architecture, NULL, cubin};
    *cubin = (lz_cubin){0};
    lz_status status = lz_try(compile, &c);
    if (c.program)
        LZ_PASS(lz_try(destroy, &c.program));
    return status;
}
