# Each folder is one program, build/examples/NAME, which sees only the public headers. It is named
# after its folder, and links the libraries that follow.
function(add_example name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE lazuli m ${ARGN})
endfunction()

add_example(ir)
add_example(train)
target_compile_definitions(train PRIVATE DEFAULT_TEXT="${CMAKE_CURRENT_SOURCE_DIR}/train/story.txt")

pkg_check_modules(GPT2_DEPS IMPORTED_TARGET jansson libpcre2-8)
if(GPT2_DEPS_FOUND)
  add_example(gpt2 PkgConfig::GPT2_DEPS)
else()
  message(STATUS "Not building examples/gpt2, which needs PCRE2 (libpcre2-dev)")
endif()
