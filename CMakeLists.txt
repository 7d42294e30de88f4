cmake_minimum_required(VERSION 3.25)
project(thimble VERSION 1.1.0 LANGUAGES C CXX
        DESCRIPTION "Small language models in one fixed block of memory")

include(CMakeDependentOption)
if(CMAKE_SYSTEM_NAME MATCHES "^Generic")
  set(THIMBLE_BARE_METAL ON)
endif()

cmake_dependent_option(THIMBLE_BUILD_TOOLS "Build the thimble command" ${PROJECT_IS_TOP_LEVEL}
                       "NOT THIMBLE_BARE_METAL" OFF)
cmake_dependent_option(THIMBLE_BUILD_SHARED "Build libthimble.so too" ${PROJECT_IS_TOP_LEVEL}
                       "NOT THIMBLE_BARE_METAL;NOT THIMBLE_STATIC;NOT THIMBLE_SANITIZERS" OFF)
cmake_dependent_option(THIMBLE_BUILD_CONVERTER "Build thimble-convert, which needs libcurl" ON
                       "THIMBLE_BUILD_TOOLS;NOT THIMBLE_STATIC" OFF)
cmake_dependent_option(THIMBLE_BUILD_SERVER "Build thimble-serve, which needs Boost" ON
                       "THIMBLE_BUILD_TOOLS;NOT THIMBLE_STATIC" OFF)
cmake_dependent_option(THIMBLE_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF
                       "THIMBLE_BUILD_TOOLS;NOT THIMBLE_STATIC;NOT THIMBLE_SANITIZERS" OFF)
option(THIMBLE_BUILD_TESTS "Build the tests (on Linux they need the tools)" ${PROJECT_IS_TOP_LEVEL})
option(THIMBLE_INSTALL "Add rules to install and to package" ${PROJECT_IS_TOP_LEVEL})
option(THIMBLE_VECTOR_KERNELS "Build the kernel sets beyond scalar" ON)
option(THIMBLE_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
option(THIMBLE_STATIC "Link the command statically, with no converter or server" OFF)
option(THIMBLE_INSTRUMENT "Build the fuzzers, and record the library's coverage (needs Clang)" OFF)
set(THIMBLE_SANITIZERS "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(toolchains/architecture.cmake)

# A fused multiply-add rounds once where other CPUs round twice, so it would break "the same bits".
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wconversion
                    -Wno-sign-conversion -Wno-missing-field-initializers)
# It blames any function that takes a temporary and returns a reference, whatever that refers to.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
endif()
if(THIMBLE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(THIMBLE_SANITIZERS)
  add_compile_options(-fsanitize=${THIMBLE_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -fno-sanitize=vptr) # The library has no RTTI.
  add_link_options(-fsanitize=${THIMBLE_SANITIZERS})
endif()

# Most compile time goes on other people's templates, so where the objects' layout does not matter,
# files are compiled several at once. The names in their unnamed namespaces must therefore differ.
function(thimble_compile_in_batches target files)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${files})
endfunction()

# The library's own headers, for the library, the converter and the tests.
add_library(thimble_internal INTERFACE)
target_include_directories(thimble_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(thimble_internal SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)

set(THIMBLE_LIBRARY_FLAGS -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffunction-sections
                          -fdata-sections)
if(THIMBLE_SANITIZERS)
  # Optimizing instrumented code is slow, so the preset leaves that to what does the arithmetic.
  list(APPEND THIMBLE_LIBRARY_FLAGS -O1)
endif()
if(THIMBLE_BUILD_SHARED OR THIMBLE_BUILD_PYTHON)
  # One compilation serves the programs, both libraries and the Python module.
  set(THIMBLE_PIC_FLAGS -fPIC -fno-semantic-interposition)
  list(APPEND THIMBLE_LIBRARY_FLAGS ${THIMBLE_PIC_FLAGS})
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
  # A project that chose nothing hardly wants its model to run many times slower.
  list(APPEND THIMBLE_LIBRARY_FLAGS -O2)
endif()
add_library(thimble STATIC)
add_library(thimble::thimble ALIAS thimble)
target_compile_options(thimble PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${THIMBLE_LIBRARY_FLAGS}>")
target_include_directories(thimble PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
target_link_libraries(thimble PRIVATE $<BUILD_INTERFACE:thimble_internal>)
if(THIMBLE_SANITIZERS)
  thimble_compile_in_batches(thimble 24)
  # g++ takes each file of a batch for a header.
  target_compile_options(thimble PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
elseif(PROJECT_IS_TOP_LEVEL)
  # What ships keeps an object for each file, so that a program links only those that it needs.
  target_precompile_headers(thimble PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<format/model_generated.h$<ANGLE-R>>")
endif()

if(THIMBLE_INSTRUMENT)
  # Not the vector kernels: threads fight over the counters in their inner loops, and crawl.
  target_compile_options(thimble PRIVATE -fprofile-instr-generate -fcoverage-mapping)
  target_link_options(thimble INTERFACE -fprofile-instr-generate)
endif()

if(THIMBLE_BARE_METAL)
  include(toolchains/bare-metal.cmake)
endif()

add_subdirectory(platform)
add_subdirectory(arena)
add_subdirectory(format)
add_subdirectory(kernels)
add_subdirectory(runtime)

if(THIMBLE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
add_subdirectory(tools/package)
if(THIMBLE_BUILD_TESTS AND THIMBLE_BARE_METAL)
  add_subdirectory(tests/firmware)
elseif(THIMBLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
