add_subdirectory(emulation)
if(CMAKE_CROSSCOMPILING OR THIMBLE_STATIC)
  return()  # Such a build is tested from outside, by emulation/.
endif()
if(NOT THIMBLE_BUILD_CONVERTER OR NOT THIMBLE_BUILD_SERVER)
  message(STATUS "The tests need the converter and the server, so they are left out")
  return()
endif()

find_package(doctest REQUIRED)

# The doctest runner, tiny models and whatever else the suites share.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(thimble_test_support STATIC ${support_sources})
target_link_libraries(thimble_test_support PUBLIC thimble thimble_internal thimble_convert
                                                  doctest::doctest)

thimble_compile_in_batches(thimble_test_support 8)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0) # Only the runner.

add_executable(make_tiny_checkpoint make_tiny_checkpoint.cpp)
target_link_libraries(make_tiny_checkpoint PRIVATE thimble_test_support)
set_target_properties(make_tiny_checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                      ${CMAKE_CURRENT_BINARY_DIR})

add_executable(walk_schemas schemas/walk_schemas.cpp)
target_link_libraries(walk_schemas PRIVATE thimble thimble_internal)
set_target_properties(walk_schemas PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# One program, and one CTest test, for each folder of suites.
set(runtime_folders state/kv models/decoder models/vision models/geometry tokenizer sampling
                    sampling/json_schema tool_calls prompt drafts session store api)
list(TRANSFORM runtime_folders PREPEND runtime/)
foreach(folder platform arena format kernels ${runtime_folders} tools/chat tools/convert
               tools/pictures tools/serve fuzz)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    string(REPLACE "/" "_" name ${folder})
    add_executable(test_${name} ${sources})
    target_link_libraries(test_${name} PRIVATE thimble_test_support)
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    thimble_compile_in_batches(test_${name} 6)
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endforeach()

# It replaces malloc, so it is no part of the support that every suite links.
add_library(thimble_counted_heap OBJECT support/heap/allocations.cpp)
target_link_libraries(thimble_counted_heap PRIVATE thimble_internal)
target_link_libraries(test_runtime_api PRIVATE thimble_counted_heap)

target_link_libraries(test_tools_chat PRIVATE thimble_chat)
target_link_libraries(test_tools_serve PRIVATE thimble_server)

add_executable(store_stress EXCLUDE_FROM_ALL runtime/store/stress.cpp)
target_link_libraries(store_stress PRIVATE thimble)

add_subdirectory(fuzz)
target_link_libraries(test_fuzz PRIVATE thimble_random_calls)
include(pytest.cmake)
