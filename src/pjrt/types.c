/* Element types and shapes, as PJRT gives them. */
#include "pjrt/plugin.h"

static const uint8_t codes[] = {
    [LZ_BOOL] = 1,        [LZ_I8] = 2,          [LZ_I16] = 3,
    [LZ_I32] = 4,         [LZ_I64] = 5,         [LZ_U8] = 6,
    [LZ_U16] = 7,         [LZ_U32] = 8,         [LZ_U64] = 9,
    [LZ_F16] = 10,        [LZ_F32] = 11,        [LZ_F64] = 12,
    [LZ_BF16] = 13,       [LZ_C64] = 14,        [LZ_C128] = 15,
    [LZ_F8E5M2] = 16,     [LZ_F8E4M3FN] = 17,   [LZ_F8E4M3B11FNUZ] = 18,
    [LZ_F8E5M2FNUZ] = 19, [LZ_F8E4M3FNUZ] = 20, [LZ_I4] = 21,
    [LZ_U4] = 22,         [LZ_I2] = 24,         [LZ_U2] = 25,
    [LZ_F8E4M3] = 26,     [LZ_F8E3M4] = 27,     [LZ_F8E8M0FNU] = 28,
    [LZ_F4E2M1FN] = 29,   [LZ_F6E2M3FN] = 32,   [LZ_F6E3M2FN] = 33,
};

int pjrt_type_of(lz_dtype dtype)
{
    return codes[dtype];
}

pjrt_error *pjrt_import_type(int element, const int64_t *shape, size_t rank, lz_array_type *type)
{
    static const int64_t empty[] = {0};
    if (element == PJRT_TOKEN_TYPE) {
        *type = (lz_array_type){LZ_BOOL, 1, empty};
        return NULL;
    }
    if (rank > LZ_MAX_RANK)
        return pjrt_fail(PJRT_RESOURCE_EXHAUSTED, "rank %zu is past the limit of %d", rank,
                         LZ_MAX_RANK);
    for (size_t dtype = 0; dtype < sizeof codes; dtype++)
        if (codes[dtype] == element) {
            *type = (lz_array_type){dtype, (int)rank, shape};
            return NULL;
        }
    return pjrt_fail(PJRT_UNIMPLEMENTED, "Lazuli has no element type for PJRT's type %d", element);
}

int64_t pjrt_type_bytes(lz_array_type type)
{
    uint64_t bytes = lz_dtype_size(type.dtype); /* the sizes before a zero may overflow */
    for (int i = 0; i < type.rank; i++)
        bytes *= type.shape[i];
    return (int64_t)bytes;
}
