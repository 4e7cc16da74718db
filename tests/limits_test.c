/* The limits on programs, the cap on memory, and what many shapes leave behind. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sanitizer.h"
#include "base/text.h"
#include "support/chores.h"
#include "support/tensors.h"

#define MIB (INT64_C(1) << 20)

/* Limits */

typedef struct trial {
    lz_arena arena;
    lz_text text;
    lz_status status;
    float result;
    char message[256];
} trial;

/* Calls the text's @main on an f32 of 1. */
static void *run_text(void *context)
{
    trial *t = context;
    lz_program *program = NULL;
    const lz_entry *entry;
    lz_array *x = NULL;
    t->result = 1;
    t->status = lz_array_wrap(&t->result, LZ_F32, 0, NULL, NULL, NULL, NULL, &x)
                    ?: lz_program_parse(NULL, t->text.at, t->text.n, &program)
                    ?: lz_program_find(program, "main", &entry)
                    ?: lz_entry_call(entry, NULL, 1, &x, 1, &x);
    snprintf(t->message, sizeof t->message, "%s", lz_last_error());
    lz_array_drop(x);
    lz_program_free(program);
    return NULL;
}

/* On a thread with the stack that the docs ask for. */
static lz_status outcome(void (*write)(lz_text *out, int size), int size, float want)
{
    trial t = {.text.arena = &t.arena};
    write(&t.text, size);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (LZ_ADDRESS_SANITIZER ? 8 : 1) * MIB);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, &attributes, run_text, &t), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    lz_arena_free(&t.arena);
    assert_true(t.status != LZ_OK || t.result == want);
    return lz_fail(t.status, "%s", t.message);
}

#define F32 "tensor<f32>"
#define TAKES_X "(%%x: " F32 ") -> " F32 " {\n"
#define DOUBLES_X "%%y = stablehlo.add %%x, %%x : " F32 "\n"
#define RETURNS_Y "return %%y : " F32 " }\n"

/* Each function but the last calls the next, that many times. */
static void write_calls(lz_text *out, int depth, int calls)
{
    lz_text_format(out, "func.func @main" TAKES_X);
    for (int i = 0; i < depth; i++) {
        for (int j = 1; j < calls; j++)
            lz_text_format(out, "%%unused%d = call @f%d(%%x) : (" F32 ") -> " F32 "\n", j, i);
        lz_text_format(out, "%%y = call @f%d(%%x) : (" F32 ") -> " F32 "\n" RETURNS_Y, i);
        lz_text_format(out, "func.func @f%d" TAKES_X, i);
    }
    lz_text_format(out, DOUBLES_X RETURNS_Y);
}

static void chain_of_calls(lz_text *out, int depth)
{
    write_calls(out, depth, 1);
}

static void tree_of_calls(lz_text *out, int depth)
{
    write_calls(out, depth, 2);
}

static void recursion(lz_text *out, int unused)
{
    (void)unused;
    lz_text_format(out, "func.func @main" TAKES_X "%%y = call @main(%%x) : (" F32 ") -> " F32
                        "\n" RETURNS_Y);
}

/* The innermost doubles the value until it is 4, which ends them all. */
static void nested_loops(lz_text *out, int depth)
{
    lz_text_format(out, "func.func @main(%%x0: " F32 ") -> " F32 " {\n"
                        "%%four = stablehlo.constant dense<4.0> : " F32 "\n");
    for (int i = 0; i < depth; i++)
        lz_text_format(out,
                       "%%y%d = stablehlo.while(%%x%d = %%x%d) : " F32 " cond {\n"
                       "%%c = stablehlo.compare LT, %%x%d, %%four : (" F32 ", " F32
                       ") -> tensor<i1>\n stablehlo.return %%c : tensor<i1> } do {\n",
                       i, i + 1, i, i + 1);
    lz_text_format(out, "%%y%d = stablehlo.add %%x%d, %%x%d : " F32 "\n", depth, depth, depth);
    for (int i = depth; i > 0; i--)
        lz_text_format(out, "stablehlo.return %%y%d : " F32 " }\n", i);
    lz_text_format(out, "return %%y0 : " F32 " }\n");
}

TEST(calls_and_regions_nest_256_deep_and_no_deeper)
{
    assert_ok(outcome(chain_of_calls, 256, 2));
    assert_fails(outcome(chain_of_calls, 257, 0), LZ_ERR_LIMIT, "limit of 256");
    assert_fails(outcome(chain_of_calls, 20000, 0), LZ_ERR_LIMIT, "limit of 256");
    assert_fails(outcome(recursion, 0, 0), LZ_ERR_LIMIT, "may not call itself");
    assert_ok(outcome(nested_loops, 256, 4));
    assert_fails(outcome(nested_loops, 257, 0), LZ_ERR_LIMIT, "limit of 256");
}

TEST(too_many_ops_are_refused_before_any_is_made)
{
    assert_ok(lz_set_memory_limit(4 * MIB));
    assert_ok(outcome(tree_of_calls, 8, 2));
    assert_fails(outcome(tree_of_calls, 22, 0), LZ_ERR_LIMIT, "limit of 10000000 ops");
    assert_fails(outcome(tree_of_calls, 200, 0), LZ_ERR_LIMIT, "limit of 10000000 ops");
    assert_ok(lz_set_memory_limit(0));
}

static void nest_branches(void *user, lz_tensor **results)
{
    int *depth = user;
    if (--*depth < 0)
        results[0] = LZ_F32(5);
    else
        lz_cond(lz_scalar(LZ_BOOL, 1), nest_branches, nest_branches, depth, 1, results);
}

TEST(tensors_branches_have_the_same_limit)
{
    lz_tensor *x;
    nest_branches(&(int){256}, &x);
    assert_values(x, 5);
    nest_branches(&(int){257}, &x);
    assert_fails(lz_eval(1, &x), LZ_ERR_LIMIT, "limit of 256");
}

TEST(temporaries_that_together_pass_64_bits_are_refused)
{
    for (int bits = 45; bits <= 60; bits++) {
        lz_tensor *ramp = lz_iota(LZ_F32, LZ_SHAPE(INT64_C(1) << bits), 0), *sum = ramp;
        for (int i = 1; i <= 12; i++)
            sum = lz_add(sum, lz_cumsum(lz_mul(ramp, lz_scalar(LZ_F32, i)), 0, false, false));
        sum = lz_sum_all(sum);
        assert_ok(lz_set_memory_limit(64 * MIB));
        lz_status status = lz_eval(1, &sum);
        assert_ok(lz_set_memory_limit(0));
        assert_true(status == LZ_ERR_MEMORY || status == LZ_ERR_LIMIT);
    }
}

/* The cap */

TEST(what_would_pass_the_cap_fails_and_can_be_tried_again)
{
    assert_fails(lz_set_memory_limit(-1), LZ_ERR_ARGUMENT, "negative");
    assert_ok(lz_set_memory_limit(8 * MIB));
    assert_int_equal(lz_memory_limit(), 8 * MIB);
    lz_tensor *large = lz_ones(LZ_I8, LZ_SHAPE(9 * MIB));
    assert_fails(lz_eval(1, &large), LZ_ERR_MEMORY, "past the limit of 8388608");
    assert_ok(lz_set_memory_limit(0));
    assert_ok(lz_eval(1, &large));
    assert_true(lz_memory_held() >= 9 * MIB);
}

TEST(buffers_that_are_kept_for_reuse_give_way)
{
    assert_ok(lz_set_memory_limit(8 * MIB));
    for (int64_t bytes = MIB; bytes <= 6 * MIB; bytes += MIB) {
        lz_array *array;
        assert_ok(lz_array_new(LZ_U8, 1, &bytes, (lz_device){0}, &array));
        assert_in_range(lz_memory_held(), bytes, 8 * MIB);
        lz_array_drop(array);
    }
    assert_ok(lz_set_memory_limit(0));
}

TEST(a_chore_succeeds_or_fails_cleanly_under_any_cap)
{
    for (int i = 0; i < CHORES; i++) {
        lz_status status = LZ_ERR_MEMORY;
        uint64_t digest = 0;
        for (int64_t cap = 1; status == LZ_ERR_MEMORY; cap += cap / 4 + 1000) {
            lz_clear_program_cache();
            assert_ok(lz_set_memory_limit(cap));
            digest = 0;
            status = chores[i].run(&digest);
        }
        assert_ok(lz_set_memory_limit(0));
        assert_ok(status);
        assert_int_equal(digest, usual_digests[i]);
    }
}

/* Many shapes */

static int64_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoll(line + strcspn(line, " "), NULL, 10) * getpagesize();
}

/* Every second shape goes to the program. Each has other sizes, and so other code. */
static void add_up(const lz_entry *doubler, int64_t index)
{
    int64_t shape[] = {index % 47 + 1, index / 47 % 47 + 1, index / 47 / 47 % 47 + 1};
    int64_t n = shape[0] * shape[1], sum = 0;
    lz_scope scope = lz_scope_begin();
    if (index % 2) {
        lz_array *x, *y = NULL;
        assert_ok(lz_array_new(LZ_I8, 3, shape, (lz_device){0}, &x));
        int64_t last = lz_array_elements(x) - 1;
        ((int8_t *)lz_array_data(x))[last] = 3;
        assert_ok(lz_entry_call(doubler, NULL, 1, &x, 1, &y));
        assert_int_equal(((int8_t *)lz_array_data(y))[last], 6);
        lz_array_drop(x);
        lz_array_drop(y);
    } else {
        assert_ok(lz_item_int(lz_sum_all(lz_iota(LZ_I32, 3, shape, 2)), &sum));
        assert_int_equal(sum, n * shape[2] * (shape[2] - 1) / 2);
    }
    assert_ok(lz_scope_end(scope));
}

TEST(memory_is_flat_over_many_shapes)
{
    enum { SHAPES = LZ_ADDRESS_SANITIZER ? 3000 : 100000 };
    static const char text[] = "func.func @main(%x: tensor<?x?x?xi8>) -> tensor<?x?x?xi8> {\n"
                               "  %y = stablehlo.add %x, %x : tensor<?x?x?xi8>\n"
                               "  return %y : tensor<?x?x?xi8> }";
    lz_program *program;
    assert_ok(lz_program_parse(NULL, text, sizeof text - 1, &program));
    int64_t compiles = lz_metrics().compiles, held = 0, resident = 0;
    for (int64_t i = 0; i < SHAPES; i++) {
        add_up(lz_program_entry(program, 0), i);
        if (i == 2500) { /* both caches are full */
            held = lz_memory_held();
            resident = resident_bytes();
        }
    }
    print_message("held %d KiB, then %d; resident %d KiB, then %d\n", (int)(held >> 10),
                  (int)(lz_memory_held() >> 10), (int)(resident >> 10),
                  (int)(resident_bytes() >> 10));
    assert_int_equal(lz_metrics().compiles - compiles, SHAPES);
    assert_true(lz_memory_held() < held + 4 * MIB);
    assert_true(LZ_ADDRESS_SANITIZER || resident_bytes() < resident + 8 * MIB); /* it quarantines */

    assert_ok(lz_set_memory_limit(lz_memory_held() + MIB));
    add_up(lz_program_entry(program, 0), 0);
    add_up(lz_program_entry(program, 0), 1);
    assert_true(lz_memory_held() < lz_memory_limit() / 2); /* the caches have shrunk to suit */
    assert_ok(lz_set_memory_limit(0));
    lz_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CONTEXT(memory_is_flat_over_many_shapes), /* first, while the heap has no slack */
        IN_CONTEXT(calls_and_regions_nest_256_deep_and_no_deeper),
        IN_CONTEXT(too_many_ops_are_refused_before_any_is_made),
        IN_CONTEXT(tensors_branches_have_the_same_limit),
        IN_CONTEXT(temporaries_that_together_pass_64_bits_are_refused),
        IN_CONTEXT(what_would_pass_the_cap_fails_and_can_be_tried_again),
        IN_CONTEXT(buffers_that_are_kept_for_reuse_give_way),
        IN_CONTEXT(a_chore_succeeds_or_fails_cleanly_under_any_cap),
    };
    lz_set_threads(1);
    return cmocka_run_group_tests(tests, begin_chores, end_chores);
}
