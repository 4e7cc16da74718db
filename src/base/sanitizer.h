/* Telling AddressSanitizer about memory that we hand out ourselves. */
#ifndef LZ_BASE_SANITIZER_H
#define LZ_BASE_SANITIZER_H

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define LZ_ADDRESS_SANITIZER 1
#else
#define LZ_ADDRESS_SANITIZER 0
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

#endif
