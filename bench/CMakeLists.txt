# dispatch.py builds this when it needs it.
add_executable(dispatch EXCLUDE_FROM_ALL dispatch.c)
target_link_libraries(dispatch PRIVATE lazuli m)
