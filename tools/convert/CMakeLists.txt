find_package(CURL 7.85 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_library(THIMBLE_UTF8PROC utf8proc REQUIRED)
find_path(THIMBLE_PROTOZERO protozero/pbf_reader.hpp REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)

# A folder may use only those before it: base, sources, text, quantize, families, hub, write and
# calibrate.
add_library(
  thimble_convert STATIC
  base/json_config.cpp base/json_file.cpp base/parallel.cpp base/progress.cpp
  sources/adapter.cpp sources/adapter_config.cpp
  sources/gguf.cpp sources/safetensors.cpp sources/tensors.cpp sources/views.cpp
  text/alphabet.cpp text/chat_formats.cpp text/chat_style.cpp text/chat_template.cpp
  text/gguf_text.cpp text/image_format.cpp text/import_text.cpp text/import_tokenizer.cpp
  text/pieces.cpp text/pipeline.cpp text/sentencepiece_file.cpp text/text_source.cpp
  text/sampling_defaults.cpp text/unicode_tables.cpp
  quantize/recipe.cpp
  families/arrange.cpp families/checkpoint.cpp families/config.cpp families/decoder.cpp
  families/encoder.cpp families/encoder_config.cpp families/families.cpp families/gguf_model.cpp
  families/rope.cpp families/stream3r.cpp families/tensor_map.cpp
  write/max_size.cpp write/model_buffer.cpp write/model_builder.cpp
  calibrate/calibration_tiles.cpp calibrate/fixed_texts.cpp
  calibrate/geometry.cpp calibrate/language_model.cpp
  calibrate/layer_runner.cpp calibrate/loaded_model.cpp calibrate/prompts.cpp
  calibrate/samples.cpp calibrate/successors.cpp calibrate/synthetic_images.cpp
  convert.cpp)
target_link_libraries(thimble_convert PUBLIC thimble_convert_arithmetic
                                      PRIVATE thimble_jinja ${THIMBLE_UTF8PROC})
target_include_directories(thimble_convert SYSTEM PRIVATE ${THIMBLE_PROTOZERO})
thimble_compile_in_batches(thimble_convert 16)

# Under the sanitizers only this part is optimized.
add_library(
  thimble_convert_arithmetic OBJECT
  base/buffers.cpp
  sources/low_rank.cpp sources/stored_types.cpp
  quantize/algebra.cpp quantize/cholesky.cpp quantize/gptq.cpp quantize/input_statistics.cpp
  quantize/integer_products.cpp quantize/quantize.cpp quantize/strip.cpp
  write/packer.cpp
  calibrate/attention_probe.cpp calibrate/correction.cpp calibrate/divergence.cpp
  calibrate/importance.cpp calibrate/layerwise.cpp calibrate/repetition.cpp
  calibrate/sensitivity.cpp calibrate/survey.cpp)
target_link_libraries(thimble_convert_arithmetic PUBLIC thimble_host thimble_internal Eigen3::Eigen)
thimble_compile_in_batches(thimble_convert_arithmetic 16)
if(THIMBLE_SANITIZERS)
  target_compile_options(thimble_convert_arithmetic PRIVATE -O1)
else()
  # Below -O3, g++ vectorizes no loop whose length it does not know.
  target_compile_options(thimble_convert_arithmetic PRIVATE $<$<CONFIG:Release>:-O3>)
endif()

# Compiles the inner loops for one width of vector. They are optimized in every build type.
function(thimble_add_panel_kernels name)
  set(target thimble_convert_panels_${name})
  add_library(${target} OBJECT quantize/panel_kernels.cpp)
  target_compile_definitions(${target} PRIVATE THIMBLE_PANEL_KERNELS=k${name}PanelKernels)
  target_compile_options(${target} PRIVATE -O2 ${ARGN})
  target_link_libraries(${target} PRIVATE thimble_internal)
  target_sources(thimble_convert PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

thimble_add_panel_kernels(Baseline)
if(THIMBLE_ARCHITECTURE STREQUAL "x86")
  thimble_add_panel_kernels(Avx2 -mavx2)
  thimble_add_panel_kernels(Avx512 -mavx512f)
  target_compile_definitions(thimble_convert_arithmetic PRIVATE THIMBLE_X86_PANEL_KERNELS)
endif()

add_executable(
  thimble-convert
  hub/environment.cpp hub/http.cpp hub/hub.cpp hub/hub_cache.cpp hub/repository.cpp
  into_cache.cpp main.cpp outline.cpp report.cpp source.cpp)
target_link_libraries(thimble-convert PRIVATE thimble_convert thimble_heap CURL::libcurl
                                              OpenSSL::Crypto)
thimble_compile_in_batches(thimble-convert 10)
