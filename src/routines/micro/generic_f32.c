typedef float real;
#define TABLE lz_micro_generic_f32

#include "routines/micro/generic.inc"
