#include "tools/cli/follow/line_reader.h"

#include <algorithm>
#include <utility>

#include "tools/host/console.h"
#include "tools/host/values.h"

namespace thimble::host::cli {
namespace {

constexpr size_t kLinePartBytes = 4096;

// Those of the form ESC [ 1;31 m, which a model would only have to read past. tput adds ESC ( B.
void erase_colour_codes(std::string& text) {
  text = replace_all(std::move(text), "\x1b(B", "");
  for (size_t at = 0; (at = text.find("\x1b[", at)) != text.npos;) {
    const size_t last = text.find_first_not_of("0123456789;:", at + 2);
    if (last != text.npos && (text[last] == 'm' || text[last] == 'K')) {
      text.erase(at, last + 1 - at);
    } else {
      ++at;
    }
  }
}

}  // namespace

LineReader::LineReader(ByteSource& source, std::string name, bool holds_last_half)
    : source_(source), name_(std::move(name)), holds_last_half_(holds_last_half) {
  start_text(named_encoding());
}

void LineReader::start_text(const std::string& encoding) {
  decoder_ = TextDecoder({.name = name_, .encoding = encoding, .replaces_invalid = true});
}

void LineReader::start(const LinePlace& place, bool from_end) {
  place_ = place;
  const std::string head = place.mark ? source_.resume(*place.mark)
                           : from_end ? source_.skip_to_end()
                                      : "";
  if (!head.empty()) decoder_.resume(head, place.mark && place.after_return);
  if (!place.mark) place_.mark = source_.mark(0);
}

LineReader::Arrival LineReader::next(std::string& text) {
  using Supply = ByteSource::Supply;
  for (;;) {
    while (!unread_.empty()) {
      const size_t bytes = piece_bytes();
      const std::string more = decoder_.decode(unread_.substr(0, bytes));
      unread_.remove_prefix(bytes);
      line_ += more;
      line_bytes_ = line_.empty() ? 0 : line_bytes_ + bytes;
      const bool ends = line_.ends_with('\n');
      if (!ends && (line_bytes_ < kLinePartBytes || more.empty())) continue;
      give(text, ends);
      return Arrival::line;
    }
    const Supply supply = source_.read(unread_);
    if (supply == Supply::bytes) continue;
    if (supply == Supply::not_yet) return Arrival::not_yet;
    if (supply == Supply::end) return Arrival::end;

    line_ += decoder_.decode({});
    const bool open = has_half_line() || place_.in_line;
    if (open) give(text, /*ends=*/true);
    // A file that was truncated gets no second byte order mark. And the encoding is always named,
    // so that odd bytes at the start of a later file cannot end the run.
    const bool goes_on =
        supply == Supply::truncated_file && !decoder_.encoding().starts_with("UTF-8");
    const std::string encoding = goes_on ? decoder_.encoding() : named_encoding();
    start_text(encoding.empty() ? "UTF-8" : encoding);
    if (open) return Arrival::line;
  }
}

// The decoder is given bytes up to where a line could end, so that each line's end has a known
// place in the source. A part ends with a character.
size_t LineReader::piece_bytes() const {
  if (line_bytes_ >= kLinePartBytes) return 1;
  const std::string_view room = unread_.substr(0, kLinePartBytes - line_bytes_);
  // A writer that goes on at its old offset after a truncation leaves a hole of any size.
  constexpr size_t kLeastHoleBytes = 16;
  const size_t zeros = std::min(room.find_first_not_of('\0'), room.size());
  if (zeros >= kLeastHoleBytes) return zeros;
  return std::min(room.find_first_of(kLineEndBytes), room.size() - 1) + 1;
}

bool LineReader::take_last_half(std::string& text) {
  if (holds_last_half_ || !unread_.empty()) return false;
  line_ += decoder_.decode({});
  if (!has_half_line() && !place_.in_line) return false;
  give(text, /*ends=*/true);
  return true;
}

void LineReader::give(std::string& text, bool ends) {
  text = std::exchange(line_, {});
  line_bytes_ = 0;
  if (text.ends_with('\n')) text.pop_back();
  std::erase(text, '\0');
  erase_colour_codes(text);
  if (!noted_stray_bytes_ && decoder_.has_replaced()) {
    noted_stray_bytes_ = true;
    note("Line {} has bytes that are not {}. Such bytes are replaced; see --encoding.",
         place_.lines + 1, decoder_.encoding());
  }
  place_ = {place_.lines + (ends ? 1 : 0), !ends, decoder_.after_return(),
            source_.mark(unread_.size())};
}

}  // namespace thimble::host::cli
