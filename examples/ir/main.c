/* A tiny compiler: it builds a function that sorts any vector by magnitude and numbers the result,
   lists the function's ops, prints it as MLIR, and calls it at two lengths. */
#include <lazuli/ir.h>
#include <stdio.h>

static lz_ir_value smaller(lz_ir_module *m, lz_ir_value a, lz_ir_value b, void *context)
{
    a = LZ_IR_VALUE(m, "stablehlo.abs", LZ_IR_OPERANDS(a));
    b = LZ_IR_VALUE(m, "stablehlo.abs", LZ_IR_OPERANDS(b));
    return lz_ir_total_less(m, a, b, context);
}

/* 0, 1, 2 and so on, as many as x has elements. */
static lz_ir_value positions(lz_ir_module *m, lz_ir_value x)
{
    lz_ir_type index = lz_ir_parse_type(m, "index"), f32 = lz_ir_parse_type(m, "f32");
    lz_ir_value axis =
        LZ_IR_VALUE(m, "arith.constant", LZ_IR_ATTRS(LZ_IR_MLIR("value", "0 : index")));
    lz_ir_value length = LZ_IR_VALUE(m, "tensor.dim", LZ_IR_OPERANDS(x, axis));

    lz_ir_region body = lz_ir_region_begin(m, 1, &index);
    lz_ir_value i =
        LZ_IR_VALUE(m, "arith.index_cast", LZ_IR_OPERANDS(lz_ir_region_argument(body, 0)),
                    LZ_IR_TYPES(lz_ir_parse_type(m, "i32")));
    i = LZ_IR_VALUE(m, "arith.sitofp", LZ_IR_OPERANDS(i), LZ_IR_TYPES(f32));
    body = lz_ir_region_end(m, body, 1, &i);
    return LZ_IR_VALUE(m, "tensor.generate", LZ_IR_OPERANDS(length), LZ_IR_REGIONS(body),
                       LZ_IR_TYPES(lz_ir_value_type(x)));
}

/* A failure is passed from call to call, so one check at the end is enough. */
static lz_status build(lz_ir_module *m)
{
    lz_ir_type vector = lz_ir_tensor_type(m, LZ_F32, 1, (int64_t[]){LZ_UNKNOWN});
    lz_ir_region body = lz_ir_region_begin(m, 1, &vector);
    lz_ir_value x = lz_ir_region_argument(body, 0);

    lz_ir_set_location(m, "rank.toy", 1, 1);
    lz_ir_value places = positions(m, x);
    lz_ir_set_location(m, "rank.toy", 2, 1);
    lz_ir_region order = lz_ir_comparator(m, 2, (lz_dtype[]){LZ_F32, LZ_F32},
                                          (lz_ir_comparison *[]){smaller, NULL}, NULL);
    lz_ir_op sort = LZ_IR_BUILD(m, "stablehlo.sort", LZ_IR_OPERANDS(x, places),
                                LZ_IR_REGIONS(order), LZ_IR_ATTRS(LZ_IR_INT("dimension", 0)));
    return lz_ir_function_end(m, "main", body, 1, (lz_ir_value[]){lz_ir_op_result(sort, 1)});
}

static void list(const lz_ir_module *m, lz_ir_region region, int depth)
{
    for (lz_ir_op op = NULL; (op = lz_ir_next_op(region, op));) {
        bool elementwise = lz_ir_traits(lz_ir_op_name(op)) & LZ_IR_ELEMENTWISE;
        printf("line %d: %*s%s%s\n", lz_ir_op_location(m, op).line, 2 * depth, "",
               lz_ir_op_name(op), elementwise ? " (elementwise)" : "");
        for (int i = 0; lz_ir_op_region(op, i); i++)
            list(m, lz_ir_op_region(op, i), depth + 1);
    }
}

static bool call(const lz_entry *entry, float *elements, int64_t length)
{
    lz_array *x = NULL, *y = NULL;
    char *text = NULL;
    bool failed = lz_array_wrap(elements, LZ_F32, 1, &length, NULL, NULL, NULL, &x) ||
                  lz_entry_call(entry, NULL, 1, &x, 1, &y) || lz_array_format(y, &text);
    if (!failed)
        puts(text);
    lz_text_free(text);
    lz_array_drop(x);
    lz_array_drop(y);
    return failed;
}

int main(void)
{
    lz_ir_module *m = NULL;
    lz_program *program = NULL;
    const lz_entry *entry;
    char *text = NULL;
    float numbers[] = {3, -1, 2, -5, 0.5F};
    bool failed = lz_ir_new(&m) || build(m) || lz_ir_print(m, &text) || lz_ir_finish(m, &program) ||
                  lz_program_find(program, "main", &entry);
    if (!failed) {
        list(m, lz_ir_function_body(lz_ir_next_function(m, NULL)), 0);
        fputs(text, stdout);
        failed = call(entry, numbers, 3) || call(entry, numbers, 5);
    }
    if (failed)
        fprintf(stderr, "%s\n", lz_last_error());
    lz_text_free(text);
    lz_program_free(program);
    lz_ir_free(m);
    return failed;
}
