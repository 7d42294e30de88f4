// The part of the C API that saves sessions to the caller's storage, and loads them.
#include <algorithm>

#include "runtime/api/calls.h"
#include "runtime/session/snapshot.h"

using namespace thimble;  // NOLINT(google-build-using-namespace)

namespace {

class CallersStorage final : public platform::Storage {
 public:
  explicit CallersStorage(const thimble_storage& banks) : banks_(banks) {}

  Status erase(uint32_t bank) override {
    return banks_.erase(banks_.context, bank) ? Status{}
                                              : Status{Code::io, "the storage could not be erased"};
  }

  Status write(uint32_t bank, uint64_t offset, std::span<const uint8_t> data) override {
    if (!fits(offset, data.size(), banks_.bank_bytes)) return {Code::io, "the storage is full"};
    if (banks_.write(banks_.context, bank, offset, data.data(), data.size())) return {};
    return {Code::io, "the storage could not be written"};
  }

  Status commit(uint32_t /*bank*/) override { return {}; }

  Status read(uint32_t bank, uint64_t offset, std::span<uint8_t> out) override {
    if (!fits(offset, out.size(), banks_.bank_bytes)) {
      return {Code::truncated, "the saved session is cut short", offset + out.size(),
              banks_.bank_bytes};
    }
    if (!banks_.read(banks_.context, bank, offset, out.data(), out.size()))
      return {Code::io, "the storage could not be read"};
    // Flash is erased to ones, or to zeros.
    const auto all = [&](uint8_t erased) {
      return std::ranges::count(out, erased) == std::ssize(out);
    };
    return offset == 0 && (all(0xFF) || all(0)) ? Status{Code::not_found, "the bank is erased"}
                                                : Status{};
  }

 private:
  thimble_storage banks_;
};

thimble_status call_with(thimble_session* session, const thimble_storage* storage,
                         Status (*act)(Session&, platform::Storage&)) {
  return call_on(session, [&](Session& own) -> Status {
    const Result<thimble_storage> banks = read_struct(storage);
    THIMBLE_TRY(banks.status());
    THIMBLE_TRY(require(banks->erase, banks->write, banks->read));
    if (banks->bank_bytes == 0)
      return {Code::invalid_argument, "the storage's bank_bytes is not set"};
    CallersStorage adapter(*banks);
    return act(own, adapter);
  });
}

}  // namespace

thimble_status thimble_session_save(thimble_session* session, const thimble_storage* storage) {
  return call_with(session, storage, save_session);
}

thimble_status thimble_session_load(thimble_session* session, const thimble_storage* storage) {
  return call_with(session, storage, load_session);
}
