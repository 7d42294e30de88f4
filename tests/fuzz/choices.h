#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <span>

namespace thimble::testing {

using Input = std::span<const uint8_t>;

// Decisions, from a fuzzer's input or endlessly from a seed. Past the input's end each is zero.
class Choices {
 public:
  explicit Choices(Input input) : rest_(input) {}
  explicit Choices(uint32_t seed) : random_(seed) {}

  bool exhausted() const { return !random_ && rest_.empty(); }
  Input rest() const { return rest_; }

  // Of at most 65,536.
  uint32_t below(size_t count) {
    const uint32_t low = byte();
    return static_cast<uint32_t>((count > 256 ? low | byte() << 8U : low) % count);
  }
  bool one_in(uint32_t count) { return below(count) == count - 1; }

  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

 private:
  uint32_t byte() {
    if (random_) return (*random_)() >> 8U & 0xFFU;
    if (rest_.empty()) return 0;
    const uint32_t first = rest_.front();
    rest_ = rest_.subspan(1);
    return first;
  }

  Input rest_;
  std::optional<std::minstd_rand> random_;
};

}  // namespace thimble::testing
