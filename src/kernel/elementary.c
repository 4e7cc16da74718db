/* The elementary functions that are called rather than expanded inline.

   SLEEF's variants round differently, so a process uses just one, however few lanes it is asked
   for. Its "finz" variants give the same bits on every instruction set with FMA. Unlike its plain
   ones, they also never let a large argument in one lane change the result in another. */
#include <math.h>
#include <sleef.h>

#include "kernel/lanes.h"
#include "runtime/processor.h"

// clang-format off
#define UNARY_IN_SLEEF(X)                                                                          \
    X(EXP, exp) X(EXPM1, expm1) X(LOG, log) X(LOG1P, log1p) X(CBRT, cbrt) X(ERF, erf)              \
    X(SIN, sin) X(COS, cos) X(TAN, tan) X(ASIN, asin) X(ACOS, acos) X(ATAN, atan)                  \
    X(SINH, sinh) X(COSH, cosh) X(TANH, tanh) X(ASINH, asinh) X(ACOSH, acosh) X(ATANH, atanh)
// clang-format on
#define BINARY_IN_SLEEF(X) X(ATAN2, atan2) X(POW, pow)

/* From libm, in a wider type than the result, since not all are within 2 ULP in their own. It has
   what SLEEF lacks, and the results that SLEEF overflows too early for. Only f64 gets long double,
   which AArch64 computes in software. */
#define FROM_LIBM(name, WIDER, l)                                                                  \
    static WIDER name(lz_kop op, WIDER a, WIDER b)                                                 \
    {                                                                                              \
        switch (op) {                                                                              \
        case LZ_K_EXP: return exp##l(a);                                                           \
        case LZ_K_EXPM1: return expm1##l(a);                                                       \
        case LZ_K_POW: return pow##l(a, b);                                                        \
        case LZ_K_LOG1P: return log1p##l(a);                                                       \
        case LZ_K_SINH: return sinh##l(a);                                                         \
        case LZ_K_COSH: return cosh##l(a);                                                         \
        case LZ_K_ASINH: return asinh##l(a);                                                       \
        case LZ_K_ACOSH: return acosh##l(a);                                                       \
        case LZ_K_ERFC: return erfc##l(a);                                                         \
        default: return lgamma##l##_r(a, &(int){0});                                               \
        }                                                                                          \
    }

FROM_LIBM(libm_for_f32, double, )
FROM_LIBM(libm_for_f64, long double, l)

static float one_f32(lz_kop op, float a, float b)
{
// clang-format off
#define UNARY(id, name) case LZ_K_##id: return Sleef_##name##f_u10(a);
#define BINARY(id, name) case LZ_K_##id: return Sleef_##name##f_u10(a, b);
    // clang-format on
    switch (op) {
        UNARY_IN_SLEEF(UNARY)
        BINARY_IN_SLEEF(BINARY)
    default: return (float)libm_for_f32(op, a, b);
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
    default: return (double)libm_for_f64(op, a, b);
    }
#undef UNARY
#undef BINARY
}

#if defined(__x86_64__)
#define VECTOR_BYTES 32
#define VECTORISED __attribute__((target("avx2,fma,tune=haswell")))
#define FOR_F32(name) Sleef_finz_##name##f8_u10avx2
#define FOR_F64(name) Sleef_finz_##name##d4_u10avx2
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define VECTORISED
#define FOR_F32(name) Sleef_finz_##name##f4_u10advsimd
#define FOR_F64(name) Sleef_finz_##name##d2_u10advsimd
#endif

#ifdef VECTOR_BYTES

typedef float f32s __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64s __attribute__((vector_size(VECTOR_BYTES)));

/* sleef.h declares the AVX2 ones only to a file that is compiled for AVX2 throughout. */
#if defined(__x86_64__)
#define UNARY(id, name)                                                                            \
    VECTORISED f32s FOR_F32(name)(f32s);                                                           \
    VECTORISED f64s FOR_F64(name)(f64s);
#define BINARY(id, name)                                                                           \
    VECTORISED f32s FOR_F32(name)(f32s, f32s);                                                     \
    VECTORISED f64s FOR_F64(name)(f64s, f64s);
UNARY_IN_SLEEF(UNARY)
BINARY_IN_SLEEF(BINARY)
#undef UNARY
#undef BINARY
#endif

/* Loaded whole: a vector that is stored in halves and then read stalls the processor. */
typedef float unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

VECTORISED static bool one_vector(lz_kop op, bool wide, unaligned *out, f32s a, f32s b)
{
#define UNARY(id, name)                                                                            \
    case LZ_K_##id:                                                                                \
        *out = wide ? (f32s)FOR_F64(name)((f64s)a) : (f32s)FOR_F32(name)(a);                       \
        return true;
#define BINARY(id, name)                                                                           \
    case LZ_K_##id:                                                                                \
        *out = wide ? (f32s)FOR_F64(name)((f64s)a, (f64s)b) : (f32s)FOR_F32(name)(a, b);           \
        return true;
    switch (op) {
        UNARY_IN_SLEEF(UNARY)
        BINARY_IN_SLEEF(BINARY)
    default: return false;
    }
}

VECTORISED static bool in_vectors(lz_kop op, bool wide, size_t bytes, unaligned *out,
                                  const unaligned *a, const unaligned *b)
{
    for (; bytes >= sizeof *out; bytes -= sizeof *out)
        if (!one_vector(op, wide, out++, *a++, *b++))
            return false;
    if (!bytes)
        return true;
    unaligned x = {0}, y = {0};
    memcpy(&x, a, bytes);
    memcpy(&y, b, bytes);
    bool known = one_vector(op, wide, &x, x, y);
    memcpy(out, &x, bytes);
    return known;
}

#endif

static void from_sleef(lz_kop op, lz_lane lane, int n, void *out, const void *a, const void *b)
{
#ifdef VECTOR_BYTES
    if ((lz_has_avx2() || lz_has_neon()) &&
        in_vectors(op, lane == LZ_LANE_F64, n * lz_lane_bytes(lane), out, a, b))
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

static double mended(lz_kop op, lz_lane lane, double result, double a, double b)
{
    if (result == 0)
        return underflows_early(op) ? a : result;
    if (!is_doubtful_infinity(op, a))
        return result;
    return lane == LZ_LANE_F32 ? libm_for_f32(op, a, b) : (double)libm_for_f64(op, a, b);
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
                (float)mended(op, lane, singles[i], ((const float *)a)[i], ((const float *)b)[i]);
        else if (lane == LZ_LANE_F64 && (isinf(doubles[i]) || doubles[i] == 0))
            doubles[i] =
                mended(op, lane, doubles[i], ((const double *)a)[i], ((const double *)b)[i]);
}
