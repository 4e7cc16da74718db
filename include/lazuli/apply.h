/* For language bindings: every tensor function through one call, which needs no scope, macro,
   variadic argument or thread-local state, and a table that describes them all. */
#ifndef LAZULI_APPLY_H
#define LAZULI_APPLY_H

#include "lazuli/tensor.h"

/* An argument. Its parameter's kind says which members are read. */
typedef struct lz_argument {
    const void *pointer;
    int64_t integer;
    double real;
} lz_argument;

typedef enum lz_parameter_kind {
    LZ_PARAMETER_TENSOR,   /* pointer */
    LZ_PARAMETER_TENSORS,  /* pointer to that integer number of tensors */
    LZ_PARAMETER_INTEGER,  /* integer, which may be a member of an enum */
    LZ_PARAMETER_INTEGERS, /* pointer to that integer number of int64_t */
    LZ_PARAMETER_BOOL,     /* integer */
    LZ_PARAMETER_DTYPE,    /* integer */
    LZ_PARAMETER_REAL,     /* real */
    LZ_PARAMETER_STRING,   /* pointer */
    LZ_PARAMETER_POINTER,  /* pointer, to whatever the C function takes */
} lz_parameter_kind;

typedef struct lz_parameter {
    const char *name;
    lz_parameter_kind kind;
} lz_parameter;

/* Members may be added at the end. The library owns all of it. */
typedef struct lz_operation {
    const char *name; /* of the C function, without "lz_" */
    const lz_parameter *parameters;
    int n_parameters;
    int n_results;       /* or -1, for as many as the integer of ... */
    int count_parameter; /* ... the argument at this place */
} lz_operation;

/* NULL past the last, and for an unknown name. */
LZ_API const lz_operation *lz_operation_at(int index);
LZ_API const lz_operation *lz_operation_find(const char *name);

/* Calls the operation in that context, or in this thread's if it is NULL. The arguments are
   borrowed. The caller owns a reference to each result, and drops it with lz_drop; after a failure
   the results are NULL, and lz_context_error has the message. */
LZ_API lz_status lz_apply(lz_context *context, const lz_operation *operation, int n_arguments,
                          const lz_argument *arguments, int n_results, lz_tensor **results);

/* The message of the latest lz_apply to fail in that context. It lasts until the next one does. */
LZ_API const char *lz_context_error(lz_context *context);

#endif
