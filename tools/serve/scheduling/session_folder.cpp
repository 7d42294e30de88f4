#include "tools/serve/scheduling/session_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/files/output_file.h"
#include "tools/host/values.h"

namespace thimble::host::serve {
namespace {

namespace fs = std::filesystem;
using Chat = SessionIndex::Chat;

constexpr const char* kSecretName = "scopes.secret";
constexpr const char* kSnapshotSuffix = ".session";
constexpr const char* kHashesSuffix = ".hashes";
constexpr size_t kMostHashesBytes = 64 << 10;

std::string name_of(const Chat& chat) { return fmt::format("{}-{}", chat.scope, chat.id); }

// Nothing for a name that the server does not give.
std::optional<Chat> chat_named(std::string_view name) {
  const size_t dash = name.find('-');
  const auto scope = number_from<uint64_t>(name.substr(0, dash));
  const auto id = dash != name.npos ? number_from<uint64_t>(name.substr(dash + 1)) : std::nullopt;
  if (!scope || !id) return std::nullopt;
  Chat chat{.id = std::to_string(*id), .scope = *scope};
  return name_of(chat) == name ? std::optional(chat) : std::nullopt;
}

// The whole transcript's, and then its marks'. They only guide a choice, so any are safe.
bool read_hashes(const fs::path& path, Chat& chat) {
  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  if (error || bytes == 0 || bytes > kMostHashesBytes || bytes % sizeof(PrefixHash) != 0)
    return false;
  const std::string file = Input(path, Input::Mode::bytes).read_all(kMostHashesBytes);
  chat.marks.resize(std::max<size_t>(file.size() / sizeof(PrefixHash), 1));
  file.copy(reinterpret_cast<char*>(chat.marks.data()), chat.marks.size() * sizeof(PrefixHash));
  chat.whole = chat.marks.front();
  chat.marks.erase(chat.marks.begin());
  return true;
}

api::Status load_snapshot(api::Runtime& runtime, const Chat& chat, const fs::path& path) {
  api::Session session;
  api::Status status = session.open(runtime, chat.id.c_str());
  if (api::ok(status)) status = thimble_session_load_file(session.get(), path.c_str());
  session.close();
  if (!api::ok(status)) static_cast<void>(runtime.remove(chat.id.c_str()));
  return status;
}

}  // namespace

SessionFolder::SessionFolder(const std::string& path) : path_(path) {
  umask(S_IRWXG |
        S_IRWXO);  // A snapshot holds a client's text, and the server writes nothing else.
  make_folder(path_);
  lock_ = Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_ || access(path.c_str(), W_OK) != 0) throw system_failure("write in", path, errno);
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw system_failure("lock", path, errno);
    fail("another server keeps its sessions in {}; give this one a folder of its own", path);
  }
  const fs::path secret_path = path_ / kSecretName;
  if (!is_taken(secret_path)) write_file_durably(secret_path, Scopes::draw_secret());
  secret_ = Input(secret_path, Input::Mode::bytes).read_all(kMostHashesBytes);
  if (secret_.size() != Scopes::kSecretBytes)
    fail("{} is damaged; empty the folder to start afresh", secret_path.native());
}

void SessionFolder::remove(const std::string& name) const {
  for (const char* suffix : {kHashesSuffix, kSnapshotSuffix}) {
    std::error_code ignored;
    fs::remove(path_ / (name + suffix), ignored);
  }
}

void SessionFolder::load(api::Runtime& runtime, SessionIndex& index) {
  std::vector<std::pair<fs::file_time_type, Chat>> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string file = entry.path().filename();
    const std::string name = file.substr(0, file.find('.'));
    const std::optional<Chat> chat = chat_named(name);
    if (!chat) continue;
    index.reserve_id(chat->id);
    std::error_code ignored;
    if (file.ends_with(kTemporarySuffix)) fs::remove(entry.path(), ignored);
    if (file == name + kSnapshotSuffix) found.emplace_back(entry.last_write_time(ignored), *chat);
  }
  // The latest last, since the store forgets the earliest if it has become smaller.
  std::ranges::sort(found, {}, &decltype(found)::value_type::first);

  uint32_t unusable = 0;
  const char* reason = nullptr;
  for (auto& [time, chat] : found) {
    const std::string name = name_of(chat);
    names_.insert(name);  // Unless it joins the index, it is removed as a forgotten one is.
    if (!read_hashes(path_ / (name + kHashesSuffix), chat)) continue;
    const api::Status status = load_snapshot(runtime, chat, path_ / (name + kSnapshotSuffix));
    if (api::ok(status)) {
      chat.saving = SessionIndex::Saving::done;
      index.add(std::move(chat));
    } else if (status.code == THIMBLE_ERROR_CORRUPT || status.code == THIMBLE_ERROR_TRUNCATED) {
      note("Removing {}{}: {}.", (path_ / name).native(), kSnapshotSuffix, status.reason);
    } else {
      names_.erase(name);  // The flags that it was saved under may come back.
      ++unusable;
      reason = status.reason;
    }
  }
  index.drop_forgotten();
  remove_forgotten(index);
  note("Sessions restored from {}: {}.", path_.native(), index.chats().size());
  if (unusable > 0) note("Sessions left there unused: {}, since {}.", unusable, reason);
}

void SessionFolder::remove_forgotten(const SessionIndex& index) {
  std::set<std::string> kept;
  for (const Chat& chat : index.chats()) kept.insert(names_.extract(name_of(chat)));
  for (const std::string& name : std::exchange(names_, std::move(kept))) remove(name);
}

void SessionFolder::save(api::Runtime& runtime, const Chat& chat) const {
  const std::string stem = path_ / name_of(chat);
  const std::string snapshot = stem + kSnapshotSuffix;
  api::Session session;
  check(session.open(runtime, chat.id.c_str()));
  check(thimble_session_save_file(session.get(), snapshot.c_str()), snapshot);
  write_file_durably(
      stem + kHashesSuffix,
      std::string(bytes_of(&chat.whole, 1)).append(bytes_of(chat.marks.data(), chat.marks.size())));
}

bool SessionFolder::save_one(api::Runtime& runtime, SessionIndex& index) {
  index.drop_forgotten();
  remove_forgotten(index);
  Chat* const chat = index.earliest_due();
  if (chat == nullptr) {
    index.retry_failed_saves();  // In the next round: after another request, or at the stop.
    return false;
  }
  names_.insert(name_of(*chat));
  try {
    save(runtime, *chat);
    chat->saving = SessionIndex::Saving::done;
    failing_ = false;
  } catch (const Failure& failure) {
    chat->saving = SessionIndex::Saving::failed;
    if (!std::exchange(failing_, true)) note("A session was not saved: {}.", failure.what());
  }
  return true;
}

}  // namespace thimble::host::serve
