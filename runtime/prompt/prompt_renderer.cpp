#include "runtime/prompt/prompt_renderer.h"

#include <algorithm>
#include <utility>

namespace thimble::prompt {
namespace {

constexpr uint32_t kFrameOpeningSteps = 3;  // Only the first frame has these.

// The model was trained without the reasoning of its earlier replies.
void skip_reasoning(const schema::Turn& turn, thimble_text& text) {
  if (turn.thought_closing() == nullptr) return;
  const std::string_view whole(text.data, text.bytes);
  const size_t closing = whole.rfind(turn.thought_closing()->string_view());
  if (closing == std::string_view::npos) return;
  const size_t skipped =
      std::min(whole.find_first_not_of('\n', closing + turn.thought_closing()->size()), text.bytes);
  text.data += skipped;
  text.bytes -= skipped;
}

}  // namespace

PromptRenderer::PromptRenderer(const schema::Model& model,
                               std::span<const thimble_message> messages, PromptPlace place,
                               Ending ending, const ImageCalls* images)
    : chat_(model.chat()),
      vision_(model.vision()),
      images_(images),
      messages_(messages),
      stage_(Stage::turn),
      ending_(ending) {
  const schema::ChatFormat& chat = *chat_;
  if (place == PromptPlace::inside_turn) template_ = values_of(chat.assistant()->closing());
  if (place == PromptPlace::after_system_turn) follows_ = Follows::first_system_turn;
  if (place == PromptPlace::stream_start) {
    template_ = values_of(chat.stream_opening());
    follows_ = Follows::stream_opening;
    const bool has_system = !messages.empty() && messages[0].role == THIMBLE_ROLE_SYSTEM;
    if (!has_system) stage_ = Stage::default_system_turn;
  }
}

PromptRenderer PromptRenderer::frame(const schema::Model& model, uint64_t milliseconds,
                                     bool first) {
  PromptRenderer renderer(model, {},
                          first ? PromptPlace::stream_start : PromptPlace::after_closed_turn,
                          Ending::last_turn);
  renderer.stage_ = Stage::frame;
  renderer.step_ = first ? 0 : kFrameOpeningSteps;

  // MM:SS, from the right. The minutes go on past 99.
  uint64_t rest = milliseconds / 1000;
  for (uint32_t place = 0; place < 5 || rest > 0; ++place) {
    char& next = renderer.time_[kMaxTimeBytes - ++renderer.time_bytes_];
    const uint32_t base = place == 1 ? 6 : 10;
    next = place == 2 ? ':' : static_cast<char>('0' + std::exchange(rest, rest / base) % base);
  }
  return renderer;
}

PromptRenderer PromptRenderer::question(const schema::Model& model, const thimble_text& text) {
  PromptRenderer renderer(model, {}, PromptPlace::after_closed_turn, Ending::reply_opening);
  renderer.stage_ = Stage::question;
  renderer.question_ = text;
  return renderer;
}

PromptRenderer PromptRenderer::frame_question(const schema::Model& model, const thimble_text& text,
                                              FrameForm form) {
  PromptRenderer renderer = frame(model, 0, true);
  if (form == FrameForm::picture) renderer.stage_ = Stage::frame_question;
  renderer.ending_ = Ending::reply_opening;
  renderer.question_ = text;
  renderer.image_renderer_ = ImageRenderer(*model.vision(), {});
  return renderer;
}

PromptRenderer::Item PromptRenderer::next(std::span<char> room) {
  if (!template_.empty()) return read_symbol(template_, room);
  const uint32_t bytes = read_text(text_, room);
  const Item item = {.bytes = bytes, .turn = turn_};
  return bytes == 0 && advance() ? Item{.token = kTile} : item;
}

PromptRenderer::Item PromptRenderer::read_symbol(std::span<const uint32_t>& symbols,
                                                 std::span<char> room) {
  const uint32_t symbol = symbols.front();
  symbols = symbols.subspan(1);
  if (symbol >= kFirstTemplateToken) return {.token = symbol - kFirstTemplateToken};
  room[0] = static_cast<char>(symbol);
  return {.bytes = 1};
}

uint32_t PromptRenderer::read_text(thimble_text& text, std::span<char> room) {
  size_t bytes = std::min(text.bytes, room.size());
  if (bytes != 0) {
    std::copy_n(text.data, bytes, room.data());
    text.data += bytes;
    text.bytes -= bytes;
  } else if (text.read != nullptr) {
    bytes = text.read(text.context, room.data(), room.size());
    // A failed POSIX read, passed on as it is, looks like a huge count. It ends the text too.
    if (bytes > room.size()) bytes = 0;
    if (bytes == 0) text.read = nullptr;
  }
  return static_cast<uint32_t>(bytes);
}

bool PromptRenderer::advance() {
  switch (stage_) {
    case Stage::default_system_turn:
      template_ = values_of(chat_->default_system_turn());
      if (!template_.empty()) follows_ = Follows::first_system_turn;
      stage_ = Stage::turn;
      break;
    case Stage::turn:
      if (messages_.empty()) {
        if (ending_ == Ending::reply_opening) template_ = values_of(chat_->reply_opening());
        stage_ = Stage::end;
      } else {
        const thimble_message& message = messages_.front();
        turn_ = &turn_of(message);
        const bool first_system =
            follows_ == Follows::stream_opening && message.role == THIMBLE_ROLE_SYSTEM;
        follows_ = first_system ? Follows::first_system_turn : Follows::other;
        const auto* other = turn_->picture_opening();
        const bool picture_first = message.image_count > 0 && message.images->text_offset == 0;
        template_ = values_of(picture_first && other != nullptr ? other : turn_->opening());
        step_ = 0;
        stage_ = Stage::content;
      }
      break;
    case Stage::content: advance_content(); break;
    case Stage::picture: {
      const ImageRenderer::Piece piece = image_renderer_.next();
      template_ = piece.symbols;
      const Stage after_frame = ending_ == Ending::reply_opening ? Stage::question : Stage::end;
      if (image_renderer_.done()) stage_ = messages_.empty() ? after_frame : Stage::content;
      return piece.tile;
    }
    case Stage::frame: advance_frame(); break;
    case Stage::question: advance_question(); break;
    case Stage::frame_question: return advance_frame_question();
    case Stage::turn_closing:
      template_ = values_of(std::exchange(turn_, nullptr)->closing());
      messages_ = messages_.subspan(1);
      stage_ = Stage::turn;
      break;
    case Stage::end:
    case Stage::done: stage_ = Stage::done; break;
  }
  return false;
}

// The text up to the message's next picture, or to its end.
void PromptRenderer::advance_content() {
  const thimble_message& message = messages_.front();
  const size_t start = step_ == 0 ? 0 : image_->text_offset;
  text_ = message.text;
  stage_ = Stage::turn_closing;
  if (step_ < message.image_count) {
    image_ = &message.images[step_++];
    text_ = {message.text.data, image_->text_offset, nullptr, nullptr};
    image_renderer_ = ImageRenderer(*vision_, images_->grid(*vision_, *image_));
    stage_ = Stage::picture;
  }
  text_.data += start;
  text_.bytes -= start;
  skip_reasoning(*turn_, text_);
}

void PromptRenderer::advance_frame() {
  const schema::ImageFormat& format = *vision_->format();
  const std::array templates = {chat_->default_system_turn(), chat_->user()->opening(),
                                format.video_opening(), format.time_opening(),
                                format.time_closing()};
  template_ = values_of(templates[step_]);
  if (step_ == kFrameOpeningSteps)
    text_ = {&time_[kMaxTimeBytes - time_bytes_], time_bytes_, nullptr, nullptr};
  if (++step_ < templates.size()) return;
  step_ = 0;  // For any question that follows.
  image_renderer_ = ImageRenderer(*vision_, {});
  stage_ = Stage::picture;
}

void PromptRenderer::advance_question() {
  if (step_++ == 0) {
    template_ = values_of(vision_->format()->video_closing());
    text_ = question_;
  } else {
    template_ = values_of(chat_->user()->closing());
    stage_ = Stage::turn;
  }
}

bool PromptRenderer::advance_frame_question() {
  const schema::Turn& user = *chat_->user();
  const std::array openings = {chat_->default_system_turn(), user.picture_opening() != nullptr
                                                                 ? user.picture_opening()
                                                                 : user.opening()};
  if (step_ < openings.size()) {
    template_ = values_of(openings[step_++]);
  } else if (image_renderer_.done()) {
    text_ = question_;
    stage_ = Stage::question;  // Only its closing is left.
  } else {
    const ImageRenderer::Piece piece = image_renderer_.next();
    template_ = piece.symbols;
    return piece.tile;
  }
  return false;
}

const schema::Turn& PromptRenderer::turn_of(const thimble_message& message) const {
  if (message.role == THIMBLE_ROLE_ASSISTANT) return *chat_->assistant();
  if (message.role == THIMBLE_ROLE_SYSTEM) {
    const bool first = follows_ == Follows::stream_opening && chat_->first_system() != nullptr;
    return first ? *chat_->first_system() : *chat_->system();
  }
  const bool shares_turn =
      follows_ == Follows::first_system_turn && chat_->user_after_system() != nullptr;
  return shares_turn ? *chat_->user_after_system() : *chat_->user();
}

}  // namespace thimble::prompt
