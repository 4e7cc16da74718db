/* Calling a function whose sizes depend on data. It runs a segment at a time (program/segments.h),
   each compiled for the shapes that it meets, and control flow that cannot be compiled whole is
   followed here. A value that outlives its segment is an array. */
#include "ir/dialects.h"
#include "ir/patterns.h"
#include "program/program.h"
#include "runtime/array.h"
#include "runtime/devices.h"

typedef struct staged_call {
    const lz_entry *entry;
    const lz_call_options *options;
    lz_array *const *arguments, **results;
    int n_results;
    lz_cache *cache;
    lz_array **arrays;  /* a reference, or NULL, for each value id */
    lz_array **answers; /* the same, for each result */
    lz_compiled *compiled;
    lz_arena scratch; /* for one step at a time */
    int loops;        /* how many are being followed */
} staged_call;

static const lz_module *module_of(const staged_call *c)
{
    return &c->entry->program->module;
}

/* Values */

static void store(staged_call *c, const lz_value *value, lz_array *array)
{
    lz_array_drop(c->arrays[value->id]);
    c->arrays[value->id] = array;
}

static void forget(staged_call *c, int n, const lz_value *values)
{
    for (int i = 0; i < n; i++)
        store(c, &values[i], NULL);
}

static void store_dense(staged_call *c, const lz_value *value, const lz_dense *dense)
{
    lz_type type = dense->type;
    int64_t strides[LZ_MAX_RANK] = {0};
    if (!dense->splat)
        lz_fill_dense_strides(type.rank, type.dims, strides);
    lz_array *borrowed, *copy;
    lz_throw_if(lz_array_wrap((void *)dense->data, type.dtype, type.rank, type.dims, strides, NULL,
                              NULL, &borrowed));
    store(c, value, borrowed);
    lz_throw_if(lz_is_host(c->options->device)
                    ? lz_array_clone(borrowed, &copy)
                    : lz_array_to_device(borrowed, c->options->device, &copy));
    store(c, value, copy);
}

/* No segment gives a constant: it becomes an array only if one is needed. */
static lz_array *array_of(staged_call *c, const lz_value *value)
{
    if (!c->arrays[value->id])
        store_dense(c, value, lz_attr_find(value->node, LZ_A_VALUE)->dense);
    return c->arrays[value->id];
}

static const void *read_elements(staged_call *c, const lz_array *array)
{
    void *elements = lz_arena_take(&c->scratch, 1, lz_array_bytes(array) + 1);
    lz_array *here;
    lz_throw_if(
        lz_array_wrap(elements, array->dtype, array->rank, array->shape, NULL, NULL, NULL, &here));
    lz_status status = lz_array_copy(here, array);
    lz_array_drop(here);
    lz_throw_if(status);
    return elements;
}

static int64_t read_scalar(staged_call *c, const lz_node *node, const lz_value *value)
{
    const lz_array *array = array_of(c, value);
    if (array->rank)
        lz_throw_at(module_of(c), node->at, LZ_ERR_SHAPE, "%s: needs a scalar, but is given %s",
                    lz_op_name(node->op), lz_array_describe(array).text);
    lz_arena_reset(&c->scratch);
    return (int64_t)lz_element_load(array->dtype, read_elements(c, array));
}

/* Values given as a node's operands or a region's results, or else lying side by side. */
typedef struct values {
    lz_value *const *listed;
    const lz_value *adjacent;
} values;

static void leave(staged_call *c, const lz_region *region)
{
    forget(c, region->n_args, region->args);
    LZ_EACH_NODE (node, region)
        forget(c, node->n_out, node->out);
}

/* All at once, since a loop may exchange its values. The region that is left may be NULL. */
static void pass(staged_call *c, int n, values from, const lz_region *left, const lz_value *to)
{
    lz_arena_reset(&c->scratch);
    lz_array **passed = LZ_NEW(&c->scratch, lz_array *, n);
    for (int i = 0; i < n; i++)
        passed[i] = array_of(c, from.listed ? from.listed[i] : &from.adjacent[i]);
    for (int i = 0; i < n; i++)
        lz_array_keep(passed[i]);
    if (left)
        leave(c, left);
    for (int i = 0; i < n; i++)
        store(c, &to[i], passed[i]);
}

/* Segments */

typedef struct inputs {
    lz_array **arrays;
    lz_type *types;
    bool *donated;
    const void **baked;
} inputs;

static void require_array_type(const staged_call *c, const lz_segment *s, const lz_value *value)
{
    if (lz_type_has_members(value->type))
        lz_throw_at(module_of(c), (value->node ? value->node : s->nodes[s->first])->at,
                    LZ_ERR_UNSUPPORTED, "a tuple cannot be kept past a size that depends on data");
}

static inputs gather_inputs(staged_call *c, const lz_segment *s)
{
    lz_arena *arena = &c->scratch;
    int n = s->inputs.n;
    inputs in = {LZ_NEW(arena, lz_array *, n), LZ_NEW(arena, lz_type, n), LZ_NEW(arena, bool, n),
                 LZ_NEW(arena, const void *, n)};
    for (int i = 0; i < n; i++) {
        const lz_input *input = &s->inputs.at[i];
        lz_array *array = in.arrays[i] = array_of(c, input->value);
        in.types[i] = lz_tensor_type(array->dtype, array->rank, array->shape);
        in.donated[i] = input->dies && lz_array_is_donatable(array);
        if (input->is_baked && lz_array_elements(array) <= LZ_MOST_KNOWN)
            in.baked[i] = read_elements(c, array);
    }
    return in;
}

/* Returns false if the segment has had to be revised instead. */
static bool compile_segment(staged_call *c, const lz_segment *s, const inputs *in)
{
    lz_program *program = c->entry->program;
    lz_stall stall = {.wanted = LZ_NEW(&c->scratch, bool, s->inputs.n)};
    lz_compile_request request = lz_request_with(&program->module, c->options, in->types, &stall);
    request.donated = in->donated;
    lz_ints words = lz_key_of_request(&c->scratch, &request, s, s->inputs.n);
    lz_text key = {.arena = &c->scratch};
    lz_text_add(&key, (const char *)words.at, words.n * sizeof *words.at);
    for (int i = 0; i < s->inputs.n; i++)
        if (in->baked[i])
            lz_text_add(&key, in->baked[i], lz_type_bytes(in->types[i]));
    if ((c->compiled = lz_cache_find(c->cache, key.at, key.n)))
        return true;

    for (int i = 0; i < s->outputs.n; i++)
        require_array_type(c, s, s->outputs.at[i]);
    request.entry = lz_segment_function(&c->scratch, s, in->types, in->baked);
    lz_status status = lz_compile(&request, &c->compiled);
    if (lz_has_stalled(&stall, status) &&
        lz_segment_revise(&program->segments, s, request.entry, &stall, c->loops > 0))
        return false;
    lz_throw_if(status);
    lz_cache_add(c->cache, key.at, key.n, c->compiled);
    return true;
}

static void drop_spent(staged_call *c, const lz_segment *s)
{
    for (int i = 0; i < s->inputs.n; i++)
        if (s->inputs.at[i].dies)
            store(c, s->inputs.at[i].value, NULL);
}

static bool run_segment(staged_call *c, const lz_segment *s)
{
    lz_arena_reset(&c->scratch);
    inputs in = gather_inputs(c, s);
    if (!compile_segment(c, s, &in))
        return false;
    lz_array **results = LZ_NEW(&c->scratch, lz_array *, s->outputs.n);
    lz_callee callee = {c->entry->function->name, c->compiled, in.donated};
    lz_throw_if(lz_call(callee, s->inputs.n, in.arrays, s->outputs.n, results));
    lz_compiled_drop(c->compiled);
    c->compiled = NULL;
    drop_spent(c, s);
    for (int i = 0; i < s->outputs.n; i++)
        store(c, s->outputs.at[i], results[i]);
    return true;
}

/* Control flow. A loop keeps its state in its results between trips. */

static void run_region(staged_call *c, const lz_region *region);

static void run_into(staged_call *c, const lz_region *region, const lz_value *to)
{
    run_region(c, region);
    pass(c, region->n_results, (values){.listed = region->results}, region, to);
}

/* The state then has no other reference, so that it can be updated in place. */
static void enter_body(staged_call *c, const lz_node *loop, const lz_value *arguments)
{
    pass(c, loop->n_out, (values){.adjacent = loop->out}, NULL, arguments);
    forget(c, loop->n_out, loop->out);
}

static void follow_while(staged_call *c, const lz_node *node)
{
    const lz_region *test = node->regions[0], *body = node->regions[1];
    pass(c, node->n_in, (values){.listed = node->in}, NULL, node->out);
    for (;;) {
        pass(c, node->n_out, (values){.adjacent = node->out}, NULL, test->args);
        run_region(c, test);
        bool again = read_scalar(c, node, test->results[0]);
        leave(c, test);
        if (!again)
            return;
        enter_body(c, node, body->args);
        run_into(c, body, node->out);
    }
}

static void follow_scf_while(staged_call *c, const lz_node *node)
{
    const lz_region *before = node->regions[0], *after = node->regions[1];
    pass(c, node->n_in, (values){.listed = node->in}, NULL, before->args);
    for (;;) {
        run_region(c, before);
        bool again = read_scalar(c, node, before->results[0]);
        pass(c, node->n_out, (values){.listed = before->results + 1}, before,
             again ? after->args : node->out);
        if (!again)
            return;
        run_into(c, after, before->args);
    }
}

typedef struct counters {
    int n;
    int64_t lower[LZ_MAX_RANK], upper[LZ_MAX_RANK], step[LZ_MAX_RANK], at[LZ_MAX_RANK];
} counters;

/* Returns whether the loop makes any trip. */
static bool start_counting(staged_call *c, const lz_node *node, counters *k)
{
    static const lz_attr_key keys[] = {LZ_A_START, LZ_A_LIMIT, LZ_A_STRIDES};
    int64_t *const lists[] = {k->lower, k->upper, k->step};
    lz_value *const *operand = node->in;
    k->n = node->regions[0]->n_args - node->n_out;
    for (int list = 0; list < LZ_COUNT_OF(keys); list++)
        for (int i = 0; i < k->n; i++)
            if ((lists[list][i] = lz_attr_or(node, keys[list], i, LZ_DYNAMIC)) == LZ_DYNAMIC)
                lists[list][i] = read_scalar(c, node, *operand++);
    bool runs = true;
    for (int i = 0; i < k->n; i++) {
        if (k->step[i] <= 0)
            lz_throw_at(module_of(c), node->at, LZ_ERR_CHECK,
                        "%s: the step is %s, but must be positive", lz_op_name(node->op),
                        lz_size_describe(k->step[i]).text);
        k->at[i] = k->lower[i];
        runs &= k->lower[i] < k->upper[i];
    }
    return runs;
}

static bool count_on(counters *k)
{
    for (int i = k->n - 1; i >= 0; i--) {
        if (!__builtin_add_overflow(k->at[i], k->step[i], &k->at[i]) && k->at[i] < k->upper[i])
            return true;
        k->at[i] = k->lower[i];
    }
    return false;
}

static void follow_counted(staged_call *c, const lz_node *node)
{
    const lz_region *body = node->regions[0];
    counters k;
    pass(c, node->n_out, (values){.listed = node->in + node->n_in - node->n_out}, NULL, node->out);
    for (bool again = start_counting(c, node, &k); again; again = count_on(&k)) {
        enter_body(c, node, body->args + k.n);
        for (int i = 0; i < k.n; i++) {
            int64_t element;
            lz_element_store(body->args[i].type.dtype, &element, (uint64_t)k.at[i]);
            store_dense(c, &body->args[i], &(lz_dense){body->args[i].type, true, &element});
        }
        run_region(c, body);
        values next = {node->op == LZ_OP_SCF_FOR ? body->results : NULL, body->args + k.n};
        pass(c, node->n_out, next, body, node->out);
    }
}

static void follow(staged_call *c, const lz_node *node)
{
    if (lz_op_has(node->op, LZ_CALLS)) {
        const lz_region *body =
            lz_module_find(module_of(c), lz_attr_find(node, LZ_A_CALLEE)->string)->body;
        pass(c, node->n_in, (values){.listed = node->in}, NULL, body->args);
        run_into(c, body, node->out);
    } else if (lz_op_has(node->op, LZ_BRANCHES)) {
        run_into(c, lz_branch_taken(node, node->n_in ? read_scalar(c, node, node->in[0]) : 0),
                 node->out);
    } else {
        c->loops++;
        (node->op == LZ_OP_WHILE       ? follow_while
         : node->op == LZ_OP_SCF_WHILE ? follow_scf_while
                                       : follow_counted)(c, node);
        c->loops--;
    }
}

static void run_region(staged_call *c, const lz_region *region)
{
    for (int first = 0; region->first;) {
        const lz_segment *s = lz_segment_at(&c->entry->program->segments, region, first);
        if (s->is_followed) {
            follow(c, s->nodes[first]);
            drop_spent(c, s);
        } else if (!run_segment(c, s)) {
            continue;
        }
        if (s->is_last)
            break;
        first = s->end;
    }
}

/* The call */

/* An answer that is an argument, or is given twice, is copied before any result is written. */
static void take_answers(staged_call *c, const lz_region *body)
{
    const char *name = c->entry->function->name;
    for (int i = 0; i < body->n_results; i++)
        c->answers[i] = lz_array_keep(array_of(c, body->results[i]));
    leave(c, body);
    for (int i = 0; i < body->n_results; i++) {
        lz_array *shared = c->answers[i], *copy;
        if (c->results[i]) {
            lz_require_operand_type(name, "result", i, lz_type_of_argument(name, c->results, i),
                                    lz_type_of_argument(name, c->answers, i));
            lz_throw_if(lz_check_writable("a result", c->results[i]));
        }
        if (lz_array_is_donatable(shared))
            continue;
        lz_throw_if(lz_array_clone(shared, &copy));
        c->answers[i] = copy;
        lz_array_drop(shared);
    }
}

static void run(void *context)
{
    staged_call *c = context;
    const lz_region *body = c->entry->function->body;
    lz_require_results(c->entry->function->name, c->n_results, c->results,
                       c->entry->signature.n_results);
    for (int i = 0; i < body->n_args; i++)
        store(c, &body->args[i], lz_array_keep(c->arguments[i]));
    run_region(c, body);
    take_answers(c, body);
    for (int i = 0; i < body->n_results; i++)
        if (c->results[i])
            lz_throw_if(lz_array_copy(c->results[i], c->answers[i]));
    for (int i = 0; i < body->n_results; i++)
        if (!c->results[i])
            c->results[i] = lz_array_keep(c->answers[i]);
}

lz_status lz_call_in_stages(const lz_entry *entry, const lz_call_options *options,
                            lz_array *const *arguments, int n_results, lz_array **results)
{
    lz_program *program = entry->program;
    size_t n_values = program->module.n_values, n_arrays = n_values + entry->signature.n_results;
    lz_cache passing = LZ_CACHE(program->cache.max_entries, program->cache.max_bytes);
    staged_call c = {entry,
                     options,
                     arguments,
                     results,
                     n_results,
                     options->no_cache ? &passing : &program->cache,
                     .arrays = lz_heap_alloc((n_arrays + 1) * sizeof(lz_array *))};
    if (!c.arrays)
        return LZ_ERR_MEMORY;
    c.answers = c.arrays + n_values;
    lz_status status = lz_try(run, &c);
    for (size_t i = 0; i < n_arrays; i++)
        lz_array_drop(c.arrays[i]);
    lz_heap_free(c.arrays);
    lz_compiled_drop(c.compiled);
    lz_cache_clear(&passing);
    lz_arena_free(&c.scratch);
    return status;
}
