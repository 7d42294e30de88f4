add_library(
  thimble_chat STATIC
  messages.cpp reasoning.cpp message_values.cpp template.cpp prompt.cpp rendered_chat.cpp
  composer.cpp options.cpp)
target_link_libraries(thimble_chat PUBLIC thimble_host thimble_jinja)
thimble_compile_in_batches(thimble_chat 8)
