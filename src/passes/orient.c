/* The transpose of x * y is y' * x', and a routine reads transposed operands for nothing. */
#include "passes/passes.h"
#include "passes/rewrite.h"

/* Whether the node is the only use of a product, and runs down its columns. */
static bool reads_product_transposed(const lz_node *node, const int *uses)
{
    if (node->op != LZ_OP_VIEW || !lz_producer(node->in[0], LZ_OP_DOT_GENERAL) ||
        uses[node->in[0]->id] != 1)
        return false;
    lz_strided view;
    lz_strided_of_view(&view, node);
    lz_type product = node->in[0]->type;
    int64_t rows = product.dims[product.rank - 2], columns = product.dims[product.rank - 1];
    return view.rank && rows > 1 && columns > 1 && view.strides[view.rank - 1] == columns;
}

/* Builds the other product, and makes the view one of that. */
static void orient(lz_builder *b, lz_node *view)
{
    const lz_node *old = view->in[0]->node;
    b->at = old->at;
    lz_value *product =
        lz_build_flipped(b, lz_build_matrix_product(b, lz_build_flipped(b, old->in[1]),
                                                    lz_build_flipped(b, old->in[0])));
    lz_value *same = lz_build(b, lz_recipe_like(b, view, &product));
    if (lz_producer(same, LZ_OP_VIEW)) {
        view->in = same->node->in;
        view->attrs = same->node->attrs;
        view->n_attrs = same->node->n_attrs;
    } else {
        lz_attr dense = {LZ_A_STRIDES, .ints = {same->type.rank, lz_strides_of(b, same)}};
        view->in[0] = same;
        view->attrs = LZ_COPY(&b->module->arena, &dense, 1);
        view->n_attrs = 1;
    }
}

bool lz_orient_products(lz_module *module, lz_arena *scratch, lz_region *body, const int *uses)
{
    bool changed = false;
    for (lz_node **link = &body->first; *link; link = &(*link)->next) {
        lz_node *node = *link;
        for (int i = 0; (node->op == LZ_OP_WHILE || node->op == LZ_OP_CASE) && i < node->n_regions;
             i++)
            changed |= lz_orient_products(module, scratch, node->regions[i], uses);
        if (!reads_product_transposed(node, uses))
            continue;
        lz_region added = {0};
        lz_rewriter rewriter = lz_rewriter_for(module, scratch);
        rewriter.builder.region = &added;
        orient(&rewriter.builder, node);
        *link = added.first;
        link = &added.last->next;
        *link = node;
        changed = true;
    }
    return changed;
}
