# Texts and sizes as people save and type them, for both programs.
add_library(thimble_typed STATIC size.cpp text_decoder.cpp)
target_include_directories(thimble_typed PUBLIC ${PROJECT_SOURCE_DIR})
