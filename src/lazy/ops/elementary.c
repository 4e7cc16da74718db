/* The inverse trigonometric and the hyperbolic functions, from those that are primitives. Each
   formula avoids cancelling near 0 and 1, and overflowing before its result does. */
#include <math.h>

#include "lazy/grad/overrides.h"
#include "lazy/require.h"

/* The formulas lose a few bits, so they run in a type wider than x, where there is one. */
static lz_tensor *by_formula(const char *op, lz_op function, lz_tensor *(*formula)(lz_tensor *x),
                             lz_tensor *x)
{
    LZ_CHECK(lz_require_type(op, x, LZ_FLOAT));
    lz_dtype wide = lz_dtypes[x->type.dtype].bits < 32 ? LZ_F32 : LZ_F64;
    lz_tensor *result = lz_converted_like(formula(lz_converted(x, wide)), x);
    return lz_differentiated_as(function, result, x);
}

static lz_tensor *above(lz_tensor *x, double y)
{
    return lz_greater(x, lz_splat(x, y));
}

/* An odd function, from its values at and above zero. It keeps the sign of a zero. */
static lz_tensor *odd(lz_tensor *(*positive)(lz_tensor *x), lz_tensor *x)
{
    lz_tensor *negative = lz_total_less(x, lz_splat(x, 0));
    lz_tensor *size = positive(lz_where(negative, lz_neg(x), x));
    return lz_where(negative, lz_neg(size), size);
}

static lz_tensor *sqrt_one_minus_square(lz_tensor *x)
{
    return lz_sqrt(lz_mul(lz_plus(lz_neg(x), 1), lz_plus(x, 1)));
}

static lz_tensor *asin_formula(lz_tensor *x)
{
    return lz_atan2(x, sqrt_one_minus_square(x));
}

static lz_tensor *acos_formula(lz_tensor *x)
{
    return lz_atan2(sqrt_one_minus_square(x), x);
}

/* From here on, exp(-x) is lost beside exp(x), and 1 beside x * x. */
static const double large_exponent = 20, large_argument = 0x1p27;

static lz_tensor *half_exp(lz_tensor *x)
{
    lz_tensor *root = lz_exp(lz_times(x, 0.5));
    return lz_mul(lz_times(root, 0.5), root);
}

static lz_tensor *positive_sinh(lz_tensor *x)
{
    lz_tensor *e = lz_expm1(x);
    return lz_where(above(x, large_exponent), half_exp(x),
                    lz_times(lz_add(e, lz_div(e, lz_plus(e, 1))), 0.5));
}

static lz_tensor *sinh_formula(lz_tensor *x)
{
    return odd(positive_sinh, x);
}

static lz_tensor *cosh_formula(lz_tensor *x)
{
    lz_tensor *size = lz_abs(x), *e = lz_exp(size);
    return lz_where(above(size, large_exponent), half_exp(size),
                    lz_times(lz_add(e, lz_reciprocal(e)), 0.5));
}

static lz_tensor *positive_asinh(lz_tensor *x)
{
    lz_tensor *square = lz_square(x);
    lz_tensor *rise = lz_div(square, lz_plus(lz_sqrt(lz_plus(square, 1)), 1));
    return lz_where(above(x, large_argument), lz_plus(lz_log(x), M_LN2), lz_log1p(lz_add(x, rise)));
}

static lz_tensor *asinh_formula(lz_tensor *x)
{
    return odd(positive_asinh, x);
}

/* Below 1, the first root is NaN. */
static lz_tensor *acosh_formula(lz_tensor *x)
{
    lz_tensor *excess = lz_plus(x, -1), *root = lz_mul(lz_sqrt(excess), lz_sqrt(lz_plus(x, 1)));
    return lz_where(above(x, large_argument), lz_plus(lz_log(x), M_LN2),
                    lz_log1p(lz_add(excess, root)));
}

static lz_tensor *positive_atanh(lz_tensor *x)
{
    return lz_times(lz_log1p(lz_div(lz_add(x, x), lz_plus(lz_neg(x), 1))), 0.5);
}

static lz_tensor *atanh_formula(lz_tensor *x)
{
    return odd(positive_atanh, x);
}

lz_tensor *lz_asin(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_ASIN, asin_formula, x);
}

lz_tensor *lz_acos(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_ACOS, acos_formula, x);
}

lz_tensor *lz_atan(lz_tensor *x)
{
    return lz_require_type(__func__, x, LZ_FLOAT) ?: lz_atan2(x, lz_splat(x, 1));
}

lz_tensor *lz_sinh(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_SINH, sinh_formula, x);
}

lz_tensor *lz_cosh(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_COSH, cosh_formula, x);
}

lz_tensor *lz_asinh(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_ASINH, asinh_formula, x);
}

lz_tensor *lz_acosh(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_ACOSH, acosh_formula, x);
}

lz_tensor *lz_atanh(lz_tensor *x)
{
    return by_formula(__func__, LZ_OP_ATANH, atanh_formula, x);
}
