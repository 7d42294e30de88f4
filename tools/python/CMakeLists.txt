# The Python package's extension module. pyproject.toml builds it through the top CMakeLists.txt.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Saved sessions, frames and replies are as the command has them.
set(common cache_report.cpp frame_options.cpp reply.cpp session_file.cpp session_label.cpp
           session_lock.cpp)
list(TRANSFORM common PREPEND ${PROJECT_SOURCE_DIR}/tools/cli/common/)
nanobind_add_module(thimble_python NB_SUPPRESS_WARNINGS PROTECT_STACK
                    native/flags.cpp native/module.cpp native/shared_model.cpp native/turn.cpp ${common})
thimble_compile_in_batches(thimble_python 10)
set_target_properties(thimble_python PROPERTIES OUTPUT_NAME _native
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(thimble_python PRIVATE thimble_chat)
# No archive's symbol may meet another copy of it, such as Pillow's libwebp.
target_link_options(thimble_python PRIVATE LINKER:--exclude-libs,ALL,--gc-sections)
# nanobind's own sources are not ours to keep free of warnings.
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^nanobind")
target_compile_options(${targets} PRIVATE -w)

# The package carries the programs.
add_custom_target(thimble_python_package)
foreach(part thimble_python thimble_cli thimble-convert thimble-serve)
  if(TARGET ${part})
    add_dependencies(thimble_python_package ${part})
  endif()
endforeach()
