target_sources(thimble PRIVATE camera_head.cpp dense_head.cpp frame_attention.cpp frame_cache.cpp
                               frame_census.cpp framing.cpp maps.cpp patch_encoder.cpp plan.cpp
                               row_math.cpp stages.cpp stream.cpp trunk.cpp)
# Plain loops with no reduction to reorder, which are left to the compiler to vectorize.
set_source_files_properties(maps.cpp row_math.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
