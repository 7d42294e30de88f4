#include "tests/fuzz/forgery.h"

#include <cstring>
#include <memory>

#include "format/checksum.h"
#include "format/frames.h"
#include "format/header.h"
#include "format/model_file.h"
#include "format/snapshot_generated.h"

namespace thimble::testing {
namespace {

template <class T>
T load_at(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void store_at(const void* place, const T& value) {
  std::memcpy(const_cast<void*>(place), &value, sizeof value);
}

void seal_weights(TinyModel& model, const ModelHeader& header) {
  const uint8_t* metadata = &model.bytes[sizeof header];
  flatbuffers::Verifier verifier(metadata, header.metadata_bytes);
  if (!schema::VerifyModelBuffer(verifier)) return;
  const auto& sums = *schema::GetModel(metadata)->block_checksums();
  const Input weights = Input(model.bytes).last(header.weight_bytes);
  if (sums.size() == 1) store_at(sums.Data(), checksum(weights.data(), weights.size()));
}

// Banks that are plain memory.
class Banks final : public platform::Storage {
 public:
  explicit Banks(Flash& flash) : flash_(flash) {}

  Status erase(uint32_t /*bank*/) override { return {}; }
  Status commit(uint32_t /*bank*/) override { return {}; }
  Status write(uint32_t bank, uint64_t offset, Input data) override {
    if (!fits(offset, data.size(), flash_.erased.size())) return {Code::io, "the bank is full"};
    std::ranges::copy(data, &flash_.banks[bank][offset]);
    return {};
  }
  Status read(uint32_t bank, uint64_t offset, std::span<uint8_t> out) override {
    std::copy_n(&flash_.banks[bank][offset], out.size(), out.begin());
    return {};
  }

 private:
  Flash& flash_;
};

}  // namespace

TinyModel forge_model(const TinyModel& original, Input start) {
  TinyModel model = original;
  std::copy_n(start.begin(), std::min(start.size(), model.bytes.size()), model.bytes.begin());
  auto header = load_at<ModelHeader>(original.bytes.data());
  seal_weights(model, header);
  header.metadata_checksum = checksum(&model.bytes[sizeof header], header.metadata_bytes);
  header.header_checksum = header.expected_checksum();
  store_at(model.bytes.data(), header);
  return model;
}

std::string read_stream(Flash& flash) {
  Banks banks(flash);
  const StoredSnapshot snapshot = *find_snapshot(banks);
  const auto buffers = std::make_unique<FrameBuffers>();
  std::string stream;
  for (FrameReader reader(banks, snapshot, *buffers); reader.ok() && !reader.at_end();)
    reader((stream += ' ').back());
  return stream;
}

void forge_stream(Flash& flash, Input stream) {
  Banks banks(flash);
  StoredSnapshot snapshot = *find_snapshot(banks);
  snapshot.head.body_bytes = snapshot.head.body_checksum = 0;
  const auto buffers = std::make_unique<FrameBuffers>();
  FrameWriter writer(banks, snapshot, *buffers);
  writer.array(const_cast<uint8_t*>(stream.data()), stream.size());
  if (writer.finish().ok()) static_cast<void>(write_snapshot_head(banks, snapshot));
}

void forge_identity(Flash& flash, uint64_t model_identity) {
  Banks banks(flash);
  StoredSnapshot snapshot = *find_snapshot(banks);
  snapshot.head.model_identity = model_identity;
  static_cast<void>(write_snapshot_head(banks, snapshot));
}

void forge_bank(Flash& flash, Input bytes) {
  bytes = bytes.first(std::min(bytes.size(), flash.erased.size()));
  uint8_t* bank = flash.banks[0].data();
  std::ranges::copy(bytes, bank);

  uint64_t last_checksum = 0;
  for (uint64_t offset = kSnapshotHeadBytes; fits(offset, sizeof(FrameHeader), bytes.size());) {
    auto frame = load_at<FrameHeader>(bank + offset);
    const uint64_t size =
        sizeof frame + round_up<uint64_t>(frame.stored_bytes, platform::kWriteAlignment);
    if (!fits(offset, size, bytes.size())) break;
    store_at(bank + offset + offsetof(FrameHeader, previous_checksum), last_checksum);
    last_checksum = checksum(bank + offset + sizeof frame.checksum, size - sizeof frame.checksum);
    store_at(bank + offset, last_checksum);
    offset += size;
  }

  constexpr size_t kTableOffset = 16;
  constexpr size_t kSealedBytes = kSnapshotHeadBytes - sizeof(uint64_t);
  flatbuffers::Verifier verifier(bank + kTableOffset, kSealedBytes - kTableOffset);
  if (schema::VerifySnapshotBuffer(verifier)) {
    const auto* table = flatbuffers::GetRoot<flatbuffers::Table>(bank + kTableOffset);
    if (const uint8_t* field = table->GetAddressOf(schema::Snapshot::VT_BODY_CHECKSUM))
      store_at(field, last_checksum);
  }
  store_at(bank + kSealedBytes, checksum(bank, kSealedBytes));
}

}  // namespace thimble::testing
