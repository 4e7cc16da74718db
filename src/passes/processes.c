/* The ops between processes, where there is only one. */
#include <inttypes.h>

#include "passes/rewrite.h"

bool lz_rule_process_id(lz_builder *b, const lz_node *node, lz_value **results)
{
    return lz_give(results, lz_build_int(b, node->out->type, 0));
}

/* Returns how many ids the table has. */
static int64_t require_one_process(lz_builder *b, const lz_node *node, lz_attr_key key)
{
    const lz_dense *ids = lz_attr_find(node, key)->dense;
    int64_t count = lz_type_elements(ids->type);
    for (int64_t i = 0; i < count && (!i || !ids->splat); i++)
        if (lz_dense_integer(ids, i) > 0)
            lz_throw_at(b->module, node->at, LZ_ERR_UNSUPPORTED,
                        "%s: it names process %" PRId64 ", but there is only process 0",
                        lz_op_name(node->op), lz_dense_integer(ids, i));
    return count;
}

/* Gathered from, reduced over or scattered among a group of one, a value is itself. */
bool lz_rule_collective(lz_builder *b, const lz_node *node, lz_value **results)
{
    require_one_process(b, node, LZ_A_REPLICA_GROUPS);
    for (int i = 0; i < node->n_out; i++) {
        results[i] = lz_build_convert(b, node->in[i], node->out[i].type.dtype);
        if (!lz_type_equal(results[i]->type, node->out[i].type))
            lz_throw_at(b->module, node->at, LZ_ERR_UNSUPPORTED,
                        "%s: one process cannot make %s from %s", lz_op_name(node->op),
                        lz_type_describe(node->out[i].type).text,
                        lz_type_describe(node->in[i]->type).text);
    }
    return true;
}

/* A process that nothing is sent to gets zeros. */
bool lz_rule_collective_permute(lz_builder *b, const lz_node *node, lz_value **results)
{
    return lz_give(results, require_one_process(b, node, LZ_A_SOURCE_TARGET_PAIRS)
                                ? node->in[0]
                                : lz_build_int(b, node->out->type, 0));
}
