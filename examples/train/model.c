#include "model.h"

#include <stdio.h>

/* The weights are the model's own, and then those of each layer. */
enum { SYMBOLS, POSITIONS, LAST_SCALE, LAST_SHIFT, OUTPUT, PER_MODEL };
enum { SCALE1, SHIFT1, QKV, MIX, SCALE2, SHIFT2, UP, UP_BIAS, DOWN, PER_LAYER };
_Static_assert(MOST_WEIGHTS == PER_MODEL + PER_LAYER * MOST_LAYERS, "there is a slot for each");

static void add_weight(model *m, const char *name, lz_tensor *value)
{
    char full[64];
    snprintf(full, sizeof full, "layer%d.%s", (m->count - PER_MODEL) / PER_LAYER, name);
    lz_set(&m->weights[m->count], lz_named(value, m->count < PER_MODEL ? name : full));
    m->count++;
}

static void add_matrix(model *m, const char *name, int64_t rows, int64_t columns, int64_t seed)
{
    lz_tensor *draws = lz_random_normal(LZ_I64(seed, m->count), LZ_F32, LZ_SHAPE(rows, columns));
    add_weight(m, name, lz_mul(draws, lz_scalar(LZ_F32, 0.05)));
}

static void add_vector(model *m, const char *name, int64_t size, double value)
{
    add_weight(m, name, lz_full(LZ_F32, LZ_SHAPE(size), value));
}

lz_status model_initialise(model *m, int64_t seed)
{
    int64_t width = m->width;
    lz_scope scope = lz_scope_begin();
    add_matrix(m, "symbols", m->symbols, width, seed);
    add_matrix(m, "positions", m->context, width, seed);
    add_vector(m, "last_scale", width, 1);
    add_vector(m, "last_shift", width, 0);
    add_matrix(m, "output", width, m->symbols, seed);
    for (int layer = 0; layer < m->layers; layer++) {
        add_vector(m, "scale1", width, 1);
        add_vector(m, "shift1", width, 0);
        add_matrix(m, "qkv", width, 3 * width, seed);
        add_matrix(m, "mix", width, width, seed);
        add_vector(m, "scale2", width, 1);
        add_vector(m, "shift2", width, 0);
        add_matrix(m, "up", width, 4 * width, seed);
        add_vector(m, "up_bias", 4 * width, 0);
        add_matrix(m, "down", 4 * width, width, seed);
    }
    lz_status status = lz_scope_end(scope);
    return status == LZ_OK ? lz_barrier() : status;
}

void model_free(model *m)
{
    for (int i = 0; i < m->count; i++)
        lz_set(&m->weights[i], NULL);
}

static lz_tensor *attend(const model *m, lz_tensor *const *w, lz_tensor *x)
{
    lz_tensor *qkv[3];
    lz_split(lz_matmul(x, w[QKV]), -1, 3, qkv);
    for (int i = 0; i < 3; i++) {
        qkv[i] = lz_reshape(qkv[i], LZ_SHAPE(-1, m->context, m->width / HEAD_WIDTH, HEAD_WIDTH));
        qkv[i] = lz_swap_axes(qkv[i], 1, 2);
    }
    lz_tensor *heads = lz_attention(qkv[0], qkv[1], qkv[2], NULL, true, 0);
    return lz_matmul(lz_flatten(lz_swap_axes(heads, 1, 2), 2, 3), w[MIX]);
}

static lz_tensor *feed_forward(lz_tensor *const *w, lz_tensor *x)
{
    return lz_matmul(lz_gelu_tanh(lz_add(lz_matmul(x, w[UP]), w[UP_BIAS])), w[DOWN]);
}

lz_tensor *model_predict(const model *m, lz_tensor *characters)
{
    const double epsilon = 1e-5;
    lz_tensor *const *own = m->weights;
    lz_tensor *x = lz_add(lz_take(own[SYMBOLS], characters, 0), own[POSITIONS]);
    for (lz_tensor *const *w = own + PER_MODEL; w < own + m->count; w += PER_LAYER) {
        x = lz_add(x, attend(m, w, lz_layer_norm(x, w[SCALE1], w[SHIFT1], epsilon)));
        x = lz_add(x, feed_forward(w, lz_layer_norm(x, w[SCALE2], w[SHIFT2], epsilon)));
    }
    return lz_matmul(lz_layer_norm(x, own[LAST_SCALE], own[LAST_SHIFT], epsilon), own[OUTPUT]);
}
