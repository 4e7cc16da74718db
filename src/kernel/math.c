/* Each function reduces its argument to a short interval and evaluates a polynomial there. The
   coefficients, highest first, are minimax fits of the relative error on the interval that is given
   with them; each fit's own error is under 0.1 ULP. */
#include "kernel/math.h"

#include <math.h>

/* Adding this to a small float leaves the nearest integer in the sum's low bits. */
static const float ROUNDER = 0x1.8p23f;
static const float LN2_HIGH = 0x1.62e43p-1f, LN2_LOW = -0x1.05c61p-29f;

static lz_expr *number(lz_kernel_builder *k, float value)
{
    return lz_kreal(k, LZ_LANE_F32, value);
}

static lz_expr *fused(lz_kernel_builder *k, lz_expr *a, lz_expr *b, lz_expr *c)
{
    return lz_k3(k, LZ_K_FMA, a, b, c);
}

static lz_expr *bits_of(lz_kernel_builder *k, lz_expr *x)
{
    return lz_kcast(k, LZ_K_BITCAST, LZ_LANE_I32, x);
}

static lz_expr *float_of(lz_kernel_builder *k, lz_expr *bits)
{
    return lz_kcast(k, LZ_K_BITCAST, LZ_LANE_F32, bits);
}

/* Both let a NaN through. */
static lz_expr *at_most(lz_kernel_builder *k, lz_expr *x, float limit)
{
    return lz_k2(k, LZ_K_LESSER, number(k, limit), x);
}

static lz_expr *at_least(lz_kernel_builder *k, lz_expr *x, float limit)
{
    return lz_k2(k, LZ_K_GREATER, number(k, limit), x);
}

#define POLYNOMIAL(k, x, coefficients) horner(k, x, coefficients, LZ_COUNT_OF(coefficients))

static lz_expr *horner(lz_kernel_builder *k, lz_expr *x, const float *coefficients, int n)
{
    lz_expr *sum = number(k, coefficients[0]);
    for (int i = 1; i < n; i++)
        sum = fused(k, x, sum, number(k, coefficients[i]));
    return sum;
}

/* exp(x) is the result times 2^n. The low bits of *exponent get n + bias. */
static lz_expr *exp_unscaled(lz_kernel_builder *k, lz_expr *x, int bias, lz_expr **exponent)
{
    static const float on_half_ln2[] = {
        0.00138209644f, 0.00836867187f, 0.0416682623f, 0.166665211f, 0.49999994f, 1, 1};
    lz_expr *rounded = fused(k, x, number(k, (float)M_LOG2E), number(k, ROUNDER + (float)bias));
    lz_expr *n = lz_k2f(k, LZ_K_SUB, rounded, ROUNDER + (float)bias);
    lz_expr *r = fused(k, n, number(k, -LN2_LOW), fused(k, n, number(k, -LN2_HIGH), x));
    *exponent = bits_of(k, rounded);
    return POLYNOMIAL(k, r, on_half_ln2);
}

/* For an x whose result is a normal number. */
static lz_expr *exp_modest(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *exponent, *fraction = exp_unscaled(k, x, 127, &exponent);
    return lz_k2(k, LZ_K_MUL, fraction, float_of(k, lz_k2i(k, LZ_K_SHL, exponent, 23)));
}

/* 2^n is applied in two halves, so that results overflow and underflow as they should. At the lower
   limit a half is exactly zero, which spares masked inputs the slow path for subnormals. */
static lz_expr *exp_f32(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *twice, *fraction = exp_unscaled(k, at_least(k, at_most(k, x, 89), -176), 254, &twice);
    lz_expr *half = lz_k2i(k, LZ_K_SHL, lz_k2i(k, LZ_K_SHR, twice, 1), 23);
    lz_expr *other_half = lz_k2(k, LZ_K_SUB, lz_k2i(k, LZ_K_SHL, twice, 23), half);
    return lz_k2(k, LZ_K_MUL, lz_k2(k, LZ_K_MUL, fraction, float_of(k, half)),
                 float_of(k, other_half));
}

/* The exponent field that, taken from x, leaves it between 0.75 and 1.5. */
static lz_expr *excess_exponent(lz_kernel_builder *k, lz_expr *x)
{
    return lz_k2i(k, LZ_K_AND, lz_k2i(k, LZ_K_SUB, bits_of(k, x), 0x3f400000), 0xff800000);
}

/* log(u), where u = (1 + m) * 2^n unless it is not a positive finite number. */
static lz_expr *log_reduced(lz_kernel_builder *k, lz_expr *u, lz_expr *m, lz_expr *n)
{
    static const float from_minus_quarter_to_half[] = {-0.0451524034f, 0.104725637f,  -0.131639391f,
                                                       0.1447763f,     -0.166468784f, 0.19990848f,
                                                       -0.250001103f,  0.333334506f,  -0.5f};
    lz_expr *tail = lz_k2(k, LZ_K_MUL, POLYNOMIAL(k, m, from_minus_quarter_to_half), m);
    lz_expr *y = fused(k, n, number(k, LN2_HIGH), fused(k, tail, m, m));
    y = lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, u, INFINITY), y, u);
    lz_expr *outside =
        lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_EQ, u, 0), number(k, -INFINITY), number(k, NAN));
    return lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LE, u, 0), outside, y);
}

static lz_expr *log_f32(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *subnormal = lz_k2f(k, LZ_K_LT, x, 0x1p-126);
    lz_expr *normal = lz_k3(k, LZ_K_SELECT, subnormal, lz_k2f(k, LZ_K_MUL, x, 0x1p23), x);
    lz_expr *excess = excess_exponent(k, normal);
    lz_expr *m = float_of(k, lz_k2(k, LZ_K_SUB, bits_of(k, normal), excess));
    lz_expr *n = fused(k, lz_kcast(k, LZ_K_CONVERT, LZ_LANE_F32, excess), number(k, 0x1p-23f),
                       lz_k3(k, LZ_K_SELECT, subnormal, number(k, -23), number(k, 0)));
    return log_reduced(k, x, lz_k2f(k, LZ_K_SUB, m, 1), n);
}

/* m = x / 2^n + (1 / 2^n - 1), which never rounds 1 + x. */
static lz_expr *log1p_f32(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *u = lz_k2f(k, LZ_K_ADD, x, 1), *excess = excess_exponent(k, u);
    lz_expr *scaled = float_of(k, lz_k2(k, LZ_K_SUB, bits_of(k, x), excess));
    lz_expr *four_scaled = float_of(k, lz_k2(k, LZ_K_SUB, bits_of(k, number(k, 4)), excess));
    lz_expr *m = lz_k2(k, LZ_K_ADD, scaled, fused(k, four_scaled, number(k, 0.25f), number(k, -1)));
    lz_expr *n = lz_k2f(k, LZ_K_MUL, lz_kcast(k, LZ_K_CONVERT, LZ_LANE_F32, excess), 0x1p-23);
    return lz_k2(k, LZ_K_OR, log_reduced(k, u, m, n), lz_ksign_bit(k, x)); /* for -0 */
}

/* An odd function, from two formulas for its positive half. */
static lz_expr *odd(lz_kernel_builder *k, lz_expr *x, float limit, lz_expr *below, lz_expr *above)
{
    lz_expr *y = lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, lz_kabs(k, x), limit), below, above);
    return lz_k2(k, LZ_K_OR, y, lz_ksign_bit(k, x));
}

static lz_expr *tanh_f32(lz_kernel_builder *k, lz_expr *x)
{
    static const float to_five_eighths[] = {-0.0056922962f, 0.0206281673f, -0.0537365153f,
                                            0.133314058f, -0.333332807f};
    lz_expr *a = at_most(k, lz_kabs(k, x), 10), *square = lz_k2(k, LZ_K_MUL, a, a);
    lz_expr *tail = lz_k2(k, LZ_K_MUL, POLYNOMIAL(k, square, to_five_eighths), square);
    lz_expr *near = fused(k, tail, a, a);
    lz_expr *sum = lz_k2f(k, LZ_K_ADD, exp_modest(k, lz_k2(k, LZ_K_ADD, a, a)), 1);
    lz_expr *far = lz_k2f(k, LZ_K_ADD, lz_k2(k, LZ_K_DIV, number(k, -2), sum), 1);
    return odd(k, x, 0.625f, near, far);
}

static lz_expr *erf_f32(lz_kernel_builder *k, lz_expr *x)
{
    static const float to_one[] = {7.80690316e-05f, -0.00079978531f, 0.0051871622f, -0.0268533472f,
                                   0.112835787f,    -0.37612626f,    0.128379166f};
    /* log(erfc(a)) / a + 1 */
    static const float from_one_to_four[] = {-1.41316596e-05f, 0.000352313131f, -0.00376459584f,
                                             0.024025403f,     -0.106549017f,   -0.634958327f,
                                             -0.128697157f};
    lz_expr *a = at_most(k, lz_kabs(k, x), 4);
    lz_expr *near = fused(k, POLYNOMIAL(k, lz_k2(k, LZ_K_MUL, a, a), to_one), a, a);
    lz_expr *log_erfc = fused(k, POLYNOMIAL(k, a, from_one_to_four), a, lz_kneg(k, a));
    return odd(k, x, 1, near, lz_k2(k, LZ_K_SUB, number(k, 1), exp_modest(k, log_erfc)));
}

/* |x| = n * pi + r for the sine, and (n - 1/2) * pi + r for the cosine; either is then sin(r), with
   its sign changed if n is odd. Three parts of pi are enough up to 2^15. */
static lz_expr *sine_f32(lz_kernel_builder *k, lz_kop function, lz_expr *x)
{
    static const float pi[] = {0x1.921fb6p+1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f};
    static const float to_half_pi[] = {-2.54773376e-08f, 2.76260926e-06f, -0.000198430847f,
                                       0.00833335053f, -0.166666672f};
    bool cosine = function == LZ_K_COS;
    lz_expr *a = lz_kabs(k, x), *inverse = number(k, (float)M_1_PI);
    lz_expr *rounded = cosine ? lz_k2f(k, LZ_K_ADD, fused(k, a, inverse, number(k, 0.5f)), ROUNDER)
                              : fused(k, a, inverse, number(k, ROUNDER));
    lz_expr *n = lz_k2f(k, LZ_K_SUB, lz_k2f(k, LZ_K_SUB, rounded, ROUNDER), cosine ? 0.5 : 0);
    lz_expr *r = a;
    for (int i = 0; i < LZ_COUNT_OF(pi); i++)
        r = fused(k, n, number(k, -pi[i]), r);

    lz_expr *square = lz_k2(k, LZ_K_MUL, r, r);
    lz_expr *y = fused(k, POLYNOMIAL(k, square, to_half_pi), lz_k2(k, LZ_K_MUL, square, r), r);
    lz_expr *sign = float_of(k, lz_k2i(k, LZ_K_SHL, bits_of(k, rounded), 31));
    y = lz_k2(k, LZ_K_XOR, y, cosine ? sign : lz_k2(k, LZ_K_XOR, sign, lz_ksign_bit(k, x)));
    return lz_kemit(k, (lz_opcode){LZ_K_PATCH, LZ_LANE_F32, .detail = function},
                    lz_k2(k, LZ_K_LT, number(k, 0x1p15f), a), y, x);
}

lz_expr *lz_kfunction(lz_kernel_builder *k, lz_kop function, lz_expr *x)
{
    switch (lz_lane_of(x) == LZ_LANE_F32 && !k->own_functions ? function : LZ_K_NONE) {
    case LZ_K_EXP: return exp_f32(k, x);
    case LZ_K_LOG: return log_f32(k, x);
    case LZ_K_LOG1P: return log1p_f32(k, x);
    case LZ_K_TANH: return tanh_f32(k, x);
    case LZ_K_ERF: return erf_f32(k, x);
    case LZ_K_SIN:
    case LZ_K_COS: return sine_f32(k, function, x);
    default: return lz_k1(k, function, x);
    }
}

/* With e = exp(-|x|), which cannot overflow, it is e / (1 + e) or 1 / (1 + e). One step of Newton's
   method takes out the rounding of the sum and of the quotient. */
lz_expr *lz_klogistic(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *one = lz_kreal(k, lz_lane_of(x), 1);
    lz_expr *e = lz_kfunction(k, LZ_K_EXP, lz_k2f(k, LZ_K_OR, x, -0.0));
    lz_expr *top = lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, x, 0), e, one);
    lz_expr *inverse = lz_k2(k, LZ_K_DIV, one, lz_k2(k, LZ_K_ADD, one, e));
    lz_expr *y = lz_k2(k, LZ_K_MUL, top, inverse);
    lz_expr *residual = fused(k, lz_kneg(k, y), e, lz_k2(k, LZ_K_SUB, top, y));
    return fused(k, residual, inverse, y);
}
