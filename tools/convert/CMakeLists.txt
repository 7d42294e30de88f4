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
  engine.cpp
  layer_runner.cpp
  moments.cpp
  output_file.cpp
  packer.cpp
  parallel.cpp
  progress.cpp
  quantize.cpp
  recipe.cpp
  safetensors.cpp
  sample.cpp
  samples.cpp
  schedule.cpp
  settings.cpp
  strip.cpp
  vision/calibration_tiles.cpp
  vision/config.cpp
  vision/float_stage.cpp
  vision/pack_encoder.cpp
  vision/painter.cpp
  vision/prompts.cpp
  vision/tensors.cpp)
target_link_libraries(
  thimble_convert PUBLIC thimble thimble_internal thimble_convert_text Eigen3::Eigen fmt::fmt
                         nlohmann_json::nlohmann_json Threads::Threads)
target_link_libraries(thimble_convert PRIVATE thimble_pictures)

if(THIMBLE_SANITIZERS)
  set_source_files_properties(
    algebra.cpp attention_probe.cpp moments.cpp packer.cpp quantize.cpp schedule.cpp strip.cpp
    vision/pack_encoder.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()

add_executable(thimble-convert http.cpp hub.cpp main.cpp)
target_link_libraries(thimble-convert PRIVATE thimble_convert thimble_heap CLI11::CLI11
                                              CURL::libcurl OpenSSL::Crypto)
