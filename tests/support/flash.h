// Two banks of flash in memory, whose power can be cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "thimble/thimble.h"

namespace thimble::testing {

struct Flash {
  // How much of the erase or write that the cut interrupts still happens.
  enum class Tear : uint8_t { nothing, first_half, last_half, some_bits, everything };

  explicit Flash(size_t bank_bytes = 1U << 19U) : erased(bank_bytes, 0xFF) { banks.fill(erased); }

  thimble_storage storage() {
    const auto erase = [](void* flash, uint32_t bank) {
      return static_cast<Flash*>(flash)->erase(bank);
    };
    const auto write = [](void* flash, uint32_t bank, uint64_t offset, const void* data,
                          size_t bytes) {
      return static_cast<Flash*>(flash)->write(bank, static_cast<size_t>(offset),
                                               static_cast<const uint8_t*>(data), bytes);
    };
    const auto read = [](void* flash, uint32_t bank, uint64_t offset, void* out, size_t bytes) {
      Flash& self = *static_cast<Flash*>(flash);
      std::copy_n(&self.banks.at(bank)[static_cast<size_t>(offset)], bytes,
                  static_cast<uint8_t*>(out));
      const bool fails = (self.failing_reads & 1U) != 0;
      self.failing_reads >>= 1U;
      return !fails;
    };
    return {sizeof(thimble_storage), this, banks[0].size(), erase, write, read};
  }

  bool erase(uint32_t bank) { return change(banks[bank].data(), erased.data(), erased.size()); }

  bool write(uint32_t bank, size_t offset, const uint8_t* data, size_t bytes) {
    uint8_t* target = &banks[bank][offset];
    misuses +=
        offset % 32 != 0 || bytes % 32 != 0 || !std::equal(target, target + bytes, erased.data())
            ? 1
            : 0;
    written_end = std::max(written_end, offset + bytes);
    return change(target, data, bytes);
  }

  bool change(uint8_t* target, const uint8_t* data, size_t bytes) {
    const uint32_t operation = operations++;
    if (operation < cut_at) std::copy_n(data, bytes, target);
    for (size_t i = 0; operation == cut_at && i < bytes; ++i) {
      const std::array<bool, 5> happens = {false, i < bytes / 2, i >= bytes / 2, true, true};
      const uint8_t mask = tear == Tear::some_bits && i >= 8 ? 0x5A : 0xFF;
      if (happens[static_cast<size_t>(tear)])
        target[i] = static_cast<uint8_t>((data[i] & mask) | (target[i] & ~mask));
    }
    return operation < cut_at;
  }

  std::vector<uint8_t> erased;
  std::array<std::vector<uint8_t>, 2> banks;
  uint32_t operations = 0;
  uint32_t cut_at = UINT32_MAX;
  Tear tear = Tear::nothing;
  uint32_t failing_reads = 0;  // A bit for each read to come, the lowest first.
  uint32_t misuses = 0;        // Writes that real flash would refuse.
  size_t written_end = 0;
};

}  // namespace thimble::testing
