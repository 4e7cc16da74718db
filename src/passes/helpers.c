/* What many rules need. */
#include "lower/element.h"
#include "passes/rewrite.h"

lz_ints lz_axis_range(lz_builder *b, int first, int n)
{
    int64_t *axes = lz_new_ints(b, n);
    for (int i = 0; i < n; i++)
        axes[i] = first + i;
    return (lz_ints){n, axes};
}

lz_ints lz_axes_not_in(lz_builder *b, int rank, lz_ints axes)
{
    int64_t *others = lz_new_ints(b, rank);
    int n = 0;
    for (int i = 0; i < rank; i++)
        if (lz_ints_find(axes, i) < 0)
            others[n++] = i;
    return (lz_ints){n, others};
}

lz_ints lz_ints_join(lz_builder *b, lz_ints first, lz_ints second)
{
    int64_t *both = lz_new_ints(b, first.n + second.n);
    for (int i = 0; i < first.n + second.n; i++)
        both[i] = i < first.n ? first.at[i] : second.at[i - first.n];
    return (lz_ints){first.n + second.n, both};
}

int64_t lz_size_along(const lz_value *x, lz_ints axes)
{
    uint64_t size = 1;
    for (int i = 0; i < axes.n; i++)
        size *= (uint64_t)x->type.dims[axes.at[i]];
    return (int64_t)size;
}

int64_t *lz_strides_of(lz_builder *b, const lz_value *x)
{
    int64_t *strides = lz_new_ints(b, x->type.rank);
    lz_row_major_strides(lz_shape_of(x->type), strides);
    return strides;
}

lz_recipe lz_recipe_like(lz_builder *b, const lz_node *node, lz_value *const *in)
{
    lz_type *types = lz_arena_take(&b->module->arena, node->n_out, sizeof *types);
    for (int i = 0; i < node->n_out; i++)
        types[i] = node->out[i].type;
    return (lz_recipe){node->op,    node->n_in,    node->n_attrs, node->n_regions, node->n_out, in,
                       node->attrs, node->regions, types};
}

bool lz_give_all(lz_value **results, const lz_node *node, lz_value *const *values)
{
    for (int i = 0; i < node->n_out; i++)
        results[i] = values[i];
    return true;
}

lz_value *lz_build_filled(lz_builder *b, lz_value *scalar, lz_ints shape)
{
    return lz_build_view(b, scalar, shape, (lz_ints){shape.n, lz_new_ints(b, shape.n)}, 0);
}

lz_value *lz_build_empty(lz_builder *b, lz_type type)
{
    lz_dense nothing = {type, false, ""};
    return lz_build(b,
                    (lz_recipe){.op = LZ_OP_CONSTANT, LZ_ATTRS({LZ_A_VALUE, .dense = &nothing})});
}

lz_value *lz_build_pad(lz_builder *b, lz_value *x, lz_value *fill, const int64_t *low,
                       const int64_t *high, const int64_t *interior)
{
    int n = x->type.rank;
    return lz_build(
        b, (lz_recipe){.op = LZ_OP_PAD,
                       LZ_IN(x, fill),
                       LZ_ATTRS({LZ_A_LOW, .ints = {n, low}}, {LZ_A_HIGH, .ints = {n, high}},
                                {LZ_A_INTERIOR, .ints = {n, interior}})});
}

typedef struct mapping {
    lz_builder *b;
    lz_ints shape;
    lz_hash_set pairs;
} mapping;

typedef struct pair {
    const lz_value *scalar;
    lz_value *tensor;
} pair;

static bool is_pair_for(const void *item, const void *scalar)
{
    return ((const pair *)item)->scalar == scalar;
}

static void add_pair(mapping *m, const lz_value *scalar, lz_value *tensor)
{
    lz_arena *arena = &m->b->module->arena;
    lz_hash_add(&m->pairs, arena, lz_hash_mix(0, scalar->id),
                LZ_COPY(arena, (&(pair){scalar, tensor}), 1));
}

/* What the region takes from outside is the same everywhere. */
static lz_value *counterpart(mapping *m, lz_value *scalar)
{
    const pair *known = lz_hash_find(&m->pairs, lz_hash_mix(0, scalar->id), is_pair_for, scalar);
    return known ? known->tensor : lz_build_filled(m->b, scalar, m->shape);
}

bool lz_map_region(lz_builder *b, const lz_region *region, lz_value *const *arguments, int n,
                   lz_value *const *wanted, lz_value **results)
{
    LZ_EACH_NODE (node, region)
        if (!(lz_is_elementwise(node->op) || node->op == LZ_OP_CONSTANT || lz_is_reshape(node)) ||
            lz_count_of(node->out) != 1)
            return false;

    mapping m = {b, lz_shape_of(arguments[0]->type), {0}};
    for (int i = 0; i < region->n_args; i++)
        add_pair(&m, &region->args[i], arguments[i]);
    LZ_EACH_NODE (node, region) {
        lz_value *in[3];
        for (int i = 0; i < node->n_in; i++)
            in[i] = counterpart(&m, node->in[i]);
        lz_recipe recipe = lz_recipe_like(b, node, in);
        if (node->op == LZ_OP_CONSTANT) {
            add_pair(&m, node->out, lz_build_filled(b, lz_build(b, recipe), m.shape));
        } else {
            recipe.types = (lz_type[]){lz_with_dtype(arguments[0]->type, node->out->type.dtype)};
            add_pair(&m, node->out, node->op == LZ_OP_VIEW ? in[0] : lz_build(b, recipe));
        }
    }
    for (int i = 0; i < n; i++)
        results[i] = counterpart(&m, wanted[i]);
    return true;
}
