/* Small all-reduces wait for each other, and go as one: a bucket.

   One sweep puts off each all-reduce, and whatever needs its result, until a later collective needs
   such a result, enough have gathered, or the region ends. What else a rank does with the results
   has no say in that, so ranks that differ only there still fill the same buckets. */
#include "passes/processes.h"

enum { MOST_WAITING = 1024, MOST_WAITING_BYTES = 16 << 20 };

typedef enum effects { COMMUNICATES = 1, HAS_OTHER_EFFECTS = 2 } effects;

typedef struct member {
    lz_node *node;
    lz_team team;
    bool is_done;
} member;

typedef struct sweeper {
    lz_rewriter *rewriter;
    bool *is_late; /* by value id, for those that the function had at first */
    int32_t n_values;

    lz_region *region;
    LZ_LIST(member) waiting;
    int64_t waiting_bytes;
    lz_region late; /* the nodes that have been put off */
} sweeper;

static bool is_late(const sweeper *s, const lz_value *value)
{
    return value->id < s->n_values && s->is_late[value->id];
}

static void mark(const sweeper *s, const lz_node *node, bool late)
{
    for (int i = 0; i < node->n_out; i++)
        s->is_late[node->out[i].id] = late;
}

static bool needs_late_value(const sweeper *s, const lz_node *node)
{
    for (int i = 0; i < node->n_in; i++)
        if (is_late(s, node->in[i]))
            return true;
    for (lz_region **region = node->regions; region != node->regions + node->n_regions; region++) {
        LZ_EACH_NODE (inner, *region)
            if (needs_late_value(s, inner))
                return true;
        for (int i = 0; i < (*region)->n_results; i++)
            if (is_late(s, (*region)->results[i]))
                return true;
    }
    return false;
}

/* Sending */

/* A title has the groups and the reducer. */
static bool can_share(const member *a, const member *b)
{
    return a->node->out->type.dtype == b->node->out->type.dtype &&
           strcmp(a->team.title, b->team.title) == 0;
}

static void send_bucket(sweeper *s, member *first)
{
    lz_builder *b = &s->rewriter->builder;
    lz_arena *arena = &b->module->arena;
    b->at = first->node->at;
    LZ_LIST(lz_node *) nodes = {0};
    LZ_LIST(lz_value *) parts = {0};
    for (member *m = first; m != s->waiting.at + s->waiting.n; m++) {
        if (m->is_done || !can_share(first, m))
            continue;
        m->is_done = true;
        LZ_PUSH(arena, nodes, m->node);
        LZ_PUSH(arena, parts, m->node->in[0]);
    }
    const char *agenda = lz_agenda_for(b, first->team, parts.n, parts.at);
    LZ_EACH (part, parts)
        *part = lz_build_reshape(b, *part, LZ_INTS(lz_count_of(*part)));
    lz_value *reduced = lz_build_all_reduce(b, first->team, agenda, first->node->regions[0],
                                            lz_build_concatenate(b, parts.n, parts.at, 0));
    int64_t at = 0;
    LZ_EACH (node, nodes) {
        lz_value *out = (*node)->out;
        lz_ints strides = {out->type.rank, lz_strides_of(b, out)};
        lz_become_view(b, *node, lz_build_view(b, reduced, lz_shape_of(out->type), strides, at));
        at += lz_count_of(out);
    }
}

static void send_waiting(sweeper *s)
{
    s->rewriter->builder.region = s->region;
    s->rewriter->nodes = (lz_hash_set){0}; /* it may know of nodes that now come later */
    LZ_EACH (m, s->waiting)
        if (!m->is_done)
            send_bucket(s, m);
    for (lz_node *node = s->late.first, *next; node; node = next) {
        next = node->next;
        mark(s, node, false);
        lz_append_node(s->region, node);
    }
    s->late = (lz_region){0};
    s->waiting.n = 0;
    s->waiting_bytes = 0;
}

/* The sweep */

static void put_off(sweeper *s, lz_node *node)
{
    mark(s, node, true);
    lz_append_node(&s->late, node);
}

static void add_member(sweeper *s, lz_node *node)
{
    lz_builder *b = &s->rewriter->builder;
    if (needs_late_value(s, node) || s->waiting.n == MOST_WAITING ||
        s->waiting_bytes >= MOST_WAITING_BYTES)
        send_waiting(s);
    LZ_PUSH(&b->module->arena, s->waiting, (member){node, lz_team_of(b, node), false});
    s->waiting_bytes += lz_type_bytes(node->out->type);
    put_off(s, node);
}

/* Other effects keep their order among themselves, so none passes one that has been put off. */
static void place(sweeper *s, lz_node *node, effects found)
{
    bool is_held = s->waiting.n && (found & HAS_OTHER_EFFECTS || needs_late_value(s, node));
    if (is_held && !(found & COMMUNICATES)) {
        put_off(s, node);
        return;
    }
    if (is_held || (found & COMMUNICATES && node->n_regions))
        send_waiting(s);
    lz_append_node(s->region, node);
}

static effects sweep(const sweeper *outer, lz_region *region)
{
    sweeper s = {outer->rewriter, outer->is_late, outer->n_values, .region = region};
    effects all = 0;
    lz_node *node = region->first;
    region->first = region->last = NULL;
    for (lz_node *next; node; node = next) {
        next = node->next;
        effects found = node->op == LZ_OP_ALL_REDUCE || node->op == LZ_OP_SENDRECV ? COMMUNICATES
                        : lz_is_effectful(node) ? HAS_OTHER_EFFECTS
                                                : 0;
        for (int i = 0; i < node->n_regions; i++)
            found |= sweep(&s, node->regions[i]);
        if (node->op == LZ_OP_ALL_REDUCE)
            add_member(&s, node);
        else
            place(&s, node, found);
        all |= found;
    }
    send_waiting(&s);
    return all;
}

void lz_fill_buckets(lz_rewriter *rewriter, lz_region *body)
{
    lz_module *module = rewriter->builder.module;
    sweep(&(sweeper){rewriter, LZ_NEW(&module->arena, bool, module->n_values),
                     .n_values = module->n_values},
          body);
}
