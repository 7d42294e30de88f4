#include "tools/host/files/text_decoder.h"

#include <unicode/ucnv.h>
#include <unicode/udata.h>
#include <unicode/ustring.h>

#include <array>

#include "tools/host/failure.h"

namespace thimble::host {
namespace {

constexpr size_t kLongestMarkBytes = 4;
constexpr uint32_t kOpeningCharacters = 4;

std::string flag_encoding;

// Null if there is no such encoding. It stops at bytes that are no character.
UConverter* open_converter(const std::string& name) {
  UErrorCode error = U_ZERO_ERROR;
  udata_setFileAccess(UDATA_NO_FILES, &error);  // Or a name would be looked for on disk too.
  UConverter* converter = ucnv_open(name.c_str(), &error);
  ucnv_setToUCallBack(converter, UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &error);
  return converter;
}

std::string invalid_bytes(const UConverter* converter) {
  std::array<uint8_t, 32> bytes{};
  auto count = static_cast<int8_t>(bytes.size());
  UErrorCode error = U_ZERO_ERROR;
  ucnv_getInvalidChars(converter, reinterpret_cast<char*>(bytes.data()), &count, &error);
  return fmt::format("0x{:02x}", fmt::join(bytes.begin(), bytes.begin() + count, ""));
}

}  // namespace

void set_encoding(const std::string& name) {
  UConverter* converter = name.empty() ? nullptr : open_converter(name);
  if (converter == nullptr)
    fail(Exit::usage,
         "'{}' is not an encoding; give one such as windows-1252, latin1, shift_jis or utf-16le",
         name);
  ucnv_close(converter);
  flag_encoding = name;
}

const std::string& named_encoding() { return flag_encoding; }

std::string TextDecoder::decode(std::string_view piece) {
  const bool ends = piece.empty();
  unread_ += piece;
  if (!converter_) {
    // No mark has a line's end in it, and whoever typed a short line is waiting.
    if (!ends && unread_.size() < kLongestMarkBytes && unread_.find_first_of("\r\n") == piece.npos)
      return "";
    open();
  }

  std::u16string text;
  const char* source = unread_.data();
  UErrorCode error = U_BUFFER_OVERFLOW_ERROR;
  while (std::exchange(error, U_ZERO_ERROR) > U_ZERO_ERROR) {
    std::array<char16_t, 256> units;
    char16_t* end = units.data();
    ucnv_toUnicode(converter_.get(), &end, units.data() + units.size(), &source,
                   unread_.data() + unread_.size(), nullptr, static_cast<UBool>(ends), &error);
    append({units.data(), end}, text);
    if (error <= U_ZERO_ERROR || error == U_BUFFER_OVERFLOW_ERROR) continue;
    if (!source_.replaces_invalid) {
      refuse(error == U_TRUNCATED_CHAR_FOUND
                 ? "a character that is cut short"
                 : invalid_bytes(converter_.get()) + ", which is no character,");
    }
    append(u"\uFFFD", text);
    has_replaced_ = true;
  }
  unread_.clear();

  std::string utf8(3 * text.size(), '\0');
  int32_t bytes = 0;
  u_strToUTF8(utf8.data(), static_cast<int32_t>(utf8.size()), &bytes, text.data(),
              static_cast<int32_t>(text.size()), &error);
  if (error > U_ZERO_ERROR) refuse("half a surrogate pair");
  utf8.resize(bytes);
  return utf8;
}

void TextDecoder::resume(std::string_view head, bool after_return) {
  unread_ = head;
  open();
  unread_.clear();
  unseen_opening_ = 0;
  after_return_ = after_return;
}

void TextDecoder::open() {
  UErrorCode error = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const char* found = ucnv_detectUnicodeSignature(
      unread_.data(), static_cast<int32_t>(unread_.size()), &mark_bytes, &error);
  // ICU knows further marks, but that of UTF-7 is plain ASCII, which may begin any text.
  const std::string_view marked = found != nullptr ? found : "";
  encoding_ = source_.encoding;
  if (marked == "UTF-8" || marked.ends_with("LE") || marked.ends_with("BE")) {
    encoding_ = marked;
    unread_.erase(0, mark_bytes);
  } else if (encoding_.empty()) {
    encoding_ = "UTF-8";
    unseen_opening_ = kOpeningCharacters;
  }
  converter_ = {open_converter(encoding_), ucnv_close};
  if (!converter_) throw std::bad_alloc();
  const UConverterType type = ucnv_getType(converter_.get());
  if (type == UCNV_UTF16 || type == UCNV_UTF32)
    refuse("no byte order mark, so the name needs 'le' or 'be' after it,");
}

void TextDecoder::append(std::u16string_view units, std::u16string& text) {
  for (const char16_t unit : units) {
    // English in UTF-16 or UTF-32 is valid UTF-8 too, and would reach the model with zeros between
    // its letters.
    if (unseen_opening_ > 0) {
      if (unit == 0) ++opening_zeros_;
      if (--unseen_opening_ == 0 && opening_zeros_ > 1 && opening_zeros_ < kOpeningCharacters)
        refuse("the zero bytes of UTF-16 or UTF-32, but no byte order mark,");
    }
    if (std::exchange(after_return_, unit == '\r') && unit == '\n') continue;
    text += unit == '\r' ? u'\n' : unit;
    if (text.back() == '\n') ++line_;
  }
}

void TextDecoder::refuse(std::string_view cause) {
  const TextDecoder failed = std::exchange(*this, TextDecoder(source_));
  fail("{} is not {} text: it has {} on line {}; {}", source_.name, failed.encoding_, cause,
       failed.line_, source_.advice);
}

std::string decode_text(std::string_view file, const TextSource& source, bool whole) {
  constexpr size_t kPieceBytes = 64 << 10;
  TextDecoder decoder(source);
  std::string text;
  for (size_t at = 0; at < file.size(); at += kPieceBytes)
    text += decoder.decode(file.substr(at, kPieceBytes));
  if (whole) text += decoder.decode({});
  return text;
}

}  // namespace thimble::host
