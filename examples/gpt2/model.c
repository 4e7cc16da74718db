/* The forward pass. The cache grows by a token each time, so each time is a new program. */
#include "model.h"

#include <err.h>

static lz_tensor *linear(lz_tensor *x, affine layer)
{
    return lz_add(lz_matmul(x, layer.weight), layer.bias);
}

static lz_tensor *norm(const model *m, lz_tensor *x, affine layer)
{
    return lz_layer_norm(x, layer.weight, layer.bias, m->epsilon);
}

/* Appends to what the slot holds, and returns all of it. */
static lz_tensor *remember(lz_tensor **cache, lz_tensor *more)
{
    lz_tensor *all = *cache ? lz_concat(LZ_TENSORS(*cache, more), 1) : more;
    lz_set(cache, all);
    return all;
}

static lz_tensor *self_attention(const model *m, block *b, lz_tensor *x)
{
    int64_t count = lz_tensor_size(x, 0);
    lz_tensor *qkv = lz_reshape(linear(x, b->attention_in), LZ_SHAPE(count, 3, m->n_heads, -1));
    qkv = lz_transpose(qkv, LZ_AXES(1, 2, 0, 3));

    lz_tensor *keys = remember(&b->keys, lz_select(qkv, 0, 1));
    lz_tensor *values = remember(&b->values, lz_select(qkv, 0, 2));
    lz_tensor *heads =
        lz_attention(lz_select(qkv, 0, 0), keys, values, NULL, true, b->attention_scale);
    return linear(lz_flatten(lz_swap_axes(heads, 0, 1), 1, 2), b->attention_out);
}

static lz_tensor *mlp(const model *m, const block *b, lz_tensor *x)
{
    return linear(m->activation(linear(x, b->mlp_in)), b->mlp_out);
}

/* The scores of whatever follows the last of the tokens. */
static lz_tensor *logits(model *m, lz_tensor *tokens)
{
    int64_t end = m->seen + lz_tensor_size(tokens, 0);
    lz_tensor *x = lz_add(lz_take(m->token_embedding, tokens, 0),
                          lz_slice(m->position_embedding, 0, m->seen, end, 1));
    for (block *b = m->blocks; b < m->blocks + m->n_blocks; b++) {
        x = lz_add(x, self_attention(m, b, norm(m, x, b->attention_norm)));
        x = lz_add(x, mlp(m, b, norm(m, x, b->mlp_norm)));
    }
    m->seen = end;
    return lz_matmul(m->unembedding, norm(m, lz_select(x, 0, -1), m->final_norm));
}

int32_t model_advance(model *m, int64_t count, const int32_t *tokens)
{
    /* Nothing above checks for errors: the first one comes out where the scope ends. The barrier
       then computes all that is in slots, which is the caches and the choice, as one program. */
    lz_tensor *choice = NULL;
    lz_scope scope = lz_scope_begin();
    lz_set(&choice, lz_argmax(logits(m, lz_from_data(LZ_I32, LZ_SHAPE(count), tokens)), 0, false));

    int64_t next;
    if (lz_scope_end(scope) != LZ_OK || lz_barrier() != LZ_OK ||
        lz_item_int(choice, &next) != LZ_OK)
        errx(1, "%s", lz_last_error());
    lz_drop(choice);
    return (int32_t)next;
}
