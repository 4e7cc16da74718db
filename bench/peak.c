/* What the machine can do on all of its threads: `peak` prints FLOPs a second in f32, and
   `peak BYTES` how many bytes a second it reads from a buffer of that size. Each gives the
   best of its rounds, and then their average. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(float), CHAINS = 12, STREAMS = 4, TRIPS = 1000000 };
typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

static volatile float seed = 0.5f;

/* Each returns how much one thread did. */
static double multiply(void)
{
    vector sums[CHAINS], factor = seed - (vector){0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor * (float)i;
    for (int trip = 0; trip < TRIPS; trip++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++)
        if (sums[i][0] < 0)
            abort();
    return 2.0 * TRIPS * CHAINS * LANES;
}

static double read_through(const vector *data, long length)
{
    vector sums[STREAMS] = {{0}};
    long passes = 1 + TRIPS / STREAMS / length;
    for (long pass = 0; pass < passes; pass++)
        for (long at = 0; at < length; at++)
#pragma GCC unroll 4
            for (int i = 0; i < STREAMS; i++)
                sums[i] += data[i * length + at];
    for (int i = 0; i < STREAMS; i++)
        if (sums[i][0] < 0)
            abort();
    return (double)(passes * length * STREAMS * VECTOR_BYTES);
}

int main(int argc, char **argv)
{
    int threads = omp_get_max_threads();
    long length = argc > 1 ? (atol(argv[1]) / threads / STREAMS / VECTOR_BYTES) | 1 : 1;
    size_t bytes = (size_t)threads * STREAMS * length * VECTOR_BYTES;
    vector *data = aligned_alloc(VECTOR_BYTES, bytes);
    if (!data)
        return EXIT_FAILURE;
    memset(data, 1, bytes);

    double best = 0, total = 0, began = omp_get_wtime();
    for (int round = 0; round < 40; round++) {
        double start = omp_get_wtime(), done = 0;
#pragma omp parallel reduction(+ : done)
        done += argc > 1 ? read_through(data + omp_get_thread_num() * STREAMS * length, length)
                         : multiply();
        double rate = done / (omp_get_wtime() - start);
        total += done;
        best = rate > best ? rate : best;
    }
    printf("%g %g\n", best, total / (omp_get_wtime() - began));
    free(data);
}
