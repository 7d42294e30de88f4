cmake_minimum_required(VERSION 3.25)
project(chat LANGUAGES C ASM)

find_package(thimble REQUIRED) # Built for the board...
find_program(THIMBLE_COMMAND thimble REQUIRED) # ...and for this machine.
set(MODEL "" CACHE FILEPATH "A .thm file")
set(CACHE_SIZE 4MiB CACHE STRING "A value for thimble plan --cache")
if(NOT EXISTS "${MODEL}")
  message(FATAL_ERROR "Set MODEL to a .thm file.")
endif()

file(CREATE_LINK ${MODEL} ${PROJECT_BINARY_DIR}/model.thm SYMBOLIC)
set_source_files_properties(model.S PROPERTIES OBJECT_DEPENDS ${MODEL})
add_custom_command(
  OUTPUT arena.h
  COMMAND ${THIMBLE_COMMAND} plan ${MODEL} --in-place --batch 16 --draft none --cache ${CACHE_SIZE}
          --header arena.h
  DEPENDS ${MODEL} ${THIMBLE_COMMAND}
  VERBATIM)
add_custom_target(arena DEPENDS arena.h)

add_executable(chat.elf main.c)
add_executable(lamps.elf lamps.c)
foreach(image chat.elf lamps.elf)
  add_dependencies(${image} arena)
  target_sources(${image} PRIVATE board.c model.S)
  target_include_directories(${image} PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(${image} PRIVATE thimble::thimble)
  target_link_options(${image} PRIVATE -nostartfiles -T${PROJECT_SOURCE_DIR}/board.ld
                                       -Wl,--gc-sections)
endforeach()
