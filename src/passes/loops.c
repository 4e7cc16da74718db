/* A short loop over large arrays is unrolled, so that its trips fuse. Any other gives up the work
   that is the same on every trip. No op traps, so doing that work for a loop of no trips is safe.
 */
#include "base/integers.h"
#include "lower/lower.h"
#include "passes/rewrite.h"

enum { MOST_TRIPS = 8, MOST_UNROLLED_NODES = 512, FEWEST_ELEMENTS = 1024, SMALL = 1 << 14 };

static bool is_worth_unrolling(const lz_node *node, int64_t trips)
{
    int64_t nodes = 0, elements = 0;
    LZ_EACH_NODE (inner, node->regions[1])
        if (!lz_is_inlinable(inner->op) || inner->n_regions ||
            ++nodes * trips > MOST_UNROLLED_NODES)
            return false;
    for (int i = 0; i < node->n_out; i++)
        elements = lz_greatest(elements, lz_count_of(&node->out[i]));
    return elements >= FEWEST_ELEMENTS;
}

/* How many elements stand behind a value. */
static int64_t distinct_count(const lz_value *x)
{
    const lz_value *base = lz_producer(x, LZ_OP_VIEW) ? x->node->in[0] : x;
    const lz_dense *dense = lz_dense_of(base);
    return dense && dense->splat ? 1 : lz_least(lz_count_of(x), lz_count_of(base));
}

/* What is larger than its operands may be better computed afresh than kept. */
static bool may_leave(const lz_node *node)
{
    if (node->op == LZ_OP_VIEW || node->op == LZ_OP_CONSTANT || node->op == LZ_OP_DOT_GENERAL ||
        node->op == LZ_OP_CONVOLUTION)
        return true;
    if (!lz_is_inlinable(node->op) || node->op == LZ_OP_COPY ||
        (node->n_regions && lz_combiner_of(node->regions[0]) == LZ_OP_COUNT))
        return false;
    int64_t most = SMALL;
    for (int i = 0; i < node->n_in; i++)
        most = lz_greatest(most, distinct_count(node->in[i]));
    return lz_count_of(node->out) <= most;
}

static void append(lz_region *region, lz_node *node)
{
    *(region->last ? &region->last->next : &region->first) = node;
    region->last = node;
    node->next = NULL;
}

/* Values are numbered as they are made, so those before the body's arguments are outside it. */
static void hoist_invariants(lz_builder *b, lz_region *body)
{
    int32_t first = body->args[0].id;
    bool *hoisted = LZ_NEW(&b->module->arena, bool, b->module->n_values - first);
    lz_node *node = body->first;
    body->first = body->last = NULL;
    for (lz_node *next; node; node = next) {
        next = node->next;
        bool leaves = may_leave(node);
        for (int i = 0; i < node->n_in; i++)
            leaves &= node->in[i]->id < first || hoisted[node->in[i]->id - first];
        if (leaves)
            hoisted[node->out->id - first] = true;
        append(leaves ? b->region : body, node);
    }
}

bool lz_rule_while(lz_builder *b, const lz_node *node, lz_value **results)
{
    int64_t trips = lz_counted_trips(node);
    if (!trips || trips > MOST_TRIPS || !is_worth_unrolling(node, trips)) {
        if (node->n_out)
            hoist_invariants(b, node->regions[1]);
        return false;
    }
    lz_value *const *state = node->in;
    while (trips--)
        state = lz_inline_region(b, node->regions[1], state);
    return lz_give_all(results, node, state);
}
