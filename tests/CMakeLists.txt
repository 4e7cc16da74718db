pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each *_test.c is one program. Whatever is in support/ is linked into all of them.
file(GLOB_RECURSE support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support} $<TARGET_OBJECTS:lazuli_objects>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC lazuli_objects PkgConfig::CMOCKA)

file(GLOB tests CONFIGURE_DEPENDS *_test.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# The routines have a second set of micro-kernels, for processors without AVX2.
foreach(name gemm conv ordering)
  add_test(NAME ${name}_generic_test COMMAND ${name}_test)
  set_tests_properties(${name}_generic_test PROPERTIES ENVIRONMENT LAZULI_ISA=generic)
endforeach()

if(LAZULI_HAS_CUDA)
  add_subdirectory(cuda)
  add_dependencies(cuda_test cuda_stand_in)
  set_tests_properties(cuda_test PROPERTIES ENVIRONMENT_MODIFICATION
    "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/cuda/emulated")
endif()
set_tests_properties(cuda_test PROPERTIES SKIP_RETURN_CODE 77)

if(LAZULI_FUZZ)
  foreach(name readers seeds)
    add_executable(fuzz_${name} fuzz/${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE test_support)
  endforeach()
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
else()
  # Only so that they are compiled, and linted, with everything else.
  add_library(fuzzers OBJECT fuzz/readers.c fuzz/seeds.c)
  target_link_libraries(fuzzers PRIVATE test_support)
endif()
