/* Scopes, errors, slots, barriers, the program cache and memory in the lazy API. */
#include <string.h>

#include "lazy/tensor.h"
#include "support/tensors.h"

enum { LARGE = 1000 };

/* Computed, in a buffer of its own. */
static void set_ramp(lz_tensor **slot)
{
    lz_scope scope = lz_scope_begin();
    assert_ok(lz_set(slot, lz_arange(LZ_F32, 0, LARGE, 1)));
    assert_ok(lz_scope_end(scope));
    assert_ok(lz_barrier());
}

static void increment(lz_tensor **slot, double amount)
{
    lz_scope scope = lz_scope_begin();
    lz_set(slot, lz_add(*slot, lz_scalar_like(*slot, amount)));
    assert_ok(lz_scope_end(scope));
}

/* Scopes */

TEST(nothing_is_computed_until_it_is_read)
{
    lz_tensor *y = lz_mul(LZ_F32(1, 2, 3), lz_scalar(LZ_F32, 2));
    assert_false(lz_tensor_is_computed(y));
    assert_int_equal(lz_tensor_size(y, -1), 3);
    assert_int_equal(lz_metrics().runs, 0);
    assert_values(y, 2, 4, 6);
    assert_true(lz_tensor_is_computed(y));
}

TEST(a_scope_frees_all_but_what_is_kept)
{
    int64_t before = lz_metrics().live_bytes;
    lz_scope scope = lz_scope_begin();
    lz_tensor *x = lz_ones(LZ_F32, LZ_SHAPE(LARGE)), *kept = lz_keep(lz_sum_all(x));
    assert_ok(lz_eval(1, &x));
    assert_ok(lz_scope_end(scope));
    assert_true(lz_metrics().live_bytes > before); /* the sum is pending, and needs x */
    assert_values(kept, LARGE);
    assert_int_equal(lz_metrics().live_bytes, before);
    lz_drop(kept);
}

TEST(a_scope_hands_on_its_result_or_its_error)
{
    lz_scope scope = lz_scope_begin();
    assert_values(lz_scope_return(scope, lz_neg(LZ_I32(4))), -4);
    scope = lz_scope_begin();
    lz_exp(LZ_I32(1));
    assert_error(lz_scope_return(scope, LZ_I32(4)), LZ_ERR_TYPE, "exp: i32[1] must have");
}

TEST(ending_a_scope_ends_those_inside_it)
{
    lz_scope outer = lz_scope_begin(), inner = lz_scope_begin();
    assert_ok(lz_scope_end(outer));
    assert_fails(lz_scope_end(inner), LZ_ERR_ARGUMENT, "already ended");
    assert_fails(lz_scope_end(outer), LZ_ERR_ARGUMENT, "already ended");
}

/* Errors */

TEST(a_scope_that_has_ended_cannot_end_a_later_one)
{
    lz_scope ended = lz_scope_begin();
    assert_ok(lz_scope_end(ended));
    lz_tensor *x = LZ_F32(1, 2);
    lz_scope later = lz_scope_begin();
    assert_fails(lz_scope_end(ended), LZ_ERR_ARGUMENT, "already ended");
    assert_ok(lz_scope_end(later));
    assert_values(x, 1, 2);
}

TEST(an_integer_scalar_is_rounded_once)
{
    int64_t past_a_tie = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    assert_values(lz_scalar_int(LZ_F32, past_a_tie), 0x1.000002p60);
    assert_values(lz_scalar_int(LZ_F32, -past_a_tie), -0x1.000002p60);
    assert_values(lz_scalar_int(LZ_F64, past_a_tie), 0x1.000001p60);
}

TEST(the_first_error_comes_out_everywhere)
{
    const char *message = "matmul: cannot multiply f32[32,784] by f32[128,10]: inner sizes 784 and "
                          "128 must be equal";
    lz_scope scope = lz_scope_begin();
    lz_tensor *x = lz_zeros(LZ_F32, LZ_SHAPE(32, 784)), *w = lz_zeros(LZ_F32, LZ_SHAPE(128, 10));
    lz_tensor *y = lz_sum_all(lz_softmax(lz_relu(lz_matmul(x, w)), 1));
    lz_add(x, w);
    double value;
    assert_error(y, LZ_ERR_SHAPE, message);
    assert_fails(lz_item(y, &value), LZ_ERR_SHAPE, message);
    assert_fails(lz_eval(1, &y), LZ_ERR_SHAPE, message);
    assert_fails(lz_scope_end(scope), LZ_ERR_SHAPE, message);
    assert_string_equal(lz_last_error(), message);
}

TEST(an_error_is_reported_by_the_scope_that_uses_it)
{
    lz_tensor *error = lz_neg(NULL);
    lz_scope scope = lz_scope_begin();
    assert_ok(lz_scope_end(scope));
    scope = lz_scope_begin();
    lz_abs(error);
    assert_fails(lz_scope_end(scope), LZ_ERR_ARGUMENT, "neg: a tensor is NULL");
}

TEST(ops_name_themselves_when_devices_differ)
{
    lz_tensor *x = LZ_I32(1, 0), *far = lz_neg(x);
    far->device = (lz_device){LZ_DEVICE_CUDA, 1}; /* nothing is computed, so it need not exist */
    assert_error(lz_sub(x, far), LZ_ERR_DEVICE, "sub: i32[2] is on cpu, but i32[2] is on cuda:1");
    assert_error(lz_matmul(far, x), LZ_ERR_DEVICE, "matmul: i32[2] is on cuda:1");
    assert_error(lz_take(x, far, 0), LZ_ERR_DEVICE, "take: ");
    assert_error(lz_where(lz_equal(far, far), x, x), LZ_ERR_DEVICE, "where: bool[2] is on cuda:1");
}

TEST(slots_refuse_an_error_all_together)
{
    lz_tensor *slots[2] = {lz_keep(LZ_F32(1)), lz_keep(LZ_F32(2))};
    lz_tensor *next[] = {lz_neg(slots[0]), lz_reshape(slots[1], LZ_SHAPE(3))};
    assert_fails(lz_set_all(2, slots, next), LZ_ERR_SHAPE, "reshape: cannot arrange the 1 element");
    assert_fails(lz_barrier(), LZ_ERR_SHAPE, "reshape");
    assert_ok(lz_barrier());
    assert_values(slots[0], 1);
    assert_values(slots[1], 2);
    assert_ok(lz_set_all(2, slots, (lz_tensor *[]){NULL, NULL}));
}

TEST(a_refusal_that_its_scope_reported_does_not_fail_a_later_barrier)
{
    lz_tensor *slot = NULL;
    lz_scope scope = lz_scope_begin();
    lz_set(&slot, lz_neg(NULL));
    assert_fails(lz_scope_end(scope), LZ_ERR_ARGUMENT, "NULL");
    assert_ok(lz_barrier());
    assert_null(slot);
}

TEST(running_out_of_memory_leaves_a_tensor_pending)
{
    lz_tensor *x = LZ_F32(3), *vast = lz_broadcast_to(x, LZ_SHAPE(INT64_C(1) << 55));
    assert_fails(lz_eval(1, &vast), LZ_ERR_MEMORY, "out of memory");
    assert_ok(lz_tensor_status(vast));
    assert_values(lz_slice(vast, 0, 5, 7, 1), 3, 3);
    assert_error(lz_broadcast_to(x, LZ_SHAPE(INT64_MAX, 2)), LZ_ERR_LIMIT, "limit");
}

/* Barriers and the cache */

TEST(barrier_fuses_temporaries_away)
{
    lz_tensor *temporary = lz_neg(LZ_F32(-1, 0, 2)), *y = NULL;
    lz_set(&y, lz_relu(temporary));
    assert_ok(lz_barrier());
    assert_int_equal(lz_metrics().outputs, 1);
    assert_int_equal(lz_metrics().barriers, 1);
    assert_false(lz_tensor_is_computed(temporary));
    assert_values(y, 1, 0, 0);
    assert_values(temporary, 1, 0, -2);
    lz_drop(y);
}

TEST(barrier_skips_what_has_left_its_slot)
{
    lz_tensor *replaced = lz_neg(LZ_F32(1)), *slot = NULL, *dropped = NULL;
    lz_set(&slot, replaced);
    lz_set(&slot, NULL);
    lz_scope scope = lz_scope_begin();
    lz_set(&dropped, lz_neg(LZ_F32(2)));
    assert_ok(lz_scope_end(scope));
    lz_drop(dropped);
    assert_ok(lz_barrier());
    assert_int_equal(lz_metrics().runs, 0);
}

TEST(slots_can_exchange_their_own_tensors)
{
    lz_tensor *slots[3] = {0};
    lz_scope scope = lz_scope_begin();
    lz_set_all(3, slots, (lz_tensor *[]){lz_neg(LZ_I32(1)), lz_neg(LZ_I32(2)), lz_neg(LZ_I32(3))});
    assert_ok(lz_scope_end(scope));
    assert_ok(lz_set_all(2, slots + 1, slots));
    assert_ok(lz_barrier());
    assert_int_equal(lz_metrics().outputs, 2);
    assert_values(lz_concat(3, slots, 0), -1, -1, -2);
    lz_set_all(3, slots, (lz_tensor *[3]){0});
}

TEST(a_new_scalar_reuses_the_program)
{
    lz_tensor *x = NULL;
    set_ramp(&x);
    lz_metrics_reset();
    for (int amount = 0; amount < 4; amount++) {
        increment(&x, amount);
        assert_ok(lz_barrier());
    }
    assert_int_equal(lz_metrics().compiles, 1);
    assert_int_equal(lz_metrics().cache_hits, 3);
    assert_values(lz_slice(x, 0, 0, 2, 1), 6, 7);
    lz_drop(x);
}

TEST(the_order_of_asking_does_not_change_the_program)
{
    for (int first = 0; first < 2; first++) {
        lz_tensor *x = LZ_F32(1, 4), *both[2];
        both[0] = lz_sqrt(x);
        both[1] = lz_neg(both[0]);
        assert_ok(lz_eval(LZ_TENSORS(both[first], both[!first], both[first])));
    }
    assert_int_equal(lz_metrics().compiles, 1);
}

TEST(programs_that_differ_slightly_are_told_apart)
{
    lz_tensor *x = LZ_F32(1, 2, 3), *y = LZ_F32(5, 5, 5);
    assert_values(lz_sub(x, y), -4, -3, -2);
    assert_values(lz_sub(x, x), 0, 0, 0);
    assert_values(lz_slice(x, 0, 0, 2, 1), 1, 2);
    assert_values(lz_slice(x, 0, 1, 3, 1), 2, 3);
    assert_values(lz_zeros_like(x), 0, 0, 0);
    assert_values(lz_ones_like(x), 1, 1, 1);
    assert_values(lz_sum_all(y), 15);
    assert_values(lz_prod_all(y), 125);
}

/* Donation */

TEST(an_update_in_a_slot_happens_in_place)
{
    lz_tensor *x = NULL;
    set_ramp(&x);
    void *buffer = x->data;
    increment(&x, 1);
    assert_ok(lz_barrier());
    assert_ptr_equal(x->data, buffer);
    lz_drop(x);
}

TEST(a_buffer_is_not_reused_while_anything_can_reach_it)
{
    for (int by_pending_work = 0; by_pending_work < 2; by_pending_work++) {
        lz_tensor *x = NULL;
        set_ramp(&x);
        lz_scope scope = lz_scope_begin();
        lz_tensor *doubled = lz_add(x, x), *witness = lz_keep(by_pending_work ? doubled : x);
        lz_set(&x, lz_neg(doubled));
        assert_ok(lz_scope_end(scope));
        assert_ok(lz_barrier());
        assert_values(lz_select(x, 0, 3), -6);
        assert_values(lz_select(witness, 0, 3), by_pending_work ? 6 : 3);
        lz_drop(witness);
        lz_drop(x);
    }
}

/* Arrays */

static void count_release(void *count)
{
    ++*(int *)count;
}

TEST(a_borrow_is_never_written_and_is_released_once_unneeded)
{
    float data[LARGE] = {7};
    int released = 0;
    lz_array *array;
    assert_ok(lz_array_wrap(data, LZ_F32, LZ_SHAPE(LARGE), NULL, count_release, &released, &array));
    lz_tensor *x = NULL;
    lz_scope scope = lz_scope_begin();
    lz_set(&x, lz_neg(lz_borrow(array)));
    assert_ok(lz_scope_end(scope));
    lz_array_drop(array);
    assert_int_equal(released, 0);
    assert_ok(lz_barrier());
    assert_int_equal(released, 1);
    assert_true(data[0] == 7);
    assert_values(lz_select(x, 0, 0), -7);
    lz_drop(x);
}

TEST(pending_work_does_not_see_a_later_write)
{
    int32_t data[] = {1, 2, 3, 4, 5, 6};
    lz_array *columns;
    assert_ok(lz_array_wrap(data, LZ_I32, LZ_SHAPE(3, 2), (int64_t[]){1, 3}, NULL, NULL, &columns));
    lz_tensor *negated = lz_neg(lz_snapshot(columns));
    memset(data, 0, sizeof data);
    assert_values(negated, -1, -4, -2, -5, -3, -6);
    lz_array_drop(columns);
}

TEST(a_tensor_can_be_read_into_the_view_that_it_borrows)
{
    int32_t data[] = {1, 2, 3, 4};
    lz_array *forward, *backward;
    assert_ok(lz_array_wrap(data, LZ_I32, LZ_SHAPE(4), NULL, NULL, NULL, &forward));
    assert_ok(lz_array_flip(forward, LZ_AXES(0), &backward));
    assert_ok(lz_read(lz_borrow(forward), backward));
    assert_memory_equal(data, ((int32_t[]){4, 3, 2, 1}), sizeof data);
    assert_fails(lz_read(LZ_I32(1), forward), LZ_ERR_SHAPE, "i32[1] into an array of i32[4]");
    assert_fails(lz_read(LZ_F32(1, 2, 3, 4), forward), LZ_ERR_TYPE, "cannot read f32[4]");
    lz_array_drop(backward);
    lz_array_drop(forward);
}

TEST(items_and_text_are_read_in_the_logical_type)
{
    double real;
    int64_t integer;
    char *text;
    assert_ok(lz_item(lz_physical_cast(LZ_F32(1.01F), LZ_BF16), &real));
    assert_true(real == 1.0078125);
    assert_ok(lz_item_int(lz_scalar_int(LZ_I64, INT64_MIN + 1), &integer));
    assert_true(integer == INT64_MIN + 1);
    assert_ok(lz_format(lz_neg(LZ_I32(1, -20)), &text));
    assert_string_equal(text, "[-1 20]");
    lz_text_free(text);
    assert_fails(lz_item(LZ_F32(1, 2), &real), LZ_ERR_SHAPE, "f32[2] must have one element");
    assert_fails(lz_item_int(LZ_F32(1), &integer), LZ_ERR_TYPE, "not an integer");
    assert_fails(lz_read_data(LZ_F32(1, 2), LZ_F64, 1, &real), LZ_ERR_TYPE, "1 elements of f64");
}

/* Tracking */

TEST(history_lasts_until_the_tracking_scope_ends)
{
    lz_tensor *w = NULL;
    set_ramp(&w);
    lz_scope tracking = lz_scope_begin();
    assert_ok(lz_track(1, &w));
    lz_scope inner = lz_scope_begin();
    lz_tensor *tracked = lz_keep(lz_neg(w)), *stopped = lz_keep(lz_neg(lz_stop_gradient(w)));
    assert_ok(lz_eval(LZ_TENSORS(tracked, stopped)));
    assert_ok(lz_scope_end(inner));
    assert_int_equal(tracked->n_in, 1);
    assert_int_equal(stopped->n_in, 0);
    assert_ok(lz_scope_end(tracking));
    assert_int_equal(tracked->n_in, 0);
    assert_int_equal(w->references, 1);
    assert_fails(lz_track(LZ_TENSORS(LZ_I32(1))), LZ_ERR_TYPE, "track: i32[1]");
    lz_drop(tracked);
    lz_drop(stopped);
    lz_drop(w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CONTEXT(nothing_is_computed_until_it_is_read),
        IN_CONTEXT(a_scope_frees_all_but_what_is_kept),
        IN_CONTEXT(a_scope_hands_on_its_result_or_its_error),
        IN_CONTEXT(ending_a_scope_ends_those_inside_it),
        IN_CONTEXT(a_scope_that_has_ended_cannot_end_a_later_one),
        IN_CONTEXT(an_integer_scalar_is_rounded_once),
        IN_CONTEXT(the_first_error_comes_out_everywhere),
        IN_CONTEXT(an_error_is_reported_by_the_scope_that_uses_it),
        IN_CONTEXT(ops_name_themselves_when_devices_differ),
        IN_CONTEXT(slots_refuse_an_error_all_together),
        IN_CONTEXT(a_refusal_that_its_scope_reported_does_not_fail_a_later_barrier),
        IN_CONTEXT(running_out_of_memory_leaves_a_tensor_pending),
        IN_CONTEXT(barrier_fuses_temporaries_away),
        IN_CONTEXT(barrier_skips_what_has_left_its_slot),
        IN_CONTEXT(slots_can_exchange_their_own_tensors),
        IN_CONTEXT(a_new_scalar_reuses_the_program),
        IN_CONTEXT(the_order_of_asking_does_not_change_the_program),
        IN_CONTEXT(programs_that_differ_slightly_are_told_apart),
        IN_CONTEXT(an_update_in_a_slot_happens_in_place),
        IN_CONTEXT(a_buffer_is_not_reused_while_anything_can_reach_it),
        IN_CONTEXT(a_borrow_is_never_written_and_is_released_once_unneeded),
        IN_CONTEXT(pending_work_does_not_see_a_later_write),
        IN_CONTEXT(a_tensor_can_be_read_into_the_view_that_it_borrows),
        IN_CONTEXT(items_and_text_are_read_in_the_logical_type),
        IN_CONTEXT(history_lasts_until_the_tracking_scope_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
