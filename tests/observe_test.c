/* Names, the reasons for compiling, and profiles. python/test_observing.py has JAX read graphs. */
#include <stdio.h>
#include <string.h>

#include "support/tensors.h"

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

TEST(a_name_is_in_messages_and_not_in_programs)
{
    lz_tensor *x = LZ_F32(1, 2);
    assert_null(lz_tensor_name(x));
    assert_values(lz_neg(x), -1, -2);
    const char *first = lz_tensor_name(lz_named(x, "first"));
    assert_string_equal(lz_tensor_name(lz_named(x, "second")), "second");
    assert_string_equal(first, "first");
    lz_metrics_reset();
    assert_values(lz_named(lz_neg(x), "y"), -1, -2);
    assert_int_equal(lz_metrics().compiles, 0);
    assert_error(lz_matmul(x, LZ_F32(1)), LZ_ERR_SHAPE, "f32[2] \"second\" by f32[1]");
    assert_error(lz_named(x, NULL), LZ_ERR_ARGUMENT, "named: the name is NULL");
}

TEST(the_graph_of_the_next_barrier_has_only_what_slots_need)
{
    lz_tensor *x = LZ_F32(1, 2), *slot = NULL;
    char *text;
    lz_exp(x);
    assert_ok(lz_set(&slot, lz_named(lz_tanh(x), "kept")));
    assert_ok(lz_show_graph(0, NULL, LZ_GRAPH_STABLEHLO, &text));
    assert_contains(text, "stablehlo.tanh %arg0 : tensor<2xf32> loc(\"kept\")");
    assert_null(strstr(text, "exponential"));
    assert_false(lz_tensor_is_computed(slot));
    lz_text_free(text);
    lz_set(&slot, NULL);
    assert_ok(lz_show_graph(0, NULL, LZ_GRAPH_STABLEHLO, &text));
    assert_contains(text, "@main()");
    lz_text_free(text);
    assert_fails(lz_show_graph(LZ_TENSORS(lz_add(x, LZ_I32(1))), LZ_GRAPH_DOT, &text), LZ_ERR_TYPE,
                 "add: ");
    assert_null(text);
}

static char reason[256];

static void remember(void *user, const char *text)
{
    snprintf(user, sizeof reason, "%s", text);
}

static void assert_explained(lz_tensor *x, const char *part)
{
    reason[0] = '\0';
    assert_ok(lz_eval(1, &x));
    assert_contains(reason, part);
    assert_int_equal(!reason[0], !part[0]);
}

TEST(each_compilation_is_explained_by_its_nearest_neighbour)
{
    lz_clear_program_cache();
    lz_explain_compiles(remember, reason);
    lz_tensor *x = LZ_F32(1, 2, 3), *longer = lz_named(LZ_F32(1, 2, 3, 4, 5, 6, 7, 8), "batch");
    assert_explained(lz_exp(lz_neg(x)), "compiling a program of 2 steps: the cache is empty");
    assert_explained(lz_exp(lz_neg(x)), "");
    assert_explained(lz_roll(x, 0, 1), "no recent program begins like it");
    assert_explained(lz_exp(lz_neg(longer)), "argument 0 is f32[8] \"batch\", but was f32[3]");
    assert_explained(lz_sin(lz_neg(x)), "step 1 is sine -> f32[3], but was exponential");
    assert_explained(lz_neg(x), "step 1 is the end, but was sine");
    assert_explained(lz_slice(x, 0, 0, 1, 1), "compiling");
    assert_explained(lz_slice(x, 0, 1, 2, 1), "slice -> f32[1], with other axes, bounds or");
    assert_explained(lz_rms_norm(x, NULL, 0.1), "compiling");
    assert_explained(lz_rms_norm(x, NULL, 0.2), "constant -> f32[], with another value");

    lz_scope scope = lz_scope_begin();
    lz_tensor *spent = lz_scope_return(scope, lz_exp(lz_neg(LZ_F32(1, 2, 3, 4, 5, 6, 7, 8))));
    assert_explained(spent, "argument 0, f32[8], can now be overwritten");
    assert_ok(lz_set_threads(lz_threads() + 1));
    assert_explained(lz_neg(x), "the number of threads is");
    assert_ok(lz_set_threads(0));
    lz_explain_compiles(NULL, NULL);
    assert_explained(lz_cos(x), "");
}

TEST(a_profile_counts_what_ran_while_it_was_open)
{
    lz_profile *profile;
    char *table;
    lz_tensor *x = LZ_F32(1, 2, 3, 4, 5);
    assert_fails(lz_profile_end(&profile), LZ_ERR_ARGUMENT, "no profile is open");
    assert_ok(lz_eval(LZ_TENSORS(lz_tanh(x))));
    assert_ok(lz_profile_begin());
    assert_fails(lz_profile_begin(), LZ_ERR_ARGUMENT, "open already");
    for (int i = 0; i < 37; i++)
        assert_ok(lz_eval(LZ_TENSORS(lz_tanh(x))));
    lz_clear_program_cache();
    assert_ok(lz_profile_end(&profile));
    assert_ok(lz_eval(LZ_TENSORS(lz_tanh(x))));

    assert_ok(lz_profile_table(profile, &table));
    assert_contains(table, "compiles: 0 in 0.000 ms\nruns: 37 in ");
    assert_contains(table, "\n100.0% ");
    assert_contains(table, "  37 ");
    assert_contains(table, "kernel0: tanh -> f32[5]\n");
    assert_fails(lz_profile_write_trace(profile, "tests/absent/trace.json"), LZ_ERR_IO, "absent");
    lz_text_free(table);
    lz_profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CONTEXT(a_name_is_in_messages_and_not_in_programs),
        IN_CONTEXT(the_graph_of_the_next_barrier_has_only_what_slots_need),
        IN_CONTEXT(each_compilation_is_explained_by_its_nearest_neighbour),
        IN_CONTEXT(a_profile_counts_what_ran_while_it_was_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
