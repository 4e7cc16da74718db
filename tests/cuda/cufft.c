/* cuFFT: batches of one-dimensional complex transforms, summed as they are defined. */
#include <complex.h>
#include <cufft.h>
#include <math.h>
#include <stdatomic.h>

#include "stand_in.h"

enum { MOST_PLANS = 1 << 12, WORKSPACE_BYTES = 100 };

typedef struct plan {
    bool live, allocates;
    cufftType type;
    long long length, batch;
    CUstream stream;
    void *workspace, *in, *out;
    int direction;
} plan;

static plan plans[MOST_PLANS];

static plan *plan_of(cufftHandle handle)
{
    require_context();
    REQUIRE(plans[handle].live);
    return &plans[handle];
}

cufftResult cufftCreate(cufftHandle *handle)
{
    static atomic_int next;
    *handle = next++ % MOST_PLANS;
    plans[*handle] = (plan){.live = true, .allocates = true};
    return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle)
{
    REQUIRE(!has_queued_work());
    plan_of(handle)->live = false;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetAutoAllocation(cufftHandle handle, int allocates)
{
    plan_of(handle)->allocates = allocates;
    return CUFFT_SUCCESS;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void *workspace)
{
    require_on_device(plan_of(handle)->workspace = workspace, WORKSPACE_BYTES);
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream)
{
    plan_of(handle)->stream = stream;
    return CUFFT_SUCCESS;
}

/* Without the two embeddings, the strides are ignored and the rows are dense. */
cufftResult cufftMakePlanMany64(cufftHandle handle, int rank, long long *n, long long *in_embedding,
                                long long in_stride, long long in_distance,
                                long long *out_embedding, long long out_stride,
                                long long out_distance, cufftType type, long long batch,
                                size_t *workspace_bytes)
{
    (void)in_stride, (void)in_distance, (void)out_stride, (void)out_distance;
    plan *p = plan_of(handle);
    REQUIRE(rank == 1 && *n > 0 && batch > 0 && !in_embedding && !out_embedding && !p->allocates);
    *p = (plan){true, false, type, *n, .batch = batch};
    *workspace_bytes = WORKSPACE_BYTES;
    return CUFFT_SUCCESS;
}

static void run_plan(const void *data)
{
    const plan *p = data;
    for (long long i = 0; i < p->batch * p->length; i++) {
        long long k = i % p->length;
        long double complex sum = 0;
        for (long long j = 0; j < p->length; j++)
            sum += cexp(2 * M_PI * I * p->direction * (double)(j * k % p->length) /
                        (double)p->length) *
                   (p->type == CUFFT_C2C ? ((const float complex *)p->in)[i - k + j]
                                         : ((const double complex *)p->in)[i - k + j]);
        if (p->type == CUFFT_C2C)
            ((float complex *)p->out)[i] = (float complex)sum;
        else
            ((double complex *)p->out)[i] = (double complex)sum;
    }
}

static cufftResult execute(cufftHandle handle, cufftType type, void *in, void *out, int direction)
{
    plan p = *plan_of(handle);
    size_t size = type == CUFFT_C2C ? 8 : 16;
    REQUIRE(p.type == type && p.workspace && in != out &&
            ((uintptr_t)in | (uintptr_t)out) % size == 0);
    require_on_device(p.in = in, p.batch * p.length * size);
    require_on_device(p.out = out, p.batch * p.length * size);
    p.direction = direction;
    enqueue(p.stream, run_plan, &p, sizeof p);
    return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle handle, cufftComplex *in, cufftComplex *out, int direction)
{
    return execute(handle, CUFFT_C2C, in, out, direction);
}

cufftResult cufftExecZ2Z(cufftHandle handle, cufftDoubleComplex *in, cufftDoubleComplex *out,
                         int direction)
{
    return execute(handle, CUFFT_Z2Z, in, out, direction);
}
