# The tools' heap. Sanitizers bring their own, and the library has none.
add_library(thimble_heap INTERFACE)
if(NOT THIMBLE_SANITIZERS)
  find_package(mimalloc REQUIRED)
  # It replaces malloc by being loaded, even into a program that never names it.
  target_link_libraries(thimble_heap INTERFACE -Wl,--push-state,--no-as-needed mimalloc
                                               -Wl,--pop-state)
endif()

add_subdirectory(convert)
add_subdirectory(cli)
