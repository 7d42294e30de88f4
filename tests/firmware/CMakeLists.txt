# Images for QEMU's mps3-an547, on the example's board support. pytest runs them.
if(NOT THIMBLE_ARCHITECTURE STREQUAL "arm_helium")
  return()
endif()

set(board ${PROJECT_SOURCE_DIR}/docs/examples/mps3-an547)
add_library(thimble_board OBJECT ${board}/board.c)
target_include_directories(thimble_board PUBLIC ${board})
target_link_libraries(thimble_board PUBLIC thimble)
target_link_options(thimble_board INTERFACE -nostartfiles -T${board}/board.ld -Wl,--gc-sections)
set_target_properties(thimble_board PROPERTIES INTERFACE_LINK_DEPENDS ${board}/board.ld)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(probe.elf probe_main.cpp ../emulation/probe.cpp)
target_compile_options(probe.elf PRIVATE ${THIMBLE_LIBRARY_FLAGS})
target_link_libraries(probe.elf PRIVATE thimble_board thimble_internal)

add_executable(workload.elf workload.c stacks.c tasks.c)
target_include_directories(workload.elf PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(workload.elf PRIVATE thimble_board)
