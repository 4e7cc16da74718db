/* The vector operations of kernels.inc for AVX-512. */
#include <immintrin.h>

#include "routines/micro/specialise.h"

#define KERNEL static __attribute__((target("avx512f,avx512dq,fma")))

typedef real vector __attribute__((vector_size(64)));
enum { LANES = sizeof(vector) / sizeof(real), REGISTERS = 32, IS_F32 = sizeof(real) == 4 };

INLINE vector multiply_add(vector a, vector b, vector c)
{
    return IS_F32 ? (vector)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c)
                  : (vector)_mm512_fmadd_pd((__m512d)a, (__m512d)b, (__m512d)c);
}

INLINE __mmask16 mask_of_first(int count)
{
    return (__mmask16)((1u << count * (16 / LANES)) - 1);
}

INLINE vector load_first(const char *from, int count)
{
    return (vector)_mm512_maskz_loadu_ps(mask_of_first(count), from);
}

INLINE void store_first(char *to, vector v, int count)
{
    _mm512_mask_storeu_ps(to, mask_of_first(count), (__m512)v);
}

/* Transposes the square that each quarter of v makes. */
INLINE void transpose_quarters(vector *to, const __m512 *v)
{
    if (IS_F32) {
        __m512 low01 = _mm512_unpacklo_ps(v[0], v[1]), high01 = _mm512_unpackhi_ps(v[0], v[1]);
        __m512 low23 = _mm512_unpacklo_ps(v[2], v[3]), high23 = _mm512_unpackhi_ps(v[2], v[3]);
        to[0] = (vector)_mm512_shuffle_ps(low01, low23, 0x44);
        to[1] = (vector)_mm512_shuffle_ps(low01, low23, 0xee);
        to[2] = (vector)_mm512_shuffle_ps(high01, high23, 0x44);
        to[3] = (vector)_mm512_shuffle_ps(high01, high23, 0xee);
    } else {
        to[0] = (vector)_mm512_unpacklo_pd((__m512d)v[0], (__m512d)v[1]);
        to[1] = (vector)_mm512_unpackhi_pd((__m512d)v[0], (__m512d)v[1]);
    }
}

/* Each line is read once, in halves, and two rounds of shuffles put its quarters where they belong.
 */
INLINE void load_transposed(vector to[LANES], const char *const from[LANES])
{
    enum { QUARTER = LANES / 4 };
    UNROLLED (int half = 0; half < 2; half++) {
        __m512 first[4], second[4];
        UNROLLED (int i = 0; i < QUARTER; i++) {
            __m512 pairs[2];
            UNROLLED (int k = 0; k < 2; k++) {
                const float *low = (const float *)from[2 * k * QUARTER + i] + 8 * half;
                const float *high = (const float *)from[(2 * k + 1) * QUARTER + i] + 8 * half;
                pairs[k] = _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(low)),
                                              _mm256_loadu_ps(high), 1);
            }
            first[i] = _mm512_shuffle_f32x4(pairs[0], pairs[1], 0x88);
            second[i] = _mm512_shuffle_f32x4(pairs[0], pairs[1], 0xdd);
        }
        transpose_quarters(to + QUARTER * 2 * half, first);
        transpose_quarters(to + QUARTER * (2 * half + 1), second);
    }
}

INLINE void sum_four(real sums[4], const vector v[4])
{
    UNROLLED (int i = 0; i < 4; i++)
        sums[i] = (real)(IS_F32 ? _mm512_reduce_add_ps((__m512)v[i])
                                : _mm512_reduce_add_pd((__m512d)v[i]));
}

#include "routines/micro/kernels.inc"
