/* The header of release 1, without its comments. It never changes. */
#ifndef THIMBLE_THIMBLE_H
#define THIMBLE_THIMBLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define THIMBLE_NODISCARD [[nodiscard]]
#else
#define THIMBLE_NODISCARD
#endif

#define THIMBLE_INIT(type) \
  { .struct_size = sizeof(type) }

#define THIMBLE_ALIGNMENT 64

#define THIMBLE_API_LEVEL 1

const char* thimble_version(void);

typedef enum thimble_code {
  THIMBLE_OK = 0,
  THIMBLE_ERROR_INVALID_ARGUMENT = 1,
  THIMBLE_ERROR_IO = 2,
  THIMBLE_ERROR_NOT_A_MODEL = 3,
  THIMBLE_ERROR_TRUNCATED = 4,
  THIMBLE_ERROR_CORRUPT = 5,
  THIMBLE_ERROR_UNSUPPORTED = 6,
  THIMBLE_ERROR_MISALIGNED = 7,
  THIMBLE_ERROR_BUDGET = 8,
  THIMBLE_ERROR_LIMIT = 9,
  THIMBLE_ERROR_WRONG_STATE = 10,
  THIMBLE_ERROR_NOT_FINITE = 11,
  THIMBLE_ERROR_NOT_FOUND = 12,
  THIMBLE_ERROR_MISMATCH = 13
} thimble_code;

typedef struct THIMBLE_NODISCARD thimble_status {
  int32_t code;
  const char* reason;
  uint64_t needed;
  uint64_t available;
} thimble_status;

typedef struct thimble_file {
  const void* data;
  uint64_t bytes;
  bool (*read)(void* context, uint64_t offset, void* out, size_t bytes);
  void* context;
} thimble_file;

thimble_status thimble_file_open(const char* path, thimble_file* file);
void thimble_file_close(thimble_file* file);

thimble_status thimble_file_verify(const thimble_file* file);

typedef struct thimble_model_info {
  uint32_t struct_size;
  const char* name;
  const char* architecture;
  const char* chat_format;
  uint64_t identity;
  uint64_t parameters;
  uint32_t layers;
  uint32_t width;
  uint32_t hidden_width;
  uint32_t query_heads;
  uint32_t kv_heads;
  uint32_t head_size;
  uint32_t vocabulary;
  uint32_t context_tokens;
  uint32_t tile_pixels;
  uint32_t tile_patches;
  uint32_t tile_tokens;
  uint32_t encoder_layers;
  uint32_t encoder_width;
  uint32_t patch_pixels;
  bool geometry;
} thimble_model_info;

thimble_status thimble_describe(const thimble_file* file, thimble_model_info* info);

typedef struct thimble_tensor_info {
  const char* name;
  const char* type;
  uint32_t rows;
  uint32_t columns;
  uint32_t group_columns;
  uint64_t bytes;
} thimble_tensor_info;

thimble_status thimble_list_tensors(const thimble_file* file,
                                    void (*visit)(void* context, const thimble_tensor_info* tensor),
                                    void* context);

typedef enum thimble_cache_type {
  THIMBLE_CACHE_TIERED = 0,
  THIMBLE_CACHE_FP16 = 1
} thimble_cache_type;

typedef enum thimble_policy {
  THIMBLE_POLICY_DEFAULT = 0,
  THIMBLE_POLICY_SUM = 1,
  THIMBLE_POLICY_MAX = 2,
  THIMBLE_POLICY_MEAN = 3,
  THIMBLE_POLICY_WINDOW = 4
} thimble_policy;

typedef struct thimble_config {
  uint32_t struct_size;
  uint64_t budget_bytes;
  uint64_t cache_bytes;
  uint32_t cache_tokens;
  int32_t cache_type;
  int32_t policy;
  float evict_ratio;
  const float* layer_shares;
  uint32_t layer_share_count;
  uint32_t sessions;
  uint32_t batch_tokens;
  uint32_t threads;
  const char* kernels;
  bool in_place;
  bool store;
  uint32_t stored_sessions;
  uint32_t history_tokens;
  uint32_t window_frames;
  uint32_t special_tokens;
  bool remember_patches;
  uint32_t schema_bytes;
} thimble_config;

#define THIMBLE_MAX_PARTS 32

typedef struct thimble_part {
  const char* purpose;
  uint64_t bytes;
} thimble_part;

typedef struct thimble_plan {
  uint32_t struct_size;
  uint64_t arena_bytes;
  uint64_t minimum_bytes;
  uint64_t cache_bytes;
  uint32_t cache_tokens;
  uint32_t sessions;
  uint32_t stored_sessions;
  uint32_t part_count;
  thimble_part parts[THIMBLE_MAX_PARTS];
  bool remembers_patches;
} thimble_plan;

thimble_status thimble_plan_memory(const thimble_file* file, const thimble_config* config,
                                   thimble_plan* plan);

typedef struct thimble_runtime thimble_runtime;

thimble_status thimble_create(const thimble_file* file, const thimble_config* config, void* arena,
                              size_t arena_bytes, thimble_runtime** runtime);

void thimble_destroy(thimble_runtime* runtime);

thimble_status thimble_memory_used(const thimble_runtime* runtime, thimble_plan* used);

const char* thimble_kernels(const thimble_runtime* runtime);
uint32_t thimble_threads(const thimble_runtime* runtime);

const char* thimble_kernel_set(uint32_t index);

typedef enum thimble_support {
  THIMBLE_SUPPORT_ABSENT = 0,
  THIMBLE_SUPPORT_DISABLED = 1,
  THIMBLE_SUPPORT_USABLE = 2
} thimble_support;

typedef struct thimble_kernels_info {
  const char* name;
  const char* needs;
  int32_t support;
} thimble_kernels_info;

void thimble_list_kernels(void (*visit)(void* context, const thimble_kernels_info* kernels),
                          void* context);

#define THIMBLE_SELFCHECK_BYTES (320 * 1024)

typedef struct thimble_selfcheck_report {
  uint32_t struct_size;
  const char* wrong_kernel;
  uint32_t comparisons;
  uint64_t digest;
} thimble_selfcheck_report;

thimble_status thimble_selfcheck(const char* kernels, void* scratch, size_t scratch_bytes,
                                 thimble_selfcheck_report* report);

typedef enum thimble_pixel_format {
  THIMBLE_PIXELS_RGB = 0,
  THIMBLE_PIXELS_BGR = 1,
  THIMBLE_PIXELS_RGBA = 2,
  THIMBLE_PIXELS_GREY = 3,
  THIMBLE_PIXELS_YUYV = 4,
  THIMBLE_PIXELS_NV12 = 5
} thimble_pixel_format;

#define THIMBLE_MAX_IMAGE_SIDE 16384

typedef struct thimble_image {
  const void* pixels;
  uint32_t width;
  uint32_t height;
  int32_t format;
  size_t row_bytes;
  const void* chroma;
  size_t text_offset;
  bool no_tiles;
} thimble_image;

thimble_status thimble_enable_images(thimble_runtime* runtime);

typedef struct thimble_text {
  const char* data;
  size_t bytes;
  size_t (*read)(void* context, char* out, size_t capacity);
  void* context;
} thimble_text;

typedef enum thimble_role {
  THIMBLE_ROLE_USER = 0,
  THIMBLE_ROLE_ASSISTANT = 1,
  THIMBLE_ROLE_SYSTEM = 2
} thimble_role;

typedef struct thimble_message {
  int32_t role;
  thimble_text text;
  const thimble_image* images;
  size_t image_count;
} thimble_message;

thimble_status thimble_token_text(const thimble_runtime* runtime, uint32_t token, const char** text,
                                  size_t* bytes);

typedef struct thimble_session thimble_session;

thimble_status thimble_session_open(thimble_runtime* runtime, thimble_session** session);

void thimble_session_close(thimble_session* session);

void thimble_session_reset(thimble_session* session);

thimble_status thimble_tokenize(thimble_session* session, const thimble_text* text,
                                void (*visit)(void* context, const uint32_t* tokens, size_t count),
                                void* context);

thimble_status thimble_prompt_chat(thimble_session* session, const thimble_message* messages,
                                   size_t count);

thimble_status thimble_prompt_text(thimble_session* session, const thimble_text* text);
thimble_status thimble_prompt_tokens(thimble_session* session, const uint32_t* tokens,
                                     size_t count);

typedef enum thimble_reuse {
  THIMBLE_REUSE_CHEAP = 0,
  THIMBLE_REUSE_EXACT = 1,
  THIMBLE_REUSE_OFF = 2
} thimble_reuse;

typedef struct thimble_prompt {
  uint32_t struct_size;
  const thimble_message* messages;
  size_t message_count;
  const thimble_text* text;
  const uint32_t* tokens;
  size_t token_count;
  int32_t reuse;
} thimble_prompt;

thimble_status thimble_prompt_whole(thimble_session* session, const thimble_prompt* prompt,
                                    uint64_t* reused_tokens);

thimble_status thimble_undo(thimble_session* session);

#define THIMBLE_MAX_STOP_STRINGS 16
#define THIMBLE_MAX_STOP_STRING_BYTES 256

typedef struct thimble_sampling {
  uint32_t struct_size;
  uint32_t max_tokens;
  float temperature;
  uint32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  uint32_t repetition_tokens;
  uint64_t seed;
  const char* const* stop_strings;
  uint32_t stop_string_count;
  bool ignore_stop_tokens;
} thimble_sampling;

thimble_status thimble_generate(thimble_session* session, const thimble_sampling* sampling);

typedef enum thimble_state {
  THIMBLE_STATE_IDLE = 0,
  THIMBLE_STATE_READING = 1,
  THIMBLE_STATE_REPLYING = 2
} thimble_state;

typedef enum thimble_finish {
  THIMBLE_FINISH_NONE = 0,
  THIMBLE_FINISH_STOP_TOKEN = 1,
  THIMBLE_FINISH_STOP_STRING = 2,
  THIMBLE_FINISH_LENGTH = 3,
  THIMBLE_FINISH_CANCELLED = 4
} thimble_finish;

#define THIMBLE_NO_TOKEN UINT32_MAX

typedef struct thimble_event {
  uint32_t struct_size;
  int32_t state;
  int32_t finish;
  uint32_t token;
  const char* text;
  size_t text_bytes;
  uint64_t evicted_slots;
} thimble_event;

thimble_status thimble_step(thimble_session* session, thimble_event* event);

thimble_status thimble_step_batch(thimble_session* const* sessions, size_t count,
                                  thimble_event* events);

void thimble_cancel(thimble_session* session);

thimble_status thimble_evaluate(thimble_session* session, const uint32_t* tokens, size_t count,
                                float* logits);

thimble_status thimble_predict(thimble_session* session, float* logits);

#define THIMBLE_MAX_SCHEMA_TEXT_BYTES 262144
#define THIMBLE_MAX_SCHEMA_BYTES 1048576

typedef struct thimble_schema_report {
  uint32_t struct_size;
  uint32_t schema_bytes;
  const char* fault;
  size_t fault_bytes;
} thimble_schema_report;

thimble_status thimble_constrain(thimble_session* session, const char* schema, size_t bytes,
                                 thimble_schema_report* report);

thimble_status thimble_schema_check(const char* schema, size_t bytes, void* scratch,
                                    size_t scratch_bytes, thimble_schema_report* report);

typedef struct thimble_frame {
  uint32_t struct_size;
  thimble_image image;
  uint64_t milliseconds;
  bool every_patch;
} thimble_frame;

typedef enum thimble_frame_work {
  THIMBLE_FRAME_WHOLE = 0,
  THIMBLE_FRAME_PARTIAL = 1,
  THIMBLE_FRAME_SKIPPED = 2,
  THIMBLE_FRAME_CANCELLED = 3
} thimble_frame_work;

#define THIMBLE_NO_FRAME UINT64_MAX

typedef struct thimble_frame_report {
  uint32_t struct_size;
  int32_t work;
  uint64_t frame;
  uint32_t changed_patches;
  uint32_t encoded_patches;
  uint64_t evicted_slots;
  uint64_t encoding_nanoseconds;
} thimble_frame_report;

thimble_status thimble_watch(thimble_session* session, const thimble_frame* frame,
                             thimble_frame_report* report);

thimble_status thimble_prompt_question(thimble_session* session, const thimble_text* question);

typedef struct thimble_frame_stats {
  uint32_t struct_size;
  uint64_t frames;
  uint64_t skipped_frames;
  uint64_t latest_milliseconds;
  uint64_t protected_specials;
  uint64_t retired_specials;
} thimble_frame_stats;

thimble_status thimble_frame_statistics(const thimble_session* session, thimble_frame_stats* stats);

typedef struct thimble_storage {
  uint32_t struct_size;
  void* context;
  uint64_t bank_bytes;
  bool (*erase)(void* context, uint32_t bank);
  bool (*write)(void* context, uint32_t bank, uint64_t offset, const void* data, size_t bytes);
  bool (*read)(void* context, uint32_t bank, uint64_t offset, void* out, size_t bytes);
} thimble_storage;

thimble_status thimble_session_save(thimble_session* session, const thimble_storage* storage);
thimble_status thimble_session_load(thimble_session* session, const thimble_storage* storage);

thimble_status thimble_session_save_file(thimble_session* session, const char* path);
thimble_status thimble_session_load_file(thimble_session* session, const char* path);

#define THIMBLE_MAX_ID_BYTES 128

thimble_status thimble_store_open(thimble_runtime* runtime, const char* id,
                                  thimble_session** session);

thimble_status thimble_store_copy(thimble_runtime* runtime, const char* id, const char* copy_id);

thimble_status thimble_store_touch(thimble_runtime* runtime, const char* id);

thimble_status thimble_store_reset(thimble_runtime* runtime, const char* id);
thimble_status thimble_store_remove(thimble_runtime* runtime, const char* id);

typedef enum thimble_park_level {
  THIMBLE_PARK_NONE = 0,
  THIMBLE_PARK_LOSSLESS = 1,
  THIMBLE_PARK_PRECISION = 2,
  THIMBLE_PARK_HYBRID = 3,
  THIMBLE_PARK_AUTO = 4
} thimble_park_level;

typedef struct thimble_stored_session {
  uint32_t struct_size;
  char id[THIMBLE_MAX_ID_BYTES + 1];
  bool open;
  int32_t parked;
  uint64_t created_unix_seconds;
  uint64_t idle_milliseconds;
  uint64_t turns;
  uint64_t tokens;
  uint64_t cached_tokens;
  uint64_t bytes;
} thimble_stored_session;

thimble_status thimble_store_describe(thimble_runtime* runtime, const char* id,
                                      thimble_stored_session* stored);
thimble_status thimble_store_list(thimble_runtime* runtime,
                                  void (*visit)(void* context,
                                                const thimble_stored_session* stored),
                                  void* context);

typedef struct thimble_parking {
  uint32_t struct_size;
  int32_t level;
  uint32_t idle_milliseconds;
  uint64_t least_bytes;
  uint32_t busy_uses;
  uint32_t use_half_life_milliseconds;
  uint32_t old_milliseconds;
  uint32_t very_old_milliseconds;
  uint64_t large_bytes;
  uint32_t step_bytes;
} thimble_parking;

thimble_status thimble_parking_configure(thimble_runtime* runtime, const thimble_parking* parking);

thimble_status thimble_park(thimble_runtime* runtime, const char* id, int32_t level);

thimble_status thimble_parking_step(thimble_runtime* runtime, bool* worked);

thimble_status thimble_parking_start(thimble_runtime* runtime);

typedef struct thimble_store_stats {
  uint32_t struct_size;
  uint32_t sessions;
  uint32_t open_sessions;
  uint32_t parked_sessions;
  uint32_t shared_prefixes;
  uint64_t used_bytes;
  uint64_t capacity_bytes;
  uint64_t evictions;
  uint64_t parkings;
  uint64_t parking_failures;
  uint64_t bytes_before_parking;
  uint64_t bytes_after_parking;
  uint64_t bytes_before_lz4;
  uint64_t bytes_after_lz4;
  uint64_t parking_nanoseconds;
  uint64_t longest_parking_step_nanoseconds;
  uint64_t unparkings;
  uint64_t unparking_nanoseconds;
  uint64_t longest_unparking_step_nanoseconds;
} thimble_store_stats;

thimble_status thimble_store_statistics(thimble_runtime* runtime, thimble_store_stats* stats);

thimble_status thimble_pin(thimble_session* session, uint64_t first_position, uint32_t tokens);

typedef enum thimble_tier {
  THIMBLE_TIER_PINNED = 0,
  THIMBLE_TIER_ARCHIVE = 1,
  THIMBLE_TIER_WARM = 2,
  THIMBLE_TIER_HOT = 3
} thimble_tier;
#define THIMBLE_TIER_COUNT 4

typedef enum thimble_kind {
  THIMBLE_KIND_TEXT = 0,
  THIMBLE_KIND_PATCH = 1,
  THIMBLE_KIND_SPECIAL = 2
} thimble_kind;
#define THIMBLE_KIND_COUNT 3

typedef struct thimble_cache_stats {
  uint32_t struct_size;
  uint64_t tier_slots[THIMBLE_TIER_COUNT];
  uint64_t tier_bytes[THIMBLE_TIER_COUNT];
  uint64_t slots;
  uint64_t bytes;
  double mean_slots;
  uint64_t requantized_slots;
  uint64_t evicted_slots;
  uint64_t folds;
  uint64_t saved_bytes;
  uint64_t kind_slots[THIMBLE_KIND_COUNT];
} thimble_cache_stats;

#define THIMBLE_ALL_LAYERS UINT32_MAX

thimble_status thimble_cache_statistics(const thimble_session* session, uint32_t layer,
                                        thimble_cache_stats* stats);

thimble_status thimble_count_frame_slots(const thimble_session* session, uint32_t layer,
                                         uint64_t frame, uint64_t kind_slots[THIMBLE_KIND_COUNT]);

typedef struct thimble_slot {
  uint64_t position;
  int32_t tier;
  bool pinned;
  int32_t kind;
  uint64_t frame;
  uint32_t tile_token;
} thimble_slot;

thimble_status thimble_list_slots(thimble_session* session, uint32_t layer, uint32_t kv_head,
                                  void (*visit)(void* context, const thimble_slot* slot),
                                  void* context);

typedef struct thimble_session_stats {
  uint32_t struct_size;
  uint64_t position;
  uint64_t prompt_tokens;
  uint64_t reused_tokens;
  uint64_t generated_tokens;
  uint64_t computed_tokens;
  uint64_t turns;
  uint64_t upkeep_nanoseconds;
  uint64_t longest_upkeep_nanoseconds;
} thimble_session_stats;

thimble_status thimble_session_statistics(const thimble_session* session,
                                          thimble_session_stats* stats);

typedef struct thimble_operation {
  const char* name;
  uint64_t nanoseconds;
  uint64_t bytes;
  uint64_t multiply_adds;
} thimble_operation;

void thimble_profile(thimble_runtime* runtime, bool enabled);
void thimble_list_operations(const thimble_runtime* runtime,
                             void (*visit)(void* context, const thimble_operation* operation),
                             void* context);

typedef struct thimble_roofs {
  uint32_t struct_size;
  double read_bytes_per_second;
  double multiply_adds_per_second;
} thimble_roofs;

thimble_status thimble_measure_roofs(thimble_runtime* runtime, const void* memory, size_t bytes,
                                     thimble_roofs* roofs);

typedef struct thimble_geometry thimble_geometry;

typedef enum thimble_output {
  THIMBLE_OUTPUT_POSE = 1,
  THIMBLE_OUTPUT_DEPTH = 2,
  THIMBLE_OUTPUT_POINTS = 4,
  THIMBLE_OUTPUT_FEATURES = 8
} thimble_output;

typedef struct thimble_view {
  uint32_t struct_size;
  uint32_t outputs;
  uint32_t width;
  uint32_t height;
} thimble_view;

thimble_status thimble_geometry_plan(const thimble_file* file, const thimble_config* config,
                                     const thimble_view* view, thimble_plan* plan);
thimble_status thimble_geometry_create(const thimble_file* file, const thimble_config* config,
                                       const thimble_view* view, void* arena, size_t arena_bytes,
                                       thimble_geometry** geometry);
void thimble_geometry_destroy(thimble_geometry* geometry);

typedef struct thimble_scene {
  uint32_t struct_size;
  uint32_t width;
  uint32_t height;
  uint64_t frame;
  const uint8_t* pixels;
  float translation[3];
  float rotation[4];
  float field_of_view[2];
  const float* depth;
  const float* depth_confidence;
  const float* points;
  const float* point_confidence;
  const float* features;
  uint64_t evicted_slots;
  uint64_t encoding_nanoseconds;
  uint64_t trunk_nanoseconds;
  uint64_t heads_nanoseconds;
} thimble_scene;

thimble_status thimble_geometry_watch(thimble_geometry* geometry, const thimble_image* image,
                                      thimble_scene* scene);

void thimble_geometry_clear(thimble_geometry* geometry);

thimble_status thimble_geometry_frame_statistics(const thimble_geometry* geometry,
                                                 thimble_frame_stats* stats);
thimble_status thimble_geometry_cache_statistics(const thimble_geometry* geometry, uint32_t layer,
                                                 thimble_cache_stats* stats);
thimble_status thimble_geometry_list_slots(const thimble_geometry* geometry, uint32_t layer,
                                           uint32_t kv_head,
                                           void (*visit)(void* context, const thimble_slot* slot),
                                           void* context);

#ifdef __cplusplus
}
#endif

#endif
