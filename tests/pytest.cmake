# The suites that look at the built product from outside.

# The example in docs/guide/library.md is compiled from the page itself, as strict C11.
set(api_page ${PROJECT_SOURCE_DIR}/docs/guide/library.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${api_page})
file(READ ${api_page} page)
string(REGEX MATCH "```c\n([^`]*)```" example_block "${page}")
file(GENERATE OUTPUT api_example.c CONTENT "${CMAKE_MATCH_1}")
add_executable(api_example ${CMAKE_CURRENT_BINARY_DIR}/api_example.c)
target_link_libraries(api_example PRIVATE thimble)
target_compile_options(api_example PRIVATE -Wpedantic)
set_target_properties(api_example PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF
                                             RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A program of release 1, compiled with today's headers.
add_executable(frozen_program frozen/program.c)
target_link_libraries(frozen_program PRIVATE thimble)
set_target_properties(frozen_program PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF
                                                RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_program(THIMBLE_PYTEST NAMES pytest-3 pytest)
set(environment
    PYTHONDONTWRITEBYTECODE=1
    CC=${CMAKE_C_COMPILER}
    CXX=${CMAKE_CXX_COMPILER}
    NM=${CMAKE_NM}
    THIMBLE=$<TARGET_FILE:thimble_cli>
    THIMBLE_API_EXAMPLE=$<TARGET_FILE:api_example>
    THIMBLE_FROZEN_PROGRAM=$<TARGET_FILE:frozen_program>
    THIMBLE_LIBRARY=$<TARGET_FILE:thimble>
    THIMBLE_MAKE_TINY_CHECKPOINT=$<TARGET_FILE:make_tiny_checkpoint>
    THIMBLE_WALK_SCHEMAS=$<TARGET_FILE:walk_schemas>
    THIMBLE_SANITIZERS=${THIMBLE_SANITIZERS})
foreach(suite layout cli frozen schemas stream3r/test_original.py
              stream3r/test_eviction.py stream3r/test_command.py)
  string(REGEX REPLACE "/test|\\.py" "" name ${suite})
  add_test(NAME ${name} COMMAND ${THIMBLE_PYTEST} -q -ra -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
  if(NOT THIMBLE_PYTEST)
    message(WARNING "pytest is missing, so the ${name} tests will be skipped")
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
# It takes as long as all the others together, so it starts first.
set_tests_properties(cli PROPERTIES COST 1000)
