set(scalar_sources scalar/attention.cpp scalar/matmul.cpp scalar/recurrent.cpp scalar/roofs.cpp
                   scalar/slots.cpp scalar/vectors.cpp)
target_sources(thimble PRIVATE dispatch.cpp rotation.cpp ${scalar_sources})
target_sources(thimble PRIVATE check/pages.cpp check/matmul.cpp check/recurrent.cpp check/trial.cpp
                               check/vectors.cpp)
set_source_files_properties(rotation.cpp ${scalar_sources} TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
                                       SKIP_PRECOMPILE_HEADERS ON)

# Compiles vector/ for one instruction set. It is optimized in every build type: a shared inline
# function that was left out of line would carry these instructions to CPUs that lack them.
function(thimble_add_kernel_set name primitives)
  set(target thimble_kernels_${name})
  add_library(${target} OBJECT vector/attention_keys.cpp vector/attention_values.cpp
              vector/attention_weights.cpp vector/float_matmul.cpp vector/input.cpp
              vector/packed_matmul.cpp vector/panel_matmul.cpp vector/unpacked_matmul.cpp
              vector/recurrent.cpp vector/roofs.cpp vector/slots.cpp vector/vectors.cpp)
  target_compile_definitions(${target} PRIVATE THIMBLE_PRIMITIVES="kernels/${primitives}")
  target_compile_options(${target} PRIVATE ${THIMBLE_LIBRARY_FLAGS} -O2 ${ARGN})
  if(THIMBLE_SANITIZERS)
    # On the unrolled loops this one takes minutes to compile. The scalar set keeps it.
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined)
  endif()
  target_link_libraries(${target} PRIVATE thimble_internal)
  target_sources(thimble PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(NOT THIMBLE_VECTOR_KERNELS)
  return()
elseif(THIMBLE_ARCHITECTURE STREQUAL "x86")
  # The generic tuning splits unaligned loads, for the sake of CPUs that have no AVX2. Haswell
  # lacks prefetchw, and takes it for a no-op.
  set(avx2 -mavx2 -mf16c -mprfchw -mtune=znver2)
  thimble_add_kernel_set(avx2 avx2/primitives.h ${avx2})
  set(avx512 -mavx512f -mavx512bw -mprfchw -mtune=skylake-avx512)
  if(THIMBLE_SANITIZERS)
    # Instrumenting the others takes minutes, and avx2 is nearly the same source.
    list(APPEND avx2 -fno-sanitize=all)
    list(APPEND avx512 -fno-sanitize=all)
  endif()
  thimble_add_kernel_set(avx2_vnni avx2/vnni.h ${avx2} -mavxvnni)
  thimble_add_kernel_set(avx512 avx512/primitives.h ${avx512})
  thimble_add_kernel_set(avx512_vnni avx512/vnni.h ${avx512} -mavx512vnni)
elseif(THIMBLE_ARCHITECTURE STREQUAL "aarch64")
  # Scheduling before registers are allocated hoists a whole unit's loads, and spills.
  set(neon -fno-schedule-insns)
  thimble_add_kernel_set(neon neon/primitives.h ${neon} -mtune=cortex-a53)
  thimble_add_kernel_set(neon_dotprod neon/dotprod.h ${neon} -march=armv8.2-a+dotprod)
  thimble_add_kernel_set(neon_i8mm neon/i8mm.h ${neon} -march=armv8.2-a+dotprod+i8mm)
elseif(THIMBLE_ARCHITECTURE STREQUAL "armv7")
  thimble_add_kernel_set(neon neon/primitives.h -fno-schedule-insns -mfpu=neon-vfpv4
                         -mfp16-format=ieee -mtune=cortex-a7)
elseif(THIMBLE_ARCHITECTURE STREQUAL "arm_helium")
  target_sources(thimble PRIVATE helium/matmul.cpp)
  set_source_files_properties(helium/matmul.cpp TARGET_DIRECTORY thimble
                              PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endif()
string(TOUPPER THIMBLE_KERNELS_${THIMBLE_ARCHITECTURE} family)
set_source_files_properties(dispatch.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_DEFINITIONS ${family})
