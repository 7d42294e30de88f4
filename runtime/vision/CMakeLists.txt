target_sources(thimble PRIVATE encoder.cpp frame_log.cpp full_attention.cpp head_pages.cpp motion.cpp
                               patch_pages.cpp pixels.cpp resampler.cpp sight.cpp tile_cutter.cpp tiling.cpp)
# Plain integer loops, which are left to the compiler to vectorize.
set_source_files_properties(motion.cpp resampler.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
