/* What the files that write CUDA C share: expressions.c writes single instructions, loops.c
   the loops around them, and function.c the rest. An instruction at position 7 is v7, or j7 if it
   is a loop. */
#ifndef LZ_CUDA_CODEGEN_WRITER_H
#define LZ_CUDA_CODEGEN_WRITER_H

#include "cuda/codegen/mapping.h"

typedef struct lz_value_parameter {
    const char *type, *name;
    int64_t bits;
} lz_value_parameter;

typedef struct lz_cuda_writer {
    lz_arena *arena;
    lz_mapping m;
    lz_text out;
    int depth;
    LZ_LIST(lz_value_parameter) values;
} lz_cuda_writer;

/* All strings are in the writer's arena. */
const char *lz_cu_format(lz_cuda_writer *w, const char *format, ...) LZ_PRINTF(2, 3);
/* Adds a line, and keeps track of the braces at its ends. */
void lz_cu_line(lz_cuda_writer *w, const char *format, ...) LZ_PRINTF(2, 3);

const char *lz_cu_index_type(const lz_cuda_writer *w);
const char *lz_cu_lane_type(lz_lane lane);
/* The type of what a load or a store has in memory. */
const char *lz_cu_element_type(const lz_instr *access);

/* A number of the index type: itself if it is small, and otherwise a parameter. */
const char *lz_cu_size(lz_cuda_writer *w, int64_t size);
/* The same as an i64, for moving a pointer. */
const char *lz_cu_step(lz_cuda_writer *w, int64_t step);
/* What follows `rest` in a call of take_digit. */
const char *lz_cu_divisor(lz_cuda_writer *w, int64_t size);

const char *lz_cu_constant(lz_cuda_writer *w, lz_lane lane, uint64_t bits);
const char *lz_cu_name(lz_cuda_writer *w, int64_t at);
/* The element that an access reaches, on the first trip of a pack of that loop if it is not 0. */
const char *lz_cu_element(lz_cuda_writer *w, int access, int packed_loop);
/* A lane op on operands of those names. */
const char *lz_cu_apply(lz_cuda_writer *w, lz_opcode code, const char *const operands[3]);
/* The value of the lane op at that position. */
const char *lz_cu_expression(lz_cuda_writer *w, int at);

/* The instructions between two positions, for a team of that size. */
void lz_cu_code(lz_cuda_writer *w, int from, int to, int team);
/* The whole part. */
void lz_cu_grid(lz_cuda_writer *w, const lz_grid_mapping *g);

#endif
