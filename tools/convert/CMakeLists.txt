find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(text)

add_library(
  thimble_convert STATIC
  checkpoint.cpp
  config.cpp
  convert.cpp
  draft.cpp
  encode.cpp
  output_file.cpp
  parallel.cpp
  progress.cpp
  quantize.cpp
  recipe.cpp
  safetensors.cpp
  strip.cpp)
target_link_libraries(
  thimble_convert PUBLIC thimble thimble_internal thimble_convert_text Eigen3::Eigen fmt::fmt
                         nlohmann_json::nlohmann_json Threads::Threads)

add_executable(thimble-convert main.cpp)
target_link_libraries(thimble-convert PRIVATE thimble_convert thimble_heap CLI11::CLI11)
