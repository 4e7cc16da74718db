/* Reductions take their trailing axes, long ones go in blocks, and windows are views. */
#include "base/integers.h"
#include "passes/rewrite.h"

/* A row is summed in vectors. A column is summed a row at a time, so its blocks are short: the
   processor can follow only so many streams. */
enum {
    LONGEST_ROW = 16384,
    ROW_BLOCK = 4096,
    LONGEST_COLUMN = 32,
    COLUMN_BLOCK = 16,
    NARROWEST_COLUMNS = 8,
    CACHED_ELEMENTS = 1 << 15,
};

static lz_value **build_reduce(lz_builder *b, int n, lz_value *const *in, lz_region *region,
                               lz_ints axes)
{
    return lz_build_all(b, (lz_recipe){.op = LZ_OP_REDUCE,
                                       .n_in = 2 * n,
                                       .in = in,
                                       LZ_ATTRS({LZ_A_DIMENSIONS, .ints = axes}),
                                       LZ_REGIONS(region)});
}

/* The operands and initial values, in the types that the region works in. */
static lz_value **promoted_operands(lz_builder *b, const lz_node *node)
{
    lz_value **in = lz_new_values(b, node->n_in);
    for (int i = 0; i < node->n_in; i++)
        in[i] = lz_build_convert(b, node->in[i], node->out[i % node->n_out].type.dtype);
    return in;
}

/* Near the target, and a divisor of size if there is one. */
static int64_t block_length(int64_t size, int64_t target)
{
    for (int64_t length = lz_least(target + target / 2, size / 2); length > target / 2; length--)
        if (size % length == 0 && (length <= target || size % target))
            return length;
    return lz_least(target, size / 2);
}

/* Unlike lz_build_reduce, it starts a sum from -0, which alone changes no float. */
static lz_value *reduce_part(lz_builder *b, lz_op op, lz_value *x, lz_ints axes)
{
    lz_value *in[] = {x, lz_build_identity(b, op, x->type.dtype)};
    if (op == LZ_OP_ADD)
        in[1] = lz_build_float(b, in[1]->type, -0.0);
    return *build_reduce(b, 1, in, lz_build_combiner(b, op, x->type.dtype), axes);
}

/* Reduces x along `axes` in blocks of the outermost, whose results stay side by side on that axis.
 */
static lz_value *reduce_blocks(lz_builder *b, lz_op op, lz_value *x, lz_ints axes, int64_t length)
{
    int axis = (int)axes.at[0], rank = x->type.rank;
    int64_t *shape = lz_new_ints(b, rank + 1), *strides = lz_new_ints(b, rank + 1);
    int64_t *inner = lz_new_ints(b, axes.n), *dense = lz_strides_of(b, x);
    for (int i = 0; i <= rank; i++) {
        shape[i] = x->type.dims[i - (i > axis)];
        strides[i] = dense[i - (i > axis)];
    }
    shape[axis] /= length;
    strides[axis] *= length;
    shape[axis + 1] = length;
    for (int i = 0; i < axes.n; i++)
        inner[i] = axes.at[i] + 1;
    lz_value *blocks =
        lz_build_view(b, x, (lz_ints){rank + 1, shape}, (lz_ints){rank + 1, strides}, 0);
    return reduce_part(b, op, blocks, (lz_ints){axes.n, inner});
}

/* Blocks keep a long sum accurate, and give threads work that does not depend on their number. */
static lz_value *reduce_in_blocks(lz_builder *b, const lz_node *node, lz_value *x, lz_value *init,
                                  lz_ints axes, int64_t target)
{
    lz_op op = lz_combiner_of(node->regions[0]);
    lz_dtype dtype = x->type.dtype;
    x = lz_build_widened(b, x);
    int axis = (int)axes.at[0];
    int64_t size = x->type.dims[axis];
    int64_t length = block_length(size, lz_greatest(target / (lz_size_along(x, axes) / size), 1));

    lz_value *start = lz_build_convert(b, init, x->type.dtype);
    lz_value *in[] = {reduce_blocks(b, op, x, axes, length), start};
    lz_value *total =
        *build_reduce(b, 1, in, lz_build_combiner(b, op, x->type.dtype), LZ_INTS(axis));
    if (size % length) {
        lz_value *rest = lz_build_slice_axis(b, x, axis, size - size % length, size);
        total = lz_build_binary(b, op, total, reduce_part(b, op, rest, axes));
    }
    return lz_build_convert(b, lz_build_reshape(b, total, lz_shape_of(node->out->type)), dtype);
}

/* x without its axes of size 1, and with neighbours merged if both are reduced or both kept. */
static lz_value *merge_axes(lz_builder *b, lz_value *x, lz_ints *axes)
{
    int64_t *shape = lz_new_ints(b, x->type.rank), *reduced = lz_new_ints(b, x->type.rank);
    int rank = 0, n = 0;
    for (int i = 0; i < x->type.rank; i++) {
        bool is_reduced = lz_ints_find(*axes, i) >= 0;
        if (x->type.dims[i] == 1)
            continue;
        if (!rank || is_reduced != (n && reduced[n - 1] == rank - 1)) {
            if (is_reduced)
                reduced[n++] = rank;
            shape[rank++] = 1;
        }
        shape[rank - 1] *= x->type.dims[i];
    }
    *axes = (lz_ints){n, reduced};
    return lz_build_reshape(b, x, (lz_ints){rank, shape});
}

bool lz_rule_reduce(lz_builder *b, const lz_node *node, lz_value **results)
{
    int n = node->n_out, rank = node->in[0]->type.rank;
    lz_value **in = promoted_operands(b, node);
    lz_ints kept = lz_axes_not_in(b, rank, lz_attr_ints(node, LZ_A_DIMENSIONS));
    lz_ints axes = lz_axes_not_in(b, rank, kept);
    int64_t count = lz_size_along(in[0], axes);
    if (!count) {
        for (int i = 0; i < n; i++)
            results[i] = lz_build_filled(b, in[n + i], lz_shape_of(node->out->type));
        return true;
    }

    if (lz_split_extreme(b, node, results) || lz_split_components(b, node, results))
        return true;

    int64_t columns =
        axes.n ? lz_product_of(in[0]->type.dims, (int)axes.at[axes.n - 1] + 1, rank) : 1;
    bool by_columns =
        columns >= NARROWEST_COLUMNS &&
        lz_count_of(in[0]) > lz_greatest(CACHED_ELEMENTS, lz_traits_of(b)->filling_threads);
    if (!lz_has_own_code(node) && count > (by_columns ? LONGEST_COLUMN : LONGEST_ROW)) {
        lz_value *x = merge_axes(b, in[0], &axes);
        return lz_give(results, reduce_in_blocks(b, node, x, in[1], axes,
                                                 by_columns ? COLUMN_BLOCK : ROW_BLOCK));
    }

    bool changed = axes.n && axes.at[0] != kept.n;
    for (int i = 0; i < n; i++) {
        changed |= in[i] != node->in[i];
        in[i] = lz_build_transpose(b, in[i], lz_ints_join(b, kept, axes));
    }
    return changed &&
           lz_give_all(results, node,
                       build_reduce(b, n, in, node->regions[0], lz_axis_range(b, kept.n, axes.n)));
}

/* Windows */

/* A view of x, padded with fill, whose axes are those of `places` and then those of a window that
   are longer than 1. */
static lz_value *windows_of(lz_builder *b, const lz_node *node, lz_value *x, lz_value *fill,
                            lz_type places)
{
    int rank = x->type.rank, n = rank;
    int64_t *low = lz_new_ints(b, 3 * rank), *high = low + rank, *interior = high + rank;
    for (int i = 0; i < rank; i++) {
        low[i] = lz_attr_or(node, LZ_A_PADDING, 2 * i, 0);
        high[i] = lz_attr_or(node, LZ_A_PADDING, 2 * i + 1, 0);
        interior[i] = lz_attr_or(node, LZ_A_BASE_DILATIONS, i, 1) - 1;
    }
    x = lz_build_pad(b, x, fill, low, high, interior);

    int64_t *dense = lz_strides_of(b, x), *shape = lz_new_ints(b, 2 * rank),
            *strides = lz_new_ints(b, 2 * rank);
    for (int i = 0; i < rank; i++) {
        shape[i] = places.dims[i];
        strides[i] = shape[i] > 1 ? dense[i] * lz_attr_or(node, LZ_A_WINDOW_STRIDES, i, 1) : 0;
        if (lz_attr_or(node, LZ_A_WINDOW_DIMENSIONS, i, 1) > 1) {
            shape[n] = lz_attr_or(node, LZ_A_WINDOW_DIMENSIONS, i, 1);
            strides[n++] = dense[i] * lz_attr_or(node, LZ_A_WINDOW_DILATIONS, i, 1);
        }
    }
    return lz_build_view(b, x, (lz_ints){n, shape}, (lz_ints){n, strides}, 0);
}

static lz_value **reduce_windows(lz_builder *b, const lz_node *node, int n, lz_value **in,
                                 lz_region *region, lz_type places)
{
    for (int i = 0; i < n; i++)
        in[i] = windows_of(b, node, in[i], in[n + i], places);
    return build_reduce(b, n, in, region,
                        lz_axis_range(b, places.rank, in[0]->type.rank - places.rank));
}

/* The axis along which each window is all that comes before its place, or all after; or -1. */
static int cumulative_axis(const lz_node *node)
{
    int found = -1;
    for (int i = 0; i < node->out->type.rank; i++) {
        int64_t size = lz_attr_or(node, LZ_A_WINDOW_DIMENSIONS, i, 1);
        int64_t low = lz_attr_or(node, LZ_A_PADDING, 2 * i, 0),
                high = lz_attr_or(node, LZ_A_PADDING, 2 * i + 1, 0);
        if (lz_attr_or(node, LZ_A_WINDOW_STRIDES, i, 1) != 1 ||
            lz_attr_or(node, LZ_A_BASE_DILATIONS, i, 1) != 1 ||
            lz_attr_or(node, LZ_A_WINDOW_DILATIONS, i, 1) != 1 || (low && high) ||
            low + high != size - 1 ||
            (size > 1 && (found >= 0 || size < node->in[0]->type.dims[i])))
            return -1;
        found = size > 1 ? i : found;
    }
    return found;
}

/* If so, it does not matter how many elements of padding a window has. */
static bool absorbs_itself(lz_builder *b, const lz_region *region, lz_value *const *inits)
{
    int n = region->n_results;
    lz_value **both = lz_new_values(b, 2 * n), **combined = lz_new_values(b, n);
    for (int i = 0; i < 2 * n; i++)
        both[i] = inits[i % n];
    bool absorbs = lz_map_region(b, region, both, n, region->results, combined);
    for (int i = 0; absorbs && i < n; i++) {
        const lz_dense *before = lz_dense_of(inits[i]), *after = lz_dense_of(combined[i]);
        absorbs = before && after && lz_dense_bits(before, 0) == lz_dense_bits(after, 0);
    }
    return absorbs;
}

/* The region with its first and second elements exchanged. */
static lz_region *commuted(lz_builder *b, const lz_region *region)
{
    int n = region->n_results;
    lz_region *outer = lz_region_begin_like(b, region);
    lz_value **arguments = lz_new_values(b, 2 * n);
    for (int i = 0; i < 2 * n; i++)
        arguments[i] = &b->region->args[(i + n) % (2 * n)];
    return lz_region_end(b, outer, n, lz_inline_region(b, region, arguments));
}

/* With as many operands as the node, and its region. That need not commute, and must still get the
 * elements in their own order, although a reverse scan meets the later ones first. */
static lz_value **build_scan(lz_builder *b, const lz_node *node, lz_value *const *in, int axis,
                             bool reverse)
{
    lz_region *region = node->regions[0];
    if (reverse && lz_has_own_code(node))
        region = commuted(b, region);
    return lz_build_all(b, (lz_recipe){.op = LZ_OP_SCAN,
                                       .n_in = node->n_in,
                                       .in = in,
                                       LZ_ATTRS({LZ_A_DIMENSION, .integer = axis},
                                                {LZ_A_REVERSE, .integer = reverse}),
                                       LZ_REGIONS(region)});
}

bool lz_rule_reduce_window(lz_builder *b, const lz_node *node, lz_value **results)
{
    lz_value **in = promoted_operands(b, node);
    int axis = cumulative_axis(node);
    if (axis < 0 || !absorbs_itself(b, node->regions[0], in + node->n_out))
        return lz_give_all(
            results, node,
            reduce_windows(b, node, node->n_out, in, node->regions[0], node->out->type));
    bool reverse = lz_attr_or(node, LZ_A_PADDING, 2 * axis, 0) == 0;
    return lz_give_all(results, node, build_scan(b, node, in, axis, reverse));
}

/* A few long lines would leave most of a GPU idle. So each block of a line is scanned by itself,
   and is then combined with the running total of the blocks before it. */
bool lz_rule_scan(lz_builder *b, const lz_node *node, lz_value **results)
{
    enum { BLOCK = 2048, FEWEST_BLOCKS = 16, THREADS_EACH = 512 };
    lz_value *x = node->in[0], *init = node->in[1];
    int axis = (int)lz_attr_int(node, LZ_A_DIMENSION);
    int64_t length = x->type.dims[axis], blocks = lz_divide_up(length, BLOCK);
    lz_op op = lz_combiner_of(node->regions[0]);
    if (blocks < FEWEST_BLOCKS || op == LZ_OP_COUNT ||
        lz_count_of(x) / length >= lz_traits_of(b)->filling_threads / THREADS_EACH ||
        (lz_dtype_is(x->type.dtype, LZ_FLOAT) && lz_dtypes[x->type.dtype].bits < 32) ||
        !absorbs_itself(b, node->regions[0], &init))
        return false;

    lz_ints reversed = {lz_attr_int(node, LZ_A_REVERSE) != 0, (const int64_t[]){1}};
    int64_t before = lz_product_of(x->type.dims, 0, axis), after = lz_count_of(x) / before / length;
    const int64_t none[3] = {0};
    x = lz_build_reverse(b, lz_build_reshape(b, x, LZ_INTS(before, length, after)), reversed);
    x = lz_build_pad(b, x, init, none, (const int64_t[]){0, blocks * BLOCK - length, 0}, none);
    x = lz_build_reshape(b, x, LZ_INTS(before, blocks, BLOCK, after));
    lz_value *totals = lz_build_reduce(b, op, x, LZ_INTS(2));
    totals = lz_build_pad(b, *build_scan(b, node, (lz_value *[]){totals, init}, 1, false), init,
                          (const int64_t[]){0, 1, 0}, (const int64_t[]){0, -1, 0}, none);
    x = lz_build_binary(b, op,
                        lz_build_broadcast(b, totals, lz_shape_of(x->type), LZ_INTS(0, 1, 3)),
                        *build_scan(b, node, (lz_value *[]){x, init}, 2, false));
    x = lz_build_reshape(b, x, LZ_INTS(before, blocks * BLOCK, after));
    x = lz_build_reverse(b, lz_build_slice_axis(b, x, 1, 0, length), reversed);
    return lz_give(results, lz_build_reshape(b, x, lz_shape_of(node->out->type)));
}

/* select_and_scatter */

/* Reduces pairs of a value and its position, which is -1 in the padding. */
static lz_region *build_selector(lz_builder *b, const lz_node *node, lz_type position)
{
    lz_type value = lz_tensor_type(node->in[0]->type.dtype, 0, NULL);
    lz_region *outer = lz_region_begin(b, 4, (lz_type[]){value, position, value, position});
    lz_value *args = b->region->args, *zero = lz_build_int(b, position, 0), *keep;
    const lz_region *select = node->regions[0];
    if (!lz_map_region(b, select, (lz_value *[]){&args[0], &args[2]}, 1, select->results, &keep))
        lz_throw_at(b->module, node->at, LZ_ERR_UNSUPPORTED,
                    "stablehlo.select_and_scatter: its select region must be elementwise");
    keep = lz_build_binary(b, LZ_OP_AND, keep, lz_build_compare(b, LZ_CMP_GE, &args[1], zero));
    keep = lz_build_binary(b, LZ_OP_OR, keep, lz_build_compare(b, LZ_CMP_LT, &args[3], zero));
    lz_value *chosen[] = {lz_build_select(b, keep, &args[0], &args[2]),
                          lz_build_select(b, keep, &args[1], &args[3])};
    return lz_region_end(b, outer, 2, chosen);
}

static bool windows_tile(const lz_node *node)
{
    lz_type operand = node->in[0]->type;
    for (int i = 0; i < operand.rank; i++) {
        int64_t size = lz_attr_or(node, LZ_A_WINDOW_DIMENSIONS, i, 1);
        if (size != lz_attr_or(node, LZ_A_WINDOW_STRIDES, i, 1) ||
            lz_attr_or(node, LZ_A_PADDING, 2 * i, 0) ||
            size * node->in[1]->type.dims[i] != operand.dims[i])
            return false;
    }
    return 2 * operand.rank <= LZ_MAX_RANK;
}

/* Each element of x, repeated over its window. */
static lz_value *spread_over_windows(lz_builder *b, const lz_node *node, lz_value *x)
{
    int rank = x->type.rank;
    int64_t *shape = lz_new_ints(b, 2 * rank), *axes = lz_new_ints(b, rank);
    for (int i = 0; i < rank; i++) {
        shape[axes[i] = 2 * i] = x->type.dims[i];
        shape[2 * i + 1] = lz_attr_or(node, LZ_A_WINDOW_DIMENSIONS, i, 1);
    }
    x = lz_build_broadcast(b, x, (lz_ints){2 * rank, shape}, (lz_ints){rank, axes});
    return lz_build_reshape(b, x, lz_shape_of(node->out->type));
}

/* Each window selects a position. Where windows do not overlap, each element then only asks whether
   it was selected; otherwise the source is scattered. */
bool lz_rule_select_and_scatter(lz_builder *b, const lz_node *node, lz_value **results)
{
    lz_type type = node->out->type;
    int64_t count = lz_type_elements(type);
    lz_value *x = node->in[0], *source = lz_build_convert(b, node->in[1], type.dtype);
    lz_value *start =
        lz_build_filled(b, lz_build_convert(b, node->in[2], type.dtype), lz_shape_of(type));
    if (!lz_count_of(source))
        return lz_give(results, start);

    lz_type position = lz_tensor_type(count > INT32_MAX ? LZ_I64 : LZ_I32, 0, NULL);
    lz_value *positions = lz_build_reshape(
        b, lz_build_iota(b, lz_tensor_type(position.dtype, 1, &count), 0), lz_shape_of(type));
    lz_value *in[] = {x, positions, lz_build_int(b, lz_tensor_type(x->type.dtype, 0, NULL), 0),
                      lz_build_int(b, position, -1)};
    lz_value *selected =
        reduce_windows(b, node, 2, in, build_selector(b, node, position), source->type)[1];

    lz_region *combine = node->regions[1];
    lz_value *combined;
    if (windows_tile(node) &&
        lz_map_region(b, combine, (lz_value *[]){start, spread_over_windows(b, node, source)}, 1,
                      combine->results, &combined)) {
        lz_value *here =
            lz_build_compare(b, LZ_CMP_EQ, spread_over_windows(b, node, selected), positions);
        return lz_give(results, lz_build_select(b, here, combined, start));
    }
    lz_value *scattered =
        lz_build(b, (lz_recipe){.op = LZ_OP_SCATTER,
                                LZ_IN(lz_build_reshape(b, start, LZ_INTS(count)), selected, source),
                                LZ_ATTRS({LZ_A_COLLAPSED_AXES, .ints = LZ_INTS(0)},
                                         {LZ_A_INDEX_MAP, .ints = LZ_INTS(0)},
                                         {LZ_A_INDEX_VECTOR_DIM, .integer = type.rank}),
                                LZ_REGIONS(combine)});
    return lz_give(results, lz_build_reshape(b, scattered, lz_shape_of(type)));
}
