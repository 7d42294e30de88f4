// The C API for C++20, with owners that clean up, spans, and lambdas for callbacks. It uses no heap
// and no exceptions, and a visitor must not throw.
//
// Each method makes one C call, whose comment says what it borrows, how it fails and which threads
// may call it. A method sets the struct_size of a struct that it fills in by reference. Start any
// other struct from defaults<T>(). get() gives the C handle, for a call that has no method.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "thimble/thimble.h"

namespace thimble::api {

using Status = thimble_status;

constexpr bool ok(const Status& status) { return status.code == THIMBLE_OK; }

// THIMBLE_INIT for C++: a struct with its struct_size set, and every other field at its default.
template <class Struct>
constexpr Struct defaults() {
  Struct value{};
  value.struct_size = sizeof(Struct);
  return value;
}

// A view of the string, which must outlive any prompt that uses it.
constexpr thimble_text text(std::string_view data) {
  return {data.data(), data.size(), nullptr, nullptr};
}

// Text of any length from `size_t source.read(std::span<char>)`, which returns zero at the end.
// The source must outlive any prompt that uses it.
template <class Source>
thimble_text streamed_text(Source& source) {
  const auto read = [](void* context, char* out, size_t capacity) -> size_t {
    return static_cast<Source*>(context)->read(std::span(out, capacity));
  };
  return {nullptr, 0, read, &source};
}

// What a step added to tool calls. It lasts until the session's next step.
constexpr std::span<const thimble_call_delta> calls(const thimble_event& event) {
  return {event.calls, event.call_count};
}

namespace detail {

template <class Visitor, class Item>
void visit(void* visitor, const Item* item) {
  (*static_cast<Visitor*>(visitor))(*item);
}

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};

template <class Visitor>
void visit_tokens(void* context, const uint32_t* tokens, size_t count) {
  (*static_cast<Visitor*>(context))(std::span(tokens, count));
}

}  // namespace detail

// A model file; see model.h. It must outlive a runtime whose config sets in_place.
class File {
 public:
  File() = default;
  // A model that is already in memory, such as flash. It is borrowed, and never unmapped.
  explicit File(std::span<const std::byte> model)
      : file_{model.data(), model.size(), nullptr, nullptr} {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(); }

  // Maps a file, after closing the one that it had.
  Status open(const char* path) {
    close();
    const Status status = thimble_file_open(path, &file_);
    if (ok(status)) close_ = thimble_file_close;
    return status;
  }
  void close() {
    if (close_ != nullptr) close_(&file_);
    close_ = nullptr;
    file_ = {};
  }

  // Checks every byte against the file's checksums.
  Status verify() const { return thimble_file_verify(&file_); }
  Status describe(thimble_model_info& info) const {
    info = defaults<thimble_model_info>();
    return thimble_describe(&file_, &info);
  }
  // The memory plan of a language model; see plan.h.
  Status plan(const thimble_config& config, thimble_plan& result) const {
    result = defaults<thimble_plan>();
    return thimble_plan_memory(&file_, &config, &result);
  }
  // The memory plan of a geometry model; see geometry.h.
  Status plan(const thimble_config& config, const thimble_view& view, thimble_plan& result) const {
    result = defaults<thimble_plan>();
    return thimble_geometry_plan(&file_, &config, &view, &result);
  }
  // Reads the header of a snapshot of this model, in storage or in a file; see snapshot.h.
  Status describe_snapshot(const thimble_config& config, const thimble_storage& storage,
                           thimble_snapshot_info& info) const {
    info = defaults<thimble_snapshot_info>();
    return thimble_snapshot_describe(&file_, &config, &storage, &info);
  }
  Status describe_snapshot(const thimble_config& config, const char* path,
                           thimble_snapshot_info& info) const {
    info = defaults<thimble_snapshot_info>();
    return thimble_snapshot_describe_file(&file_, &config, path, &info);
  }
  // Calls visitor(const thimble_tensor_info&) for each weight matrix.
  template <class Visitor>
  Status for_each_tensor(Visitor visitor) const {
    return thimble_list_tensors(&file_, detail::visit<Visitor, thimble_tensor_info>, &visitor);
  }

  uint64_t bytes() const { return file_.bytes; }
  const thimble_file* get() const { return &file_; }

 private:
  thimble_file file_{};
  void (*close_)(thimble_file*) = nullptr;  // Only open() names it, since firmware has none.
};

// A loaded model; see runtime.h. The arena must outlive the runtime, and the runtime its sessions.
class Runtime {
 public:
  // Destroys the runtime that it had, even if it then fails.
  Status create(const File& file, const thimble_config& config, std::span<std::byte> arena) {
    handle_.reset();
    thimble_runtime* created = nullptr;
    const Status status = thimble_create(file.get(), &config, arena.data(), arena.size(), &created);
    if (ok(status)) handle_.reset(created);
    return status;
  }

  const char* kernels() const { return thimble_kernels(get()); }
  uint32_t threads() const { return thimble_threads(get()); }
  Status memory_used(thimble_plan& used) const {
    used = defaults<thimble_plan>();
    return thimble_memory_used(get(), &used);
  }
  // The view lasts as long as the runtime.
  Status token_text(uint32_t token, std::string_view& spelling) const {
    const char* data = nullptr;
    size_t bytes = 0;
    const Status status = thimble_token_text(get(), token, &data, &bytes);
    spelling = {data, bytes};
    return status;
  }

  // Call it once before a message has images.
  Status enable_images() { return thimble_enable_images(get()); }

  // Zeroes the profile, and turns it on or off; see diagnostics.h.
  void profile(bool enabled) { thimble_profile(get(), enabled); }
  // Calls visitor(const thimble_operation&) for each kind of operation in the profile.
  template <class Visitor>
  void for_each_operation(Visitor visitor) const {
    thimble_list_operations(get(), detail::visit<Visitor, thimble_operation>, &visitor);
  }

  // With no memory given, it reads the model's weights.
  Status measure_roofs(thimble_roofs& roofs, std::span<const std::byte> memory = {}) {
    roofs = defaults<thimble_roofs>();
    return thimble_measure_roofs(get(), memory.data(), memory.size(), &roofs);
  }

  // The store's sessions, by id; see store.h. Session::open gets a session from it.
  Status copy(const char* id, const char* copy_id) {
    return thimble_store_copy(get(), id, copy_id);
  }
  Status touch(const char* id) { return thimble_store_touch(get(), id); }
  Status reset(const char* id) { return thimble_store_reset(get(), id); }
  Status remove(const char* id) { return thimble_store_remove(get(), id); }
  Status describe(const char* id, thimble_stored_session& stored) {
    stored = defaults<thimble_stored_session>();
    return thimble_store_describe(get(), id, &stored);
  }
  // Calls visitor(const thimble_stored_session&) for each session in the store.
  template <class Visitor>
  Status for_each_stored(Visitor visitor) {
    return thimble_store_list(get(), detail::visit<Visitor, thimble_stored_session>, &visitor);
  }
  Status statistics(thimble_store_stats& stats) {
    stats = defaults<thimble_store_stats>();
    return thimble_store_statistics(get(), &stats);
  }

  // Parking, which compresses the store's closed sessions.
  Status configure(const thimble_parking& parking) {
    return thimble_parking_configure(get(), &parking);
  }
  Status park(const char* id, thimble_park_level level) { return thimble_park(get(), id, level); }
  Status parking_step(bool& worked) { return thimble_parking_step(get(), &worked); }
  Status start_parking() { return thimble_parking_start(get()); }

  thimble_runtime* get() const { return handle_.get(); }

 private:
  std::unique_ptr<thimble_runtime, detail::Releaser<thimble_destroy>> handle_;
};

// One sequence and its KV cache; see session.h. The destructor closes it.
class Session {
 public:
  // Opens an empty session. Either open first closes the session that it had.
  Status open(Runtime& runtime) {
    handle_.reset();
    thimble_session* opened = nullptr;
    const Status status = thimble_session_open(runtime.get(), &opened);
    if (ok(status)) handle_.reset(opened);
    return status;
  }
  // Opens a session from the store, to which it goes back when it is closed.
  Status open(Runtime& runtime, const char* id) {
    handle_.reset();
    thimble_session* opened = nullptr;
    const Status status = thimble_store_open(runtime.get(), id, &opened);
    if (ok(status)) handle_.reset(opened);
    return status;
  }
  void close() { handle_.reset(); }
  void reset() { thimble_session_reset(get()); }

  // Snapshots, in two banks of storage or in a file; see snapshot.h.
  Status save(const thimble_storage& storage) { return thimble_session_save(get(), &storage); }
  Status load(const thimble_storage& storage) { return thimble_session_load(get(), &storage); }
  Status save(const char* path) { return thimble_session_save_file(get(), path); }
  Status load(const char* path) { return thimble_session_load_file(get(), path); }
  void label(uint32_t number) { thimble_session_label(get(), number); }

  // Calls visitor(std::span<const uint32_t>) with the text's ids, a few at a time.
  template <class Visitor>
  Status tokenize(const thimble_text& input, Visitor visitor) {
    return thimble_tokenize(get(), &input, detail::visit_tokens<Visitor>, &visitor);
  }
  template <class Visitor>
  Status tokenize_prompt(const thimble_prompt& whole, Visitor visitor) {
    return thimble_tokenize_prompt(get(), &whole, detail::visit_tokens<Visitor>, &visitor);
  }

  // Appends chat messages, raw text or token ids; see prompt.h. They are borrowed until prefill
  // ends, which is why a temporary text is refused.
  Status prompt(std::span<const thimble_message> messages) {
    return thimble_prompt_chat(get(), messages.data(), messages.size());
  }
  Status prompt(const thimble_text& input) { return thimble_prompt_text(get(), &input); }
  Status prompt(const thimble_text&&) = delete;
  Status prompt(std::span<const uint32_t> tokens) {
    return thimble_prompt_tokens(get(), tokens.data(), tokens.size());
  }

  // Appends a prompt whose template you have rendered. It is borrowed likewise.
  Status prompt_parts(std::span<const thimble_prompt_part> parts) {
    return thimble_prompt_parts(get(), parts.data(), parts.size());
  }

  // Replaces the sequence, and reuses the KV cache of the common prefix.
  Status prompt_whole(const thimble_prompt& whole, uint64_t* reused_tokens = nullptr) {
    return thimble_prompt_whole(get(), &whole, reused_tokens);
  }
  // Takes back the latest prompt and its reply.
  Status undo() { return thimble_undo(get()); }

  // Constrains replies to a JSON Schema; see schema.h. An empty schema lifts the constraint.
  Status constrain(std::string_view schema, thimble_schema_report* report = nullptr) {
    return thimble_constrain(get(), schema.empty() ? nullptr : schema.data(), schema.size(),
                             report);
  }
  // Lets replies call tools; see tools.h. Null lifts them.
  Status set_tools(const thimble_tools* tools, thimble_tools_report* report = nullptr) {
    return thimble_set_tools(get(), tools, report);
  }
  Status set_compiled_tools(const void* compiled, size_t bytes) {
    return thimble_set_compiled_tools(get(), compiled, bytes);
  }
  // Asks for a reply. Then call step until the event's state is idle.
  Status generate(const thimble_sampling& sampling) { return thimble_generate(get(), &sampling); }
  Status step(thimble_event& event) {
    event = defaults<thimble_event>();
    return thimble_step(get(), &event);
  }
  // The one method that another thread may call while the session is in use.
  void cancel() { thimble_cancel(get()); }
  // Appends tokens and computes them now. `logits` is null, or has a row for each token.
  Status evaluate(std::span<const uint32_t> tokens, float* logits = nullptr) {
    return thimble_evaluate(get(), tokens.data(), tokens.size(), logits);
  }
  // Computes the queued prompt now, and writes the next token's logits.
  Status predict(float* logits) { return thimble_predict(get(), logits); }

  // Adds a video frame, and computes it now; see vision.h.
  Status watch(const thimble_frame& frame, thimble_frame_report& report) {
    report = defaults<thimble_frame_report>();
    return thimble_watch(get(), &frame, &report);
  }
  // Queues a question about the frames so far. It is borrowed like any prompt.
  Status ask(const thimble_text& question) { return thimble_prompt_question(get(), &question); }
  // The same about the latest frame alone.
  Status ask_of_frame(const thimble_text& question) {
    return thimble_prompt_frame_question(get(), &question);
  }
  // A question of any sequence, as ids.
  Status ask(std::span<const uint32_t> tokens, thimble_question_view view) {
    return thimble_prompt_question_tokens(get(), tokens.data(), tokens.size(), view);
  }
  // The probability of Yes for each question about the latest frame, or after any queued prompt;
  // see alert.h.
  Status judge_frame(std::span<const thimble_text> questions, float* probabilities) {
    return thimble_judge_frame(get(), questions.data(), questions.size(), probabilities);
  }
  Status predict_yes(float& probability) { return thimble_predict_yes(get(), &probability); }
  Status statistics(thimble_frame_stats& stats) const {
    stats = defaults<thimble_frame_stats>();
    return thimble_frame_statistics(get(), &stats);
  }

  // Protects a range of tokens from eviction; see kv_cache.h.
  Status pin(uint64_t first_position, uint32_t tokens) {
    return thimble_pin(get(), first_position, tokens);
  }
  // Calls visitor(const thimble_slot&) for each slot of one KV head, oldest first.
  template <class Visitor>
  Status for_each_slot(uint32_t layer, uint32_t kv_head, Visitor visitor) {
    return thimble_list_slots(get(), layer, kv_head, detail::visit<Visitor, thimble_slot>,
                              &visitor);
  }
  Status statistics(thimble_cache_stats& stats, uint32_t layer = THIMBLE_ALL_LAYERS) const {
    stats = defaults<thimble_cache_stats>();
    return thimble_cache_statistics(get(), layer, &stats);
  }
  Status statistics(thimble_session_stats& stats) const {
    stats = defaults<thimble_session_stats>();
    return thimble_session_statistics(get(), &stats);
  }

  thimble_session* get() const { return handle_.get(); }

 private:
  std::unique_ptr<thimble_session, detail::Releaser<thimble_session_close>> handle_;
};

// A geometry model and its sequence of frames; see geometry.h. The arena must outlive it.
class Geometry {
 public:
  // Destroys the model that it had, even if it then fails.
  Status create(const File& file, const thimble_config& config, const thimble_view& view,
                std::span<std::byte> arena) {
    handle_.reset();
    thimble_geometry* created = nullptr;
    const Status status =
        thimble_geometry_create(file.get(), &config, &view, arena.data(), arena.size(), &created);
    if (ok(status)) handle_.reset(created);
    return status;
  }

  // Computes one frame. The scene's arrays last until the next.
  Status watch(const thimble_image& image, thimble_scene& scene) {
    scene = defaults<thimble_scene>();
    return thimble_geometry_watch(get(), &image, &scene);
  }
  // Forgets all frames.
  void clear() { thimble_geometry_clear(get()); }

  Status statistics(thimble_frame_stats& stats) const {
    stats = defaults<thimble_frame_stats>();
    return thimble_geometry_frame_statistics(get(), &stats);
  }
  Status statistics(thimble_cache_stats& stats, uint32_t layer = THIMBLE_ALL_LAYERS) const {
    stats = defaults<thimble_cache_stats>();
    return thimble_geometry_cache_statistics(get(), layer, &stats);
  }
  // Calls visitor(const thimble_slot&) for each slot of one KV head, in no particular order.
  template <class Visitor>
  Status for_each_slot(uint32_t layer, uint32_t kv_head, Visitor visitor) const {
    return thimble_geometry_list_slots(get(), layer, kv_head, detail::visit<Visitor, thimble_slot>,
                                       &visitor);
  }

  thimble_geometry* get() const { return handle_.get(); }

 private:
  std::unique_ptr<thimble_geometry, detail::Releaser<thimble_geometry_destroy>> handle_;
};

}  // namespace thimble::api
