/* MLIR text, in and out. Both directions throw. */
#ifndef LZ_IR_TEXT_H
#define LZ_IR_TEXT_H

#include "base/text.h"
#include "ir/ir.h"

/* Fills an empty module, verifying every function. The text needs no terminator, and is copied. */
void lz_parse_module(lz_module *module, const char *file, const char *text, size_t size);

/* The first function in an attribute such as `[@f, @g]`, or NULL. */
const lz_function *lz_first_listed(const lz_module *module, lz_arena *arena, const char *list);

void lz_print_module(lz_text *out, const lz_module *module);
/* One function's dataflow, for Graphviz. */
void lz_print_dot(lz_text *out, const lz_function *function);

#endif
