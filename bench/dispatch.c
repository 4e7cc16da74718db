/* Records, runs and reads a graph of ten ops on tiny tensors, over and over. It prints the
   microseconds of a call in the fastest batch, and then the result, for dispatch.py. */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include <lazuli/lazuli.h>

enum { SIZE = 4, CALLS = 50, BATCHES = 400 };

static void call(lz_tensor *x, lz_tensor *y, float *result)
{
    lz_scope scope = lz_scope_begin();
    lz_tensor *a = lz_tanh(lz_add(lz_mul(x, y), x));
    lz_tensor *b = lz_exp(lz_neg(lz_abs(lz_sub(a, y))));
    lz_read_data(lz_maximum(lz_div(lz_add(a, b), y), x), LZ_F32, SIZE, result);
    if (lz_scope_end(scope) != LZ_OK)
        errx(1, "%s", lz_last_error());
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(void)
{
    lz_tensor *x = LZ_F32(-1, 0, 0.25F, 2), *y = LZ_F32(0.5F, 1, 2, 3);
    float result[SIZE] = {0};
    double fastest = INFINITY;
    for (int batch = 0; batch < BATCHES; batch++) {
        double began = now_us();
        for (int i = 0; i < CALLS; i++)
            call(x, y, result);
        fastest = fmin(fastest, (now_us() - began) / CALLS);
    }
    if (lz_metrics().compiles != 1 || lz_metrics().runs != CALLS * BATCHES)
        errx(1, "the calls were not all runs of one program");
    printf("%.3f", fastest);
    for (int i = 0; i < SIZE; i++)
        printf(" %.9g", result[i]);
    putchar('\n');
    return 0;
}
