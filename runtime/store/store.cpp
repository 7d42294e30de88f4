#include "runtime/store/store.h"

#include <algorithm>
#include <new>

#include "platform/cpu.h"
#include "platform/port.h"
#include "runtime/store/prefixes.h"

namespace thimble::store {
namespace {

enum WorkerState : uint32_t { absent, starting, running, quitting };

// The worker looks for work this often, and takes none this soon after a session was at work.
constexpr uint32_t kPollMilliseconds = 100;

constexpr Status kOpen{Code::wrong_state, "the session is open"};

void count_tokens(Entry& entry, const Session& session) {
  const kv::Cache& cache = session.cache();
  const thimble_session_stats stats = session.statistics();
  entry.turns = stats.turns;
  entry.tokens = stats.position;
  entry.cached_tokens =
      cache.position() - divide_up(cache.evicted_slots(), std::max(cache.shape().heads, 1U));
}

kv::Capacity own_footprint(const kv::Cache& cache) {
  kv::Capacity room;
  cache.for_each_page([&](const kv::Head& head, uint32_t index) {
    const uint32_t id = head.page_id(index);
    if (cache.pool()[id].sharers == 0) room = room + cache.pool().footprint_of(id);
  });
  return room;
}

}  // namespace

Result<Store*> Store::of(session::Context& context, std::span<Session> sessions,
                         StoreMemory& memory) {
  static_assert(sizeof(Store) <= StoreMemory::kStoreBytes);
  if (memory.entry_count == 0)
    return Status{Code::wrong_state, "the runtime was planned without a store"};
  if (memory.store == nullptr) {
    memory.store =
        new (memory.place) Store(context, sessions, {memory.entries, memory.entry_count});
    context.store = memory.store;
  }
  return memory.store;
}

Store::Store(session::Context& context, std::span<Session> sessions, std::span<Entry> entries)
    : context_(context),
      sessions_(sessions),
      catalog_(context.pool, entries),
      parker_(catalog_, context.cache_shape, context.engine.workspace) {}

Result<Entry*> Store::find(std::string_view id) const {
  Entry* entry =
      catalog_.find(Entry::Kind::session, [id](const Entry& one) { return id == one.id.data(); });
  if (entry != nullptr) return entry;
  return Status{Code::not_found, "the store has no session of that id"};
}

void Store::touch(Entry& entry) {
  catalog_.touch(entry);
  parker_.count_use(entry);
}

Entry& Store::add_session(std::string_view id) {
  Entry& entry = catalog_.add(Entry::Kind::session);
  std::ranges::copy(id, entry.id.begin());
  entry.created_unix_seconds = platform::unix_seconds();
  return entry;
}

Result<Session*> Store::open(std::string_view id) {
  Entry* entry = *find(id);
  if (entry != nullptr && entry->open_in != nullptr) return kOpen;
  const Result<Session*> opened = Session::open_one(sessions_);
  THIMBLE_TRY(opened.status());
  Session& session = **opened;
  Stream& stream = session.stream();

  if (entry == nullptr) {
    entry = &add_session(id);
  } else if (entry->stored.state.chunks > 0) {
    ChunkCursor in(catalog_.pool(), entry->stored.state, ChunkCursor::Mode::read);
    session.transfer(in);
    THIMBLE_ASSERT(in.ok());
    PageCursor pages(catalog_.pool(), entry->stored);
    session.cache().for_each_page(
        [&](const kv::Head& head, uint32_t index) { head.page_id(index) = pages.next().id; });
    entry->stored.vacate(catalog_.pool());
    stream.claim = entry->claim;
    if (std::exchange(entry->requantized, false)) stream.fidelity = session::Fidelity::approximate;
    stream.parked = {.any = entry->altered};
  }
  entry->open_in = &session;
  entry->parked_level = entry->asked_level = THIMBLE_PARK_NONE;
  touch(*entry);
  busy_nanoseconds_ = entry->used_nanoseconds;
  return opened;
}

void Store::before_close(Session& session) {
  Entry* entry = catalog_.find(Entry::Kind::session,
                               [&](const Entry& one) { return one.open_in == &session; });
  if (entry == nullptr) return;
  kv::PagePool& pool = catalog_.pool();
  const kv::Cache& cache = session.cache();

  // The plan keeps room for this beside the quotas, so it cannot fail.
  ByteCounter counter;
  session.transfer(counter);
  catalog_.make_room(StoredSession::room_for(
      counter.bytes(), StoredSession::count_pages(cache, kv::hot), cache.shape().channels));
  entry->stored.state = ChunkList::take(pool, counter.bytes());
  ChunkCursor out(pool, entry->stored.state, ChunkCursor::Mode::write);
  session.transfer(out);
  entry->stored.list_pages(cache, kv::hot, [](const kv::Head& head, uint32_t index) {
    return std::exchange(head.page_id(index), kv::kNoPage);
  });

  count_tokens(*entry, session);
  entry->bytes = pool.bytes(entry->stored.own_footprint(pool));
  entry->claim = session.stream().claim;
  entry->altered = session.stream().parked.any;
  entry->open_in = nullptr;
  entry->used_nanoseconds = platform::now_nanoseconds();
  catalog_.touch(*entry);
}

Status Store::copy(Entry& entry, std::string_view copy_id) {
  constexpr Status kNoRoom{Code::limit, "the store has no room for both a session and its copy"};
  if (entry.open_in != nullptr) return kOpen;
  if (find(copy_id).ok()) return {Code::wrong_state, "the store has a session of that id already"};
  kv::PagePool& pool = catalog_.pool();
  const kv::Capacity room = entry.stored.own_footprint(pool);
  if (statistics().open_sessions + 2 > context_.settings.stored_sessions ||
      !(room * 2).fits_in(uncommitted_capacity()))
    return kNoRoom;

  // The original is now the last to make way. A page that others let go of becomes its own.
  touch(entry);
  while (!entry.stored.own_footprint(pool).fits_in(catalog_.free_capacity())) {
    if (!catalog_.evict_another(entry)) return kNoRoom;
  }
  const StoredSession stored = entry.stored.copy(pool);
  Entry& copied = add_session(copy_id);
  copied.stored = stored;
  copied.copy_metadata(entry);
  touch(copied);
  return {};
}

Status Store::reset(Entry& entry) {
  if (entry.open_in != nullptr) return kOpen;
  catalog_.empty(entry);
  touch(entry);
  return {};
}

Status Store::remove(Entry& entry) {
  if (entry.open_in != nullptr) return kOpen;
  catalog_.remove(entry);
  return {};
}

bool Store::start_from_prefix(Stream& stream, uint64_t key) {
  return store::start_from_prefix(catalog_, stream, key);
}

void Store::after_step(Stream& stream) {
  busy_nanoseconds_ = platform::now_nanoseconds();
  advance_claim(catalog_, stream, uncommitted_capacity());
}

kv::Capacity Store::uncommitted_capacity() const {
  const kv::Shape& shape = context_.cache_shape;
  return catalog_.pool().capacity().less((shape.quota + shape.fork_footprint()) *
                                         std::ranges::count_if(sessions_, &Session::is_open));
}

thimble_stored_session Store::describe(const Entry& entry) const {
  const kv::PagePool& pool = catalog_.pool();
  const bool open = entry.open_in != nullptr;
  Entry counts = entry;
  if (open) count_tokens(counts, *entry.open_in);
  thimble_stored_session stored{
      .struct_size = sizeof stored,
      .open = open,
      .parked = entry.parked_level,
      .created_unix_seconds = entry.created_unix_seconds,
      .idle_milliseconds =
          open ? 0 : (platform::now_nanoseconds() - entry.used_nanoseconds) / 1'000'000,
      .turns = counts.turns,
      .tokens = counts.tokens,
      .cached_tokens = counts.cached_tokens,
      .bytes = pool.bytes(open ? own_footprint(entry.open_in->cache())
                               : entry.stored.own_footprint(pool))};
  std::ranges::copy(entry.id, stored.id);
  return stored;
}

thimble_store_stats Store::statistics() const {
  thimble_store_stats stats = parker_.totals();
  for (const Entry& entry : entries()) {
    stats.open_sessions += entry.open_in != nullptr ? 1 : 0;
    stats.parked_sessions += entry.parked_level != THIMBLE_PARK_NONE ? 1 : 0;
  }
  stats.sessions = catalog_.count(Entry::Kind::session);
  stats.shared_prefixes = catalog_.count(Entry::Kind::prefix);
  stats.used_bytes = catalog_.pool().bytes(catalog_.pool().taken());
  stats.capacity_bytes = catalog_.pool().bytes(catalog_.pool().capacity());
  stats.evictions = catalog_.evictions();
  return stats;
}

Status Store::start_worker() {
  if (worker_state_ != absent) return {};
  worker_state_ = starting;
  const Result<platform::ThreadHandle> thread = platform::start_thread(park_in_background, this);
  if (!thread.ok()) worker_state_ = absent;
  worker_ = *thread;
  // A new thread may allocate as it starts, and that must be over when set-up is.
  while (worker_state_ == starting) platform::sleep_while(worker_state_, starting);
  return thread.status();
}

void* Store::park_in_background(void* store) {
  Store& own = *static_cast<Store*>(store);
  const platform::FloatMode float_mode;
  own.worker_state_ = running;
  platform::wake_sleepers(own.worker_state_);
  const auto step = [&own] {
    const platform::Lock lock(own.context_.mutex);
    const uint64_t quiet_milliseconds =
        (platform::now_nanoseconds() - own.busy_nanoseconds_) / 1'000'000;
    return quiet_milliseconds >= kPollMilliseconds && own.parker_.park_step();
  };
  while (own.worker_state_ == running) {
    if (!step()) platform::sleep_while(own.worker_state_, running, kPollMilliseconds);
  }
  return nullptr;
}

void Store::before_destroy() {
  if (worker_state_.exchange(quitting) == absent) return;
  platform::wake_sleepers(worker_state_);
  platform::join_thread(worker_);
}

}  // namespace thimble::store
