# Beast is all headers. Boost's own description is installed for one architecture only.
find_path(THIMBLE_BOOST_HEADERS boost/beast/http/parser.hpp REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

foreach(kind html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
  file(READ page/page.${kind} page_${kind})
endforeach()
configure_file(page/page.cpp.in page.cpp @ONLY)

# A request is parsed in requests/, computed in scheduling/ and its reply written in replies/. http/
# carries both.
add_library(
  thimble_server OBJECT
  requests/api_error.cpp requests/body.cpp requests/chat_prompt.cpp requests/echoed_fields.cpp
  requests/options.cpp requests/raw_prompts.cpp requests/refused_fields.cpp requests/request.cpp
  requests/request_memory.cpp requests/responses_input.cpp requests/sampling_fields.cpp
  requests/schema_fields.cpp requests/template_fields.cpp requests/tool_fields.cpp
  requests/transcript.cpp
  replies/completion_writer.cpp replies/logprobs.cpp replies/response_writer.cpp replies/writer.cpp
  scheduling/job.cpp scheduling/metrics.cpp scheduling/queue_policy.cpp scheduling/scheduler.cpp
  scheduling/preparation.cpp scheduling/session_folder.cpp scheduling/session_index.cpp
  requests/scopes.cpp
  http/access_control.cpp http/connection.cpp http/exchange.cpp http/listener.cpp
  http/relay.cpp http/request_parser.cpp http/routes.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
thimble_compile_in_batches(thimble_server 20)
target_link_libraries(thimble_server PUBLIC thimble_chat thimble_heap PRIVATE OpenSSL::Crypto)
target_include_directories(thimble_server SYSTEM PRIVATE ${THIMBLE_BOOST_HEADERS})
# Alone it is seldom compiled again, and its macros reach no other file.
set_source_files_properties(http/request_parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT THIMBLE_SANITIZERS)
  target_compile_definitions(thimble_server PRIVATE THIMBLE_MIMALLOC)
endif()

add_executable(thimble-serve main.cpp)
target_link_libraries(thimble-serve PRIVATE thimble_server)
