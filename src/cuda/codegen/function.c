/* A whole function: its body, and then the parameters that the body turned out to need. */
#include "cuda/codegen/writer.h"

typedef struct signature {
    lz_text text;
    LZ_LIST(lz_cuda_argument) arguments;
} signature;

static void add_parameter(signature *s, const char *declaration, lz_cuda_argument argument)
{
    lz_text_format(&s->text, "%s%s", s->arguments.n ? ", " : "", declaration);
    LZ_PUSH(s->text.arena, s->arguments, argument);
}

/* Only the buffers that this part uses. One that nothing writes can be read through any cache. */
static void add_buffers(lz_cuda_writer *w, signature *s, int except)
{
    const lz_cuda_request *request = w->m.request;
    LZ_LIST(const lz_instr *) uses = {0};
    for (int at = 1; at < w->m.part->n_instrs; at++)
        if (lz_is_access_at(&w->m, at) && w->m.part->instrs[at].buffer != LZ_SCRATCH)
            LZ_PUSH(w->arena, uses, &w->m.part->instrs[at]);
    for (int i = 0; i < uses.n; i++) {
        int buffer = uses.at[i]->buffer;
        bool known = buffer == except, written = false;
        for (int j = 0; j < uses.n; j++) {
            known |= j < i && uses.at[j]->buffer == buffer;
            written |= uses.at[j]->code.op == LZ_K_STORE &&
                       request->memory[uses.at[j]->buffer] == request->memory[buffer];
        }
        if (!known)
            add_parameter(s,
                          lz_cu_format(w, written ? "%s *p%d" : "const %s *__restrict__ p%d",
                                       lz_cu_element_type(uses.at[i]), buffer),
                          (lz_cuda_argument){LZ_PASS_BUFFER, buffer});
    }
}

static lz_cuda_function finish(lz_cuda_writer *w, int except, bool spills)
{
    signature s = {.text.arena = w->arena};
    lz_text_put(&s.text, "");
    add_buffers(w, &s, except);
    if (spills)
        add_parameter(&s, "u8 *spilled", (lz_cuda_argument){LZ_PASS_SCRATCH, 0});
    for (const lz_value_parameter *p = w->values.at; p < w->values.at + w->values.n; p++)
        add_parameter(&s, lz_cu_format(w, "%s %s", p->type, p->name),
                      (lz_cuda_argument){LZ_PASS_VALUE, p->bits});
    return (lz_cuda_function){s.text.at, w->out.at, s.arguments.n, .arguments = s.arguments.at};
}

static lz_cuda_writer writer_for(lz_arena *arena, const lz_cuda_request *request)
{
    return (lz_cuda_writer){arena, lz_mapping_begin(arena, request), {.arena = arena}, .depth = 1};
}

lz_cuda_function lz_cuda_write_part(lz_arena *arena, const lz_cuda_request *request)
{
    lz_cuda_writer w = writer_for(arena, request);
    lz_grid_mapping g = lz_map_to_grid(&w.m);
    lz_cu_grid(&w, &g);
    lz_cuda_function function = finish(&w, LZ_SCRATCH, !g.scratch_on_chip);
    int64_t scratch = g.threads / g.team * request->kernel->scratch_bytes;
    function.blocks = g.blocks;
    function.threads = g.threads;
    function.shared_bytes = g.scratch_on_chip ? (int)scratch : 0;
    function.scratch_bytes = g.scratch_on_chip ? 0 : g.blocks * scratch;
    return function;
}

lz_cuda_function lz_cuda_write_comparator(lz_arena *arena, const lz_cuda_request *request,
                                          int query)
{
    lz_cuda_writer w = writer_for(arena, request);
    lz_cu_line(&w, "auto precedes = [&](u64 first, u64 second) {");
    lz_cu_line(&w, "u64 p%d[3] = {first, second};", query);
    lz_cu_code(&w, 1, request->part->n_instrs, 1);
    lz_cu_line(&w, "return p%d[2] != 0;", query);
    lz_cu_line(&w, "};");
    return finish(&w, query, false);
}
