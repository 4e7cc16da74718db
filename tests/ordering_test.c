#include <math.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "support/routines.h"
#include "support/test.h"

typedef struct keys {
    lz_ordering ordering;
    char *data;
    int64_t row;
} keys;

/* -1, 0 or 1, by comparing values. The tests' NaNs differ in their signs alone. */
static int compare_keys(lz_dtype dtype, uint64_t x, uint64_t y)
{
    if (lz_dtype_is(dtype, LZ_UNSIGNED))
        return (x > y) - (x < y);
    if (lz_dtype_is(dtype, LZ_SIGNED))
        return ((int64_t)x > (int64_t)y) - ((int64_t)x < (int64_t)y);
    double a = lz_float_decode(dtype, x), b = lz_float_decode(dtype, y);
    if (!signbit(a) != !signbit(b))
        return signbit(a) ? -1 : 1;
    if (isnan(a) || isnan(b))
        return (!!isnan(a) - !!isnan(b)) * (signbit(a) ? -1 : 1);
    return (a > b) - (a < b);
}

static int compare_flat(const keys *k, int64_t i, int64_t j)
{
    lz_dtype dtype = k->ordering.dtype;
    int order = compare_keys(dtype, lz_element_load(dtype, k->data + i * lz_dtype_size(dtype)),
                             lz_element_load(dtype, k->data + j * lz_dtype_size(dtype)));
    return k->ordering.descending ? -order : order;
}

static int compare_positions(const void *first, const void *second, void *context)
{
    const keys *k = context;
    int32_t i = *(const int32_t *)first, j = *(const int32_t *)second;
    int order = compare_flat(k, k->row * k->ordering.length + i, k->row * k->ordering.length + j);
    return order ? order : i - j;
}

static bool agrees_with_qsort(keys *k, const int32_t *positions)
{
    const lz_ordering *o = &k->ordering;
    int32_t *want = malloc(o->length * sizeof *want);
    bool agrees = true;
    for (k->row = 0; k->row < o->rows; k->row++) {
        for (int32_t i = 0; i < o->length; i++)
            want[i] = i;
        qsort_r(want, o->length, sizeof *want, compare_positions, k);
        agrees &= memcmp(want, positions + k->row * o->k, o->k * sizeof *want) == 0;
    }
    free(want);
    return agrees;
}

typedef enum pattern { SPREAD, TIES, RISING, CLUSTERS, EQUAL, PATTERNS } pattern;

static uint64_t random_key(uint64_t *seed, lz_dtype dtype, pattern pattern, int64_t i)
{
    static const double specials[] = {-NAN, -INFINITY, -1, -0.0, 0.0, 1e-44, INFINITY, NAN};
    static const uint64_t extremes[] = {0, 1, -1, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 7};
    uint64_t bits = random_bits(seed);
    bool real = lz_dtype_is(dtype, LZ_FLOAT);
    switch (pattern) {
    case SPREAD: return real ? lz_float_encode(dtype, (double)(int64_t)bits * 0x1p-60) : bits;
    case TIES: return real ? lz_float_encode(dtype, specials[bits % 8]) : extremes[bits % 8];
    case RISING: return real ? lz_float_encode(dtype, (double)i - 50) : (uint64_t)(i - 50);
    case CLUSTERS: return bits & UINT64_C(0x8100000080000fff); /* told apart by low bits */
    default: return 5;
    }
}

static keys make_keys(uint64_t *seed, lz_ordering o, pattern pattern)
{
    int64_t size = lz_dtype_size(o.dtype);
    keys k = {o, malloc(o.rows * o.length * size), 0};
    for (int64_t i = 0; i < o.rows * o.length; i++)
        lz_element_store(o.dtype, k.data + i * size, random_key(seed, o.dtype, pattern, i));
    return k;
}

static void check_ordering(uint64_t seed, lz_ordering o, pattern pattern)
{
    keys k = make_keys(&(uint64_t){seed}, o, pattern);
    int32_t *positions = malloc(o.rows * o.k * sizeof *positions);
    void *workspace = dirty_workspace(lz_ordering_workspace(&o));
    lz_ordering_run(&o, k.data, positions, workspace);
    if (!agrees_with_qsort(&k, positions))
        fail_msg("seed %d: %s, the first %d of %d", (int)seed, lz_dtype_name(o.dtype), (int)o.k,
                 (int)o.length);
    free(workspace);
    free(positions);
    free(k.data);
}

static const lz_dtype key_types[] = {LZ_F32, LZ_F64, LZ_I32, LZ_I64, LZ_U32, LZ_U64};

TEST(sorts_and_selections_are_stable_for_every_type_and_pattern)
{
    static const int64_t limits[] = {3, 20, 130, 700, 3000};
    uint64_t seed = 1;
    for (int i = 0; i < 600; i++) {
        lz_ordering o = {key_types[i % 6], 1 + i % 7 % 3, random_bits(&seed) % 2, 0, 0, 0};
        o.length = random_between(&seed, 1, limits[random_between(&seed, 0, 4)]);
        o.rows = random_between(&seed, 1, 1 + 1500 / o.length);
        o.k = random_bits(&seed) % 2 ? o.length : random_between(&seed, 1, 1 + o.length / 6);
        check_ordering(i, o, i / 6 % PATTERNS);
    }
}

TEST(threads_share_one_long_row)
{
    check_ordering(1, (lz_ordering){LZ_F32, 3, false, 1, 50001, 50001}, SPREAD);
    check_ordering(2, (lz_ordering){LZ_I64, 2, true, 1, 110001, 60000}, CLUSTERS);
    check_ordering(4, (lz_ordering){LZ_U32, 3, false, 1, 140001, 140001}, CLUSTERS);
    check_ordering(5, (lz_ordering){LZ_I32, 2, true, 1, 70001, 70001}, RISING);
    check_ordering(3, (lz_ordering){LZ_F32, 2, true, 3, 20011, 40}, SPREAD);
}

static bool key_precedes(void *context, int64_t first, int64_t second)
{
    return compare_flat(context, first, second) < 0;
}

TEST(merge_sort_is_stable)
{
    for (uint64_t seed = 1, length = 1; length < 600; length += 1 + length / 4) {
        lz_ordering o = {LZ_F32, 1, length % 2, 3, (int64_t)length, (int64_t)length};
        keys k = make_keys(&seed, o, length % 3 ? TIES : SPREAD);
        int32_t *positions = malloc(3 * length * sizeof *positions);
        void *workspace = dirty_workspace(o.length * 4);
        lz_merge_sort(3, o.length, key_precedes, &k, positions, workspace);
        assert_true(agrees_with_qsort(&k, positions));
        free(workspace);
        free(positions);
        free(k.data);
    }
}

static bool toss_a_coin(void *seed, int64_t first, int64_t second)
{
    (void)first, (void)second;
    return random_bits(seed) % 2;
}

TEST(merge_sort_permutes_whatever_the_predicate_says)
{
    int32_t positions[77], workspace[77];
    int seen[77] = {0};
    lz_merge_sort(1, 77, toss_a_coin, &(uint64_t){1}, positions, workspace);
    for (int i = 0; i < 77; i++) {
        assert_in_range(positions[i], 0, 76);
        assert_int_equal(seen[positions[i]]++, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorts_and_selections_are_stable_for_every_type_and_pattern),
        cmocka_unit_test(threads_share_one_long_row),
        cmocka_unit_test(merge_sort_is_stable),
        cmocka_unit_test(merge_sort_permutes_whatever_the_predicate_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
