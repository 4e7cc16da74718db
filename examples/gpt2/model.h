/* GPT-2: its weights, and the keys and values of the tokens that it has seen. */
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "lazuli/lazuli.h"

/* The weight and bias of a linear layer, or the scale and bias of a layer norm. */
typedef struct affine {
    lz_tensor *weight, *bias;
} affine;

typedef struct block {
    affine attention_norm, attention_in, attention_out;
    affine mlp_norm, mlp_in, mlp_out;
    double attention_scale;
    lz_tensor *keys, *values; /* slots, of [heads, tokens seen, head size] */
} block;

typedef struct model {
    int64_t vocabulary_size, context_size, width, n_heads, n_blocks;
    int64_t end_token; /* or -1 */
    double epsilon;
    lz_tensor *(*activation)(lz_tensor *x);

    lz_tensor *token_embedding, *position_embedding, *unembedding;
    block *blocks;
    affine final_norm;
    int64_t seen;
} model;

/* From config.json and model.safetensors. The weights belong to the caller's scope. */
model model_load(const char *folder);
void model_free(model *m);

/* Reads more tokens, and returns the likeliest to come next. */
int32_t model_advance(model *m, int64_t count, const int32_t *tokens);

#endif
