/* The ops of the tensor dialect that read and write at indices. The primitives that they become
   clamp or drop what is out of range, so each comes with a check. */
#include "base/integers.h"
#include "passes/dialects/dialects.h"

static lz_value *build_at(lz_builder *b, lz_recipe recipe, lz_value *const *starts)
{
    int rank = recipe.in[0]->type.rank;
    lz_value **in = lz_new_values(b, recipe.n_in + rank);
    for (int i = 0; i < recipe.n_in + rank; i++)
        in[i] = i < recipe.n_in ? recipe.in[i] : starts[i - recipe.n_in];
    recipe.in = in;
    recipe.n_in += rank;
    return lz_build(b, recipe);
}

static lz_value *read_box(lz_builder *b, lz_value *x, lz_value *const *starts, const int64_t *sizes)
{
    lz_attr box = {LZ_A_SLICE_SIZES, .ints = {x->type.rank, sizes}};
    return build_at(b, (lz_recipe){.op = LZ_OP_DYNAMIC_SLICE, LZ_IN(x), LZ_ATTRS(box)}, starts);
}

static lz_value *write_box(lz_builder *b, lz_value *x, lz_value *const *starts, lz_value *box)
{
    return build_at(b, (lz_recipe){.op = LZ_OP_DYNAMIC_UPDATE_SLICE, LZ_IN(x, box)}, starts);
}

static lz_value *shifted(lz_builder *b, lz_value *index, int64_t by)
{
    return by ? lz_build_binary(b, LZ_OP_ADD, index, lz_build_index(b, by)) : index;
}

static void check_index(lz_builder *b, const lz_value *x, int64_t axis, lz_value *index)
{
    lz_check_range(b, index, 0, x->type.dims[axis] - 1,
                   "index {0} is out of range for axis %d of %s", (int)axis, LZ_SHAPE_TEXT(x));
}

/* Elements. In lanes, an index is often a sum of the lanes' own indices with constant factors, and
   of a part that all lanes share. What it reads is then a view, and needs no gather. */

typedef struct linear {
    int64_t factors[LZ_MAX_RANK];
    lz_value *shared;
    int budget;
} linear;

static bool add_term(lz_builder *b, linear *sum, lz_value *term, int64_t factor)
{
    const lz_node *node = term->node;
    const lz_dense *dense = lz_dense_of(term);
    if (dense && dense->splat)
        term = lz_build_index(b, lz_dense_integer(dense, 0));
    else if (lz_producer(term, LZ_OP_VIEW) && term->type.rank && lz_count_of(node->in[0]) == 1)
        term = lz_build_reshape(b, node->in[0], (lz_ints){0});
    if (!term->type.rank) {
        if (factor != 1)
            term = lz_build_binary(b, LZ_OP_MULTIPLY, term, lz_build_index(b, factor));
        sum->shared = sum->shared ? lz_build_binary(b, LZ_OP_ADD, sum->shared, term) : term;
        return true;
    }
    if (!node || --sum->budget < 0 || factor < INT32_MIN || factor > INT32_MAX)
        return false;
    if (node->op == LZ_OP_IOTA) {
        sum->factors[lz_attr_int(node, LZ_A_DIMENSION)] += factor;
        return true;
    }
    if (node->op == LZ_OP_ADD || node->op == LZ_OP_SUBTRACT)
        return add_term(b, sum, node->in[0], factor) &&
               add_term(b, sum, node->in[1], node->op == LZ_OP_ADD ? factor : -factor);
    for (int i = 0; node->op == LZ_OP_MULTIPLY && i < 2; i++)
        if ((dense = lz_dense_of(node->in[i])) && dense->splat)
            return !__builtin_mul_overflow(factor, lz_dense_integer(dense, 0), &factor) &&
                   add_term(b, sum, node->in[1 - i], factor);
    return false;
}

/* Where a lane outside the mask is out of range, the box would be moved for all of them. */
static bool keeps_its_box(lz_builder *b, const lz_value *index, int64_t size)
{
    if (!lz_expander_of(b)->mask || !index->type.rank)
        return true;
    lz_bounds bounds = lz_bounds_of(b, index, NULL);
    return bounds.low >= 0 && bounds.high < size;
}

/* A view of the box that the indices span, or NULL. */
static lz_value *view_elements(lz_builder *b, lz_value *x, lz_value **indices, lz_ints lanes)
{
    int64_t sizes[LZ_MAX_RANK], strides[LZ_MAX_RANK] = {0}, offset = 0, step = 1;
    lz_value *starts[LZ_MAX_RANK];
    for (int axis = x->type.rank - 1; axis >= 0; step *= sizes[axis--]) {
        linear sum = {.budget = 64};
        if (!add_term(b, &sum, indices[axis], 1) ||
            !keeps_its_box(b, indices[axis], x->type.dims[axis]))
            return NULL;
        __int128_t before = 0, after = 0;
        for (int i = 0; i < lanes.n; i++)
            *(sum.factors[i] < 0 ? &before : &after) +=
                (__int128_t)sum.factors[i] * (lanes.at[i] - 1);
        if (after - before >= x->type.dims[axis])
            return NULL;
        for (int i = 0; i < lanes.n; i++)
            strides[i] += lanes.at[i] > 1 ? sum.factors[i] * step : 0;
        offset -= (int64_t)before * step;
        sizes[axis] = (int64_t)(after - before) + 1;
        starts[axis] = shifted(b, sum.shared ? sum.shared : lz_build_index(b, 0), (int64_t)before);
    }
    return lz_build_view(b, read_box(b, x, starts, sizes), lanes, (lz_ints){lanes.n, strides},
                         offset);
}

static lz_value *gather_elements(lz_builder *b, lz_value *x, lz_value **indices)
{
    lz_value *flat = indices[0];
    for (int axis = 1; axis < x->type.rank; axis++) {
        flat = lz_lanes_binary(b, LZ_OP_MULTIPLY, flat, lz_build_index(b, x->type.dims[axis]));
        flat = lz_lanes_binary(b, LZ_OP_ADD, flat, indices[axis]);
    }
    return lz_build(b, (lz_recipe){.op = LZ_OP_GATHER,
                                   LZ_IN(lz_build_reshape(b, x, LZ_INTS(lz_count_of(x))), flat),
                                   LZ_ATTRS({LZ_A_COLLAPSED_AXES, .ints = LZ_INTS(0)},
                                            {LZ_A_INDEX_MAP, .ints = LZ_INTS(0)},
                                            {LZ_A_INDEX_VECTOR_DIM, .integer = flat->type.rank},
                                            {LZ_A_SLICE_SIZES, .ints = LZ_INTS(1)})});
}

lz_value *lz_build_element(lz_builder *b, lz_value *x, lz_value **indices)
{
    if (!lz_count_of(x)) /* only masked lanes get past the check */
        return lz_build_int(b, lz_tensor_type(x->type.dtype, 0, NULL), 0);
    lz_ints lanes = {0};
    for (int axis = 0; axis < x->type.rank; axis++)
        lanes = indices[axis]->type.rank ? lz_shape_of(indices[axis]->type) : lanes;
    lz_value *viewed = view_elements(b, x, indices, lanes);
    return viewed ? viewed : gather_elements(b, x, indices);
}

lz_value *lz_build_with_element(lz_builder *b, lz_value *x, lz_value **indices, lz_value *element)
{
    static const int64_t ones[] = {[0 ... LZ_MAX_RANK - 1] = 1};
    if (!lz_count_of(x))
        return x;
    return write_box(b, x, indices, lz_build_reshape(b, element, (lz_ints){x->type.rank, ones}));
}

lz_value **lz_translate_extract(lz_builder *b, const lz_node *node, lz_value **in)
{
    for (int axis = 0; axis < node->n_in - 1; axis++)
        check_index(b, in[0], axis, in[1 + axis]);
    return lz_one(b, lz_build_element(b, in[0], in + 1));
}

lz_value **lz_translate_insert(lz_builder *b, const lz_node *node, lz_value **in)
{
    for (int axis = 0; axis < node->n_in - 2; axis++)
        check_index(b, in[1], axis, in[2 + axis]);
    return lz_one(b, lz_build_with_element(b, in[1], in + 2, in[0]));
}

/* Slices. Each lies in a box, from its least index to its greatest on each axis. */

typedef struct slice {
    lz_ints sizes, strides;
    lz_type type; /* without the axes that it drops */
    lz_value *starts[LZ_MAX_RANK];
    int64_t box[LZ_MAX_RANK];
} slice;

static void place_axis(lz_builder *b, slice *s, const lz_value *whole, int axis, lz_value *offset)
{
    int64_t size = s->sizes.at[axis], stride = s->strides.at[axis], room = whole->type.dims[axis];
    __int128_t reach = size ? (__int128_t)(size - 1) * stride : 0;
    __int128_t span = size ? (reach < 0 ? -reach : reach) + 1 : 0;
    if (size < 0 || span > room)
        lz_mismatch(b, "a slice of sizes %s with strides %s does not fit in %s",
                    lz_ints_describe(s->sizes).text, lz_ints_describe(s->strides).text,
                    LZ_SHAPE_TEXT(whole));
    int64_t back = lz_greatest(-(int64_t)reach, 0);
    s->box[axis] = (int64_t)span;
    s->starts[axis] = shifted(b, offset, -back);
    lz_check_range(b, offset, back, back + room - s->box[axis],
                   "offset {0} is out of range for axis %d of %s, with size %s and stride %s", axis,
                   LZ_SHAPE_TEXT(whole), LZ_SIZE_TEXT(size), LZ_SIZE_TEXT(stride));
}

static slice slice_of(lz_builder *b, const lz_node *node, const lz_value *whole, lz_type declared,
                      lz_value **operands)
{
    lz_ints offsets = lz_attr_ints(node, LZ_A_START), written = lz_attr_ints(node, LZ_A_SIZES);
    lz_value **rest = operands + lz_count_dynamic(offsets);
    slice s = {.sizes = lz_known_list(b, written, &rest)};
    s.strides = lz_known_list(b, lz_attr_ints(node, LZ_A_STRIDES), &rest);

    uint64_t dropped;
    lz_reduces_rank(written, lz_shape_of(declared), &dropped);
    int64_t *kept = lz_new_ints(b, declared.rank);
    s.type = lz_tensor_type(declared.dtype, declared.rank, kept);
    for (int i = 0; i < offsets.n; i++) {
        place_axis(b, &s, whole, i,
                   offsets.at[i] == LZ_DYNAMIC ? *operands++ : lz_build_index(b, offsets.at[i]));
        if (!(dropped >> i & 1))
            *kept++ = s.sizes.at[i];
    }
    return s;
}

lz_value **lz_translate_extract_slice(lz_builder *b, const lz_node *node, lz_value **in)
{
    slice s = slice_of(b, node, in[0], node->out->type, in + 1);
    lz_value *box = read_box(b, in[0], s.starts, s.box);
    int64_t *strides = lz_strides_of(b, box), offset = 0;
    for (int i = 0; i < s.sizes.n; i++) {
        offset += s.strides.at[i] < 0 ? (s.box[i] - 1) * strides[i] : 0;
        strides[i] *= s.sizes.at[i] > 1 ? s.strides.at[i] : 0;
    }
    lz_value *part = lz_build_view(b, box, s.sizes, (lz_ints){s.sizes.n, strides}, offset);
    return lz_one(b, lz_build_reshape(b, part, lz_shape_of(s.type)));
}

/* With strides, the part is spread over its box, and the gaps keep what they had. */
static lz_value *spread_in_box(lz_builder *b, const slice *s, lz_value *part, lz_value *whole)
{
    int64_t *zeros = lz_new_ints(b, s->sizes.n), *gaps = lz_new_ints(b, s->sizes.n);
    for (int i = 0; i < s->sizes.n; i++) {
        int64_t stride = s->sizes.at[i] > 1 ? s->strides.at[i] : 1;
        if (!stride)
            lz_mismatch(b, "the strides %s would write an element of %s twice",
                        lz_ints_describe(s->strides).text, LZ_SHAPE_TEXT(whole));
        if (stride < 0)
            part = lz_build_reverse(b, part, LZ_INTS(i));
        gaps[i] = (stride < 0 ? -stride : stride) - 1;
    }
    if (lz_product_of(s->box, 0, s->sizes.n) == lz_count_of(part))
        return part;
    lz_value *filler = lz_build_int(b, lz_tensor_type(part->type.dtype, 0, NULL), 0);
    lz_value *written =
        lz_build_pad(b, lz_build_int(b, lz_with_dtype(part->type, LZ_BOOL), true),
                     lz_build_int(b, lz_tensor_type(LZ_BOOL, 0, NULL), false), zeros, zeros, gaps);
    return lz_build_select(b, written, lz_build_pad(b, part, filler, zeros, zeros, gaps),
                           read_box(b, whole, s->starts, s->box));
}

lz_value **lz_translate_insert_slice(lz_builder *b, const lz_node *node, lz_value **in)
{
    lz_value *part = in[0], *whole = in[1];
    slice s = slice_of(b, node, whole, node->in[0]->type, in + 2);
    if (!lz_type_equal(part->type, s.type))
        lz_mismatch(b, "cannot insert %s as the slice %s of %s", LZ_SHAPE_TEXT(part),
                    lz_type_describe(s.type).text, LZ_SHAPE_TEXT(whole));
    if (!lz_count_of(part))
        return lz_one(b, whole);
    part = spread_in_box(b, &s, lz_build_reshape(b, part, s.sizes), whole);
    return lz_one(b, write_box(b, whole, s.starts, part));
}

/* It has no result: the shared tensor's name stands for the new version from here on. */
lz_value **lz_translate_parallel_insert(lz_builder *b, const lz_node *node, lz_value **in)
{
    lz_expander_of(b)->copies[node->in[1]->id] = *lz_translate_insert_slice(b, node, in);
    return in;
}

/* Gather and scatter */

typedef struct gathering {
    lz_value *indices;
    lz_type slices; /* with the indexed axes, of size 1 */
    lz_attr attrs[4];
} gathering;

static gathering gathering_of(lz_builder *b, const lz_node *node, const lz_value *whole,
                              lz_value *indices)
{
    lz_ints axes = lz_attr_ints(node, LZ_A_DIMENSIONS), batch = lz_shape_of(indices->type);
    if (batch.at[--batch.n] != axes.n)
        lz_mismatch(b, "the indices %s must have an entry for each of the axes %s of %s",
                    LZ_SHAPE_TEXT(indices), lz_ints_describe(axes).text, LZ_SHAPE_TEXT(whole));
    indices = lz_build_convert(b, indices, LZ_I64);
    int64_t *window = LZ_COPY(&b->module->arena, whole->type.dims, whole->type.rank);
    for (int i = 0; i < axes.n; i++) {
        check_index(b, whole, axes.at[i], lz_build_slice_axis(b, indices, batch.n, i, i + 1));
        window[axes.at[i]] = 1;
    }
    lz_ints sizes = {whole->type.rank, window}, shape = lz_ints_join(b, batch, sizes);
    return (gathering){indices,
                       lz_tensor_type(whole->type.dtype, shape.n, shape.at),
                       {{LZ_A_WINDOW_AXES, .ints = lz_axis_range(b, batch.n, sizes.n)},
                        {LZ_A_INDEX_MAP, .ints = axes},
                        {LZ_A_INDEX_VECTOR_DIM, .integer = batch.n},
                        {LZ_A_SLICE_SIZES, .ints = sizes}}};
}

/* The slices' type as the op has it, which may be without the indexed axes. */
static lz_type as_declared(lz_builder *b, const lz_node *node, const gathering *g, int rank)
{
    int64_t *sizes = lz_new_ints(b, rank);
    int batch = g->indices->type.rank - 1;
    for (int i = 0, n = 0; i < g->slices.rank; i++)
        if (rank == g->slices.rank ||
            lz_ints_find(lz_attr_ints(node, LZ_A_DIMENSIONS), i - batch) < 0)
            sizes[n++] = g->slices.dims[i];
    return lz_tensor_type(g->slices.dtype, rank, sizes);
}

lz_value **lz_translate_gather(lz_builder *b, const lz_node *node, lz_value **in)
{
    gathering g = gathering_of(b, node, in[0], in[1]);
    lz_type result = as_declared(b, node, &g, node->out->type.rank);
    if (!lz_count_of(in[0]))
        return lz_one(b, lz_build_int(b, result, 0));
    lz_value *slices = lz_build(
        b,
        (lz_recipe){.op = LZ_OP_GATHER, LZ_IN(in[0], g.indices), .n_attrs = 4, .attrs = g.attrs});
    return lz_one(b, lz_build_reshape(b, slices, lz_shape_of(result)));
}

lz_value **lz_translate_scatter(lz_builder *b, const lz_node *node, lz_value **in)
{
    gathering g = gathering_of(b, node, in[1], in[2]);
    lz_type wanted = as_declared(b, node, &g, in[0]->type.rank);
    if (!lz_type_equal(in[0]->type, wanted))
        lz_mismatch(b, "cannot scatter %s as the slices %s of %s", LZ_SHAPE_TEXT(in[0]),
                    lz_type_describe(wanted).text, LZ_SHAPE_TEXT(in[1]));
    if (!lz_count_of(in[1]))
        return lz_one(b, in[1]);
    lz_type scalar = lz_tensor_type(wanted.dtype, 0, NULL);
    lz_region *outer = lz_region_begin(b, 2, (lz_type[]){scalar, scalar});
    lz_region *replace = lz_region_end(b, outer, 1, lz_arguments_of(b) + 1);
    lz_value *slices = lz_build_reshape(b, in[0], lz_shape_of(g.slices));
    return lz_build_all(b, (lz_recipe){.op = LZ_OP_SCATTER,
                                       LZ_IN(in[1], g.indices, slices),
                                       .n_attrs = 3,
                                       .attrs = g.attrs,
                                       LZ_REGIONS(replace)});
}
