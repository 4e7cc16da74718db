/* What compiling and running tell an open profile. */
#ifndef LZ_COMPILER_PROFILE_H
#define LZ_COMPILER_PROFILE_H

#include "compiler/compiled.h"

bool lz_is_profiling(void);

/* Each notes something that began then and has just ended, unless no profile is open. */
void lz_profile_compile(const lz_compiled *compiled, int64_t began);
void lz_profile_run(const lz_compiled *compiled, int64_t began);
void lz_profile_step(const lz_compiled *compiled, const lz_step *step, int64_t began);

#endif
