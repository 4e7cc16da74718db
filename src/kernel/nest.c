#include "kernel/nest.h"

typedef struct axis {
    int64_t trips, step;
    const struct axis *inner;
} axis;

static void build_axes(lz_kernel_builder *k, const lz_nest *nest, const lz_index *start,
                       const axis *a);

static void grant(lz_kernel_builder *k, const lz_nest *nest, const lz_index *start, const axis *a)
{
    lz_wish wish = k->wish;
    k->wish.loop = NULL;
    if (wish.kind == LZ_WISH_SPLIT) {
        axis inner = {wish.at, a->step, a->inner};
        build_axes(k, nest, start, &(axis){a->trips / wish.at, a->step * wish.at, &inner});
        return;
    }
    k->cuts++;
    build_axes(k, nest, start, &(axis){wish.at, a->step, a->inner});
    if (nest->in_parts && k->current == k->top)
        lz_part_begin(k);
    build_axes(k, nest, lz_index_shift(k, start, wish.at * a->step),
               &(axis){a->trips - wish.at, a->step, a->inner});
}

static void build_axes(lz_kernel_builder *k, const lz_nest *nest, const lz_index *start,
                       const axis *a)
{
    while (a && a->trips == 1)
        a = a->inner;
    if (k->wish.loop)
        return;
    if (!a) {
        nest->body(nest->context, start);
        return;
    }
    lz_expr *loop = lz_loop_open(k, nest->kind, a->trips, nest->carried);
    const lz_index *trip = lz_index_of(k, loop, 0, a->trips - 1);
    build_axes(k, nest, lz_index_add(k, start, trip, a->step), a->inner);
    if (!k->wish.loop) {
        lz_loop_close(k, nest->carried);
        return;
    }
    lz_loop_abandon(k, nest->carried);
    if (k->wish.loop == loop)
        grant(k, nest, start, a);
}

void lz_nest_build(lz_kernel_builder *k, const lz_nest *nest)
{
    build_axes(k, nest, lz_index_constant(k, 0), &(axis){nest->trips, 1, NULL});
}
