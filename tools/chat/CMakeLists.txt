add_library(
  thimble_chat STATIC
  messages.cpp tools.cpp reasoning.cpp reply_assembler.cpp message_values.cpp template.cpp
  call_syntax.cpp tool_format.cpp constraint.cpp turn_list.cpp prompt.cpp rendered_chat.cpp
  composer.cpp options.cpp)
target_link_libraries(thimble_chat PUBLIC thimble_host thimble_jinja)
thimble_compile_in_batches(thimble_chat 7)
