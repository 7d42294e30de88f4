# A folder includes only from those before it.
foreach(folder compute state layers models tokenizer sampling tool_calls prompt drafts session store api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(THIMBLE_BARE_METAL)
    list(FILTER sources EXCLUDE REGEX "/api/[a-z_]*files\\.cpp$")
  endif()
  target_sources(thimble PRIVATE ${sources})
endforeach()

# A microcontroller cannot gain by drafts, and the newer families are too large for it. So its flash
# is spared both.
if(THIMBLE_BARE_METAL AND NOT THIMBLE_ARCHITECTURE MATCHES "x86|aarch64")
  target_compile_definitions(thimble PRIVATE THIMBLE_WITHOUT_DRAFTS)
  target_compile_definitions(thimble_internal INTERFACE THIMBLE_LLAMA_ONLY)
endif()

# A lane of prefill's pipeline needs a large stack, and spins while it waits. Under an RTOS's fixed
# priorities it could keep the lane that it waits for off the core.
if(THIMBLE_BARE_METAL)
  target_compile_definitions(thimble PRIVATE THIMBLE_WITHOUT_PIPELINE)
endif()

set_source_files_properties(api/models.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_DEFINITIONS THIMBLE_VERSION="${PROJECT_VERSION}")
# Plain loops with no reduction to reorder, which are left to the compiler to vectorize.
set_source_files_properties(
  compute/layer_norm.cpp models/geometry/feature_map.cpp models/vision/motion.cpp
  models/vision/resampler.cpp TARGET_DIRECTORY thimble
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
