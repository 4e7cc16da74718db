/* Assertions, and the custom calls that are assertions, change nothing, or run a target. */
#include "passes/aggregates.h"
#include "routines/targets.h"

static bool expect(lz_builder *b, lz_op op, lz_value *got, lz_value *want, const lz_attr *limit)
{
    lz_build_all(b,
                 (lz_recipe){.op = op, LZ_IN(got, want), .n_attrs = limit != NULL, .attrs = limit});
    return true;
}

static lz_value *expected(lz_builder *b, const lz_node *node)
{
    return lz_build(b,
                    (lz_recipe){.op = LZ_OP_CONSTANT, LZ_ATTRS(*lz_attr_find(node, LZ_A_VALUE))});
}

bool lz_rule_expect_eq_const(lz_builder *b, const lz_node *node, lz_value **results)
{
    (void)results;
    return expect(b, LZ_OP_EXPECT_EQ, node->in[0], expected(b, node), NULL);
}

bool lz_rule_expect_almost_eq_const(lz_builder *b, const lz_node *node, lz_value **results)
{
    (void)results;
    return expect(b, LZ_OP_EXPECT_ALMOST_EQ, node->in[0], expected(b, node),
                  lz_attr_find(node, LZ_A_TOLERANCE));
}

/* Where a value is kept changes nothing in it. */
static bool only_places(const lz_node *node, const char *target)
{
    return node->n_in == 1 && node->n_out == 1 &&
           lz_type_equal(node->in[0]->type, node->out->type) &&
           (!strcmp(target, "Sharding") || !strcmp(target, "LayoutConstraint") ||
            !strcmp(target, "annotate_device_placement"));
}

/* The limits are those of StableHLO's reference interpreter. */
bool lz_rule_custom_call(lz_builder *b, const lz_node *node, lz_value **results)
{
    const char *target = lz_attr_find(node, LZ_A_CALLEE)->string;
    if (node->n_in == 2 && node->n_out == 0) {
        lz_value *got = node->in[0], *want = node->in[1];
        if (strcmp(target, "check.expect_eq") == 0)
            return expect(b, LZ_OP_EXPECT_EQ, got, want, NULL);
        if (strcmp(target, "check.expect_close") == 0)
            return expect(b, LZ_OP_EXPECT_CLOSE, got, want, &(lz_attr){LZ_A_MAX_ULP, .integer = 3});
        if (strcmp(target, "check.expect_almost_eq") == 0)
            return expect(b, LZ_OP_EXPECT_ALMOST_EQ, got, want,
                          &(lz_attr){LZ_A_TOLERANCE, .real = 0.001});
    }
    if (only_places(node, target))
        return lz_give(results, node->in[0]);
    if (lz_target_find(target))
        return lz_call_on_buffers(b, node, results);
    if (lz_replace_lapack_call(b, node, results))
        return true;
    lz_throw_at(
        b->module, node->at, LZ_ERR_UNSUPPORTED,
        "stablehlo.custom_call: there is no function named \"%s\" with %d operands and %d results",
        target, node->n_in, node->n_out);
}
