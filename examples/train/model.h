/* A small decoder-only transformer, which predicts each character from those before it. */
#ifndef TRAIN_MODEL_H
#define TRAIN_MODEL_H

#include <lazuli/lazuli.h>

enum { HEAD_WIDTH = 16, MOST_LAYERS = 32, MOST_WEIGHTS = 5 + 9 * MOST_LAYERS };

typedef struct model {
    int64_t symbols, context, width, layers;
    int count;
    lz_tensor *weights[MOST_WEIGHTS]; /* slots, whose tensors have names */
} model;

/* Fills the weights of a model that has its sizes. */
lz_status model_initialise(model *m, int64_t seed);
void model_free(model *m);

/* From i32[batch, context], the logits of what follows each: f32[batch, context, symbols]. */
lz_tensor *model_predict(const model *m, lz_tensor *characters);

#endif
