/* The whole of Lazuli's API. */
#ifndef LAZULI_LAZULI_H
#define LAZULI_LAZULI_H

#include "lazuli/array.h"
#include "lazuli/core.h"
#include "lazuli/io.h"
#include "lazuli/program.h"

#endif
