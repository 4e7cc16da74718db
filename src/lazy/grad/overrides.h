/* Gradients of ops that are made of several primitives, where following those would be unstable or
   wasteful. Each function returns a tensor with the value of result, whose gradient goes straight
   to x. While nothing is tracked, that is result itself. */
#ifndef LZ_LAZY_GRAD_OVERRIDES_H
#define LZ_LAZY_GRAD_OVERRIDES_H

#include "lazy/tensor.h"

lz_tensor *lz_differentiated_as_relu(lz_tensor *result, lz_tensor *x);
lz_tensor *lz_differentiated_as_softmax(lz_tensor *result, lz_tensor *x, int axis);
lz_tensor *lz_differentiated_as_log_softmax(lz_tensor *result, lz_tensor *x, int axis);
/* For a copy of x that the caller will put on another device. */
lz_tensor *lz_differentiated_as_move(lz_tensor *x);

#endif
