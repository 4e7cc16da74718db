/* Traces: the pending tensors that some results depend on, and the code that stands for them.

   Code is a list of words that says what a trace computes and nothing about where its data is. It
   is the key of the program cache, and a program is built from its code alone, so a cached program
   cannot differ from the trace that finds it. Everything here throws. */
#ifndef LZ_LAZY_TRACE_H
#define LZ_LAZY_TRACE_H

#include "lazy/tensor.h"

typedef struct lz_traced {
    lz_tensor *tensor;
    int32_t number; /* among the leaves; or, after them, among the steps */
    int32_t uses;   /* references from the trace's steps */
    bool result;
    /* Whether anything can still reach it once the results have let go of their inputs. */
    bool survives;
} lz_traced;

typedef LZ_LIST(int32_t) lz_places;

/* Begin with {.arena = ...}. The graph lock must be held from the first call to the last, since
   a tensor's place is noted in the tensor. A trace holds no references. */
typedef struct lz_trace {
    lz_arena *arena;
    int64_t since; /* pending tensors with this serial or an earlier one are leaves too */
    int64_t visit;
    LZ_LIST(lz_traced) all;
    lz_places leaves, steps, results; /* places in all; steps are in the order of their making */
    lz_places frontier;
} lz_trace;

/* Adds a tensor to the trace, unless it is there, and returns its place. Leaves are numbered in
   the order in which they are reached. */
int32_t lz_trace_reach(lz_trace *trace, lz_tensor *x);
void lz_trace_add_result(lz_trace *trace, lz_tensor *x);
/* Finds all that the tensors added so far depend on. */
void lz_trace_walk(lz_trace *trace);

static inline lz_traced *lz_trace_at(const lz_trace *trace, lz_places places, int i)
{
    return &trace->all.at[places.at[i]];
}

typedef LZ_LIST(int64_t) lz_code;

/* Appends the code of a trace that has been walked. */
void lz_trace_encode(const lz_trace *trace, lz_code *code);

/* The region that code describes. Its last leaves are the captures; the rest are its arguments. */
lz_region *lz_build_code(lz_builder *b, const int64_t *code, int n_captures,
                         lz_value *const *captures);
/* An op of the IR, from the inputs that are not bodies. It need not have types. */
lz_value **lz_build_step(lz_builder *b, const lz_step *step, int n_in, lz_value *const *in,
                         lz_region *const *bodies);

#endif
