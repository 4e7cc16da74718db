/* Sanitizers cannot see into generated code. So a guarded run works on copies of its buffers that
   lie between inaccessible pages, and a stray access stops the process where it happens. */
#ifndef LZ_COMPILER_GUARDS_H
#define LZ_COMPILER_GUARDS_H

#include "compiler/compiled.h"

typedef struct lz_guards {
    char *pages;
    size_t size;
    void **originals; /* the slots' own addresses */
} lz_guards;

/* As LAZULI_GUARD says. */
lz_guard lz_guard_from_environment(void);

/* Changes the address of each slot, and of the workspace, to that of its guarded copy. */
lz_status lz_guards_raise(const lz_compiled *compiled, void **addresses, void **workspace,
                          int64_t workspace_bytes, lz_guards *guards);
/* Copies back what the run wrote to its arguments and results. */
void lz_guards_lower(const lz_compiled *compiled, void *const *addresses, lz_guards *guards);

#endif
