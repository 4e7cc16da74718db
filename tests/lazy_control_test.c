/* Loops, branches, cancellation, threads and deep graphs in the lazy API. */
#include <pthread.h>
#include <unistd.h>

#include "support/tensors.h"

static lz_tensor *integer(int64_t value)
{
    return lz_scalar_int(LZ_I64, value);
}

/* Loops and branches. The state is a counter and a value, and user is a list of tensors. */

static lz_tensor *below_limit(void *user, lz_tensor *const *state)
{
    return lz_less(state[0], ((lz_tensor **)user)[0]);
}

static void multiply_by_factor(void *user, lz_tensor *const *state, lz_tensor **next)
{
    next[0] = lz_add(state[0], integer(1));
    next[1] = lz_mul(state[1], ((lz_tensor **)user)[1]);
}

TEST(a_loop_runs_once_for_all_of_its_results_and_compiles_once)
{
    for (int steps = 0; steps < 4; steps++) {
        lz_tensor *captured[] = {integer(steps), lz_neg(LZ_F32(-2, -3))}, *results[2];
        lz_metrics_reset();
        assert_ok(lz_while(LZ_TENSORS(integer(0), LZ_F32(1, 1)), below_limit, multiply_by_factor,
                           captured, results));
        assert_ok(lz_eval(1, &results[1]));
        assert_true(lz_tensor_is_computed(results[0]));
        assert_int_equal(lz_metrics().compiles, steps == 0);
        assert_values(results[0], steps);
        assert_values(results[1], 1 << steps, (double[]){1, 3, 9, 27}[steps]);
    }
}

static void halve(void *n, lz_tensor **results)
{
    results[0] = lz_div(n, integer(2));
}

static void triple_and_add_one(void *n, lz_tensor **results)
{
    results[0] = lz_add(lz_mul(n, integer(3)), integer(1));
}

static lz_tensor *above_one(void *user, lz_tensor *const *state)
{
    (void)user;
    return lz_greater(state[1], integer(1));
}

static void collatz_step(void *user, lz_tensor *const *state, lz_tensor **next)
{
    (void)user;
    next[0] = lz_add(state[0], integer(1));
    lz_tensor *even = lz_equal(lz_rem(state[1], integer(2)), integer(0));
    lz_cond(even, halve, triple_and_add_one, state[1], 1, &next[1]);
}

TEST(a_branch_inside_a_loop_sees_the_loops_state)
{
    lz_tensor *results[2];
    assert_ok(
        lz_while(LZ_TENSORS(integer(0), integer(27)), above_one, collatz_step, NULL, results));
    assert_values(results[0], 111);
}

static void read_the_state(void *status, lz_tensor *const *state, lz_tensor **next)
{
    int64_t value;
    *(lz_status *)status = lz_item_int(lz_neg(state[0]), &value);
    next[0] = state[0];
    next[1] = integer(0);
}

static void forget(void *user, lz_tensor **results)
{
    (void)user, (void)results;
}

TEST(mistakes_in_bodies_are_errors)
{
    lz_tensor *captured[] = {integer(3), LZ_F32(2, 2)}, *results[2];
    assert_fails(lz_while(LZ_TENSORS(integer(0), LZ_F32(1)), below_limit, multiply_by_factor,
                          captured, results),
                 LZ_ERR_SHAPE, "result 1 of the body is f32[2], but its initial value is f32[1]");
    assert_error(results[0], LZ_ERR_SHAPE, "while: result 1");
    assert_fails(lz_while(LZ_TENSORS(LZ_I64(0), LZ_F32(1, 1)), below_limit, multiply_by_factor,
                          captured, results),
                 LZ_ERR_SHAPE, "the condition must be a bool scalar, but is bool[1]");
    assert_fails(lz_cond(lz_scalar(LZ_BOOL, 1), halve, forget, integer(1), 1, results),
                 LZ_ERR_ARGUMENT, "the second branch did not store result 0");

    lz_status read = LZ_OK;
    assert_ok(
        lz_while(LZ_TENSORS(integer(5), integer(2)), above_one, read_the_state, &read, results));
    assert_int_equal(read, LZ_ERR_ARGUMENT);
    assert_values(results[0], 5);
}

static lz_tensor *by_distance(void *centre, lz_tensor *const *first, lz_tensor *const *second)
{
    return lz_less(lz_abs(lz_sub(first[0], centre)), lz_abs(lz_sub(second[0], centre)));
}

TEST(a_comparison_may_capture_tensors)
{
    lz_tensor *sorted[2];
    assert_ok(lz_sort_by(LZ_TENSORS(LZ_I64(0, 7, 4, 3, 6), LZ_F32(0, 1, 2, 3, 4)), by_distance,
                         integer(5), 0, sorted));
    assert_values(sorted[0], 4, 6, 7, 3, 0);
    assert_values(sorted[1], 2, 4, 1, 3, 0);
}

/* Cancellation */

TEST(cancelling_before_a_run_changes_nothing)
{
    lz_tensor *slot = NULL;
    lz_set(&slot, lz_neg(LZ_F32(1)));
    lz_context_cancel(lz_context_current());
    assert_fails(lz_barrier(), LZ_ERR_CANCELLED, "cancelled");
    assert_ok(lz_barrier());
    assert_true(lz_tensor_is_computed(slot));
    assert_values(slot, -1);
    lz_drop(slot);
}

static void *cancel_soon(void *context)
{
    usleep(20000);
    lz_context_cancel(context);
    return NULL;
}

TEST(cancelling_midway_leaves_errors)
{
    lz_tensor *ones = lz_ones(LZ_F32, LZ_SHAPE(10000)), *captured[] = {integer(INT64_MAX), ones};
    lz_tensor *results[2];
    assert_ok(
        lz_while(LZ_TENSORS(integer(0), ones), below_limit, multiply_by_factor, captured, results));
    lz_tensor *later = lz_neg(results[0]), *unrelated = lz_neg(integer(1));
    while (lz_tensor_status(results[1]) == LZ_OK) { /* again, if it was cancelled too early */
        pthread_t thread;
        pthread_create(&thread, NULL, cancel_soon, lz_context_current());
        assert_fails(lz_eval(1, &results[1]), LZ_ERR_CANCELLED, "cancelled");
        pthread_join(thread, NULL);
    }
    assert_error(results[0], LZ_ERR_CANCELLED, "cancelled");
    assert_fails(lz_eval(LZ_TENSORS(later, unrelated)), LZ_ERR_CANCELLED, "cancelled");
    assert_true(lz_tensor_is_computed(unrelated));
}

/* Threads */

enum { THREADS = 4, LINKS = 200, WIDTH = 64 };

typedef struct reader {
    lz_tensor *links[LINKS];
    int stride, wrong;
} reader;

/* Reads, extends and drops a chain that the other threads are reading too, in another order. */
static void *read_chain(void *context)
{
    reader *r = context;
    for (int n = 0; n < LINKS; n++) {
        int i = n * r->stride % LINKS;
        double sum = 0;
        lz_scope scope = lz_scope_begin();
        lz_tensor *slot = NULL;
        lz_set(&slot, r->links[i]);
        lz_drop(r->links[i]);
        r->wrong += n % 2 && lz_barrier() != LZ_OK;
        r->wrong += lz_item(lz_sum_all(slot), &sum) != LZ_OK || sum != WIDTH * (i + 1);
        lz_set(&slot, NULL);
        lz_scope_end(scope);
    }
    return NULL;
}

TEST(threads_share_a_pending_graph)
{
    reader readers[THREADS] = {{.stride = 1}, {.stride = 3}, {.stride = 7}, {.stride = LINKS - 1}};
    lz_scope scope = lz_scope_begin();
    lz_tensor *x = lz_zeros(LZ_F32, LZ_SHAPE(WIDTH));
    for (int i = 0; i < LINKS; i++) {
        x = lz_add(x, lz_ones_like(x));
        for (int t = 0; t < THREADS; t++)
            readers[t].links[i] = lz_keep(x);
    }
    assert_ok(lz_scope_end(scope));

    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++)
        pthread_create(&threads[t], NULL, read_chain, &readers[t]);
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    for (int t = 0; t < THREADS; t++)
        assert_int_equal(readers[t].wrong, 0);
}

typedef struct task {
    lz_context *context;
    lz_tensor *slot;
    lz_status status;
} task;

static void *store_negated(void *context)
{
    task *t = context;
    lz_tensor *negated;
    lz_apply(t->context, lz_operation_find("neg"), 1, &(lz_argument){.pointer = t->slot}, 1,
             &negated);
    lz_argument arguments[] = {{.pointer = &t->slot}, {.pointer = negated}};
    t->status = lz_apply(t->context, lz_operation_find("set"), 2, arguments, 0, NULL);
    lz_drop(negated);
    lz_apply(t->context, lz_operation_find("exp"), 1, &(lz_argument){.pointer = t->slot}, 1,
             &negated);
    return negated;
}

TEST(a_context_moves_between_threads)
{
    task t = {.slot = lz_keep(LZ_I32(5))};
    assert_ok(lz_context_new(&t.context));
    pthread_t thread;
    void *failed_result;
    pthread_create(&thread, NULL, store_negated, &t);
    pthread_join(thread, &failed_result);
    assert_ok(t.status);
    assert_null(failed_result);
    assert_string_equal(lz_context_error(t.context),
                        "exp: i32[1] must have a floating-point or complex type");

    assert_ok(lz_barrier());
    assert_false(lz_tensor_is_computed(t.slot));
    assert_ok(lz_apply(t.context, lz_operation_find("barrier"), 0, NULL, 0, NULL));
    assert_true(lz_tensor_is_computed(t.slot));
    lz_context_free(t.context);
    assert_values(t.slot, -5);
    lz_drop(t.slot);
}

/* Deep graphs */

static void *run_long_chain(void *result)
{
    lz_scope scope = lz_scope_begin();
    lz_tensor *step = LZ_I32(3), *x = step;
    for (int i = 1; i < 500000; i++)
        x = lz_add(x, step);
    x = lz_keep(x);
    lz_scope_end(scope);
    lz_item_int(x, result);
    lz_drop(x);
    return NULL;
}

TEST(a_long_chain_is_cut_and_needs_little_stack)
{
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 256 << 10);
    pthread_t thread;
    int64_t result = 0;
    assert_int_equal(pthread_create(&thread, &small_stack, run_long_chain, &result), 0);
    pthread_join(thread, NULL);
    assert_int_equal(result, 1500000);
    assert_int_equal(lz_metrics().runs, 500000 / LZ_TRACE_LIMIT);
}

TEST(sharing_does_not_make_a_trace_look_large)
{
    lz_tensor *x = LZ_F64(1);
    for (int i = 0; i < 60; i++)
        x = lz_add(x, x);
    assert_int_equal(lz_metrics().runs, 0);
    assert_values(x, 0x1p60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CONTEXT(a_loop_runs_once_for_all_of_its_results_and_compiles_once),
        IN_CONTEXT(a_branch_inside_a_loop_sees_the_loops_state),
        IN_CONTEXT(mistakes_in_bodies_are_errors),
        IN_CONTEXT(a_comparison_may_capture_tensors),
        IN_CONTEXT(cancelling_before_a_run_changes_nothing),
        IN_CONTEXT(cancelling_midway_leaves_errors),
        IN_CONTEXT(threads_share_a_pending_graph),
        IN_CONTEXT(a_context_moves_between_threads),
        IN_CONTEXT(a_long_chain_is_cut_and_needs_little_stack),
        IN_CONTEXT(sharing_does_not_make_a_trace_look_large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
