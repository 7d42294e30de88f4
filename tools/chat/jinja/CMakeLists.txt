add_library(
  thimble_jinja STATIC
  heap.cpp text.cpp value.cpp string_functions.cpp printing.cpp operators.cpp
  filters.cpp sequence_filters.cpp tests.cpp methods.cpp globals.cpp
  lexer.cpp parser.cpp render.cpp json_values.cpp)
target_link_libraries(thimble_jinja PUBLIC thimble_host) # For fmt, JSON and ICU's characters.
thimble_compile_in_batches(thimble_jinja 15)
