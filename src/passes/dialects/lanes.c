/* Scalar code for many elements at once. A branch runs both ways, each under a mask, and its
   results are selected. That is safe because no primitive traps: only checks heed the mask. */
#include "passes/dialects/dialects.h"

lz_value *lz_in_lanes(lz_builder *b, lz_value *x)
{
    return x->type.rank ? x : lz_build_filled(b, x, lz_expander_of(b)->lanes);
}

void lz_align(lz_builder *b, int n, lz_value **scalars)
{
    bool varies = false;
    for (int i = 0; i < n; i++)
        varies |= scalars[i]->type.rank > 0;
    for (int i = 0; varies && i < n; i++)
        scalars[i] = lz_in_lanes(b, scalars[i]);
}

lz_value *lz_lanes_binary(lz_builder *b, lz_op op, lz_value *x, lz_value *y)
{
    lz_value *in[] = {x, y};
    lz_align(b, 2, in);
    return lz_build_binary(b, op, in[0], in[1]);
}

lz_value *lz_lanes_compare(lz_builder *b, lz_direction direction, lz_value *x, lz_value *y)
{
    lz_value *in[] = {x, y};
    lz_align(b, 2, in);
    return lz_build_compare(b, direction, in[0], in[1]);
}

lz_value *lz_lanes_select(lz_builder *b, lz_value *condition, lz_value *yes, lz_value *no)
{
    lz_value *in[] = {condition, yes, no};
    lz_align(b, 3, in);
    return lz_build_select(b, in[0], in[1], in[2]);
}

lz_value *lz_build_total(lz_builder *b, lz_op op, lz_value *x)
{
    return lz_build_reduce(b, op, x, lz_axis_range(b, 0, x->type.rank));
}

lz_value *lz_under_mask(lz_builder *b, lz_value *condition)
{
    lz_value *mask = lz_expander_of(b)->mask;
    return mask ? lz_lanes_binary(b, LZ_OP_AND, mask, condition) : condition;
}

lz_value **lz_expand_where(lz_builder *b, lz_value *condition, const lz_region *region,
                           lz_value *const *arguments)
{
    lz_expander *e = lz_expander_of(b);
    lz_value *outer = e->mask;
    e->mask = lz_under_mask(b, condition);
    lz_value **results = lz_expand_in_place(b, region, arguments);
    e->mask = outer;
    return results;
}

static bool are_scalars(int n, const lz_value *values)
{
    for (int i = 0; i < n; i++)
        if (values[i].type.kind != LZ_TYPE_SCALAR)
            return false;
    return true;
}

static bool runs_in_lanes(const lz_node *node, bool only_short)
{
    switch (node->op) {
    case LZ_OP_CONSTANT:
    case LZ_OP_ARITH_CONSTANT:
    case LZ_OP_ASSERT:
    case LZ_OP_TENSOR_DIM:
    case LZ_OP_TENSOR_EXTRACT:
    case LZ_OP_TENSOR_RANK: return true;
    case LZ_OP_SCF_FOR:
    case LZ_OP_SCF_WHILE:
        return !only_short && are_scalars(node->n_out, node->out) &&
               are_scalars(node->regions[0]->n_args, node->regions[0]->args);
    case LZ_OP_CALL:
    case LZ_OP_SCF_EXECUTE_REGION:
    case LZ_OP_SCF_IF:
    case LZ_OP_SCF_INDEX_SWITCH: return are_scalars(node->n_out, node->out);
    default: return lz_op_has(node->op, LZ_ELEMENTWISE) && are_scalars(node->n_out, node->out);
    }
}

/* budget is NULL unless the code must be short. */
static bool is_scalar_code(const lz_module *module, const lz_region *region, int *budget)
{
    LZ_EACH_NODE (node, region) {
        if (!runs_in_lanes(node, budget != NULL) || (budget && --*budget < 0))
            return false;
        const lz_function *callee = lz_callee_of(module, node);
        if (callee && !is_scalar_code(module, callee->body, budget))
            return false;
        for (int i = 0; i < node->n_regions; i++)
            if (!is_scalar_code(module, node->regions[i], budget))
                return false;
    }
    return true;
}

bool lz_is_scalar_code(const lz_module *module, const lz_region *region, bool only_short)
{
    int budget = 64;
    return is_scalar_code(module, region, only_short ? &budget : NULL);
}
