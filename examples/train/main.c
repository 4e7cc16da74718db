/* Trains a character-level transformer on a text, and has it write some more. */
#include <err.h>
#include <inttypes.h>
#include <locale.h>
#include <malloc.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "model.h"
#include "options.h"
#include "text.h"

enum { WARM_UP_STEPS = 50, STEPS_PER_CHECKPOINT = 500 };

typedef struct trainer {
    options o;
    text text;
    model model;
    lz_optimizer *optimizer;
    int replica, replicas; /* the first of them writes all the output */
} trainer;

static volatile sig_atomic_t interrupted;

static void check(lz_status status)
{
    if (status != LZ_OK)
        errx(1, "%s", lz_last_error());
}

/* One step */

/* The passages and the rate depend only on the step's number, so a resumed run repeats exactly what
   an unbroken one does. Each passage has one character more than the context: the last target.
   The replicas' batches are the parts of one larger batch. */
static lz_tensor *choose_passages(const trainer *t, int64_t step)
{
    int64_t length = t->o.context + 1, first = (step * t->replicas + t->replica) * t->o.batch;
    int32_t *passages = allocate(t->o.batch * length, sizeof *passages);
    for (int64_t i = 0; i < t->o.batch; i++) {
        uint64_t draw = ((t->o.seed << 32) + first + i) * 0x9e3779b97f4a7c15U >> 16;
        memcpy(passages + i * length, t->text.symbols + draw % (t->text.length - t->o.context),
               length * sizeof *passages);
    }
    lz_tensor *batch = lz_from_data(LZ_I32, LZ_SHAPE(t->o.batch, length), passages);
    free(passages);
    return lz_named(batch, "passages");
}

static double learning_rate(const trainer *t, int64_t step)
{
    double progress = (double)step / WARM_UP_STEPS;
    return t->o.rate * fmin(progress, 1 / sqrt(progress));
}

/* The replicas stop after the same step, whichever of them a signal has reached by then. */
static void average(const trainer *t, lz_tensor **gradients, lz_tensor **loss, lz_tensor **stop)
{
    lz_tensor *shared[] = {*loss, lz_scalar(LZ_F32, interrupted)};
    lz_cross_replica_sum(t->model.count, gradients, 1.0 / t->replicas, gradients);
    lz_cross_replica_sum(2, shared, 1.0 / t->replicas, shared);
    lz_set(loss, shared[0]);
    lz_set(stop, shared[1]);
}

/* Nothing is computed here. It all becomes one program at the next barrier. */
static lz_status record_step(trainer *t, int64_t step, lz_tensor **loss, lz_tensor **stop)
{
    model *m = &t->model;
    lz_tensor *gradients[MOST_WEIGHTS];
    lz_scope scope = lz_scope_begin();
    lz_track(m->count, m->weights);
    lz_tensor *passages = choose_passages(t, step);
    lz_tensor *logits = model_predict(m, lz_slice(passages, 1, 0, -1, 1));
    lz_tensor *losses = lz_cross_entropy(logits, lz_slice(passages, 1, 1, INT64_MAX, 1));
    lz_set(loss, lz_named(lz_mean_all(losses), "loss"));
    lz_grad(*loss, m->count, m->weights, gradients);
    if (t->replicas > 1)
        average(t, gradients, loss, stop);
    lz_optimizer_step(t->optimizer, learning_rate(t, step), m->weights, m->count, gradients);
    return lz_scope_end(scope);
}

static void write_graph(const char *path)
{
    char *graph;
    check(lz_show_graph(0, NULL, LZ_GRAPH_STABLEHLO, &graph));
    FILE *file = fopen(path, "w");
    if (!file || fputs(graph, file) < 0 || fclose(file) != 0)
        err(1, "%s", path);
    lz_text_free(graph);
}

static double take_step(trainer *t, int64_t step, bool *stops)
{
    lz_tensor *loss = NULL, *stop = NULL;
    double value;
    check(record_step(t, step, &loss, &stop));
    if (t->o.graph && step == t->o.steps)
        write_graph(t->o.graph);
    check(lz_barrier());
    check(lz_item(loss, &value));
    double signals = interrupted;
    if (stop)
        check(lz_item(stop, &signals));
    *stops = signals != 0;
    lz_drop(loss);
    lz_drop(stop);
    if (!isfinite(value))
        errx(1, "the loss at step %" PRId64 " is not finite; try a lower --rate", step);
    return value;
}

/* Checkpoints hold the weights, the optimiser's state, and the alphabet. */

static lz_tensor *alphabet_of(const text *t)
{
    return lz_named(lz_from_data(LZ_I32, LZ_SHAPE(t->n_symbols), t->alphabet), "alphabet");
}

static void save(const trainer *t)
{
    if (t->replica)
        return;
    const char *names[MOST_WEIGHTS + 1];
    lz_tensor *tensors[MOST_WEIGHTS + 1];
    lz_scope scope = lz_scope_begin();
    for (int i = 0; i <= t->model.count; i++) {
        tensors[i] = i < t->model.count ? t->model.weights[i] : alphabet_of(&t->text);
        names[i] = lz_tensor_name(tensors[i]);
    }
    check(lz_checkpoint_write(t->o.checkpoint, names, t->model.count + 1, tensors, t->optimizer));
    check(lz_scope_end(scope));
}

static void check_same_model(const trainer *t)
{
    const char *path = t->o.checkpoint;
    char next_layer[32];
    snprintf(next_layer, sizeof next_layer, "layer%d.qkv", (int)t->o.layers);
    lz_bundle *file;
    check(lz_safetensors_read(path, &file));
    const lz_array *alphabet = lz_bundle_find(file, "alphabet");
    if (!alphabet || lz_array_dtype(alphabet) != LZ_I32 ||
        lz_array_elements(alphabet) != t->text.n_symbols ||
        memcmp(lz_array_data(alphabet), t->text.alphabet, t->text.n_symbols * sizeof(int32_t)) != 0)
        errx(1, "%s: it was not trained on the characters that %s has", path, t->o.text);
    if (lz_bundle_find(file, next_layer))
        errx(1, "%s: it has more layers than --layers asks for", path);
    lz_bundle_free(file);
}

static void resume(trainer *t)
{
    model *m = &t->model;
    const char *names[MOST_WEIGHTS];
    for (int i = 0; i < m->count; i++)
        names[i] = lz_tensor_name(m->weights[i]);
    check_same_model(t);
    check(lz_checkpoint_read(t->o.checkpoint, names, m->count, m->weights, t->optimizer));
    if (!t->replica)
        fprintf(stderr, "resuming after step %" PRId64 "\n", lz_optimizer_steps(t->optimizer));
}

static void check_same_start(const trainer *t)
{
    int64_t own = lz_optimizer_steps(t->optimizer), latest;
    lz_scope scope = lz_scope_begin();
    lz_tensor *steps = lz_scalar_int(LZ_I64, own);
    check(lz_item_int(lz_all_reduce(steps, LZ_REDUCE_MAX, LZ_ALL_REPLICAS), &latest));
    check(lz_scope_end(scope));
    if (own != latest)
        errx(1, "replica %d does not see the checkpoint that another resumes from", t->replica);
}

/* Training */

static void interrupt(int number)
{
    interrupted = number;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* A terminal's line is drawn again at each hundredth; anything else gets a line at each tenth. */
static void show_progress(int64_t step, int64_t steps, double loss, double ms)
{
    static const char filled[] = "##############################";
    bool terminal = isatty(STDERR_FILENO), last = step == steps || interrupted;
    int parts = terminal ? 100 : 10, width = sizeof filled - 1;
    if (last || step == 1 || step * parts / steps != (step - 1) * parts / steps)
        fprintf(stderr, "%s[%-*.*s] step %" PRId64 "/%" PRId64 "  loss %.4f  %.1f ms a step%s",
                terminal ? "\r\033[K" : "", width, (int)(step * width / steps), filled, step, steps,
                loss, ms, terminal && !last ? "" : "\n");
}

static void train(trainer *t)
{
    FILE *log = t->o.log ? fopen(t->o.log, "w") : NULL;
    if (t->o.log && (!log || fputs("step,loss,ms,compiles,live_bytes,heap_bytes\n", log) < 0))
        err(1, "%s", t->o.log);
    lz_metrics_reset();
    int64_t first = lz_optimizer_steps(t->optimizer) + 1;
    double total_ms = 0;
    bool stops = false;
    for (int64_t step = first; step <= t->o.steps && !stops; step++) {
        double began = now_ms(), loss = take_step(t, step, &stops), ms = now_ms() - began;
        total_ms += ms;
        if (!t->replica)
            show_progress(step, t->o.steps, loss, total_ms / (double)(step - first + 1));
        if (log)
            fprintf(log, "%" PRId64 ",%.9g,%.3f,%" PRId64 ",%" PRId64 ",%zu\n", step, loss, ms,
                    lz_metrics().compiles, lz_metrics().live_bytes, mallinfo2().uordblks);
        if (t->o.checkpoint && step % STEPS_PER_CHECKPOINT == 0 && step < t->o.steps)
            save(t);
    }
    if (t->o.checkpoint)
        save(t);
    if (log && fclose(log) != 0)
        err(1, "%s", t->o.log);
    if (t->replica)
        return;
    lz_metric_values used = lz_metrics();
    fprintf(stderr,
            "trained for %.1f s; %" PRId64 " programs compiled in %.1f ms; %.1f MB at most\n",
            total_ms / 1e3, used.compiles, (double)used.compile_ns / 1e6,
            (double)used.peak_bytes / 1e6);
}

/* Sampling */

/* The greatest of the logits plus Gumbel noise is a draw from their softmax. */
static int32_t draw_next(const trainer *t, const int32_t *window, int64_t filled, int64_t number)
{
    const double temperature = 0.6;
    lz_scope scope = lz_scope_begin();
    lz_tensor *all =
        model_predict(&t->model, lz_from_data(LZ_I32, LZ_SHAPE(1, t->o.context), window));
    lz_tensor *logits = lz_take(lz_select(all, 0, 0), lz_scalar_int(LZ_I64, filled - 1), 0);
    lz_tensor *uniform = lz_random_uniform(LZ_I64(~t->o.seed, number), LZ_SHAPE(t->model.symbols),
                                           lz_scalar(LZ_F32, 0), lz_scalar(LZ_F32, 1));
    lz_tensor *noise = lz_mul(lz_log(lz_neg(lz_log(uniform))), lz_scalar(LZ_F32, -temperature));
    int64_t symbol;
    check(lz_item_int(lz_argmax(lz_add(logits, noise), 0, false), &symbol));
    check(lz_scope_end(scope));
    return (int32_t)symbol;
}

/* It begins with the text's first character. The model ignores the window's unfilled end. */
static void sample(const trainer *t)
{
    int32_t *window = allocate(t->o.context, sizeof *window);
    for (int64_t i = 0, filled = 0; i < t->o.sample && !interrupted; i++) {
        int32_t symbol = i ? draw_next(t, window, filled, i) : t->text.symbols[0];
        if (filled == t->o.context)
            memmove(window, window + 1, --filled * sizeof *window);
        window[filled++] = symbol;
        printf("%lc", (wint_t)t->text.alphabet[symbol]);
    }
    free(window);
    if (t->o.sample && (putchar('\n') < 0 || fflush(stdout) != 0))
        err(1, "cannot write the sample");
}

static void set_up(trainer *t)
{
    check(lz_replicas(&t->replica, &t->replicas));
    if (t->replica) {
        t->o.log = t->o.graph = NULL;
        t->o.sample = 0;
    }
    lz_device device;
    check(lz_device_find(t->o.device, &device));
    check(lz_set_default_device(device));
    t->text = text_read(t->o.text);
    if (t->text.length <= t->o.context)
        errx(1, "%s: it must have more characters than the context, which is %" PRId64, t->o.text,
             t->o.context);

    model *m = &t->model;
    *m = (model){t->text.n_symbols, t->o.context, t->o.width, t->o.layers, .count = 0};
    check(model_initialise(m, t->o.seed));
    check(lz_adamw_new(m->count, 0.9, 0.99, 1e-8, 0.1, &t->optimizer));
    int64_t parameters = 0;
    for (int i = 0; i < m->count; i++) {
        parameters += lz_tensor_elements(m->weights[i]);
        if (lz_tensor_rank(m->weights[i]) == 1)
            check(lz_optimizer_set_decay(t->optimizer, i, 0));
    }
    if (!t->replica)
        fprintf(stderr,
                "%" PRId64 " parameters; %" PRId64 " characters of %d kinds; %d replica%s\n",
                parameters, t->text.length, t->text.n_symbols, t->replicas,
                t->replicas == 1 ? "" : "s");
}

int main(int argc, char **argv)
{
    trainer t = {.o = options_read(argc, argv)};
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        errx(1, "the system has no C.UTF-8 locale");
    set_up(&t);
    if (t.o.checkpoint && access(t.o.checkpoint, F_OK) == 0)
        resume(&t);
    else if (t.o.checkpoint)
        save(&t); /* a path that cannot be written is better found now */
    if (t.replicas > 1)
        check_same_start(&t);
    signal(SIGINT, interrupt);
    signal(SIGTERM, interrupt);
    train(&t);
    sample(&t);

    lz_optimizer_free(t.optimizer);
    model_free(&t.model);
    text_free(&t.text);
    return interrupted ? 128 + interrupted : 0;
}
