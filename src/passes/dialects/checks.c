/* What MLIR leaves undefined is an error here. A check that cannot be settled while compiling
   becomes lazuli.require, on one scalar however many lanes there are. */
#include "base/text.h"
#include "passes/dialects/dialects.h"
#include "runtime/expect.h"

static void require_equal(lz_builder *b, lz_value *got, lz_value *want, const char *message)
{
    const lz_dense *known = lz_dense_of(got), *wanted = lz_dense_of(want);
    int64_t value = known ? lz_dense_integer(known, 0) : 0;
    if (known && wanted && value == lz_dense_integer(wanted, 0))
        return;
    if (known && wanted && !lz_expander_of(b)->stall->uncertain) {
        lz_status status = lz_expect_failure(message, got->type.dtype != LZ_BOOL, &value);
        lz_throw_at(b->module, b->at, status, "%s: %s", b->subject, lz_last_error());
    }
    lz_text named = {.arena = &b->module->arena};
    lz_text_format(&named, "%s: %s", b->subject, message);
    lz_build_all(b, (lz_recipe){.op = LZ_OP_REQUIRE,
                                LZ_IN(got, want),
                                LZ_ATTRS({LZ_A_MESSAGE, .string = named.at})});
}

/* Measured from first, and without sign, the index that is furthest is out of range if any is. */
void lz_check_range(lz_builder *b, lz_value *index, int64_t first, int64_t last, const char *format,
                    ...)
{
    lz_value *mask = lz_expander_of(b)->mask;
    lz_bounds bounds = lz_bounds_of(b, index, mask);
    if (!lz_count_of(index) || (bounds.low >= first && bounds.high <= last))
        return;
    lz_text message = {.arena = &b->module->arena};
    va_list arguments;
    va_start(arguments, format);
    lz_text_vformat(&message, format, arguments);
    va_end(arguments);

    lz_value *distance =
        lz_build_binary(b, LZ_OP_SUBTRACT, index, lz_build_int(b, index->type, first));
    if (mask)
        distance = lz_lanes_select(b, mask, distance, lz_build_index(b, 0));
    distance = lz_build_total(b, LZ_OP_MAXIMUM, lz_build_bitcast(b, distance, LZ_U64));
    lz_value *worst = lz_build_binary(b, LZ_OP_ADD, lz_build_bitcast(b, distance, LZ_I64),
                                      lz_build_index(b, first));
    lz_value *broken = last >= first
                           ? lz_build_compare(b, LZ_CMP_GT, distance,
                                              lz_build_int(b, distance->type, last - first))
                       : mask ? lz_build_total(b, LZ_OP_OR, mask)
                              : lz_build_int(b, lz_with_dtype(worst->type, LZ_BOOL), true);
    require_equal(b, worst, lz_build_select(b, broken, lz_build_unary(b, LZ_OP_NOT, worst), worst),
                  message.at);
}

lz_value **lz_translate_assert(lz_builder *b, const lz_node *node, lz_value **in)
{
    lz_value *broken = lz_under_mask(b, lz_build_unary(b, LZ_OP_NOT, in[0]));
    broken = lz_build_total(b, LZ_OP_OR, broken);
    require_equal(b, broken, lz_build_int(b, broken->type, false),
                  lz_attr_find(node, LZ_A_MESSAGE)->string);
    return in;
}
