# commands.h says where a new command goes.
add_executable(
  thimble_cli
  external.cpp info.cpp main.cpp models.cpp selfcheck.cpp tokenize.cpp
  common/cache_report.cpp common/frame_options.cpp common/ids_file.cpp common/reply.cpp
  common/scorer.cpp common/session_file.cpp common/session_label.cpp
  common/session_lock.cpp common/url.cpp
  bench/bench.cpp bench/profile_report.cpp bench/prompt_bench.cpp bench/prompt_file.cpp
  bench/schema_bench.cpp bench/speed_bench.cpp bench/store_bench.cpp
  chat/chat.cpp chat/files.cpp chat/input.cpp chat/line_editor.cpp
  eval/cache_map.cpp eval/caption.cpp eval/eval.cpp eval/perplexity.cpp eval/recall.cpp
  eval/recall_stream.cpp eval/token_spool.cpp
  follow/bookmark.cpp follow/byte_source.cpp follow/follow.cpp follow/line_judge.cpp
  follow/line_reader.cpp follow/log_chat.cpp follow/log_file.cpp follow/options.cpp
  follow/rotation.cpp
  plan/advice.cpp plan/budget_check.cpp plan/exports.cpp plan/limits.cpp plan/plan.cpp
  run/prompt.cpp run/run.cpp
  streams/alert_program.cpp streams/alerts.cpp streams/asker.cpp streams/question_input.cpp
  streams/questions.cpp streams/saved_stream.cpp
  watch/eviction_overlay.cpp watch/frame_alerts.cpp watch/frame_log.cpp watch/geometry.cpp
  watch/options.cpp watch/overlay_files.cpp watch/subject.cpp watch/watch.cpp
  watch/scene/folder.cpp watch/scene/trajectory.cpp
  watch/sources/ffmpeg.cpp watch/sources/live_source.cpp watch/sources/source.cpp)
thimble_compile_in_batches(thimble_cli 24)
set_target_properties(thimble_cli PROPERTIES OUTPUT_NAME thimble)
target_link_libraries(thimble_cli PRIVATE thimble_chat thimble_heap ${THIMBLE_LIB_z})

# Users judge the whole process, and a shared libstdc++ keeps megabytes resident.
if(NOT THIMBLE_SANITIZERS)
  target_link_options(thimble_cli PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
endif()
if(THIMBLE_STATIC)
  target_link_options(thimble_cli PRIVATE -static)
  target_compile_definitions(thimble_cli PRIVATE THIMBLE_STATIC)
else()
  # libedit is loaded on demand, so only its header is needed here.
  find_path(THIMBLE_LIBEDIT_HEADERS histedit.h REQUIRED)
  target_include_directories(thimble_cli SYSTEM PRIVATE ${THIMBLE_LIBEDIT_HEADERS})
  target_link_libraries(thimble_cli PRIVATE ${CMAKE_DL_LIBS})
endif()
