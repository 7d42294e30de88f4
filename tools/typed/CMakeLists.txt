# Texts, sizes and JSON as people save and type them, for all three programs.
add_library(thimble_typed STATIC json_extent.cpp size.cpp text_decoder.cpp)
target_include_directories(thimble_typed PUBLIC ${PROJECT_SOURCE_DIR})
