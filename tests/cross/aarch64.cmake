# Builds for AArch64 with Debian's cross compiler, against the libraries that sysroot.sh has put in
# the build folder, and runs the tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

# CMake reads this file again in other folders, to try the compiler.
set(LAZULI_SYSROOT ${CMAKE_BINARY_DIR}/sysroot CACHE PATH "The unpacked arm64 packages")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LAZULI_SYSROOT)
set(CMAKE_SYSROOT ${LAZULI_SYSROOT})
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

# The oldest kind of core refuses anything newer than Armv8.0, and is the quickest to emulate.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a53 -L ${CMAKE_SYSROOT})
