/* The elementary functions that are called rather than expanded inline.

   SLEEF's variants for different instruction sets round differently, so a process uses just one,
   however few lanes it is asked for. */
#include <math.h>
#include <sleef.h>

#include "kernel/lanes.h"
#include "runtime/processor.h"

#define UNARY_IN_SLEEF(X)                                                                          \
    X(EXP, exp)                                                                                    \
    X(EXPM1, expm1)                                                                                \
    X(LOG, log)                                                                                    \
    X(SIN, sin)                                                                                    \
    X(COS, cos)                                                                                    \
    X(TAN, tan) X(ASIN, asin) X(ACOS, acos) X(ATAN, atan) X(LOG1P, log1p) X(SINH, sinh)            \
        X(COSH, cosh) X(ASINH, asinh) X(ACOSH, acosh) X(TANH, tanh) X(ATANH, atanh) X(CBRT, cbrt)  \
            X(ERF, erf)
#define BINARY_IN_SLEEF(X) X(ATAN2, atan2) X(POW, pow)

/* From libm, in a wider type than the result, since not all are within 2 ULP in their own. It has
   what SLEEF lacks, and the results that SLEEF overflows too early for. */
static long double from_libm(lz_kop op, long double a, long double b)
{
    int sign;
    switch (op) {
    case LZ_K_EXP: return expl(a);
    case LZ_K_EXPM1: return expm1l(a);
    case LZ_K_POW: return powl(a, b);
    case LZ_K_LOG1P: return log1pl(a);
    case LZ_K_SINH: return sinhl(a);
    case LZ_K_COSH: return coshl(a);
    case LZ_K_ASINH: return asinhl(a);
    case LZ_K_ACOSH: return acoshl(a);
    case LZ_K_ERFC: return erfcl(a);
    default: return lgammal_r(a, &sign);
    }
}

static float one_f32(lz_kop op, float a, float b)
{
// clang-format off
#define UNARY(id, name) case LZ_K_##id: return Sleef_##name##f_u10(a);
#define BINARY(id, name) case LZ_K_##id: return Sleef_##name##f_u10(a, b);
    // clang-format on
    switch (op) {
        UNARY_IN_SLEEF(UNARY)
        BINARY_IN_SLEEF(BINARY)
    case LZ_K_ERFC: return (float)erfc(a);
    case LZ_K_LGAMMA: return (float)lgamma_r(a, &(int){0});
    default: return (float)from_libm(op, a, b);
    }
#undef UNARY
#undef BINARY
}

static double one_f64(lz_kop op, double a, double b)
{
// clang-format off
#define UNARY(id, name) case LZ_K_##id: return Sleef_##name##_u10(a);
#define BINARY(id, name) case LZ_K_##id: return Sleef_##name##_u10(a, b);
    // clang-format on
    switch (op) {
        UNARY_IN_SLEEF(UNARY)
        BINARY_IN_SLEEF(BINARY)

    default: return (double)from_libm(op, a, b);
    }
#undef UNARY
#undef BINARY
}

#ifdef __x86_64__

/* sleef.h declares these only to a file that is compiled for AVX2 throughout. */
typedef float f32x8 __attribute__((vector_size(32)));
typedef double f64x4 __attribute__((vector_size(32)));
#define AVX2 __attribute__((target("avx2,fma,tune=haswell")))
#define UNARY(id, name)                                                                            \
    AVX2 f32x8 Sleef_##name##f8_u10avx2(f32x8);                                                    \
    AVX2 f64x4 Sleef_##name##d4_u10avx2(f64x4);
#define BINARY(id, name)                                                                           \
    AVX2 f32x8 Sleef_##name##f8_u10avx2(f32x8, f32x8);                                             \
    AVX2 f64x4 Sleef_##name##d4_u10avx2(f64x4, f64x4);
UNARY_IN_SLEEF(UNARY)
BINARY_IN_SLEEF(BINARY)
#undef UNARY
#undef BINARY

/* Loaded whole: a vector that is stored in halves and then read stalls the processor. */
typedef float bits256 __attribute__((vector_size(32), aligned(1), may_alias));

AVX2 static bool one_vector(lz_kop op, bool wide, bits256 *out, f32x8 a, f32x8 b)
{
#define UNARY(id, name)                                                                            \
    case LZ_K_##id:                                                                                \
        *out = wide ? (f32x8)Sleef_##name##d4_u10avx2((f64x4)a) : Sleef_##name##f8_u10avx2(a);     \
        return true;
#define BINARY(id, name)                                                                           \
    case LZ_K_##id:                                                                                \
        *out = wide ? (f32x8)Sleef_##name##d4_u10avx2((f64x4)a, (f64x4)b)                          \
                    : Sleef_##name##f8_u10avx2(a, b);                                              \
        return true;
    switch (op) {
        UNARY_IN_SLEEF(UNARY)
        BINARY_IN_SLEEF(BINARY)
    default: return false;
    }
}

AVX2 static bool in_vectors(lz_kop op, bool wide, size_t bytes, bits256 *out, const bits256 *a,
                            const bits256 *b)
{
    for (; bytes >= sizeof *out; bytes -= sizeof *out)
        if (!one_vector(op, wide, out++, *a++, *b++))
            return false;
    if (!bytes)
        return true;
    bits256 x = {0}, y = {0};
    memcpy(&x, a, bytes);
    memcpy(&y, b, bytes);
    bool known = one_vector(op, wide, &x, x, y);
    memcpy(out, &x, bytes);
    return known;
}

#endif

static void from_sleef(lz_kop op, lz_lane lane, int n, void *out, const void *a, const void *b)
{
#ifdef __x86_64__
    if (lz_has_avx2() && in_vectors(op, lane == LZ_LANE_F64, n * lz_lane_bytes(lane), out, a, b))
        return;
#endif
    for (int i = 0; i < n; i++)
        if (lane == LZ_LANE_F32)
            ((float *)out)[i] = one_f32(op, ((const float *)a)[i], ((const float *)b)[i]);
        else
            ((double *)out)[i] = one_f64(op, ((const double *)a)[i], ((const double *)b)[i]);
}

/* Whether SLEEF may have overflowed too early. */
static bool is_doubtful_infinity(lz_kop op, double a)
{
    bool exponential = op == LZ_K_EXP || op == LZ_K_EXPM1 || op == LZ_K_SINH || op == LZ_K_COSH;
    return exponential ? fabs(a) < 711
                       : op == LZ_K_POW || op == LZ_K_LOG1P || op == LZ_K_ASINH || op == LZ_K_ACOSH;
}

/* Near 0 these give their argument, but SLEEF rounds the least of those to 0, without its sign. */
static bool underflows_early(lz_kop op)
{
    return op == LZ_K_TAN || op == LZ_K_LOG1P || op == LZ_K_ASINH;
}

static double mended(lz_kop op, double result, double a, double b)
{
    if (result == 0)
        return underflows_early(op) ? a : result;
    return is_doubtful_infinity(op, a) ? (double)from_libm(op, a, b) : result;
}

void lz_lanes_elementary(lz_kop op, lz_lane lane, int n, void *out, const void *a, const void *b)
{
    if (lz_kops[op].operands == 1)
        b = a;
    from_sleef(op, lane, n, out, a, b);
    if (!is_doubtful_infinity(op, 0) && !underflows_early(op))
        return;
    float *singles = out;
    double *doubles = out;
    for (int i = 0; i < n; i++)
        if (lane == LZ_LANE_F32 && (isinf(singles[i]) || singles[i] == 0))
            singles[i] =
                (float)mended(op, singles[i], ((const float *)a)[i], ((const float *)b)[i]);
        else if (lane == LZ_LANE_F64 && (isinf(doubles[i]) || doubles[i] == 0))
            doubles[i] = mended(op, doubles[i], ((const double *)a)[i], ((const double *)b)[i]);
}
