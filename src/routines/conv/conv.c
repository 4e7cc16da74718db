/* Chooses a method, and rewrites the convolution into one that the method takes:

   - A dilated input is split into phases, each an ordinary convolution with some of the taps.
   - The input is staged in the workspace, if it must be padded or have another axis last.
   - So is the output, if the method cannot write its layout. */
#include <stdlib.h>
#include <string.h>

#include "routines/box.h"
#include "routines/conv/methods.h"
#include "routines/effort.h"
#include "runtime/threads.h"

enum { FEATURES, GROUPS, BATCH, SPATIAL, MAX_AXES = SPATIAL + LZ_CONV_SPATIAL_AXES };

typedef struct plan {
    const lz_conv_method *method;
    lz_conv conv;                      /* as the method sees it */
    int64_t input_bytes, output_bytes; /* 0 for what is not staged */
    int64_t input_at, output_at, method_at, bytes;
} plan;

/* How much of the padded and dilated input the windows reach. */
static int64_t extent_of(const lz_conv_axis *x)
{
    return (x->output_size - 1) * x->step + (x->kernel_size - 1) * x->kernel_dilation + 1;
}

static bool reads_padding(const lz_conv *conv)
{
    for (const lz_conv_axis *x = conv->spatial; x < conv->spatial + conv->n_spatial; x++)
        if (x->pad_low > 0 || x->input_dilation > 1 || extent_of(x) - x->pad_low > x->input_size)
            return true;
    return false;
}

/* Whether the padded input would dwarf both the input and all the windows together. */
static bool is_mostly_padding(const lz_conv *conv)
{
    double excess = 1;
    for (const lz_conv_axis *x = conv->spatial; x < conv->spatial + conv->n_spatial; x++)
        excess *= (double)extent_of(x) /
                  ((double)x->input_size + (double)x->output_size * (double)x->kernel_size);
    return excess > 16;
}

static const lz_conv_method *choose_method(const lz_conv *conv)
{
    if (is_mostly_padding(conv))
        return &lz_conv_plain;
    if (conv->out_features == 1 && conv->groups >= 4)
        return &lz_conv_depthwise;
    return lz_winograd_pays(conv) ? &lz_conv_winograd : &lz_conv_windows;
}

/* Staging */

/* Replaces the strides by dense ones in the same order, but with the axis last last, if that is not
   -1. Returns the number of elements. */
static int64_t make_dense(int n, const int64_t *sizes, int64_t *const *strides, int last)
{
    lz_box order = {0};
    for (int i = 0; i < n; i++)
        lz_box_add(&order, sizes[i], i, i == last ? 0 : llabs(*strides[i]) + 1);
    int64_t count = 1;
    for (int i = order.n - 1; i >= 0; count *= order.at[i--].size)
        *strides[order.at[i].from_stride] = count;
    return count;
}

static int64_t restride_input(lz_conv *conv, const lz_conv_method *method)
{
    int64_t sizes[MAX_AXES] = {conv->in_features, conv->groups, conv->batch};
    int64_t *strides[MAX_AXES] = {&conv->input_feature_stride, &conv->input_group_stride,
                                  &conv->input_batch_stride};
    for (int d = 0; d < conv->n_spatial; d++) {
        lz_conv_axis *x = &conv->spatial[d];
        if (!method->pads) {
            x->input_size = extent_of(x);
            x->pad_low = 0;
            x->input_dilation = 1;
        }
        sizes[SPATIAL + d] = x->input_size;
        strides[SPATIAL + d] = &x->input_stride;
    }
    int last = method->last == LZ_FEATURES_LAST ? FEATURES
               : method->last == LZ_GROUPS_LAST ? GROUPS
                                                : -1;
    return make_dense(SPATIAL + conv->n_spatial, sizes, strides, last);
}

static int64_t restride_output(lz_conv *conv, const lz_conv_method *method)
{
    int64_t sizes[MAX_AXES] = {conv->groups * conv->out_features, 1, conv->batch};
    int64_t *strides[MAX_AXES] = {&conv->output_feature_stride, &(int64_t){0},
                                  &conv->output_batch_stride};
    for (int d = 0; d < conv->n_spatial; d++) {
        sizes[SPATIAL + d] = conv->spatial[d].output_size;
        strides[SPATIAL + d] = &conv->spatial[d].output_stride;
    }
    return make_dense(SPATIAL + conv->n_spatial, sizes, strides,
                      method->last == LZ_ANY_LAST ? -1 : FEATURES);
}

static bool takes_input(const lz_conv_method *method, const lz_conv *conv)
{
    if (method->last == LZ_FEATURES_LAST && conv->input_feature_stride != 1)
        return false;
    if (method->last == LZ_GROUPS_LAST && conv->input_group_stride != 1)
        return false;
    return method->pads || !reads_padding(conv);
}

static bool takes_output(const lz_conv_method *method, const lz_conv *conv)
{
    if (conv->output_feature_stride == 1)
        return true;
    bool has_dense_axis = conv->batch > 1 && conv->output_batch_stride == 1;
    for (const lz_conv_axis *x = conv->spatial; x < conv->spatial + conv->n_spatial; x++)
        has_dense_axis |= x->output_size > 1 && x->output_stride == 1;
    return method->last == LZ_ANY_LAST && has_dense_axis;
}

static plan make_plan(const lz_conv *conv)
{
    plan p = {.method = choose_method(conv), .conv = *conv};
    int64_t size = lz_dtype_size(conv->dtype);
    if (!takes_input(p.method, conv))
        p.input_bytes = restride_input(&p.conv, p.method) * size;
    if (!takes_output(p.method, conv))
        p.output_bytes = restride_output(&p.conv, p.method) * size;
    p.input_at = lz_reserve(&p.bytes, p.input_bytes);
    p.output_at = lz_reserve(&p.bytes, p.output_bytes);
    p.method_at = lz_reserve(&p.bytes, p.method->workspace(&p.conv));
    return p;
}

typedef struct clearing {
    char *start;
    int64_t bytes;
} clearing;

enum { CLEARING_BYTES = 32 << 10 };

static void clear_part(void *context, int64_t index, int worker)
{
    (void)worker;
    const clearing *c = context;
    int64_t at = index * CLEARING_BYTES;
    memset(c->start + at, 0, lz_least(CLEARING_BYTES, c->bytes - at));
}

static void clear(int threads, char *start, int64_t bytes)
{
    lz_parallel(lz_threads_worth(threads, (double)bytes / 16), lz_divide_up(bytes, CLEARING_BYTES),
                clear_part, &(clearing){start, bytes});
}

static void stage_input(const lz_conv *conv, const plan *p, const char *from, char *to)
{
    const lz_conv *staged = &p->conv;
    const lz_micro *micro = lz_micro_for(conv->dtype);
    if (!p->method->pads && reads_padding(conv))
        clear(conv->threads, to, p->input_bytes);

    lz_box box = {0};
    lz_box_add(&box, conv->in_features, conv->input_feature_stride, staged->input_feature_stride);
    lz_box_add(&box, conv->groups, conv->input_group_stride, staged->input_group_stride);
    lz_box_add(&box, conv->batch, conv->input_batch_stride, staged->input_batch_stride);
    for (int d = 0; d < conv->n_spatial; d++) {
        /* Element i goes to shift + i * spacing, if that is inside. */
        const lz_conv_axis *x = &conv->spatial[d], *y = &staged->spatial[d];
        int64_t shift = x->pad_low - y->pad_low, spacing = x->input_dilation / y->input_dilation;
        int64_t begin = lz_greatest(lz_divide_up(-shift, spacing), 0);
        int64_t end = lz_least(lz_divide_up(y->input_size - shift, spacing), x->input_size);
        if (begin >= end)
            return;
        from += begin * x->input_stride * micro->size;
        to += (shift + begin * spacing) * y->input_stride * micro->size;
        if (end - begin > 1)
            lz_box_add(&box, end - begin, x->input_stride, spacing * y->input_stride);
    }
    lz_box_copy(&box, micro, conv->threads, from, to);
}

static void unstage_output(const lz_conv *conv, const lz_conv *staged, const char *from, char *to)
{
    lz_box box = {0};
    lz_box_add(&box, conv->groups * conv->out_features, staged->output_feature_stride,
               conv->output_feature_stride);
    lz_box_add(&box, conv->batch, staged->output_batch_stride, conv->output_batch_stride);
    for (int d = 0; d < conv->n_spatial; d++)
        lz_box_add(&box, conv->spatial[d].output_size, staged->spatial[d].output_stride,
                   conv->spatial[d].output_stride);
    lz_box_copy(&box, lz_micro_for(conv->dtype), conv->threads, from, to);
}

/* Returns whether it has applied the epilogue. */
static bool convolve(const lz_conv *conv, lz_conv_buffers at, lz_epilogue epilogue)
{
    plan p = make_plan(conv);
    lz_conv_buffers staged = at;
    if (p.bytes)
        staged.workspace += p.method_at;
    if (p.input_bytes) {
        staged.input = at.workspace + p.input_at;
        stage_input(conv, &p, at.input, at.workspace + p.input_at);
    } else if (!p.method->pads) {
        for (const lz_conv_axis *x = conv->spatial; x < conv->spatial + conv->n_spatial; x++)
            staged.input -= x->pad_low * x->input_stride * lz_dtype_size(conv->dtype);
    }
    if (p.output_bytes)
        staged.output = at.workspace + p.output_at;

    int64_t lanes = p.method->last == LZ_GROUPS_LAST ? conv->groups : conv->out_features;
    bool fused = lanes > 1 && lanes == conv->groups * conv->out_features &&
                 lanes == conv->columns && conv->output_feature_stride == 1;
    p.method->run(&p.conv, staged, fused ? epilogue : (lz_epilogue){0});
    if (p.output_bytes)
        unstage_output(conv, &p.conv, staged.output, at.output);
    return fused;
}

/* Phases. In a dilated input most taps meet zeros, in a pattern that repeats every few outputs.
   The outputs at one place in that pattern use the same taps, on neighbouring inputs. */

enum { MAX_PHASES_ALONG = 32 };

static int64_t period_of(const lz_conv_axis *x, int64_t step)
{
    return x->input_dilation / lz_gcd(step, x->input_dilation);
}

static int64_t phases_along(const lz_conv_axis *x)
{
    return lz_least(period_of(x, x->step), x->output_size);
}

/* 0 if the convolution is not to be split. Skipping a zero hides an infinite weight's NaN, so an
   exact one never is. */
static int64_t count_phases(const lz_conv *conv)
{
    int64_t phases = 1;
    bool dilated = false;
    for (const lz_conv_axis *x = conv->spatial; x < conv->spatial + conv->n_spatial; x++) {
        if (x->input_dilation > MAX_PHASES_ALONG)
            return 0;
        dilated |= x->input_dilation > 1;
        phases *= phases_along(x);
    }
    return dilated && !conv->exact ? phases : 0;
}

typedef struct phase {
    lz_conv conv;
    int64_t kernel_offset, output_offset;
    bool is_zero; /* no tap meets the input */
} phase;

static void narrow_to_phase(phase *p, lz_conv_axis *x, int64_t output)
{
    int64_t dilation = x->input_dilation, start = output * x->step - x->pad_low;
    int64_t output_period = period_of(x, x->step), tap_period = period_of(x, x->kernel_dilation);
    int64_t tap = 0, taps = lz_least(tap_period, x->kernel_size);
    while (tap < taps && (start + tap * x->kernel_dilation) % dilation != 0)
        tap++;
    p->is_zero |= tap == taps;
    if (p->is_zero)
        return;

    p->output_offset += output * x->output_stride;
    p->kernel_offset += tap * x->kernel_stride;
    *x = (lz_conv_axis){.input_size = x->input_size,
                        .kernel_size = lz_divide_up(x->kernel_size - tap, tap_period),
                        .output_size = lz_divide_up(x->output_size - output, output_period),
                        .step = x->step / (dilation / output_period),
                        .pad_low = -(start + tap * x->kernel_dilation) / dilation,
                        .input_dilation = 1,
                        .kernel_dilation = x->kernel_dilation / (dilation / tap_period),
                        .input_stride = x->input_stride,
                        .kernel_stride = x->kernel_stride * tap_period,
                        .output_stride = x->output_stride * output_period};
}

static phase phase_of(const lz_conv *conv, int64_t index)
{
    phase p = {.conv = *conv};
    for (int d = 0; d < conv->n_spatial; d++) {
        int64_t count = phases_along(&conv->spatial[d]);
        narrow_to_phase(&p, &p.conv.spatial[d], index % count);
        index /= count;
    }
    return p;
}

static int64_t count_outputs(const lz_conv *conv)
{
    int64_t count = conv->batch * conv->groups * conv->out_features;
    for (int d = 0; d < conv->n_spatial; d++)
        count *= conv->spatial[d].output_size;
    return count;
}

static void convolve_phases(const lz_conv *conv, int64_t phases, lz_conv_buffers at)
{
    int64_t size = lz_dtype_size(conv->dtype);
    bool has_zeros = false;
    for (int64_t i = 0; i < phases && !has_zeros; i++)
        has_zeros = phase_of(conv, i).is_zero;
    if (has_zeros)
        clear(conv->threads, at.output, count_outputs(conv) * size);

    for (int64_t i = 0; i < phases; i++) {
        phase p = phase_of(conv, i);
        lz_conv_buffers part = {at.input, at.kernel + p.kernel_offset * size,
                                at.output + p.output_offset * size, at.workspace};
        if (!p.is_zero)
            convolve(&p.conv, part, (lz_epilogue){0});
    }
}

/* The whole */

int64_t lz_conv_workspace(const lz_conv *conv)
{
    int64_t phases = count_phases(conv), bytes = phases ? 0 : make_plan(conv).bytes;
    for (int64_t i = 0; i < phases; i++) {
        phase p = phase_of(conv, i);
        if (!p.is_zero)
            bytes = lz_greatest(bytes, make_plan(&p.conv).bytes);
    }
    return bytes;
}

typedef struct finishing {
    lz_epilogue epilogue;
    int64_t rows, columns, task_rows;
} finishing;

static void finish_rows(void *context, int64_t index, int worker)
{
    (void)worker;
    const finishing *f = context;
    int64_t row = index * f->task_rows;
    f->epilogue.apply(f->epilogue.context, row, lz_least(row + f->task_rows, f->rows), 0,
                      f->columns);
}

void lz_conv_run(const lz_conv *conv, const void *input, const void *kernel, void *output,
                 void *workspace, lz_epilogue epilogue)
{
    lz_conv_buffers at = {input, kernel, output, workspace};
    int64_t phases = count_phases(conv), outputs = count_outputs(conv);
    if (phases)
        convolve_phases(conv, phases, at);
    else if (convolve(conv, at, epilogue))
        return;
    if (!epilogue.apply)
        return;
    finishing f = {epilogue, outputs / conv->columns, conv->columns,
                   lz_divide_up(8192, conv->columns)};
    lz_parallel(lz_threads_worth(conv->threads, (double)outputs), lz_divide_up(f.rows, f.task_rows),
                finish_rows, &f);
}
