/* Element types: how they are stored, rounded and converted. */
#include "lower/element.h"

#include <math.h>

lz_lane lz_lane_for(lz_dtype dtype)
{
    bool wide = lz_dtypes[dtype].bytes == 8;
    if (lz_dtype_is(dtype, LZ_FLOAT))
        return wide ? LZ_LANE_F64 : LZ_LANE_F32;
    return dtype == LZ_BOOL ? LZ_LANE_BOOL : wide ? LZ_LANE_I64 : LZ_LANE_I32;
}

lz_dtype lz_storage_for(lz_dtype dtype)
{
    const lz_dtype_info *info = &lz_dtypes[dtype];
    bool direct = info->bytes >= 4 || (info->bits >= 8 && lz_dtype_is(dtype, LZ_INTEGER));
    return direct ? dtype : lz_dtype_unsigned(8 * info->bytes);
}

static lz_expr *zero_extended(lz_kernel_builder *k, lz_expr *x, int bits)
{
    return bits >= 32 ? x : lz_k2i(k, LZ_K_AND, x, (1 << bits) - 1);
}

static lz_expr *bf16_rounded(lz_kernel_builder *k, lz_expr *x)
{
    lz_expr *bits = lz_kcast(k, LZ_K_BITCAST, LZ_LANE_I32, x);
    lz_expr *odd = lz_k2i(k, LZ_K_AND, lz_k2i(k, LZ_K_SHR, bits, 16), 1);
    lz_expr *rounded = lz_k2(k, LZ_K_ADD, lz_k2i(k, LZ_K_ADD, bits, 0x7fff), odd);
    rounded = lz_k3(k, LZ_K_SELECT, lz_k2(k, LZ_K_EQ, x, x), rounded,
                    lz_k2i(k, LZ_K_OR, bits, 0x400000)); /* a NaN must stay one */
    return lz_kcast(k, LZ_K_BITCAST, LZ_LANE_F32, lz_k2i(k, LZ_K_AND, rounded, 0xffff0000));
}

static lz_expr *encoded(lz_kernel_builder *k, lz_dtype dtype, lz_expr *x)
{
    if (x->code.op == LZ_K_DECODE && x->code.detail == dtype)
        return x->in[0];
    return lz_kemit(k, (lz_opcode){LZ_K_ENCODE, LZ_LANE_I32, .detail = dtype}, x, NULL, NULL);
}

lz_expr *lz_narrowed(lz_kernel_builder *k, lz_dtype dtype, lz_expr *x)
{
    int bits = lz_dtypes[dtype].bits;
    if (bits >= 32 || dtype == LZ_BOOL)
        return x;
    if (lz_dtype_is(dtype, LZ_UNSIGNED))
        return zero_extended(k, x, bits);
    if (lz_dtype_is(dtype, LZ_SIGNED))
        return lz_k2i(k, LZ_K_SAR, lz_k2i(k, LZ_K_SHL, x, 32 - bits), 32 - bits);
    if (dtype == LZ_BF16 && lz_lane_of(x) == LZ_LANE_F32)
        return bf16_rounded(k, x);
    return lz_from_storage(k, dtype, encoded(k, dtype, x));
}

lz_expr *lz_from_storage(lz_kernel_builder *k, lz_dtype dtype, lz_expr *bits)
{
    if (lz_storage_for(dtype) == dtype)
        return bits;
    if (dtype == LZ_BOOL)
        return lz_k2(k, LZ_K_LT, lz_kbits(k, LZ_LANE_I32, 0), bits);
    if (dtype == LZ_BF16)
        return lz_kcast(k, LZ_K_BITCAST, LZ_LANE_F32, lz_k2i(k, LZ_K_SHL, bits, 16));
    if (lz_dtype_is(dtype, LZ_FLOAT))
        return lz_kemit(k, (lz_opcode){LZ_K_DECODE, LZ_LANE_F32, .detail = dtype}, bits, NULL,
                        NULL);
    return lz_narrowed(k, dtype, bits);
}

lz_expr *lz_to_storage(lz_kernel_builder *k, lz_dtype dtype, lz_expr *x)
{
    if (lz_storage_for(dtype) == dtype)
        return x;
    if (dtype == LZ_BF16)
        return lz_k2i(k, LZ_K_SHR, lz_kcast(k, LZ_K_BITCAST, LZ_LANE_I32, x), 16);
    if (lz_dtype_is(dtype, LZ_FLOAT))
        return encoded(k, dtype, x);
    return zero_extended(k, lz_kcast(k, LZ_K_BITCAST, LZ_LANE_I32, x), lz_dtypes[dtype].bits);
}

/* Drops the fraction and saturates; NaN gives 0. */
static lz_expr *float_to_integer(lz_kernel_builder *k, lz_dtype to, lz_expr *x)
{
    lz_lane lane = lz_lane_for(to);
    bool is_signed = lz_dtype_is(to, LZ_SIGNED);
    int value_bits = lz_dtypes[to].bits - is_signed;
    uint64_t greatest = UINT64_MAX >> (64 - value_bits);
    double limit = ldexp(1, value_bits);

    lz_expr *number =
        lz_k3(k, LZ_K_SELECT, lz_k2(k, LZ_K_EQ, x, x), x, lz_kreal(k, lz_lane_of(x), 0));
    number = lz_k2f(k, LZ_K_GREATER, number, is_signed ? -limit : 0);
    lz_expr *y = lz_kcast(k, LZ_K_CONVERT, lane, number);
    if (value_bits == 8 * lz_lane_bytes(lane)) { /* the upper half does not fit a signed lane */
        lz_expr *upper = lz_kcast(k, LZ_K_CONVERT, lane, lz_k2f(k, LZ_K_SUB, number, limit / 2));
        upper = lz_k2(k, LZ_K_OR, upper, lz_kbits(k, lane, greatest / 2 + 1));
        y = lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, number, limit / 2), y, upper);
    }
    return lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, number, limit), y, lz_kbits(k, lane, greatest));
}

static lz_expr *integer_to_float(lz_kernel_builder *k, lz_dtype from, lz_lane lane, lz_expr *x)
{
    if (from != LZ_U32)
        return lz_kcast(k, from == LZ_U64 ? LZ_K_UCONVERT : LZ_K_CONVERT, lane, x);
    lz_expr *high = lz_kcast(k, LZ_K_CONVERT, lane, lz_k2i(k, LZ_K_SHR, x, 16));
    lz_expr *low = lz_kcast(k, LZ_K_CONVERT, lane, zero_extended(k, x, 16));
    return lz_k3(k, LZ_K_FMA, high, lz_kreal(k, lane, 0x1p16), low); /* it rounds once */
}

/* An f64 that rounds to a narrow float as the 64-bit integer does: bits that it has no room for
 * become one sticky bit. */
static lz_expr *with_sticky_bit(lz_kernel_builder *k, lz_dtype from, lz_expr *x)
{
    enum { LOST = 0x7ff };
    lz_expr *carry = lz_k2i(k, LZ_K_ADD, lz_k2i(k, LZ_K_AND, x, LOST), LOST);
    lz_expr *sticky = lz_k2i(k, LZ_K_AND, lz_k2(k, LZ_K_OR, x, carry), ~LOST);
    lz_expr *nearest = integer_to_float(k, from, LZ_LANE_F64, x);
    return lz_k3(k, LZ_K_SELECT, lz_k2f(k, LZ_K_LT, lz_kabs(k, nearest), 0x1p53), nearest,
                 integer_to_float(k, from, LZ_LANE_F64, sticky));
}

lz_expr *lz_element_as(lz_kernel_builder *k, lz_dtype from, lz_dtype to, lz_expr *x)
{
    lz_lane lane = lz_lane_for(to);
    bool from_float = lz_dtype_is(from, LZ_FLOAT), to_float = lz_dtype_is(to, LZ_FLOAT);
    if (from == to)
        return x;
    if (to == LZ_BOOL)
        return lz_knot(k, lz_k2i(k, LZ_K_EQ, x, 0));
    if (from == LZ_BOOL)
        return lz_k3(k, LZ_K_SELECT, x, lz_element_as(k, LZ_I32, to, lz_kbits(k, LZ_LANE_I32, 1)),
                     lz_element_as(k, LZ_I32, to, lz_kbits(k, LZ_LANE_I32, 0)));
    if (!to_float && from_float)
        return float_to_integer(k, to, x);
    if (!to_float) {
        bool extends_zeros = from == LZ_U32 && lane == LZ_LANE_I64;
        return lz_narrowed(k, to,
                           lz_kcast(k, extends_zeros ? LZ_K_UCONVERT : LZ_K_CONVERT, lane, x));
    }
    /* A narrow float is rounded to from a lane that holds x exactly, or it would round twice. */
    bool narrow = lz_dtypes[to].bits < 32;
    if (!from_float && narrow && lz_dtypes[from].bits == 64 && lz_dtypes[to].exponent_bits == 8)
        x = with_sticky_bit(k, from, x); /* the other narrow types have overflowed by then */
    else if (!from_float)
        x = integer_to_float(k, from, narrow && lz_dtypes[from].bits > 16 ? LZ_LANE_F64 : lane, x);
    return narrow ? lz_narrowed(k, to, x) : lz_kcast(k, LZ_K_CONVERT, lane, x);
}
