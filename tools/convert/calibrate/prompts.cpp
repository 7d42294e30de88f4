#include "tools/convert/calibrate/prompts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "format/text_tables.h"

namespace thimble::convert {
namespace {

constexpr uint32_t kFrames = 3;

constexpr std::array kQuestions = {"Describe this image in detail.",
                                   "Describe this video in detail.",
                                   "What is in this picture?",
                                   "What happens, and what changes?",
                                   "What objects can you see, and where are they?",
                                   "Is anyone there? Explain what you see.",
                                   "Write a caption, and read out any text.",
                                   "Summarize what the camera saw."};

// Puts a prompt together as the runtime does: all text between two other tokens is tokenized as
// one.
class SampleWriter {
 public:
  explicit SampleWriter(const LoadedModel& model) : model_(model) {}

  void add_text(std::string_view text) { text_ += text; }

  void add_template_tokens(std::span<const uint32_t> symbols) {
    for (const uint32_t symbol : symbols) {
      if (symbol < kFirstTemplateToken) {
        text_ += static_cast<char>(symbol);
      } else {
        flush_text();
        sample_.tokens.push_back(symbol - kFirstTemplateToken);
      }
    }
  }

  void add_row(std::span<const float> row) {
    flush_text();
    sample_.picture_rows[static_cast<uint32_t>(sample_.tokens.size())].assign(row.begin(),
                                                                              row.end());
    sample_.tokens.push_back(0);
  }

  Sample finish() {
    flush_text();
    return std::move(sample_);
  }

 private:
  void flush_text() {
    std::ranges::copy(model_.tokenize(text_), std::back_inserter(sample_.tokens));
    text_.clear();
  }

  const LoadedModel& model_;
  std::string text_;
  Sample sample_;
};

}  // namespace

Sample open_user_turn(const schema::ChatFormatT& chat, const LoadedModel& model) {
  SampleWriter writer(model);
  writer.add_template_tokens(chat.stream_opening);
  writer.add_template_tokens(chat.default_system_turn);
  writer.add_template_tokens(chat.user->opening);
  return writer.finish();
}

Sample make_request(const schema::ChatFormatT& chat, std::string_view request,
                    const LoadedModel& model) {
  SampleWriter writer(model);
  writer.add_template_tokens(chat.stream_opening);
  writer.add_template_tokens(chat.user->opening);
  writer.add_text(request);
  writer.add_template_tokens(chat.user->closing);
  writer.add_template_tokens(chat.reply_opening);
  return writer.finish();
}

Sample ask_about_pictures(const schema::ModelT& base, const EncodedPictures& pictures,
                          uint32_t index, const LoadedModel& model) {
  const schema::ChatFormatT& chat = *base.chat;
  const schema::ImageFormatT& format = *base.vision->format;
  SampleWriter writer(model);
  const auto show = [&](uint32_t picture) {
    writer.add_template_tokens(format.opening);
    for (uint32_t token = 0; token < pictures.tile_tokens; ++token) {
      writer.add_row(pictures.rows[(picture * pictures.tile_tokens + token) % pictures.rows.rows]);
    }
    writer.add_template_tokens(format.closing);
  };

  writer.add_template_tokens(chat.stream_opening);
  if (index % 2 == 0) {
    writer.add_template_tokens(chat.user->picture_opening);
    show(index / 2);
  } else {
    writer.add_template_tokens(chat.user->opening);
    writer.add_template_tokens(format.video_opening);
    for (uint32_t frame = 0; frame < kFrames; ++frame) {
      writer.add_template_tokens(format.time_opening);
      writer.add_text(fmt::format("00:{:02}", frame * index % 60));
      writer.add_template_tokens(format.time_closing);
      show(index / 2 + frame);
    }
    writer.add_template_tokens(format.video_closing);
  }
  writer.add_text(kQuestions[index % kQuestions.size()]);
  writer.add_template_tokens(chat.user->closing);
  writer.add_template_tokens(chat.reply_opening);
  return writer.finish();
}

}  // namespace thimble::convert
