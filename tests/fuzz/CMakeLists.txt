# Random calls and forged files, for the soak, the fuzzers and the tests of what they found.
add_library(thimble_random_calls STATIC forgery.cpp inspector.cpp prompts.cpp random_calls.cpp
                                        specimens.cpp)
target_link_libraries(thimble_random_calls PUBLIC thimble_test_support)
thimble_compile_in_batches(thimble_random_calls 5)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(soak soak.cpp)
target_link_libraries(soak PRIVATE thimble_random_calls thimble_counted_heap)
add_test(NAME soak COMMAND soak 200000)

# Every build has the fuzzers' compile commands, for the linter.
add_library(
  thimble_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  checkpoint_seeds.cpp checkpoint_targets.cpp command_targets.cpp json_mutator.cpp main.cpp
  runtime_targets.cpp server_targets.cpp text_targets.cpp tool_targets.cpp)
target_link_libraries(thimble_fuzz_targets PUBLIC thimble_random_calls thimble_server)
thimble_compile_in_batches(thimble_fuzz_targets 8)
if(NOT THIMBLE_INSTRUMENT)
  return()
endif()

set(cli ${PROJECT_SOURCE_DIR}/tools/cli)
set(readers common/ids_file common/url eval/recall_stream plan/limits watch/sources/ffmpeg
            watch/sources/live_source watch/sources/source)
list(TRANSFORM readers REPLACE "^.+$" "${cli}/\\0.cpp")
add_executable(fuzz ${readers})
thimble_compile_in_batches(fuzz 9)
target_link_libraries(fuzz PRIVATE thimble_fuzz_targets thimble_server)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
foreach(guide fuzz thimble thimble_chat thimble_convert thimble_jinja thimble_server
              thimble_host)
  target_compile_options(${guide} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
target_compile_options(thimble PRIVATE
                       -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unguided.txt)

# Each fuzzer, and the inputs that it gets in the short pass: a few seconds' worth.
foreach(pair api:100 geometry:200 model:1000 snapshot:500 tokenizer:2000 schema:2000 pattern:1000
             tools:500 calls:2000 safetensors:200 gguf:500 config:200 vocabulary:200
             template:500 typed:2000 picture:5000 request:1000 http:1000)
  string(REPLACE ":" ";" pair ${pair})
  list(POP_FRONT pair name runs)
  add_test(NAME fuzz_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:fuzz> ${name} ${runs})
endforeach()
