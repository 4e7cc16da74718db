/* Many threads at once, and cancelling. ThreadSanitizer cannot see into generated code, so under it
   this also runs with LAZULI_JIT=0. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "support/chores.h"
#include "support/tensors.h"

enum { THREADS = 6 };

typedef struct member {
    bool (*work)(int index, void *shared);
    int index;
    void *shared;
    pthread_barrier_t *start;
    pthread_t thread;
} member;

static void *take_part(void *context)
{
    member *m = context;
    pthread_barrier_wait(m->start);
    return m->work(m->index, m->shared) ? m : NULL;
}

static void all_at_once(bool (*work)(int index, void *shared), void *shared)
{
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    member members[THREADS];
    for (int i = 0; i < THREADS; i++) {
        members[i] = (member){work, i, shared, .start = &start};
        assert_int_equal(pthread_create(&members[i].thread, NULL, take_part, &members[i]), 0);
    }
    int succeeded = 0;
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(members[i].thread, &result);
        succeeded += result != NULL;
    }
    pthread_barrier_destroy(&start);
    assert_int_equal(succeeded, THREADS);
}

static bool do_every_chore(int index, void *shared)
{
    (void)shared;
    char *text = NULL; /* it first needs the thread's context with the graph locked */
    bool right = lz_show_graph(0, NULL, LZ_GRAPH_DOT, &text) == LZ_OK;
    lz_text_free(text);
    for (int i = index; i < index + CHORES; i++) {
        right &= chore_gives(&chores[i % CHORES], usual_digests[i % CHORES]);
        if (index == 0)
            lz_clear_program_cache();
        if (index == 1)
            lz_set_memory_limit(i % 2 ? 0 : INT64_C(1) << 32);
    }
    return right;
}

TEST(threads_record_compile_and_save_while_caches_are_emptied_and_a_profile_is_open)
{
    lz_profile *profile;
    assert_ok(lz_profile_begin());
    all_at_once(do_every_chore, NULL);
    assert_ok(lz_profile_end(&profile));
    lz_profile_free(profile);
}

typedef struct shared_tour {
    lz_program *program;
    uint64_t digest;
} shared_tour;

static lz_status call_both(const lz_program *tour, uint64_t *digest)
{
    return call_tour(tour, "staged", false, digest) ?: call_tour(tour, "main", false, digest);
}

static bool call_repeatedly(int index, void *shared)
{
    (void)index;
    const shared_tour *tour = shared;
    for (int i = 0; i < 20; i++) {
        uint64_t digest = 0;
        if (call_both(tour->program, &digest) != LZ_OK || digest != tour->digest)
            return false;
    }
    return true;
}

TEST(threads_compile_and_call_one_program)
{
    shared_tour tour = {0};
    assert_ok(lz_program_load(TOUR, &tour.program) ?: call_both(tour.program, &tour.digest));
    lz_program_free(tour.program);
    assert_ok(lz_program_load(TOUR, &tour.program));
    all_at_once(call_repeatedly, &tour);
    lz_program_free(tour.program);
}

enum { LINKS = 40, WIDTH = 1 << 15 };

/* Link i is i times a ramp. Each thread has a reference to every link, and reads some. */
static bool use_and_drop_links(int index, void *shared)
{
    lz_tensor **links = shared, *slot = NULL;
    uint64_t seed = index;
    bool right = true;
    for (int i = 0; i < LINKS; i++) {
        lz_scope scope = lz_scope_begin();
        int64_t sum = 0;
        lz_set(&slot, links[i]);
        if (random_between(&seed, 0, 5) == 0)
            right &= lz_item_int(lz_sum_all(links[i]), &sum) == LZ_OK &&
                     sum == i * (int64_t)WIDTH * (WIDTH - 1) / 2 && lz_barrier() == LZ_OK;
        right &= lz_scope_end(scope) == LZ_OK;
        lz_drop(links[i]);
    }
    lz_set(&slot, NULL);
    return right;
}

TEST(threads_compute_and_drop_the_same_pending_tensors)
{
    lz_scope scope = lz_scope_begin();
    lz_tensor *ramp = lz_arange(LZ_I64, 0, WIDTH, 1), *links[LINKS];
    for (int i = 0; i < LINKS; i++) {
        links[i] = i ? lz_add(links[i - 1], ramp) : lz_sub(ramp, ramp);
        for (int t = 0; t < THREADS; t++)
            lz_keep(links[i]);
    }
    assert_ok(lz_scope_end(scope));
    all_at_once(use_and_drop_links, links);
}

/* Cancelling */

static void *cancel_soon(void *context)
{
    usleep(30000);
    lz_context_cancel(context);
    return NULL;
}

static pthread_t begin_cancelling(void)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, lz_context_current()), 0);
    return thread;
}

static lz_tensor *is_positive(void *user, lz_tensor *const *state)
{
    (void)user;
    return lz_greater(lz_sum_all(state[0]), lz_scalar_like(state[0], 0));
}

static void take_roots(void *user, lz_tensor *const *state, lz_tensor **next)
{
    (void)user;
    next[0] = lz_sqrt(state[0]);
}

/* With few elements it is one kernel. */
static lz_tensor *endless(lz_dtype dtype, int64_t elements)
{
    lz_tensor *x = lz_arange(dtype, 2, 2 + (double)elements, 1), *result;
    assert_ok(lz_while(1, &x, is_positive, take_roots, NULL, &result));
    return result;
}

static void assert_cancelled(lz_tensor *x)
{
    pthread_t thread = begin_cancelling();
    assert_fails(lz_eval(1, &x), LZ_ERR_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    assert_false(lz_tensor_is_computed(x));
    assert_values(lz_neg(LZ_F32(1, 2)), -1, -2);
}

TEST(another_thread_cancels_an_endless_loop)
{
    assert_cancelled(endless(LZ_F32, 1));
    assert_cancelled(endless(LZ_F64, 3));
    assert_cancelled(endless(LZ_F32, 5000));
}

TEST(one_long_kernel_stops_between_its_tiles)
{
    lz_tensor *row = lz_arange(LZ_F32, 0, 1 << 20, 1);
    lz_tensor *products = lz_mul(lz_unsqueeze(row, 1), row);
    assert_cancelled(lz_max(lz_sqrt(products), LZ_AXES(1), false));
}

static lz_context *_Atomic to_interrupt;

static void interrupt(int number)
{
    (void)number;
    lz_context_cancel(to_interrupt); /* NOLINT(bugprone-signal-handler) */
}

TEST(a_signal_handler_cancels_too)
{
#if defined(__SANITIZE_THREAD__)
    skip(); /* ThreadSanitizer puts off handlers until the thread calls libc */
#endif
    lz_tensor *x = endless(LZ_F32, 1);
    to_interrupt = lz_context_current();
    signal(SIGALRM, interrupt);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 30000}, NULL);
    assert_fails(lz_eval(1, &x), LZ_ERR_CANCELLED, "cancelled");
    signal(SIGALRM, SIG_DFL);
}

/* In @stages the loop's state grows, so it is followed a trip at a time. */
static const char loops[] =
    "func.func @kernel(%go: i1, %n: index) -> index {\n"
    "  %r = scf.while (%i = %n) : (index) -> index { scf.condition(%go) %i : index } do {\n"
    "  ^bb0(%i: index):\n"
    "    %next = arith.addi %i, %n : index\n"
    "    scf.yield %next : index }\n"
    "  return %r : index }\n"
    "func.func @stages(%go: i1, %n: index) -> tensor<?xf32> {\n"
    "  %e = tensor.empty(%n) : tensor<?xf32>\n"
    "  %r = scf.while (%x = %e) : (tensor<?xf32>) -> tensor<?xf32> {\n"
    "    scf.condition(%go) %x : tensor<?xf32> } do {\n"
    "  ^bb0(%x: tensor<?xf32>):\n"
    "    %y = tensor.concat dim(0) %x, %e : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>\n"
    "    scf.yield %y : tensor<?xf32> }\n"
    "  return %r : tensor<?xf32> }\n";

TEST(a_programs_call_is_cancelled_through_the_threads_context)
{
    lz_program *program;
    lz_array *arguments[2];
    bool go;
    assert_ok(lz_program_parse(NULL, loops, strlen(loops), &program));
    assert_ok(lz_array_wrap(&go, LZ_BOOL, 0, NULL, NULL, NULL, NULL, &arguments[0]));
    assert_ok(lz_array_wrap(&(int64_t){1}, LZ_I64, 0, NULL, NULL, NULL, NULL, &arguments[1]));
    for (int i = 0; i < 4; i++) {
        const lz_entry *entry = lz_program_entry(program, i / 2);
        lz_call_options options = {sizeof options, .portable = i % 2};
        lz_array *result = NULL;
        go = true;
        pthread_t thread = begin_cancelling();
        assert_fails(lz_entry_call(entry, &options, 2, arguments, 1, &result), LZ_ERR_CANCELLED,
                     "");
        pthread_join(thread, NULL);
        assert_null(result);
        go = false;
        assert_ok(lz_entry_call(entry, &options, 2, arguments, 1, &result));
        lz_array_drop(result);
    }
    lz_array_drop(arguments[0]);
    lz_array_drop(arguments[1]);
    lz_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CONTEXT(threads_record_compile_and_save_while_caches_are_emptied_and_a_profile_is_open),
        IN_CONTEXT(threads_compile_and_call_one_program),
        IN_CONTEXT(threads_compute_and_drop_the_same_pending_tensors),
        IN_CONTEXT(another_thread_cancels_an_endless_loop),
        IN_CONTEXT(one_long_kernel_stops_between_its_tiles),
        IN_CONTEXT(a_signal_handler_cancels_too),
        IN_CONTEXT(a_programs_call_is_cancelled_through_the_threads_context),
    };
    lz_set_threads(3);
    return cmocka_run_group_tests(tests, begin_chores, end_chores);
}
