/* Ops that compute nothing themselves: branches, barriers, sizes and assertions. */
#include "passes/aggregates.h"
#include "routines/targets.h"

bool lz_rule_if(lz_builder *b, const lz_node *node, lz_value **results)
{
    lz_value *branch = lz_build_convert(b, lz_build_unary(b, LZ_OP_NOT, node->in[0]), LZ_I32);
    lz_recipe recipe = lz_recipe_like(b, node, &branch);
    recipe.op = LZ_OP_CASE;
    return lz_give_all(results, node, lz_build_all(b, recipe));
}

static bool is_cheap_branch(const lz_region *branch)
{
    enum { MOST_NODES = 32 };
    int n = 0;
    LZ_EACH_NODE (node, branch)
        if (++n > MOST_NODES || !lz_is_scalar_step(node))
            return false;
    for (int i = 0; i < branch->n_results; i++)
        if (lz_count_of(branch->results[i]) != 1)
            return false;
    return true;
}

/* No elementwise op traps, so a few short branches on scalars may all run, and one be selected.
   They can then be within a kernel: a reducer's, a comparator's or a small loop's. */
bool lz_rule_case(lz_builder *b, const lz_node *node, lz_value **results)
{
    enum { MOST_BRANCHES = 8 };
    int last = node->n_regions - 1;
    for (int r = 0; r <= last; r++)
        if (r == MOST_BRANCHES || !is_cheap_branch(node->regions[r]))
            return false;
    lz_give_all(results, node, lz_inline_region(b, node->regions[last], NULL));
    for (int r = 0; r < last; r++) {
        lz_value **values = lz_inline_region(b, node->regions[r], NULL), *index = node->in[0];
        lz_value *taken = lz_build_compare(b, LZ_CMP_EQ, index, lz_build_int(b, index->type, r));
        for (int i = 0; i < node->n_out; i++)
            results[i] = lz_build_select(b, taken, values[i], results[i]);
    }
    return true;
}

/* An argument is already in a buffer, where nothing can see through it. */
bool lz_rule_barrier(lz_builder *b, const lz_node *node, lz_value **results)
{
    for (int i = 0; i < node->n_in; i++)
        results[i] = node->in[i]->node ? lz_build_unary(b, LZ_OP_COPY, node->in[i]) : node->in[i];
    return true;
}

bool lz_rule_dimension_size(lz_builder *b, const lz_node *node, lz_value **results)
{
    return lz_give(results,
                   lz_build_int(b, node->out->type,
                                node->in[0]->type.dims[lz_attr_int(node, LZ_A_DIMENSION)]));
}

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

/* The loop's state is the outputs so far, and then the carries. */
bool lz_rule_chlo_scan(lz_builder *b, const lz_node *node, lz_value **results)
{
    const lz_region *body = node->regions[0];
    int axis = (int)lz_attr_int(node, LZ_A_DIMENSION);
    int inputs = (int)lz_attr_ints(node, LZ_A_SEGMENTS).at[0];
    int outputs = node->n_out - (node->n_in - inputs);
    int64_t length = inputs    ? node->in[0]->type.dims[axis]
                     : outputs ? node->out->type.dims[axis]
                               : lz_attr_int(node, LZ_A_SCAN_SIZE);
    for (int i = 0; i < node->n_out; i++)
        results[i] =
            i < outputs ? lz_build_int(b, node->out[i].type, 0) : node->in[inputs + i - outputs];
    if (!length)
        return true;

    lz_counted loop = lz_counted_begin(b, length, node->n_out, results);
    lz_value *place = loop.trip, **arguments = lz_new_values(b, node->n_in);
    if (lz_attr_int(node, LZ_A_REVERSE))
        place = lz_build_binary(b, LZ_OP_SUBTRACT, lz_build_int(b, place->type, length - 1), place);
    for (int i = 0; i < node->n_in; i++)
        arguments[i] = i < inputs
                           ? lz_build_reshape(b, lz_build_slice_at(b, node->in[i], axis, place),
                                              lz_shape_of(body->args[i].type))
                           : loop.state[outputs + i - inputs];
    lz_value **next = lz_inline_region(b, body, arguments);
    for (int i = 0; i < node->n_out; i++)
        loop.state[i] =
            i < outputs ? lz_build_update_at(b, loop.state[i], axis, place, next[i]) : next[i];
    return lz_give_all(results, node, lz_counted_end(b, loop));
}
