find_package(CLI11 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

add_subdirectory(text)

add_library(
  thimble_convert STATIC
  algebra.cpp
  attention_probe.cpp
  checkpoint.cpp
  config.cpp
  convert.cpp
  draft.cpp
  encode.cpp
  engine.cpp
  layer_runner.cpp
  moments.cpp
  output_file.cpp
  parallel.cpp
  progress.cpp
  quantize.cpp
  recipe.cpp
  safetensors.cpp
  samples.cpp
  schedule.cpp
  strip.cpp)
target_link_libraries(
  thimble_convert PUBLIC thimble thimble_internal thimble_convert_text Eigen3::Eigen fmt::fmt
                         nlohmann_json::nlohmann_json Threads::Threads)

if(THIMBLE_SANITIZERS)
  set_source_files_properties(algebra.cpp attention_probe.cpp encode.cpp moments.cpp quantize.cpp
                              schedule.cpp strip.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()

add_executable(thimble-convert http.cpp hub.cpp main.cpp)
target_link_libraries(thimble-convert PRIVATE thimble_convert thimble_heap CLI11::CLI11
                                              CURL::libcurl OpenSSL::Crypto)
