#include "tools/cli/follow/bookmark.h"

#include "tools/cli/streams/saved_stream.h"
#include "tools/host/json.h"

namespace thimble::host::cli {

std::string write_place(const LinePlace& place) {
  Json fields = {
      {"lines", place.lines}, {"in_line", place.in_line}, {"after_return", place.after_return}};
  if (const std::optional<FileMark>& mark = place.mark) {
    fields["file"] = {{"offset", mark->offset},
                      {"checksum", mark->checksum},
                      {"inode", mark->inode},
                      {"modified_nanoseconds", mark->modified_nanoseconds}};
  }
  return to_ascii(fields);
}

LinePlace read_place(const std::string& text, const std::string& session_name) {
  try {
    const Json fields = Json::parse(text);
    LinePlace place = {fields.at("lines"), fields.at("in_line"), fields.at("after_return")};
    if (const Json& file = member(fields, "file"); !file.is_null()) {
      place.mark = FileMark{file.at("offset"), file.at("checksum"), file.at("inode"),
                            file.at("modified_nanoseconds")};
    }
    return place;
  } catch (const Json::exception&) {
    throw damaged_bookmark(session_name);
  }
}

}  // namespace thimble::host::cli
