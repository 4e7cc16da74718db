/* The programs that fuzzing has found faults with, from data/findings.mlir. */
#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "formats/files.h"
#include "lazuli/program.h"
#include "support/test.h"

enum { MOST_OPERANDS = 8 };

/* On zeros. */
static lz_status call(const lz_entry *entry)
{
    const lz_signature *signature = lz_entry_signature(entry);
    lz_array *arrays[2 * MOST_OPERANDS] = {0};
    lz_status status = LZ_OK;
    for (int i = 0; i < signature->n_arguments && status == LZ_OK; i++) {
        lz_array_type type = signature->arguments[i];
        status = lz_array_new(type.dtype, type.rank, type.shape, (lz_device){0}, &arrays[i]);
    }
    if (status == LZ_OK)
        status = lz_entry_call(entry, NULL, signature->n_arguments, arrays, signature->n_results,
                               arrays + MOST_OPERANDS);
    for (int i = 0; i < LZ_COUNT_OF(arrays); i++)
        lz_array_drop(arrays[i]);
    return status;
}

/* What the compiler shows of a program can be read back. */
static lz_status compile(const lz_entry *entry)
{
    char *text;
    int n = lz_entry_signature(entry)->n_arguments;
    LZ_PASS(lz_entry_show(entry, NULL, n, NULL, LZ_STAGE_OPTIMIZED, &text));
    lz_program *program;
    lz_status status = lz_program_parse("optimized", text, strlen(text), &program);
    lz_program_free(program);
    lz_text_free(text);
    return status;
}

/* What is tried is the program as it is printed, so printing is tried too. */
static lz_status attempt(const char *text)
{
    lz_program *program;
    LZ_PASS(lz_program_parse("finding", text, strlen(text), &program));
    char *printed;
    assert_ok(lz_program_format(program, &printed));
    lz_program_free(program);
    assert_ok(lz_program_parse("printed", printed, strlen(printed), &program));
    lz_text_free(printed);
    lz_status status = (strstr(text, "// compiles") ? compile : call)(lz_program_entry(program, 0));
    lz_program_free(program);
    return status;
}

TEST(each_runs_or_is_refused_as_it_says)
{
    char *file;
    size_t size;
    assert_ok(lz_file_read("tests/data/findings.mlir", &file, &size));
    file[size - 1] = 0;
    for (char *text = file, *next; text; text = next) {
        if ((next = strstr(text, "\n// -----\n")))
            *next++ = 0;
        char part[100];
        const char *refusal = strstr(text, "// refused: ");
        bool refused = refusal && sscanf(refusal, "// refused: %99[^\n]", part) == 1;
        lz_status status = attempt(text);
        if (refused ? status == LZ_OK || !strstr(lz_last_error(), part) : status != LZ_OK)
            fail_msg("%s\n%s", text, status == LZ_OK ? "was not refused" : lz_last_error());
    }
    lz_heap_free(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_runs_or_is_refused_as_it_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
