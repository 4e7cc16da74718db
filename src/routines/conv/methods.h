/* The ways to compute a convolution. conv.c chooses one, and gives it the layout that it needs. */
#ifndef LZ_ROUTINES_CONV_METHODS_H
#define LZ_ROUTINES_CONV_METHODS_H

#include "routines/routines.h"

typedef struct lz_conv_buffers {
    const char *input, *kernel;
    char *output, *workspace;
} lz_conv_buffers;

/* A method gets an epilogue only if the output is dense and its columns are what the method puts
   in the lanes: the groups if those are last, or else the features of the only group. */
typedef struct lz_conv_method {
    bool pads; /* it takes padding and input dilation itself */
    /* Which axis must have stride 1 in the input and the output. If none, the output may have
       any layout that is dense from its features inwards. */
    enum { LZ_ANY_LAST, LZ_FEATURES_LAST, LZ_GROUPS_LAST } last;
    int64_t (*workspace)(const lz_conv *conv);
    void (*run)(const lz_conv *conv, lz_conv_buffers buffers, lz_epilogue epilogue);
} lz_conv_method;

/* A product of the kernel and the windows, read where they lie. */
extern const lz_conv_method lz_conv_windows;
/* The same for groups that have one output feature, with a group in each lane. */
extern const lz_conv_method lz_conv_depthwise;
extern const lz_conv_method lz_conv_winograd;
/* One element at a time, in any layout. */
extern const lz_conv_method lz_conv_plain;

bool lz_winograd_pays(const lz_conv *conv);

#endif
