#include "ir/table.h"

#include "ir/infer.h"

/* The words that ops.def is written in. */
#define FROM(least) (~(least))
#define VALUES 0
#define BITS (LZ_BOOLEAN | LZ_INTEGER)
#define EACH LZ_ELEMENTWISE
#define COMMUTES LZ_COMMUTATIVE
#define EFFECT LZ_EFFECTFUL
#define PLAIN "$* {} :same"
#define APPROXIMATE "$* {result_accuracy?} :same"
#define BROADCASTING "$* {broadcast_dimensions?} :function"
#define ARROW "$* {} :arrow"

const lz_op_row lz_op_table[LZ_OP_COUNT] = {
#define LZ_OP(id, name, operands, regions, classes, traits, infer, syntax)                         \
    {name, syntax, lz_infer_##infer, operands, regions, classes, traits, sizeof name - 1},
#include "ir/ops.def"
#undef LZ_OP
};

const char *lz_op_name(lz_op op)
{
    return lz_op_table[op].name;
}

bool lz_op_has(lz_op op, lz_trait trait)
{
    return lz_op_table[op].traits & trait;
}
