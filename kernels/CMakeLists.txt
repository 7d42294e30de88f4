set(scalar_sources scalar/attention.cpp scalar/products.cpp scalar/roofs.cpp scalar/slots.cpp
                   scalar/vectors.cpp)
target_sources(thimble PRIVATE dispatch.cpp rotation.cpp ${scalar_sources})
target_sources(thimble PRIVATE check/pages.cpp check/products.cpp check/trial.cpp check/vectors.cpp)
set_source_files_properties(rotation.cpp ${scalar_sources} TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# Compiles vector/ for one instruction set. It is optimized in every build type: a shared inline
# function that was left out of line would carry these instructions to CPUs that lack them.
function(thimble_add_kernel_set name primitives)
  set(target thimble_kernels_${name})
  add_library(${target} OBJECT vector/attention.cpp vector/float_products.cpp vector/input.cpp
              vector/packed_products.cpp vector/unpacked_products.cpp
              vector/roofs.cpp vector/slots.cpp vector/vectors.cpp)
  target_compile_definitions(${target} PRIVATE THIMBLE_PRIMITIVES="kernels/${primitives}")
  target_compile_options(${target} PRIVATE ${THIMBLE_LIBRARY_FLAGS} -O2 ${ARGN})
  target_link_libraries(${target} PRIVATE thimble_internal)
  target_sources(thimble PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The generic tuning splits unaligned loads, for the sake of CPUs that have no AVX2.
  thimble_add_kernel_set(avx2 avx2/primitives.h -mavx2 -mf16c -mtune=znver2)
endif()
