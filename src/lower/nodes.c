/* The kernels of nodes that decide where they write. Their operands may still be inlined. */
#include <assert.h>

#include "kernel/nest.h"
#include "lower/loops.h"

/* What the bodies of a node's loops share. */
typedef struct job {
    lz_lowering *l;
    const lz_node *node;
    const lz_index *outer; /* the outer loop's trip */
    lz_expr **totals;      /* of a scan */
    int operand;           /* of a concatenate */
    int64_t offset;        /* where that operand begins along the axis */
} job;

static void loop(job *j, lz_loop_kind kind, int64_t trips, void (*body)(void *, const lz_index *))
{
    lz_nest_build(&j->l->k, &(lz_nest){.kind = kind, .trips = trips, .body = body, .context = j});
}

static int axis_of(const lz_node *node)
{
    return (int)lz_attr_int(node, LZ_A_DIMENSION);
}

static int64_t stride_of_axis(const lz_node *node)
{
    return lz_product_of(node->out->type.dims, axis_of(node) + 1, node->out->type.rank);
}

/* dynamic_update_slice */

static void update_element(void *context, const lz_index *trip)
{
    job *j = context;
    const lz_value *block = j->node->in[1];
    const lz_index *place = lz_index_in_block(j->l, j->node, block->type, trip);
    lz_store_at(j->l, j->node->out, place, lz_element_at(j->l, block, trip));
}

/* concatenate */

static void place_element(void *context, const lz_index *trip)
{
    job *j = context;
    lz_kernel_builder *k = &j->l->k;
    const lz_value *part = j->node->in[j->operand];
    int64_t stride = stride_of_axis(j->node);
    const lz_index *outer = trip;
    const lz_index *inner =
        lz_index_take_digit(k, &outer, part->type.dims[axis_of(j->node)] * stride);
    const lz_index *place = lz_index_add(k, lz_index_shift(k, inner, j->offset * stride), outer,
                                         j->node->out->type.dims[axis_of(j->node)] * stride);
    lz_store_at(j->l, j->node->out, place, lz_element_at(j->l, part, trip));
}

static void concatenate(job *j)
{
    for (; j->operand < j->node->n_in; j->operand++) {
        const lz_value *part = j->node->in[j->operand];
        lz_part_begin(&j->l->k);
        loop(j, LZ_LOOP_PARALLEL, lz_count_of(part), place_element);
        j->offset += part->type.dims[axis_of(j->node)];
    }
}

/* scan */

enum { SHORTEST_REGROUPED = 32 }; /* a shorter one gains nothing from vectors */

static void scan_element(void *context, const lz_index *trip)
{
    job *j = context;
    int64_t stride = stride_of_axis(j->node) * (lz_attr_int(j->node, LZ_A_REVERSE) ? -1 : 1);
    const lz_index *index = lz_index_add(&j->l->k, j->outer, trip, stride);
    lz_totals_add(j->l, j->node, j->totals, index);
    for (int i = 0; i < j->node->n_out; i++)
        lz_store_at(j->l, &j->node->out[i], index, lz_total_so_far(j->l, j->node, j->totals, i));
}

static void scan_line(void *context, const lz_index *trip)
{
    job *j = context;
    lz_kernel_builder *k = &j->l->k;
    int64_t stride = stride_of_axis(j->node), length = j->node->out->type.dims[axis_of(j->node)];
    const lz_index *inner = lz_index_take_digit(k, &trip, stride);
    j->outer = lz_index_add(k, inner, trip, length * stride);
    if (lz_attr_int(j->node, LZ_A_REVERSE))
        j->outer = lz_index_shift(k, j->outer, (length - 1) * stride);
    j->totals = LZ_NEW(k->arena, lz_expr *, j->node->n_out);
    lz_totals_begin(j->l, j->node, j->totals);
    lz_kop op = length >= SHORTEST_REGROUPED ? lz_totals_op(j->node) : LZ_K_NONE;
    lz_carried totals = {j->node->n_out, j->totals, op == LZ_K_NONE ? NULL : &op};
    lz_nest_build(k, &(lz_nest){LZ_LOOP_SEQUENTIAL, length, scan_element, j, totals, false});
}

/* scatter: the windows are applied in order, and an element that is out of bounds is dropped by
   writing a neighbour back unchanged. */

static lz_type updates_of(const lz_node *node)
{
    return node->in[node->n_out + 1]->type;
}

static int64_t window_count(const lz_node *node)
{
    lz_ints axes = lz_attr_ints(node, LZ_A_WINDOW_AXES);
    int64_t count = 1;
    for (int i = 0; i < axes.n; i++)
        count *= updates_of(node).dims[axes.at[i]];
    return count;
}

static void scatter_element(void *context, const lz_index *trip)
{
    job *j = context;
    lz_lowering *l = j->l;
    lz_kernel_builder *k = &l->k;
    const lz_node *node = j->node;
    int n = node->n_out;
    lz_type updates = updates_of(node), operand = node->out->type;

    const lz_index **digits = LZ_NEW(k->arena, const lz_index *, updates.rank), *window = j->outer;
    for (int i = updates.rank - 1; i >= 0; i--) {
        bool within = lz_ints_find(lz_attr_ints(node, LZ_A_WINDOW_AXES), i) >= 0;
        digits[i] = lz_index_take_digit(k, within ? &trip : &window, updates.dims[i]);
    }
    const lz_window_axis *axes = lz_window_at(l, node, node->in[n], updates, digits);
    const lz_index *place = lz_index_constant(k, 0);
    lz_expr *in_bounds = lz_kbool(k, true);
    for (int i = 0; i < operand.rank; i++) {
        const lz_index *digit = axes[i].offset;
        int64_t size = operand.dims[i];
        if (axes[i].start_at) {
            const lz_index *start =
                lz_index_from_data(l, node->in[n], axes[i].start_at, -axes[i].size, size);
            digit = lz_index_add(k, digit, start, 1);
            in_bounds = lz_k2(k, LZ_K_AND, in_bounds, lz_index_within(k, digit, 0, size - 1));
        }
        place = lz_index_add(k, lz_index_clamp(k, digit, 0, size - 1), place, size);
    }

    lz_expr **old = LZ_NEW(k->arena, lz_expr *, 3 * n), **new = old + n, **given = new + n;
    for (int i = 0; i < n; i++) {
        given[i] =
            lz_element_at(l, node->in[n + 1 + i], lz_index_join(k, digits, lz_shape_of(updates)));
        old[i] = new[i] = lz_load_at(l, &node->out[i], place);
    }
    lz_apply_region(l, node->regions[0], n, new, given);
    for (int i = 0; i < n; i++)
        lz_store_at(l, &node->out[i], place, lz_k3(k, LZ_K_SELECT, in_bounds, new[i], old[i]));
}

/* Whether a window can be partly out of bounds, so that its elements can meet at an edge. */
static bool may_straddle(const lz_node *node)
{
    lz_ints window_axes = lz_attr_ints(node, LZ_A_WINDOW_AXES);
    for (int i = 0, next = 0; i < node->out->type.rank; i++)
        if (lz_ints_find(lz_attr_ints(node, LZ_A_COLLAPSED_AXES), i) < 0 &&
            lz_ints_find(lz_attr_ints(node, LZ_A_OPERAND_BATCHING), i) < 0 &&
            updates_of(node).dims[window_axes.at[next++]] > 1 &&
            lz_ints_find(lz_attr_ints(node, LZ_A_INDEX_MAP), i) >= 0)
            return true;
    return false;
}

static void scatter_window(void *context, const lz_index *trip)
{
    job *j = context;
    j->outer = trip;
    loop(j, may_straddle(j->node) ? LZ_LOOP_SEQUENTIAL : LZ_LOOP_PARALLEL, window_count(j->node),
         scatter_element);
}

static void scatter(job *j)
{
    for (int i = 0; i < j->node->n_out; i++)
        lz_binding_of(j->l, &j->node->out[i])->memory->rewritten = true;
    loop(j, LZ_LOOP_SEQUENTIAL, lz_type_elements(updates_of(j->node)) / window_count(j->node),
         scatter_window);
}

/* argsort_by */

static void comparator(lz_lowering *l, const lz_node *node)
{
    lz_kernel_builder *k = &l->k;
    lz_memory *query = lz_binding_of(l, node->out)->memory;
    query->storage = LZ_I64;
    lz_expr **arguments = LZ_NEW(k->arena, lz_expr *, 2 * node->n_in);
    for (int i = 0; i < 2 * node->n_in; i++) {
        lz_expr *position = lz_kload(k, query, lz_index_constant(k, i % 2));
        const lz_value *operand = node->in[i / 2];
        arguments[i] =
            lz_element_at(l, operand, lz_index_of(k, position, 0, lz_count_of(operand) - 1));
    }
    lz_apply_region(l, node->regions[0], node->n_in, arguments, arguments + node->n_in);
    lz_kstore(k, query, lz_index_constant(k, 2), lz_element_as(k, LZ_BOOL, LZ_I64, arguments[0]));
}

lz_lowered lz_lower_node(lz_lowering_context context, const lz_node *node)
{
    lz_lowering l;
    lz_lowering_begin(&l, context);
    job j = {.l = &l, .node = node};
    switch (node->op) {
    case LZ_OP_CONCATENATE: concatenate(&j); break;
    case LZ_OP_SCATTER: scatter(&j); break;
    case LZ_OP_WHILE: lz_lower_small_loop(&l, node); break;
    case LZ_OP_ARGSORT_BY: comparator(&l, node); break;
    case LZ_OP_DYNAMIC_UPDATE_SLICE:
        loop(&j, LZ_LOOP_PARALLEL, lz_count_of(node->in[1]), update_element);
        break;
    default:
        assert(node->op == LZ_OP_SCAN);
        loop(&j, LZ_LOOP_PARALLEL, lz_count_of(node->out) / node->out->type.dims[axis_of(node)],
             scan_line);
    }
    return lz_lowering_finish(&l);
}
