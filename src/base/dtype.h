/* What each element type is, and conversion to and from the narrow floats. */
#ifndef LZ_BASE_DTYPE_H
#define LZ_BASE_DTYPE_H

#include "lazuli/core.h"

enum { LZ_DTYPE_COUNT = LZ_F8E8M0FNU + 1 };

/* Bits, so that a set of classes is a mask. */
typedef enum lz_dtype_class {
    LZ_BOOLEAN = 1,
    LZ_SIGNED = 2,
    LZ_UNSIGNED = 4,
    LZ_FLOAT = 8,
    LZ_COMPLEX = 16,
    LZ_INTEGER = LZ_SIGNED | LZ_UNSIGNED,
    LZ_INEXACT = LZ_FLOAT | LZ_COMPLEX,
    LZ_NUMBER = LZ_INTEGER | LZ_INEXACT,
    LZ_ANY = LZ_BOOLEAN | LZ_NUMBER,
} lz_dtype_class;

/* How a float spends the encodings that are not finite numbers. */
typedef enum lz_float_specials {
    LZ_SPECIALS_IEEE,     /* the top exponent holds infinities and NaNs */
    LZ_SPECIALS_NAN_ONES, /* no infinity; all ones, with either sign, is NaN */
    LZ_SPECIALS_NAN_SIGN, /* no infinity; what would be negative zero is NaN */
    LZ_SPECIALS_NONE,
} lz_float_specials;

typedef struct lz_dtype_info {
    const char *name, *mlir_name;
    lz_dtype_class category;
    int bits, bytes;
    int exponent_bits, mantissa_bits, bias; /* of floats; the mantissa's leading 1 is not counted */
    lz_float_specials specials;
} lz_dtype_info;

extern const lz_dtype_info lz_dtypes[LZ_DTYPE_COUNT];

static inline bool lz_dtype_is(lz_dtype dtype, lz_dtype_class classes)
{
    return lz_dtypes[dtype].category & classes;
}

/* The type of a complex type's parts; any other type itself. */
lz_dtype lz_dtype_real(lz_dtype dtype);
/* The unsigned integer of that many bits: 2, 4, 8, 16, 32 or 64. */
lz_dtype lz_dtype_unsigned(int bits);

/* A float's value from its bits, exactly. */
double lz_float_decode(lz_dtype dtype, uint64_t bits);
/* Rounds to nearest, ties to even. What overflows becomes infinity; in a type without one, NaN; in
   a type without either, the largest value. */
uint64_t lz_float_encode(lz_dtype dtype, double value);

/* One element of a type that is not complex, as bits: signed integers sign-extended, the rest
   zero-extended. Neither pointer needs to be aligned. */
uint64_t lz_element_load(lz_dtype dtype, const void *element);
void lz_element_store(lz_dtype dtype, void *element, uint64_t bits);

#endif
