#!/bin/sh
# compile.sh SOURCE OBJECT: compiles CUDA C for the emulation. A misaligned access traps.
set -e
{
    echo '#include "device.hpp"'
    sed -E -e '/^ *asm[ (]/{
        :more
        /\);$/!{N; b more}
        s/asm[^"]*"([^ ]+) [^:]*:/ptx_\1(/
        s/"[=+]?[a-z]"//g
        y/.:/_,/
    }' -e 's/^extern __shared__/extern/' \
       -e 's/^( *const f32 v[0-9]+ = )([^ ]+ [-+*/] [^ ]+|[a-z0-9]+f\(.*\));$/\1computed(\2);/' "$1"
    sed -n -E 's/^extern __shared__ .* ([a-z_]+)\[\];/DEFINE_SHARED(\1)/p' "$1"
    sed -n -E '/__global__/{N; s/.*__launch_bounds__\(([0-9]+)\)\n([a-z0-9_]+).*/ENTRY(\2, \1)/p}' "$1"
} | g++ -x c++ -std=c++17 -w -shared -fPIC -pipe -nodefaultlibs -ffp-contract=off \
        -fno-exceptions -fno-strict-aliasing -fno-gnu-unique -fno-asynchronous-unwind-tables \
        -fsanitize=alignment -fsanitize-undefined-trap-on-error $STAND_IN_CXXFLAGS \
        -I "$(dirname "$0")" -Wl,-Bsymbolic -o "$2" - -lm -lgcc
