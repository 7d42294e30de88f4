find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(THIMBLE_UTF8PROC utf8proc REQUIRED)

add_library(
  thimble_convert_text STATIC
  character_ranges.cpp
  chat_formats.cpp
  image_format.cpp
  import_text.cpp
  import_tokenizer.cpp
  jinja_outline.cpp
  json_file.cpp)
target_link_libraries(
  thimble_convert_text
  PUBLIC thimble_internal nlohmann_json::nlohmann_json
  PRIVATE fmt::fmt ${THIMBLE_UTF8PROC})
