add_library(thimble_chat STATIC messages.cpp)
target_link_libraries(thimble_chat PUBLIC thimble_host thimble_jinja)
