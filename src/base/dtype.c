#include "base/dtype.h"

#include <math.h>
#include <string.h>

#define WHOLE(name, mlir_name, category, bits)                                                     \
    {                                                                                              \
        name, mlir_name, category, bits, ((bits) + 7) / 8, 0, 0, 0, LZ_SPECIALS_NONE               \
    }
#define REAL(name, bits, exponent, mantissa, bias, specials)                                       \
    {                                                                                              \
        name, name, LZ_FLOAT, bits, ((bits) + 7) / 8, exponent, mantissa, bias,                    \
            LZ_SPECIALS_##specials                                                                 \
    }

const lz_dtype_info lz_dtypes[LZ_DTYPE_COUNT] = {
    [LZ_BOOL] = WHOLE("bool", "i1", LZ_BOOLEAN, 1),
    [LZ_I2] = WHOLE("i2", "i2", LZ_SIGNED, 2),
    [LZ_I4] = WHOLE("i4", "i4", LZ_SIGNED, 4),
    [LZ_I8] = WHOLE("i8", "i8", LZ_SIGNED, 8),
    [LZ_I16] = WHOLE("i16", "i16", LZ_SIGNED, 16),
    [LZ_I32] = WHOLE("i32", "i32", LZ_SIGNED, 32),
    [LZ_I64] = WHOLE("i64", "i64", LZ_SIGNED, 64),
    [LZ_U2] = WHOLE("u2", "ui2", LZ_UNSIGNED, 2),
    [LZ_U4] = WHOLE("u4", "ui4", LZ_UNSIGNED, 4),
    [LZ_U8] = WHOLE("u8", "ui8", LZ_UNSIGNED, 8),
    [LZ_U16] = WHOLE("u16", "ui16", LZ_UNSIGNED, 16),
    [LZ_U32] = WHOLE("u32", "ui32", LZ_UNSIGNED, 32),
    [LZ_U64] = WHOLE("u64", "ui64", LZ_UNSIGNED, 64),
    [LZ_C64] = WHOLE("c64", "complex<f32>", LZ_COMPLEX, 64),
    [LZ_C128] = WHOLE("c128", "complex<f64>", LZ_COMPLEX, 128),
    [LZ_F4E2M1FN] = REAL("f4E2M1FN", 4, 2, 1, 1, NONE),
    [LZ_F6E2M3FN] = REAL("f6E2M3FN", 6, 2, 3, 1, NONE),
    [LZ_F6E3M2FN] = REAL("f6E3M2FN", 6, 3, 2, 3, NONE),
    [LZ_F8E3M4] = REAL("f8E3M4", 8, 3, 4, 3, IEEE),
    [LZ_F8E4M3] = REAL("f8E4M3", 8, 4, 3, 7, IEEE),
    [LZ_F8E4M3FN] = REAL("f8E4M3FN", 8, 4, 3, 7, NAN_ONES),
    [LZ_F8E4M3FNUZ] = REAL("f8E4M3FNUZ", 8, 4, 3, 8, NAN_SIGN),
    [LZ_F8E4M3B11FNUZ] = REAL("f8E4M3B11FNUZ", 8, 4, 3, 11, NAN_SIGN),
    [LZ_F8E5M2] = REAL("f8E5M2", 8, 5, 2, 15, IEEE),
    [LZ_F8E5M2FNUZ] = REAL("f8E5M2FNUZ", 8, 5, 2, 16, NAN_SIGN),
    [LZ_F8E8M0FNU] = REAL("f8E8M0FNU", 8, 8, 0, 127, NAN_ONES),
    [LZ_F16] = REAL("f16", 16, 5, 10, 15, IEEE),
    [LZ_BF16] = REAL("bf16", 16, 8, 7, 127, IEEE),
    [LZ_F32] = REAL("f32", 32, 8, 23, 127, IEEE),
    [LZ_F64] = REAL("f64", 64, 11, 52, 1023, IEEE),
};

const char *lz_dtype_name(lz_dtype dtype)
{
    return (unsigned)dtype < LZ_DTYPE_COUNT ? lz_dtypes[dtype].name : NULL;
}

int64_t lz_dtype_size(lz_dtype dtype)
{
    return (unsigned)dtype < LZ_DTYPE_COUNT ? lz_dtypes[dtype].bytes : 0;
}

lz_dtype lz_dtype_real(lz_dtype dtype)
{
    return dtype == LZ_C64 ? LZ_F32 : dtype == LZ_C128 ? LZ_F64 : dtype;
}

lz_dtype lz_dtype_unsigned(int bits)
{
    static const lz_dtype by_log2[] = {LZ_BOOL, LZ_U2, LZ_U4, LZ_U8, LZ_U16, LZ_U32, LZ_U64};
    return by_log2[__builtin_ctz((unsigned)bits)];
}

static uint64_t ones(int bits)
{
    return bits == 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

double lz_float_decode(lz_dtype dtype, uint64_t bits)
{
    if (dtype == LZ_F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (dtype == LZ_F8E8M0FNU) /* a bare exponent: no sign, zero or subnormals */
        return bits == 0xff ? NAN : ldexp(1, (int)bits - 127);

    const lz_dtype_info *f = &lz_dtypes[dtype];
    uint64_t magnitude = bits & ones(f->bits - 1), mantissa = bits & ones(f->mantissa_bits);
    int exponent = (int)(magnitude >> f->mantissa_bits);
    double sign = (bits >> (f->bits - 1) & 1) ? -1 : 1;
    if (f->specials == LZ_SPECIALS_IEEE && exponent == (int)ones(f->exponent_bits))
        return copysign(mantissa ? NAN : INFINITY, sign);
    if ((f->specials == LZ_SPECIALS_NAN_ONES && magnitude == ones(f->bits - 1)) ||
        (f->specials == LZ_SPECIALS_NAN_SIGN && magnitude == 0 && sign < 0))
        return copysign(NAN, sign);
    if (exponent)
        mantissa |= UINT64_C(1) << f->mantissa_bits;
    return sign * ldexp((double)mantissa, (exponent ? exponent : 1) - f->bias - f->mantissa_bits);
}

/* The magnitude bits that a finite value rounds to, as if exponents had no upper limit. */
static uint64_t round_magnitude(const lz_dtype_info *f, double value)
{
    int exponent = value ? ilogb(value) : -f->bias;
    if (exponent < 1 - f->bias)
        exponent = 1 - f->bias;
    double scaled = ldexp(fabs(value), f->mantissa_bits - exponent), whole = floor(scaled);
    uint64_t mantissa = (uint64_t)whole;
    mantissa += scaled - whole > 0.5 || (scaled - whole == 0.5 && (mantissa & 1));
    /* The mantissa's leading 1, and any carry out of it, add to the exponent. */
    return ((uint64_t)(exponent + f->bias - 1) << f->mantissa_bits) + mantissa;
}

static uint64_t encode_bare_exponent(double value)
{
    if (!(value > 0) || isinf(value))
        return 0xff;
    int exponent;
    double fraction = frexp(value, &exponent);
    exponent += 126 + (fraction >= 0.75);
    return exponent < 0 ? 0 : exponent > 0xff ? 0xff : (uint64_t)exponent;
}

/* Of zero or a value in f32's normal range. Most constants are, and this spares them libm. */
static uint64_t encode_normal_f32(double value)
{
    uint64_t bits = lz_float_encode(LZ_F64, value), sign = bits >> 63 << 31;
    if (value == 0)
        return sign;
    uint64_t magnitude = (bits & ones(63)) - ((uint64_t)(1023 - 127) << 52);
    return sign | (magnitude + ones(28) + (magnitude >> 29 & 1)) >> 29;
}

uint64_t lz_float_encode(lz_dtype dtype, double value)
{
    if (dtype == LZ_F32 && (value == 0 || (fabs(value) >= 0x1p-126 && fabs(value) < 0x1p128)))
        return encode_normal_f32(value);
    if (dtype == LZ_F64) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (dtype == LZ_F8E8M0FNU)
        return encode_bare_exponent(value);

    const lz_dtype_info *f = &lz_dtypes[dtype];
    uint64_t sign_bit = UINT64_C(1) << (f->bits - 1), sign = signbit(value) ? sign_bit : 0;
    uint64_t top = ones(f->bits - 1), infinity = top - ones(f->mantissa_bits);
    uint64_t magnitude = isfinite(value) ? round_magnitude(f, value) : UINT64_MAX;
    switch (f->specials) {
    case LZ_SPECIALS_IEEE:
        if (isnan(value))
            return sign | infinity | UINT64_C(1) << (f->mantissa_bits - 1);
        return sign | (magnitude < infinity ? magnitude : infinity);
    case LZ_SPECIALS_NAN_SIGN: return magnitude > top ? sign_bit : magnitude ? sign | magnitude : 0;
    case LZ_SPECIALS_NONE:
        if (isnan(value))
            return sign ^ sign_bit; /* a zero, as in ml_dtypes */
        break;
    case LZ_SPECIALS_NAN_ONES: break;
    }
    return sign | (magnitude < top ? magnitude : top);
}

uint64_t lz_element_load(lz_dtype dtype, const void *element)
{
    const lz_dtype_info *info = &lz_dtypes[dtype];
    uint64_t bits = 0;
    memcpy(&bits, element, info->bytes);
    if (dtype == LZ_BOOL)
        return bits != 0;
    int spare = 64 - info->bits;
    return info->category == LZ_SIGNED ? (uint64_t)((int64_t)(bits << spare) >> spare)
                                       : bits & ones(info->bits);
}

void lz_element_store(lz_dtype dtype, void *element, uint64_t bits)
{
    bits &= ones(lz_dtypes[dtype].bits);
    memcpy(element, &bits, lz_dtypes[dtype].bytes);
}
