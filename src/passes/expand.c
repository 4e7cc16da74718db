/* Copies a function through the rewriter, inlining what it calls. */
#include <inttypes.h>

#include "base/integers.h"
#include "passes/aggregates.h"
#include "passes/passes.h"

typedef struct expander {
    lz_rewriter rewriter;
    const lz_module *from;
    /* By the old value's id. No function is inlined within itself, so one copy of each is enough.
     */
    lz_value **copies;
} expander;

static const lz_function *callee_of(const lz_module *module, const lz_node *node)
{
    if (node->op != LZ_OP_CALL && node->op != LZ_OP_COMPOSITE)
        return NULL;
    const char *name = lz_attr_find(node, LZ_A_CALLEE)->string;
    const lz_function *callee = lz_module_find(module, name);
    if (!callee || !callee->body)
        lz_throw_at(module, node->at, LZ_ERR_PROGRAM, "%s: @%s has no body", lz_op_name(node->op),
                    name);
    return callee;
}

/* Limits are checked first, on each function once, so that a refusal is quick however many copies
   inlining would make. */

typedef struct extent {
    const lz_region *region;
    int64_t nodes;
    int depth;
} extent;

typedef struct surveyor {
    const lz_module *module;
    lz_arena *arena;
    lz_hash_set functions;
} surveyor;

static bool is_extent_of(const void *item, const void *region)
{
    return ((const extent *)item)->region == region;
}

static extent survey_function(surveyor *s, const lz_region *body, int depth);

static extent survey(surveyor *s, const lz_region *region, int depth)
{
    extent total = {region, 0, 0};
    LZ_EACH_NODE (node, region) {
        const lz_function *callee = callee_of(s->module, node);
        total.nodes++;
        for (int i = 0; i < node->n_regions + (callee != NULL); i++) {
            extent inner = {0};
            if (depth < LZ_MAX_NESTING)
                inner = i < node->n_regions ? survey(s, node->regions[i], depth + 1)
                                            : survey_function(s, callee->body, depth + 1);
            total.nodes += inner.nodes;
            total.depth = (int)lz_greatest(total.depth, inner.depth + 1);
        }
        if (depth + total.depth > LZ_MAX_NESTING)
            lz_throw_at(s->module, node->at, LZ_ERR_LIMIT,
                        "calls and regions nest deeper than the limit of %d; a function may not "
                        "call itself",
                        LZ_MAX_NESTING);
        if (total.nodes > LZ_MAX_NODES)
            lz_throw_at(s->module, node->at, LZ_ERR_LIMIT,
                        "with its calls inlined, the program is past the limit of %d ops",
                        LZ_MAX_NODES);
    }
    return total;
}

static extent survey_function(surveyor *s, const lz_region *body, int depth)
{
    uint64_t hash = lz_hash_mix(0, (uintptr_t)body);
    const extent *known = lz_hash_find(&s->functions, hash, is_extent_of, body);
    if (known)
        return *known;
    extent found = survey(s, body, depth);
    lz_hash_add(&s->functions, s->arena, hash, LZ_COPY(s->arena, &found, 1));
    return found;
}

/* Copying */

static lz_value **copies_of(expander *e, int n, lz_value *const *values)
{
    lz_value **copies = lz_new_values(&e->rewriter.builder, n);
    for (int i = 0; i < n; i++)
        copies[i] = e->copies[values[i]->id];
    return copies;
}

static lz_value **expand_node(expander *e, const lz_node *node);

/* Adds a region's nodes to the one being built, and returns its results. */
static lz_value **expand_in_place(expander *e, const lz_region *region, lz_value *const *arguments)
{
    lz_builder *b = &e->rewriter.builder;
    lz_location outer = b->at;
    for (int i = 0; i < region->n_args; i++)
        e->copies[region->args[i].id] = arguments[i];
    LZ_EACH_NODE (node, region) {
        b->at = node->at;
        lz_value **results = expand_node(e, node);
        for (int i = 0; i < node->n_out; i++)
            e->copies[node->out[i].id] = results[i];
    }
    b->at = outer;
    return copies_of(e, region->n_results, region->results);
}

static lz_region *expand_region(expander *e, const lz_region *region)
{
    lz_builder *b = &e->rewriter.builder;
    lz_type *declared = LZ_NEW(&b->module->arena, lz_type, region->n_args);
    for (int i = 0; i < region->n_args; i++)
        declared[i] = region->args[i].type;
    lz_region *outer = lz_region_begin(b, region->n_args, declared);
    return lz_region_end(b, outer, region->n_results,
                         expand_in_place(e, region, lz_arguments_of(b)));
}

/* State that the body passes on untouched, or that is empty, is not carried: the loop sees the
   initial value. */
static lz_value **expand_while(expander *e, const lz_node *node, lz_value **in)
{
    lz_builder *b = &e->rewriter.builder;
    const lz_region *body = node->regions[1];
    int *carried = LZ_NEW(&b->module->arena, int, node->n_in), n = 0;
    lz_type *types = LZ_NEW(&b->module->arena, lz_type, node->n_in);
    lz_value **state = lz_new_values(b, node->n_in);
    for (int i = 0; i < node->n_in; i++)
        if (body->results[i] != &body->args[i] && (lz_is_aggregate(in[i]) || lz_count_of(in[i]))) {
            types[n] = in[i]->type;
            state[n] = in[i];
            carried[n++] = i;
        }

    lz_region *regions[2];
    for (int r = 0; r < 2; r++) {
        lz_region *outer = lz_region_begin(b, n, types);
        for (int i = 0; i < n; i++)
            in[carried[i]] = &b->region->args[i];
        lz_value **results = expand_in_place(e, node->regions[r], in);
        for (int i = 0; r == 1 && i < n; i++)
            results[i] = results[carried[i]];
        regions[r] = lz_region_end(b, outer, r == 1 ? n : 1, results);
    }
    lz_value **final = lz_build_all(
        b,
        (lz_recipe){.op = LZ_OP_WHILE, .n_in = n, .in = state, .n_regions = 2, .regions = regions});
    for (int i = 0; i < n; i++)
        in[carried[i]] = final[i];
    return in;
}

/* The branch that a constant selects, or NULL. */
static const lz_region *known_branch(const lz_node *node, lz_value *const *in)
{
    const lz_dense *selector =
        node->op == LZ_OP_IF || node->op == LZ_OP_CASE ? lz_dense_of(in[0]) : NULL;
    if (!selector)
        return NULL;
    int64_t index =
        node->op == LZ_OP_IF ? !lz_dense_bits(selector, 0) : lz_dense_integer(selector, 0);
    return node->regions[index < 0 || index >= node->n_regions ? node->n_regions - 1 : index];
}

static lz_value **expand_node(expander *e, const lz_node *node)
{
    lz_builder *b = &e->rewriter.builder;
    lz_value **in = copies_of(e, node->n_in, node->in);
    const lz_function *callee = callee_of(e->from, node);
    const lz_region *inlined = callee ? callee->body : known_branch(node, in);
    if (inlined)
        return expand_in_place(e, inlined, in);
    if (node->op == LZ_OP_WHILE)
        return expand_while(e, node, in);
    if (node->op == LZ_OP_ASYNC_START) /* the work is done at once, and its future is a tuple */
        return lz_build_all(b, (lz_recipe){.op = LZ_OP_TUPLE,
                                           .n_in = node->regions[0]->n_results,
                                           .in = expand_in_place(e, node->regions[0], in)});
    if (node->op == LZ_OP_ASYNC_DONE)
        return lz_build_members(b, in[0]);

    lz_region **regions = LZ_NEW(&b->module->arena, lz_region *, node->n_regions);
    for (int i = 0; i < node->n_regions; i++)
        regions[i] = expand_region(e, node->regions[i]);
    lz_recipe recipe = lz_recipe_like(b, node, in);
    recipe.regions = regions;
    return lz_build_all(b, recipe);
}

lz_region *lz_expand(lz_module *to, lz_arena *scratch, const lz_module *from,
                     const lz_function *function, const lz_type *arguments, const lz_traits *traits,
                     const lz_type **result_types)
{
    to->file = from->file;
    to->source = from->source;
    to->source_size = from->source_size;
    survey(&(surveyor){from, &to->arena, {0}}, function->body, 0);
    expander e = {lz_rewriter_for(to, scratch), from,
                  lz_arena_take(&to->arena, from->n_values, sizeof(lz_value *))};
    e.rewriter.traits = *traits;
    e.rewriter.builder.at = function->at;
    lz_builder *b = &e.rewriter.builder;
    const lz_region *body = function->body;
    lz_value **results = expand_in_place(&e, body, lz_function_begin(b, body, arguments));
    lz_region *expanded = b->region;
    *result_types = lz_function_end(b, body->n_results, results);
    return expanded;
}
