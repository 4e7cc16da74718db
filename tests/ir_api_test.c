/* The public IR API, and calls to programs whose sizes depend on data. */
#include <math.h>
#include <string.h>

#include "lazuli/lazuli.h"
#include "support/test.h"

#define ARRAYS(...) ((lz_array *[]){__VA_ARGS__})
#define VALUES(...) ((lz_ir_value[]){__VA_ARGS__})

static lz_ir_module *m;
static lz_program *program;
static lz_ir_region body;
static lz_array *owned[16];
static int n_owned;

static int set_up(__attribute__((unused)) void **state)
{
    program = NULL;
    return lz_ir_new(&m);
}

static int tear_down(__attribute__((unused)) void **state)
{
    while (n_owned > 0)
        lz_array_drop(owned[--n_owned]);
    lz_ir_free(m);
    lz_program_free(program);
    return lz_counter_value(LZ_COUNT_LIVE_BYTES) != 0;
}

static lz_ir_type type(const char *text)
{
    return lz_ir_parse_type(m, text);
}

/* Begins a function of two arguments. */
static void begin(const char *first, const char *second, lz_ir_value *a, lz_ir_value *b)
{
    body = lz_ir_region_begin(m, 2, (lz_ir_type[]){type(first), type(second)});
    *a = lz_ir_region_argument(body, 0);
    *b = lz_ir_region_argument(body, 1);
}

static void parse(const char *text)
{
    lz_ir_free(m);
    assert_ok(lz_ir_parse("test.mlir", text, strlen(text), &m));
}

static lz_array *array(lz_dtype dtype, int rank, const int64_t *shape, void *elements)
{
    assert_ok(lz_array_wrap(elements, dtype, rank, shape, NULL, NULL, NULL, &owned[n_owned]));
    return owned[n_owned++];
}

#define VECTOR(dtype, type, ...)                                                                   \
    array(dtype, 1, (int64_t[]){sizeof((type[]){__VA_ARGS__}) / sizeof(type)},                     \
          (type[]){__VA_ARGS__})

static const lz_entry *finished_main(void)
{
    const lz_entry *entry;
    if (!program)
        assert_ok(lz_ir_finish(m, &program));
    assert_ok(lz_program_find(program, "main", &entry));
    return entry;
}

/* The result is the last of the owned arrays. */
static lz_status call(lz_array *a, lz_array *b)
{
    owned[n_owned] = NULL;
    return lz_entry_call(finished_main(), NULL, 2, ARRAYS(a, b), 1, &owned[n_owned++]);
}

#define assert_holds(array, type, ...)                                                             \
    do {                                                                                           \
        const type want[] = {__VA_ARGS__};                                                         \
        assert_int_equal(lz_array_elements(array), sizeof want / sizeof *want);                    \
        assert_memory_equal(lz_array_data(array), want, sizeof want);                              \
    } while (0)
#define assert_result(...) assert_holds(owned[n_owned - 1], __VA_ARGS__)

TEST(a_built_module_prints_as_its_text_and_outlives_its_handle)
{
    lz_ir_value x, w;
    begin("tensor<?x2xf32>", "tensor<2xf32>", &x, &w);
    lz_ir_value y = LZ_IR_VALUE(m, "stablehlo.dot_general", LZ_IR_OPERANDS(x, w),
                                LZ_IR_ATTRS(LZ_IR_INTS("lhs_contracting_dimensions", 1),
                                            LZ_IR_INTS("rhs_contracting_dimensions", 0)));
    assert_ok(lz_ir_function_end(m, "product", body, 1, &y));
    begin("tensor<?x2xf32>", "tensor<2xf32>", &x, &w);
    lz_ir_attr factors = {"value", LZ_IR_ELEMENTS, .type = lz_ir_value_type(w),
                          .elements = (float[]){1, 10}};
    w = LZ_IR_VALUE(m, "arith.mulf",
                    LZ_IR_OPERANDS(w, LZ_IR_VALUE(m, "arith.constant", LZ_IR_ATTRS(factors))));
    y = LZ_IR_VALUE(m, "func.call", LZ_IR_OPERANDS(x, w),
                    LZ_IR_ATTRS(LZ_IR_WORD("callee", "product")));
    assert_ok(lz_ir_function_end(m, "main", body, 1, &y));

    char *text;
    assert_ok(lz_ir_print(m, &text));
    assert_non_null(
        strstr(text, "%0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0] : "
                     "(tensor<?x2xf32>, tensor<2xf32>) -> tensor<?xf32>\n"));
    assert_non_null(
        strstr(text, "%0 = arith.constant dense<[1.0e+00, 1.0e+01]> : tensor<2xf32>\n"));
    parse(text);
    lz_text_free(text);
    finished_main();
    assert_null(type("f32"));
    assert_fails(lz_ir_take_error(m), LZ_ERR_ARGUMENT, "can only be read");
    lz_ir_free(m);
    m = NULL;
    assert_ok(call(array(LZ_F32, 2, (int64_t[]){2, 2}, (float[]){1, 2, 3, 4}),
                   VECTOR(LZ_F32, float, 1, 2)));
    assert_result(float, 41, 83);
}

TEST(an_invalid_op_is_an_error_value_that_later_ops_pass_on)
{
    lz_ir_value a, b;
    begin("tensor<2xf32>", "tensor<3xf32>", &a, &b);
    lz_ir_set_location(m, "model.toy", 7, 3);
    lz_ir_value sum = LZ_IR_VALUE(m, "stablehlo.add", LZ_IR_OPERANDS(a, b));
    lz_ir_set_location(m, "other.toy", 8, 1);
    sum = LZ_IR_VALUE(m, "stablehlo.negate", LZ_IR_OPERANDS(sum));
    assert_null(sum);
    assert_null(lz_ir_next_op(body, NULL));
    assert_fails(lz_ir_function_end(m, "main", body, 1, &sum), LZ_ERR_PROGRAM,
                 "model.toy:7:3: error: stablehlo.add: f32[2] and f32[3] must have the same shape");
    assert_null(lz_ir_next_function(m, NULL));

    begin("tensor<2xf32>", "tensor<3xf32>", &a, &b);
    assert_ok(lz_ir_function_end(m, "main", body, 1, &b));
}

#define assert_refused(built, status, part)                                                        \
    do {                                                                                           \
        assert_null(built);                                                                        \
        assert_fails(lz_ir_take_error(m), status, part);                                           \
    } while (0)

TEST(mistaken_names_and_attributes_are_refused)
{
    lz_ir_value a, b;
    assert_refused(lz_ir_build(m, "stablehlo.after_all", NULL), LZ_ERR_ARGUMENT, "no function");
    begin("tensor<2xf32>", "tensor<2xf32>", &a, &b);
    assert_refused(lz_ir_build(m, "tensor.nothing", NULL), LZ_ERR_ARGUMENT, "no such op");
    assert_refused(LZ_IR_BUILD(m, "tensor.yield", LZ_IR_OPERANDS(a)), LZ_ERR_PROGRAM,
                   "only end a region");
    assert_refused(LZ_IR_BUILD(m, "stablehlo.reverse", LZ_IR_OPERANDS(a)), LZ_ERR_PROGRAM,
                   "needs the attribute dimensions");
    assert_refused(
        LZ_IR_BUILD(m, "stablehlo.reverse", LZ_IR_OPERANDS(a), LZ_IR_ATTRS(LZ_IR_INTS("axes", 0))),
        LZ_ERR_ARGUMENT, "axes is not one of this op's");
    assert_refused(LZ_IR_BUILD(m, "stablehlo.reverse", LZ_IR_OPERANDS(a),
                               LZ_IR_ATTRS(LZ_IR_INT("dimensions", 0))),
                   LZ_ERR_ARGUMENT, "dimensions must be a list of integers");
    assert_refused(LZ_IR_BUILD(m, "arith.cmpf", LZ_IR_OPERANDS(a, b),
                               LZ_IR_ATTRS(LZ_IR_WORD("predicate", "less"))),
                   LZ_ERR_PROGRAM, "expected a value of predicate");
    assert_refused(
        LZ_IR_BUILD(m, "arith.addf", LZ_IR_OPERANDS(a, b), LZ_IR_ATTRS(LZ_IR_INT("fastmath", 128))),
        LZ_ERR_ARGUMENT, "cannot have that value");
    assert_refused(type("tensor<2xf32> more"), LZ_ERR_PROGRAM, "expected the end of the text");
    assert_refused(lz_ir_tensor_type(m, LZ_F32, 1, (int64_t[]){-2}), LZ_ERR_PROGRAM,
                   "negative size");
    LZ_IR_BUILD(m, "func.call", LZ_IR_ATTRS(LZ_IR_WORD("callee", "absent")));
    assert_ok(lz_ir_function_end(m, "main", body, 0, NULL));
    assert_fails(lz_ir_finish(m, &program), LZ_ERR_PROGRAM, "there is no function @absent");
}

TEST(values_and_regions_are_used_only_where_they_belong)
{
    lz_ir_value a, b;
    begin("f32", "i1", &a, &b);
    lz_ir_region inner = lz_ir_region_begin(m, 0, NULL);
    lz_ir_value hidden = LZ_IR_VALUE(m, "arith.negf", LZ_IR_OPERANDS(a));
    assert_refused(lz_ir_region_end(m, body, 1, &a), LZ_ERR_ARGUMENT, "the one begun last");
    inner = lz_ir_region_end(m, inner, 1, &hidden);
    assert_refused(LZ_IR_BUILD(m, "arith.negf", LZ_IR_OPERANDS(hidden)), LZ_ERR_ARGUMENT,
                   "has ended");
    assert_refused(LZ_IR_BUILD(m, "scf.if", LZ_IR_OPERANDS(b), LZ_IR_REGIONS(inner, inner)),
                   LZ_ERR_ARGUMENT, "only once");
    assert_fails(lz_ir_finish(m, &program), LZ_ERR_ARGUMENT, "has not been ended");
    assert_ok(lz_ir_function_end(m, "main", body, 1, &a));

    lz_ir_value earlier = a;
    begin("f32", "i1", &a, &b);
    assert_refused(LZ_IR_BUILD(m, "arith.negf", LZ_IR_OPERANDS(earlier)), LZ_ERR_ARGUMENT,
                   "has ended");
    assert_fails(lz_ir_function_end(m, "main", body, 1, &a), LZ_ERR_ARGUMENT,
                 "a name that no other has");
}

TEST(a_failure_while_running_has_the_location_that_the_op_was_built_with)
{
    lz_ir_value x, at;
    begin("tensor<?xi32>", "index", &x, &at);
    lz_ir_set_location(m, "model.toy", 4, 2);
    x = LZ_IR_VALUE(m, "tensor.extract_slice", LZ_IR_OPERANDS(x, at),
                    LZ_IR_TYPES(type("tensor<2xi32>")),
                    LZ_IR_ATTRS(LZ_IR_INTS("static_offsets", LZ_IR_DYNAMIC),
                                LZ_IR_INTS("static_sizes", 2), LZ_IR_INTS("static_strides", 1)));
    assert_ok(lz_ir_function_end(m, "main", body, 1, &x));
    lz_array *numbers = VECTOR(LZ_I32, int32_t, 5, 6, 7);
    assert_ok(call(numbers, array(LZ_I64, 0, NULL, (int64_t[]){1})));
    assert_result(int32_t, 6, 7);
    assert_fails(call(numbers, array(LZ_I64, 0, NULL, (int64_t[]){2})), LZ_ERR_CHECK,
                 "model.toy:4:2: error: tensor.extract_slice: offset 2 is out of range");
}

/* Copies a region through the API alone. A value's copy is found by searching, which is enough
 * here. */
typedef struct copier {
    lz_ir_module *to;
    lz_ir_value old[4096], new[4096];
    int n;
} copier;

static int copies_of(copier *c, lz_ir_value (*get)(const void *, int), const void *owner,
                     lz_ir_value *out)
{
    int n = 0;
    for (lz_ir_value value; (value = get(owner, n)); n++)
        for (int i = 0; i < c->n; i++)
            out[n] = c->old[i] == value ? c->new[i] : out[n];
    return n;
}

static lz_ir_value operand_of(const void *op, int i)
{
    return lz_ir_op_operand(op, i);
}

static lz_ir_value result_of(const void *region, int i)
{
    return lz_ir_region_result(region, i);
}

static lz_ir_region copy_region(copier *c, lz_ir_region region, const char *function);

static void copy_op(copier *c, lz_ir_op op)
{
    lz_ir_value operands[16] = {0};
    lz_ir_attr attrs[24];
    lz_ir_region regions[4];
    lz_ir_type types[8];
    lz_ir_parts parts = {
        sizeof parts, copies_of(c, operand_of, op, operands), operands, 0, attrs, 0, regions, 0,
        types};
    while (lz_ir_op_attr(op, parts.n_attrs, &attrs[parts.n_attrs]))
        parts.n_attrs++;
    for (; lz_ir_op_region(op, parts.n_regions); parts.n_regions++)
        regions[parts.n_regions] = copy_region(c, lz_ir_op_region(op, parts.n_regions), NULL);
    for (; lz_ir_op_result(op, parts.n_types); parts.n_types++)
        types[parts.n_types] = lz_ir_value_type(lz_ir_op_result(op, parts.n_types));
    lz_ir_op copy = lz_ir_build(c->to, lz_ir_op_name(op), &parts);
    for (int i = 0; i < parts.n_types; i++, c->n++) {
        c->old[c->n] = lz_ir_op_result(op, i);
        c->new[c->n] = lz_ir_op_result(copy, i);
    }
}

static lz_ir_region copy_region(copier *c, lz_ir_region region, const char *function)
{
    lz_ir_type types[32];
    int n = 0;
    while ((types[n] = lz_ir_value_type(lz_ir_region_argument(region, n))))
        n++;
    lz_ir_region copy = lz_ir_region_begin(c->to, n, types);
    for (int i = 0; i < n; i++, c->n++) {
        c->old[c->n] = lz_ir_region_argument(region, i);
        c->new[c->n] = lz_ir_region_argument(copy, i);
    }
    for (lz_ir_op op = NULL; (op = lz_ir_next_op(region, op));)
        copy_op(c, op);
    lz_ir_value results[8] = {0};
    n = copies_of(c, result_of, region, results);
    if (function)
        assert_ok(lz_ir_function_end(c->to, function, copy, n, results));
    return function ? copy : lz_ir_region_end(c->to, copy, n, results);
}

TEST(what_is_read_from_any_op_builds_it_again)
{
    static const char *const samples[] = {"tests/data/ir/shared_ops.mlir",
                                          "tests/data/ir/other_ops.mlir",
                                          "tests/data/ir/dialect_ops.mlir"};
    static copier c;
    for (int i = 0; i < 3; i++) {
        char *text, *copied;
        assert_ok(lz_program_load(samples[i], &program));
        assert_ok(lz_program_format(program, &text));
        lz_program_free(program);
        program = NULL;
        parse(text);
        assert_ok(lz_ir_new(&c.to));
        c.n = 0;
        for (lz_ir_function f = NULL; (f = lz_ir_next_function(m, f));)
            if (lz_ir_function_body(f))
                copy_region(&c, lz_ir_function_body(f), lz_ir_function_name(f));
        assert_ok(lz_ir_print(c.to, &copied));
        for (char *rest, *line = strtok_r(text, "\n", &rest); line;
             line = strtok_r(NULL, "\n", &rest))
            if (!strstr(line, "func.func private") && !strstr(copied, line))
                fail_msg("the copy lacks %s", line);
        lz_text_free(text);
        lz_text_free(copied);
        lz_ir_free(c.to);
    }
}

TEST(ops_tell_their_places_attributes_traits_and_effects)
{
    parse("func.func @main(%x: tensor<?x3xindex>, %c: i1) {\n"
          "  %y = arith.cmpi ult, %x, %x : tensor<?x3xindex>\n"
          "  scf.if %c { cf.assert %c, \"never\" }\n"
          "  func.call @main(%x, %c) : (tensor<?x3xindex>, i1) -> ()\n"
          "  return\n"
          "}\n");
    body = lz_ir_function_body(lz_ir_next_function(m, NULL));
    lz_ir_op compare = lz_ir_next_op(body, NULL), branch = lz_ir_next_op(body, compare);
    lz_ir_location at = lz_ir_op_location(m, compare);
    assert_true(strcmp(at.file, "test.mlir") == 0 && at.line == 2 && at.column == 8);
    lz_ir_type_info x = lz_ir_type_about(lz_ir_value_type(lz_ir_op_operand(compare, 1)));
    assert_true(x.is_index && x.rank == 2 && x.shape[0] == LZ_UNKNOWN && x.shape[1] == 3);
    assert_true(lz_ir_types_equal(lz_ir_value_type(lz_ir_op_result(compare, 0)),
                                  lz_ir_type_member(type("tuple<f32, tensor<?x3xi1>>"), 1)));
    assert_ptr_equal(lz_ir_value_op(lz_ir_op_result(compare, 0)), compare);
    lz_ir_attr attr;
    assert_true(lz_ir_op_find_attr(compare, "predicate", &attr));
    assert_string_equal(attr.string, "ult");
    assert_false(lz_ir_op_find_attr(compare, "value", &attr));
    assert_string_equal(lz_ir_op_terminator(branch, 1), "scf.yield");

    assert_int_equal(lz_ir_op_effects(compare), 0);
    assert_int_equal(lz_ir_op_effects(branch), LZ_IR_WRITES);
    assert_int_equal(lz_ir_op_effects(lz_ir_next_op(body, branch)), LZ_IR_READS | LZ_IR_WRITES);
    assert_int_equal(lz_ir_traits("arith.addi"),
                     LZ_IR_ELEMENTWISE | LZ_IR_COMMUTATIVE | LZ_IR_SPECULATABLE);
    assert_int_equal(lz_ir_traits("tensor.extract"), LZ_IR_MAY_FAIL);
    assert_int_equal(lz_ir_traits("tensor.yield"), LZ_IR_TERMINATOR | LZ_IR_SPECULATABLE);
    assert_int_equal(lz_ir_traits("stablehlo.constant"), LZ_IR_CONSTANT | LZ_IR_SPECULATABLE);
    assert_int_equal(lz_ir_interfaces("tensor.insert_slice"),
                     LZ_IR_DESTINATION | LZ_IR_SLICE | LZ_IR_SIZED);
    assert_int_equal(lz_ir_interfaces("scf.for"), LZ_IR_LOOP);
    assert_int_equal(lz_ir_interfaces("stablehlo.case"), LZ_IR_BRANCH);
    assert_int_equal(lz_ir_interfaces("func.call"), LZ_IR_CALL);
    assert_int_equal(lz_ir_interfaces("tensor.cast"), LZ_IR_CAST);
    assert_int_equal(lz_ir_traits("tensor.nothing"), 0);
}

static lz_ir_value smaller(lz_ir_module *module, lz_ir_value a, lz_ir_value b, void *context)
{
    a = LZ_IR_VALUE(module, context, LZ_IR_OPERANDS(a));
    return lz_ir_total_less(module, a, LZ_IR_VALUE(module, context, LZ_IR_OPERANDS(b)), NULL);
}

/* Gives the second operand, sorted with the first. */
static void build_sort(lz_ir_comparison *first, lz_ir_comparison *second)
{
    lz_ir_value keys, values;
    begin("tensor<?xf32>", "tensor<?xi32>", &keys, &values);
    lz_ir_region order = lz_ir_comparator(m, 2, (lz_dtype[]){LZ_F32, LZ_I32},
                                          (lz_ir_comparison *[]){first, second}, "stablehlo.abs");
    lz_ir_op sort =
        LZ_IR_BUILD(m, "stablehlo.sort", LZ_IR_OPERANDS(keys, values), LZ_IR_REGIONS(order));
    assert_ok(lz_ir_function_end(m, "main", body, 1, VALUES(lz_ir_op_result(sort, 1))));
}

TEST(the_total_order_has_a_place_for_each_nan_and_zero)
{
    build_sort(lz_ir_total_greater, NULL);
    assert_ok(call(VECTOR(LZ_F32, float, -0.0F, -NAN, INFINITY, 0, NAN, -INFINITY),
                   VECTOR(LZ_I32, int32_t, 0, 1, 2, 3, 4, 5)));
    assert_result(int32_t, 4, 2, 3, 0, 5, 1);
}

TEST(a_tie_under_the_callers_comparison_goes_to_the_next)
{
    assert_refused(lz_ir_comparator(m, 1, (lz_dtype[]){LZ_F32}, (lz_ir_comparison *[]){NULL}, NULL),
                   LZ_ERR_ARGUMENT, "at least one");
    build_sort(smaller, lz_ir_total_greater);
    assert_ok(call(VECTOR(LZ_F32, float, 2, -1, -2, 1, 2), VECTOR(LZ_I32, int32_t, 0, 1, 2, 3, 4)));
    assert_result(int32_t, 3, 1, 4, 2, 0);
}

TEST(a_broadcasts_extents_are_computed_for_each_call)
{
    for (int checked = 0; checked < 2; checked++) {
        lz_ir_value a, b;
        begin("tensor<?x?xi32>", "tensor<?xi32>", &a, &b);
        lz_ir_value extents = lz_ir_broadcast_extents(m, a, b, checked);
        b = LZ_IR_VALUE(m, "stablehlo.dynamic_broadcast_in_dim", LZ_IR_OPERANDS(b, extents),
                        LZ_IR_ATTRS(LZ_IR_INTS("broadcast_dimensions", 1)),
                        LZ_IR_TYPES(lz_ir_value_type(a)));
        unsigned effects = 0;
        for (lz_ir_op op = NULL; (op = lz_ir_next_op(body, op));)
            effects |= lz_ir_op_effects(op);
        assert_int_equal(effects, checked ? LZ_IR_WRITES : 0);
        assert_ok(lz_ir_function_end(m, checked ? "main" : "unchecked", body, 1, &b));
    }
    int32_t elements[4] = {0};
    lz_array *row = VECTOR(LZ_I32, int32_t, 1, 2, 3);
    assert_ok(call(array(LZ_I32, 2, (int64_t[]){2, 1}, elements), row));
    assert_result(int32_t, 1, 2, 3, 1, 2, 3);
    assert_fails(call(array(LZ_I32, 2, (int64_t[]){2, 2}, elements), row), LZ_ERR_SHAPE,
                 "cannot broadcast [2, 2] with [3]");
}

TEST(an_executable_whose_sizes_depend_on_data_outlives_its_program)
{
    parse("func.func @main(%x: tensor<?xi32>, %n: index) -> (tensor<?xi32>, tensor<?xi32>) {\n"
          "  %head = tensor.extract_slice %x[0] [%n] [1] : tensor<?xi32> to tensor<?xi32>\n"
          "  return %head, %x : tensor<?xi32>, tensor<?xi32>\n"
          "}\n");
    int64_t n = 2;
    lz_array *x = VECTOR(LZ_I32, int32_t, 5, 6, 7), *size = array(LZ_I64, 0, NULL, &n);
    lz_executable *executable;
    assert_ok(lz_entry_compile(finished_main(), NULL, 2,
                               (lz_array_type[]){lz_array_type_of(x), lz_array_type_of(size)},
                               &executable));
    lz_ir_free(m);
    lz_program_free(program);
    m = NULL;
    program = NULL;
    assert_int_equal(lz_executable_about(executable)->signature.results->shape[0], LZ_UNKNOWN);

    lz_array *results[] = {VECTOR(LZ_I32, int32_t, 0, 0), NULL};
    assert_ok(lz_executable_call(executable, 2, ARRAYS(x, size), 2, results));
    owned[n_owned++] = results[1];
    assert_holds(results[0], int32_t, 5, 6);
    assert_holds(results[1], int32_t, 5, 6, 7);
    assert_ptr_not_equal(lz_array_data(results[1]), lz_array_data(x));
    n = 1;
    assert_fails(lz_executable_call(executable, 2, ARRAYS(x, size), 2, results), LZ_ERR_SHAPE,
                 "result 0 of @main must be i32[1]");
    assert_fails(lz_executable_call(executable, 2, ARRAYS(results[0], size), 2, results),
                 LZ_ERR_SHAPE, "argument 0 of @main must be i32[3]");
    lz_executable_free(executable);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_built_module_prints_as_its_text_and_outlives_its_handle),
        CASE(an_invalid_op_is_an_error_value_that_later_ops_pass_on),
        CASE(mistaken_names_and_attributes_are_refused),
        CASE(values_and_regions_are_used_only_where_they_belong),
        CASE(a_failure_while_running_has_the_location_that_the_op_was_built_with),
        CASE(what_is_read_from_any_op_builds_it_again),
        CASE(ops_tell_their_places_attributes_traits_and_effects),
        CASE(the_total_order_has_a_place_for_each_nan_and_zero),
        CASE(a_tie_under_the_callers_comparison_goes_to_the_next),
        CASE(a_broadcasts_extents_are_computed_for_each_call),
        CASE(an_executable_whose_sizes_depend_on_data_outlives_its_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
