/* Every way to run a random program gives the same results.

   random_graph_test [FIRST COUNT] tries other seeds, and random_graph_test --print FIRST COUNT
   prints programs of integers, for another compiler to check. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integers.h"
#include "compiler/compiler.h"
#include "ir/text.h"
#include "support/graphs.h"
#include "support/test.h"

static uint64_t first_seed = 1, n_seeds = 1500;

typedef struct way {
    const char *name;
    bool portable, unfused, donates;
    int threads;
} way;

static const way ways[] = {{"unfused and portable", true, true, false, 1},
                           {"native", false, false, false, 1},
                           {"native, on donated buffers and 3 threads", false, false, true, 3},
                           {"portable", true, false, true, 2},
                           {"unfused", false, true, false, 2}};

/* Sanitizers cannot see into generated code, so one end of each buffer touches a guard page. */
typedef struct guarded {
    char *pages, *data;
    size_t size;
} guarded;

static guarded guard(int64_t bytes, bool at_end)
{
    int64_t page = sysconf(_SC_PAGESIZE), inside = lz_round_up(bytes, page);
    char *pages = mmap(NULL, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, inside, PROT_READ | PROT_WRITE), 0);
    return (guarded){pages, pages + page + (at_end ? inside - bytes : 0), inside + 2 * page};
}

typedef struct trial {
    graph_options options;
    lz_module module;
    lz_function *main;
    char fault[400]; /* empty if all ways agree */
} trial;

static void generate(void *context)
{
    trial *t = context;
    t->main = random_program(&t->module, t->options);
}

static lz_compiled *compile(trial *t, const way *w)
{
    const lz_region *body = t->main->body;
    lz_type *types = LZ_NEW(&t->module.arena, lz_type, body->n_args);
    bool *donated = LZ_NEW(&t->module.arena, bool, body->n_args);
    for (int i = 0; i < body->n_args; i++) {
        types[i] = body->args[i].type;
        donated[i] = w->donates;
    }
    lz_compile_request request = {
        &t->module, t->main, types, donated, .portable = w->portable, .unfused = w->unfused};
    lz_compiled *compiled;
    assert_ok(lz_set_threads(w->threads));
    if (lz_compile(&request, &compiled) != LZ_OK)
        snprintf(t->fault, sizeof t->fault, "%s: %s", w->name, lz_last_error());
    return compiled;
}

/* Returns copies of the results. */
static char **run(trial *t, const lz_compiled *compiled, bool at_end)
{
    lz_arena *arena = &t->module.arena;
    const lz_compiled_info *info = lz_compiled_about(compiled);
    int n = info->n_arguments;
    guarded *buffers = LZ_NEW(arena, guarded, n + info->n_results);
    void **data = LZ_NEW(arena, void *, n + info->n_results);
    uint64_t seed = t->options.seed;
    for (int i = 0; i < n + info->n_results; i++) {
        buffers[i] =
            guard(lz_type_bytes(i < n ? info->arguments[i] : info->results[i - n]), at_end);
        bool aliased = i >= n && info->result_alias[i - n] >= 0;
        data[i] = aliased ? data[info->result_alias[i - n]] : buffers[i].data;
        if (i < n)
            random_elements(&seed, info->arguments[i], data[i]);
    }
    assert_ok(lz_run(compiled, data, data + n, NULL));

    char **results = LZ_NEW(arena, char *, info->n_results);
    for (int i = 0; i < info->n_results; i++)
        results[i] = lz_arena_copy(arena, data[n + i], lz_type_bytes(info->results[i]), 1);
    for (int i = 0; i < n + info->n_results; i++)
        munmap(buffers[i].pages, buffers[i].size);
    return results;
}

static void compare(trial *t, const way *w, char *const *got, char *const *want)
{
    for (int r = 0; r < t->main->body->n_results; r++) {
        lz_type type = t->main->body->results[r]->type;
        for (int64_t i = 0, bytes = lz_dtypes[type.dtype].bytes; i < lz_type_elements(type); i++) {
            uint64_t a = lz_element_load(type.dtype, got[r] + i * bytes);
            uint64_t b = lz_element_load(type.dtype, want[r] + i * bytes);
            if (a == b ||
                (lz_dtype_is(type.dtype, LZ_FLOAT) && isnan(lz_float_decode(type.dtype, a)) &&
                 isnan(lz_float_decode(type.dtype, b))))
                continue;
            snprintf(t->fault, sizeof t->fault,
                     "result %d, element %" PRId64 ": %#" PRIx64 " when %s, %#" PRIx64 " when %s",
                     r, i, a, w->name, b, ways[0].name);
            return;
        }
    }
}

/* The caller frees the module. */
static trial attempt(graph_options options)
{
    trial t = {.options = options};
    assert_ok(lz_try(generate, &t));
    char **want = NULL;
    for (int i = 0; i < LZ_COUNT_OF(ways) && !t.fault[0]; i++) {
        lz_compiled *compiled = compile(&t, &ways[i]);
        if (!compiled)
            break;
        char **got = run(&t, compiled, (options.seed + i) % 2);
        compare(&t, &ways[i], got, want = i ? want : got);
        lz_compiled_drop(compiled);
    }
    return t;
}

static void print_program(void *context)
{
    trial *t = context;
    lz_text text = {.arena = &t->module.arena};
    lz_print_module(&text, &t->module);
    puts(text.at);
}

static graph_options options_for(uint64_t seed)
{
    return (graph_options){seed, .ops = 1 + (int)(seed % 30)};
}

/* Fails with the shortest beginning of the program that does. */
static void fail_shrunk(graph_options options)
{
    for (options.ops = 1;; options.ops++) {
        trial t = attempt(options);
        if (t.fault[0]) {
            assert_ok(lz_try(print_program, &t));
            fail_msg("seed %" PRIu64 ": %s", options.seed, t.fault);
        }
        lz_arena_free(&t.module.arena);
    }
}

static uint64_t current_seed;

TEST(native_portable_and_unfused_code_agree)
{
    for (current_seed = first_seed; current_seed < first_seed + n_seeds; current_seed++) {
        trial t = attempt(options_for(current_seed));
        lz_arena_free(&t.module.arena);
        if (t.fault[0])
            fail_shrunk(t.options);
    }
}

/* cmocka calls this after a crash too. */
static int name_the_seed(__attribute__((unused)) void **state)
{
    if (current_seed < first_seed + n_seeds)
        print_error("stopped at seed %" PRIu64 "\n", current_seed);
    return 0;
}

static int print_integer_programs(void)
{
    for (uint64_t seed = first_seed; seed < first_seed + n_seeds; seed++) {
        trial t = {.options = options_for(seed)};
        t.options.integers = true;
        if (lz_try(generate, &t) != LZ_OK || lz_try(print_program, &t) != LZ_OK)
            return EXIT_FAILURE;
        puts("// -----");
        lz_arena_free(&t.module.arena);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc >= 3) {
        first_seed = strtoull(argv[argc - 2], NULL, 10);
        n_seeds = strtoull(argv[argc - 1], NULL, 10);
    }
    if (argc == 4)
        return print_integer_programs();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(native_portable_and_unfused_code_agree, name_the_seed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
