/* The command line. */
#ifndef TRAIN_OPTIONS_H
#define TRAIN_OPTIONS_H

#include <stdint.h>

typedef struct options {
    const char *text, *device;
    const char *checkpoint, *log, *graph; /* each may be NULL */
    int64_t steps, batch, context, width, layers, seed, sample;
    double rate;
} options;

/* It exits if they are wrong, or ask for help. */
options options_read(int argc, char **argv);

#endif
