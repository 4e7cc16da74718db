/* Comparators and a broadcast's extents, built as any caller could build them. */
#include "program/ir/module.h"

static lz_ir_value compare(lz_ir_module *m, const char *direction, lz_ir_value a, lz_ir_value b)
{
    bool is_float = lz_dtype_is(lz_ir_type_about(lz_ir_value_type(a)).dtype, LZ_FLOAT);
    const lz_ir_attr attrs[] = {LZ_IR_WORD("comparison_direction", direction),
                                LZ_IR_WORD("compare_type", "TOTALORDER")};
    return LZ_IR_VALUE(m, "stablehlo.compare", LZ_IR_OPERANDS(a, b), .n_attrs = 1 + is_float,
                       .attrs = attrs);
}

lz_ir_value lz_ir_total_less(lz_ir_module *module, lz_ir_value a, lz_ir_value b, void *context)
{
    (void)context;
    return compare(module, "LT", a, b);
}

lz_ir_value lz_ir_total_greater(lz_ir_module *module, lz_ir_value a, lz_ir_value b, void *context)
{
    (void)context;
    return compare(module, "GT", a, b);
}

static lz_ir_region begin_pairs(lz_ir_module *m, int n, const lz_dtype *dtypes)
{
    lz_ir_type *types = lz_heap_alloc(2 * (size_t)n * sizeof *types);
    if (!types)
        return lz_ir_refuse(m, LZ_ERR_MEMORY, "lz_ir_comparator: out of memory");
    for (int i = 0; i < 2 * n; i++)
        types[i] = lz_ir_tensor_type(m, dtypes[i / 2], 0, NULL);
    lz_ir_region region = lz_ir_region_begin(m, 2 * n, types);
    lz_heap_free(types);
    return region;
}

/* From the last comparison back. Two elements tie if it says the same of them both ways round,
   which need not mean that they are equal: the caller may compare their magnitudes, say. */
lz_ir_region lz_ir_comparator(lz_ir_module *module, int n_operands, const lz_dtype *dtypes,
                              lz_ir_comparison *const *comparisons, void *context)
{
    int last = dtypes && comparisons && n_operands <= INT32_MAX / 2 ? n_operands - 1 : -1;
    while (last >= 0 && !comparisons[last])
        last--;
    if (last < 0)
        return lz_ir_refuse(module, LZ_ERR_ARGUMENT,
                            "lz_ir_comparator: needs element types, and at least one comparison");
    lz_ir_region region = begin_pairs(module, n_operands, dtypes);
    lz_ir_value result = NULL;
    for (int i = last; region && i >= 0; i--) {
        if (!comparisons[i])
            continue;
        lz_ir_value first = lz_ir_region_argument(region, 2 * i),
                    second = lz_ir_region_argument(region, 2 * i + 1);
        lz_ir_value before = comparisons[i](module, first, second, context);
        if (i < last) {
            lz_ir_value tie =
                compare(module, "EQ", before, comparisons[i](module, second, first, context));
            before = LZ_IR_VALUE(module, "stablehlo.select", LZ_IR_OPERANDS(tie, result, before));
        }
        result = before;
    }
    return lz_ir_region_end(module, region, 1, &result);
}

lz_ir_value lz_ir_broadcast_extents(lz_ir_module *module, lz_ir_value a, lz_ir_value b,
                                    bool checked)
{
    lz_ir_value first = LZ_IR_VALUE(module, "shape.shape_of", LZ_IR_OPERANDS(a));
    lz_ir_value second = LZ_IR_VALUE(module, "shape.shape_of", LZ_IR_OPERANDS(b));
    if (checked)
        LZ_IR_BUILD(module, "cf.assert",
                    LZ_IR_OPERANDS(LZ_IR_VALUE(module, "shape.is_broadcastable",
                                               LZ_IR_OPERANDS(first, second))),
                    LZ_IR_ATTRS(LZ_IR_WORD("msg", "the shapes cannot be broadcast together")));
    return LZ_IR_VALUE(module, "shape.broadcast", LZ_IR_OPERANDS(first, second));
}
