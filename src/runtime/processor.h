/* What this processor can do. */
#ifndef LZ_RUNTIME_PROCESSOR_H
#define LZ_RUNTIME_PROCESSOR_H

#include <stdbool.h>

/* Whether it has AVX2, FMA and F16C. LAZULI_ISA=generic makes the answer no. */
bool lz_has_avx2(void);

#endif
