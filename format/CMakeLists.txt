find_program(THIMBLE_FLATC flatc REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated/format)
set(schemas geometry.fbs model.fbs snapshot.fbs text.fbs vision.fbs)
list(TRANSFORM schemas REPLACE "(.+)\\.fbs" "${generated_dir}/\\1_generated.h" OUTPUT_VARIABLE readers)
add_custom_command(
  OUTPUT ${readers}
  COMMAND ${THIMBLE_FLATC} --cpp --scoped-enums --gen-object-api -o ${generated_dir} ${schemas}
  DEPENDS ${schemas}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the FlatBuffers readers")
add_custom_target(thimble_schemas DEPENDS ${generated_dir}/model_generated.h)
add_dependencies(thimble_internal thimble_schemas)

target_sources(thimble PRIVATE checksum.cpp frames.cpp geometry_tables.cpp layer_tables.cpp layers.cpp
                               lz4_block.cpp model_file.cpp model_tables.cpp snapshot_head.cpp text_tables.cpp
                               vision_tables.cpp)
# Unless its loops are unrolled, XXH3 keeps its accumulators in memory and runs at half the speed.
set_source_files_properties(checksum.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

if(NOT THIMBLE_BARE_METAL)
  # Statically, so that the command needs no more libraries on the box that it is copied to.
  find_library(THIMBLE_LZ4 NAMES liblz4.a lz4 REQUIRED)
  target_link_libraries(thimble PRIVATE $<BUILD_INTERFACE:${THIMBLE_LZ4}> $<INSTALL_INTERFACE:lz4>)
endif()
