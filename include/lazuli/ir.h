/* The IR, for people who write compilers: build a module op by op, read one, and compile it.

   Ops and attributes have the names that they have in MLIR. A module owns all of its types, values,
   ops, regions and strings, and they last until it is freed. One thread at a time may change a
   module; any number may read one that is not changing.

   NULL is the error value. A function that builds something returns it on failure, and one that is
   given it passes it on, so calls nest. The module keeps the first failure for lz_ir_function_end
   or lz_ir_take_error, and is otherwise as it was. Functions that read give NULL or 0 for NULL. */
#ifndef LAZULI_IR_H
#define LAZULI_IR_H

#include "lazuli/program.h"

typedef struct lz_ir_module lz_ir_module;
typedef const struct lz_ir_type_ *lz_ir_type;
typedef const struct lz_ir_value_ *lz_ir_value;
typedef const struct lz_ir_op_ *lz_ir_op;
typedef const struct lz_ir_region_ *lz_ir_region;
typedef const struct lz_ir_function_ *lz_ir_function;

/* Modules. The caller frees each. */

LZ_API lz_status lz_ir_new(lz_ir_module **module);
/* Takes what lz_program_parse does. Functions may be added to the module. */
LZ_API lz_status lz_ir_parse(const char *name, const char *text, size_t size,
                             lz_ir_module **module);
LZ_API void lz_ir_free(lz_ir_module *module);

/* The finished functions as MLIR text, which the caller frees with lz_text_free. */
LZ_API lz_status lz_ir_print(const lz_ir_module *module, char **text);
/* The program whose functions lazuli/program.h compiles and calls. The caller frees it, before or
   after the module, which from now on can only be read. */
LZ_API lz_status lz_ir_finish(lz_ir_module *module, lz_program **program);

/* The first failure since the last one was taken, with its message in lz_last_error; or LZ_OK. */
LZ_API lz_status lz_ir_take_error(lz_ir_module *module);

/* Types */

typedef enum lz_ir_type_kind {
    LZ_IR_TENSOR,
    LZ_IR_SCALAR,
    LZ_IR_TOKEN,
    LZ_IR_TUPLE,
    LZ_IR_FUTURE,
} lz_ir_type_kind;

/* The rank, or any size, may be LZ_UNKNOWN. */
LZ_API lz_ir_type lz_ir_tensor_type(lz_ir_module *module, lz_dtype dtype, int rank,
                                    const int64_t *shape);
/* Any type, such as "index", "f32", "tensor<?xindex>" or "tuple<!stablehlo.token>". */
LZ_API lz_ir_type lz_ir_parse_type(lz_ir_module *module, const char *text);

typedef struct lz_ir_type_info {
    lz_ir_type_kind kind;
    lz_dtype dtype;
    bool is_index; /* the elements are MLIR's index, and dtype is LZ_I64 */
    int rank;      /* LZ_UNKNOWN if there is none; for a tuple or future, how many members */
    int64_t shape[LZ_MAX_RANK];
} lz_ir_type_info;

LZ_API lz_ir_type_info lz_ir_type_about(lz_ir_type type);
/* NULL past the last, as for everything here that takes an index. */
LZ_API lz_ir_type lz_ir_type_member(lz_ir_type type, int index);
LZ_API bool lz_ir_types_equal(lz_ir_type a, lz_ir_type b);

/* Attributes. A structured one is its fields: dot_general has "lhs_contracting_dimensions", and a
   convolution has "input_layout", "kernel_layout" and "output_layout". */

typedef enum lz_ir_attr_kind {
    LZ_IR_INTEGER,  /* booleans, units and flags too */
    LZ_IR_INTEGERS, /* a padding's pairs in order; a reassociation as the lengths of its groups */
    LZ_IR_REAL,
    LZ_IR_STRING,   /* symbols, and the words of enumerations, too */
    LZ_IR_ELEMENTS, /* dense and row-major, as in an array; a splat has one */
    LZ_IR_TEXT,     /* in MLIR's syntax, in which any attribute may be given */
} lz_ir_attr_kind;

/* Among static offsets, sizes, strides, bounds and paddings: an operand gives this one. */
#define LZ_IR_DYNAMIC INT64_MIN

/* The kind says which members are in use. */
typedef struct lz_ir_attr {
    const char *name;
    lz_ir_attr_kind kind;
    int count;
    const int64_t *integers;
    int64_t integer;
    double real;
    const char *string; /* or text */
    lz_ir_type type;
    const void *elements;
    bool is_splat;
} lz_ir_attr;

/* Building. Ops are added to the region that was begun last, and may use the values that come
   before them in any open region. */

typedef struct lz_ir_location {
    const char *file; /* NULL for nowhere */
    int line, column;
} lz_ir_location;

/* For the ops built from now on: their errors, now or when they run, begin with it. */
LZ_API void lz_ir_set_location(lz_ir_module *module, const char *file, int line, int column);

/* A function's body or, within one, a region of the op that is about to be built. */
LZ_API lz_ir_region lz_ir_region_begin(lz_ir_module *module, int n_arguments,
                                       const lz_ir_type *types);
/* The results are the operands of its terminator, which is implied by the op that takes it. One op
   may take it, in the region that is open again now. */
LZ_API lz_ir_region lz_ir_region_end(lz_ir_module *module, lz_ir_region region, int n_results,
                                     const lz_ir_value *results);
/* Adds the function; or, if there is a failure to take, returns that and leaves no region open. */
LZ_API lz_status lz_ir_function_end(lz_ir_module *module, const char *name, lz_ir_region body,
                                    int n_results, const lz_ir_value *results);

/* Begin with {.size = sizeof(lz_ir_parts)}. All of it is copied. */
typedef struct lz_ir_parts {
    size_t size;
    int n_operands;
    const lz_ir_value *operands;
    int n_attrs;
    const lz_ir_attr *attrs;
    int n_regions;
    const lz_ir_region *regions;
    int n_types;
    const lz_ir_type *types; /* of the results; they may be left out if the rest decides them */
} lz_ir_parts;

/* Verifies the op, and adds it. */
LZ_API lz_ir_op lz_ir_build(lz_ir_module *module, const char *name, const lz_ir_parts *parts);

/* For C: LZ_IR_VALUE(m, "stablehlo.reverse", LZ_IR_OPERANDS(x),
 * LZ_IR_ATTRS(LZ_IR_INTS("dimensions", 0))) */
#define LZ_IR_BUILD(module, name, ...)                                                             \
    lz_ir_build(module, name, &(lz_ir_parts){.size = sizeof(lz_ir_parts), __VA_ARGS__})
#define LZ_IR_VALUE(module, name, ...) lz_ir_op_result(LZ_IR_BUILD(module, name, __VA_ARGS__), 0)

/* clang-format off */
#define LZ_IR_LIST(count, items, type, ...) \
    .count = (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)), .items = (type[]){__VA_ARGS__}
#define LZ_IR_OPERANDS(...) LZ_IR_LIST(n_operands, operands, lz_ir_value, __VA_ARGS__)
#define LZ_IR_ATTRS(...) LZ_IR_LIST(n_attrs, attrs, lz_ir_attr, __VA_ARGS__)
#define LZ_IR_REGIONS(...) LZ_IR_LIST(n_regions, regions, lz_ir_region, __VA_ARGS__)
#define LZ_IR_TYPES(...) LZ_IR_LIST(n_types, types, lz_ir_type, __VA_ARGS__)

#define LZ_IR_INT(name, value) {name, LZ_IR_INTEGER, .integer = (value)}
#define LZ_IR_INTS(name, ...) {name, LZ_IR_INTEGERS, LZ_IR_LIST(count, integers, int64_t, __VA_ARGS__)}
#define LZ_IR_WORD(name, value) {name, LZ_IR_STRING, .string = (value)}
#define LZ_IR_MLIR(name, text) {name, LZ_IR_TEXT, .string = (text)}
/* clang-format on */

/* Reading */

/* The first function if `after` is NULL. */
LZ_API lz_ir_function lz_ir_next_function(const lz_ir_module *module, lz_ir_function after);
LZ_API const char *lz_ir_function_name(lz_ir_function function);
/* NULL if it is only declared. */
LZ_API lz_ir_region lz_ir_function_body(lz_ir_function function);

LZ_API lz_ir_value lz_ir_region_argument(lz_ir_region region, int index);
LZ_API lz_ir_value lz_ir_region_result(lz_ir_region region, int index);
/* In the order in which they run; the first if `after` is NULL. The terminator is not among them.
 */
LZ_API lz_ir_op lz_ir_next_op(lz_ir_region region, lz_ir_op after);

LZ_API const char *lz_ir_op_name(lz_ir_op op);
LZ_API lz_ir_location lz_ir_op_location(const lz_ir_module *module, lz_ir_op op);
LZ_API lz_ir_value lz_ir_op_operand(lz_ir_op op, int index);
LZ_API lz_ir_value lz_ir_op_result(lz_ir_op op, int index);
LZ_API lz_ir_region lz_ir_op_region(lz_ir_op op, int index);
/* The name of the op that ends that region; NULL if none does. */
LZ_API const char *lz_ir_op_terminator(lz_ir_op op, int index);
/* These fill in the attribute, or return false if the op has no such one. */
LZ_API bool lz_ir_op_attr(lz_ir_op op, int index, lz_ir_attr *attr);
LZ_API bool lz_ir_op_find_attr(lz_ir_op op, const char *name, lz_ir_attr *attr);

LZ_API lz_ir_type lz_ir_value_type(lz_ir_value value);
/* The op whose result it is; NULL for a region's argument. */
LZ_API lz_ir_op lz_ir_value_op(lz_ir_value value);

/* What may be assumed of an op. Each function gives a set of bits, from the table that the passes
   read. */

typedef enum lz_ir_trait {
    LZ_IR_ELEMENTWISE = 1,
    LZ_IR_COMMUTATIVE = 2,
    LZ_IR_CONSTANT = 4,
    LZ_IR_TERMINATOR = 8,
    LZ_IR_MAY_FAIL = 16,     /* some values of its operands stop the program */
    LZ_IR_SPECULATABLE = 32, /* running it needlessly is harmless, if that is so of its regions */
} lz_ir_trait;

typedef enum lz_ir_interface {
    LZ_IR_LOOP = 1,         /* its regions run any number of times */
    LZ_IR_BRANCH = 2,       /* one of its regions runs, once */
    LZ_IR_CALL = 4,         /* it runs a function of the module */
    LZ_IR_CAST = 8,         /* it gives its operand another type */
    LZ_IR_DESTINATION = 16, /* its result is a new version of operand 1 */
    LZ_IR_SLICE = 32,       /* it has static_offsets, static_sizes and static_strides */
    LZ_IR_SIZED = 64,       /* its shapes depend on the values of some operands */
} lz_ir_interface;

typedef enum lz_ir_effect {
    LZ_IR_READS = 1,  /* something other than its operands */
    LZ_IR_WRITES = 2, /* so it must run although nothing uses its results */
} lz_ir_effect;

/* By the op's name. An unknown one has none. */
LZ_API unsigned lz_ir_traits(const char *name);
LZ_API unsigned lz_ir_interfaces(const char *name);
/* With those of the ops in its regions. A call is taken to have both. */
LZ_API unsigned lz_ir_op_effects(lz_ir_op op);

/* Comparators */

/* Builds the tensor<i1> that says whether a comes before b. Both are tensors of rank 0. */
typedef lz_ir_value lz_ir_comparison(lz_ir_module *module, lz_ir_value a, lz_ir_value b,
                                     void *context);
/* These ignore the context, and order floats as -NaN < -inf < -0 < +0 < inf < NaN. */
LZ_API lz_ir_value lz_ir_total_less(lz_ir_module *module, lz_ir_value a, lz_ir_value b,
                                    void *context);
LZ_API lz_ir_value lz_ir_total_greater(lz_ir_module *module, lz_ir_value a, lz_ir_value b,
                                       void *context);

/* A finished region for stablehlo.sort, with two arguments for each of its operands. The first
   comparison that tells its two apart decides. One that is NULL is passed over. */
LZ_API lz_ir_region lz_ir_comparator(lz_ir_module *module, int n_operands, const lz_dtype *dtypes,
                                     lz_ir_comparison *const *comparisons, void *context);

/* Broadcasting */

/* Builds the ops that give the shape, as a vector of indices, to which NumPy broadcasts two
   tensors. If checked, they assert that there is one; otherwise the caller vouches for that. */
LZ_API lz_ir_value lz_ir_broadcast_extents(lz_ir_module *module, lz_ir_value a, lz_ir_value b,
                                           bool checked);

#endif
