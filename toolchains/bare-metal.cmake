# What the library needs on a target for which there are no packages.

if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache $ENV{XDG_CACHE_HOME})
else()
  set(cache $ENV{HOME}/.cache)
endif()
find_path(THIMBLE_LZ4_SOURCE lz4.c PATHS ${cache}/thimble/lz4 NO_CMAKE_FIND_ROOT_PATH
          DOC "A folder with lz4.c and lz4.h, of version 1.9.4 or later")
if(NOT THIMBLE_LZ4_SOURCE)
  message(FATAL_ERROR "LZ4's source is missing. Run tools/setup.sh cortex-m55, or set "
                      "THIMBLE_LZ4_SOURCE to a folder with lz4.c and lz4.h.")
endif()
target_sources(thimble PRIVATE ${THIMBLE_LZ4_SOURCE}/lz4.c)
target_include_directories(thimble SYSTEM PRIVATE ${THIMBLE_LZ4_SOURCE})
set_source_files_properties(
  ${THIMBLE_LZ4_SOURCE}/lz4.c
  PROPERTIES COMPILE_OPTIONS "-w;-ffunction-sections;-fdata-sections"
             COMPILE_DEFINITIONS "LZ4_FREESTANDING=1;LZ4_memcpy=__builtin_memcpy;\
LZ4_memmove=__builtin_memmove;LZ4_memset=__builtin_memset")

# These are headers only, so the host's will do. Its whole /usr/include would bring its C library.
find_path(THIMBLE_FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h PATHS /usr/include
          NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_path(THIMBLE_XXHASH_HEADERS xxhash.h PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(COPY ${THIMBLE_FLATBUFFERS_HEADERS}/flatbuffers ${THIMBLE_XXHASH_HEADERS}/xxhash.h
     DESTINATION ${PROJECT_BINARY_DIR}/generated FOLLOW_SYMLINK_CHAIN)

# FlatBuffers' assertions would bring in stdio. Ours are always on.
target_compile_definitions(thimble_internal INTERFACE NDEBUG)

# Bare-metal GCC makes int32_t a long, so that std::min(count, 1U) is ambiguous there alone. With
# an int it is passed and laid out the same way, so callers need not follow.
target_compile_options(
  thimble_internal
  INTERFACE -U__INT32_TYPE__ -D__INT32_TYPE__=int -U__UINT32_TYPE__ -D__UINT32_TYPE__=unsigned
            -U__INT32_MAX__ -D__INT32_MAX__=0x7fffffff -U__UINT32_MAX__ -D__UINT32_MAX__=0xffffffffU)
