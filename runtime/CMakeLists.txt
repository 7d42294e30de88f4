target_sources(
  thimble
  PRIVATE api/files.cpp api/models.cpp api/roofs.cpp api/runtimes.cpp api/selfcheck.cpp
          api/sessions.cpp
          attention.cpp attention_tile.cpp decoder.cpp embedding.cpp loader.cpp plan.cpp
          projector.cpp runtime.cpp settings.cpp
          cache/cache.cpp cache/census.cpp cache/division.cpp cache/head.cpp cache/head_eviction.cpp
          cache/head_folding.cpp cache/page_pool.cpp cache/pins.cpp cache/shape.cpp
          session/session.cpp session/session_step.cpp)
set_source_files_properties(api/models.cpp TARGET_DIRECTORY thimble
                            PROPERTIES COMPILE_DEFINITIONS THIMBLE_VERSION="${PROJECT_VERSION}")
add_subdirectory(text)
