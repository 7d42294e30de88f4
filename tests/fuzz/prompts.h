#pragma once

#include <array>
#include <span>
#include <string_view>

#include "tests/fuzz/choices.h"
#include "thimble/thimble.h"

namespace thimble::testing {

// All of these lie in static memory, so that a session may borrow them for as long as it likes.
// They come from few sources, so that prompts often have a start in common.
std::span<const uint32_t> choose_tokens(Choices& choices, uint64_t position, uint32_t most);
thimble_text choose_text(Choices& choices);
thimble_image choose_image(Choices& choices);
thimble_sampling choose_sampling(Choices& choices);
std::string_view choose_schema(Choices& choices);

// A client's side of a chat, which it edits and resends.
class Chat {
 public:
  // Drops or changes some turns, perhaps, and adds the user's next.
  void go_on(Choices& choices, bool with_images);
  void add_reply_text(const thimble_event& event);

  // They point into this object.
  std::span<const thimble_message> messages();

 private:
  static constexpr size_t kMostTurns = 12;

  struct Turn {
    int32_t role = THIMBLE_ROLE_USER;
    std::array<char, 400> text{};
    size_t bytes = 0;
    thimble_image image{};
  };

  Turn& add(int32_t role, const thimble_text& text);

  std::array<Turn, kMostTurns> turns_{};
  std::array<thimble_message, kMostTurns> messages_{};
  size_t count_ = 0;
};

}  // namespace thimble::testing
