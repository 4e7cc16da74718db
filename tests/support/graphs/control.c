/* Loops, branches and tuples. */
#include "support/graphs/generator.h"

/* A few ops that may use the region's arguments, and then values of these types. */
static void fill_region(generator *g, int n, const lz_type *types, lz_value **results)
{
    int outside = g->pool.n;
    for (int i = 0; i < g->b.region->n_args; i++)
        offer(g, &g->b.region->args[i]);
    g->depth++;
    add_ops(g, (int)between(g, 0, 6));
    g->depth--;
    for (int i = 0; i < n; i++)
        results[i] = value_of(g, types[i]);
    g->pool.n = outside;
}

lz_value *make_loop(generator *g, lz_value *x)
{
    if (g->depth == 2)
        return NULL;
    lz_builder *b = &g->b;
    lz_value *first = lz_build_int(b, scalar(LZ_I32), one_in(g, 4) ? between(g, -2, 2) : 0);
    lz_value *in[] = {first, x, one_in(g, 2) ? x : any_value(g)};
    int64_t most = g->most_elements < 5000 && one_in(g, 4) ? 10 : 4;
    lz_value *limit = one_in(g, 4) ? small(g, value_of(g, in[0]->type), 5, LZ_I32)
                                   : lz_build_int(b, in[0]->type, between(g, 0, most));
    lz_type types[] = {in[0]->type, in[1]->type, in[2]->type};
    lz_region *outer = lz_region_begin(b, 3, types);
    lz_direction test = one_in(g, 6) ? LZ_CMP_LE : LZ_CMP_LT;
    lz_value *goes_on = lz_build_compare(b, test, &b->region->args[0], limit), *next[3];
    lz_region *condition = lz_region_end(b, outer, 1, &goes_on);

    lz_region_begin(b, 3, types);
    next[0] = lz_build_binary(b, LZ_OP_ADD, &b->region->args[0],
                              lz_build_int(b, types[0], 1 + one_in(g, 6)));
    fill_region(g, 2, types + 1, next + 1);
    if (one_in(g, 8)) /* state that only changes places, or stays */
        next[2] = &b->region->args[lz_type_equal(types[1], types[2]) ? 1 : 2];
    lz_value **final =
        lz_build_all(b, (lz_recipe){.op = LZ_OP_WHILE,
                                    .n_in = 3,
                                    .in = in,
                                    LZ_REGIONS(condition, lz_region_end(b, outer, 3, next))});
    offer(g, final[2]);
    if (one_in(g, 4))
        offer(g, final[0]);
    return final[1];
}

lz_value *make_branch(generator *g, lz_value *x)
{
    if (g->depth == 2)
        return NULL;
    bool is_if = one_in(g, 3);
    int n = is_if ? 2 : (int)between(g, 1, 3);
    lz_value *which = small(g, value_of(g, scalar(LZ_I32)), 4, is_if ? LZ_BOOL : LZ_I32),
             *results[2];
    lz_type types[] = {x->type, x->type};
    lz_region *branches[3];
    for (int i = 0; i < n; i++) {
        lz_region *outer = lz_region_begin(&g->b, 0, NULL);
        fill_region(g, 2, types, results);
        branches[i] = lz_region_end(&g->b, outer, 2, results);
    }
    lz_value **taken = lz_build_all(&g->b, (lz_recipe){.op = is_if ? LZ_OP_IF : LZ_OP_CASE,
                                                       LZ_IN(which),
                                                       .n_regions = n,
                                                       .regions = branches});
    offer(g, taken[1]);
    return taken[0];
}

lz_value *make_barrier(generator *g, lz_value *x)
{
    lz_builder *b = &g->b;
    if (one_in(g, 2))
        return lz_build_unary(b, LZ_OP_OPTIMIZATION_BARRIER, x);
    lz_value *pair = lz_build(b, (lz_recipe){.op = LZ_OP_TUPLE, LZ_IN(any_value(g), x)});
    return lz_build(b, (lz_recipe){.op = LZ_OP_GET_TUPLE_ELEMENT,
                                   LZ_IN(pair),
                                   LZ_ATTRS({LZ_A_INDEX, .integer = 1})});
}
