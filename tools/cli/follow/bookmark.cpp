#include "tools/cli/follow/bookmark.h"

#include "tools/host/failure.h"
#include "tools/host/json.h"

namespace thimble::host::cli {

std::string LogBookmark::write() const {
  Json fields = {{"lines", place.lines},
                 {"in_line", place.in_line},
                 {"after_return", place.after_return},
                 {"open_events", open_events}};
  if (const std::optional<FileMark>& mark = place.mark) {
    fields["file"] = {{"offset", mark->offset},
                      {"checksum", mark->checksum},
                      {"inode", mark->inode},
                      {"modified_nanoseconds", mark->modified_nanoseconds}};
  }
  return to_ascii(fields);
}

LogBookmark LogBookmark::read(const std::string& text, const std::string& session_name) {
  try {
    const Json fields = Json::parse(text);
    LogBookmark bookmark = {{fields.at("lines"), fields.at("in_line"), fields.at("after_return")},
                            fields.at("open_events")};
    if (const Json& file = member(fields, "file"); !file.is_null()) {
      bookmark.place.mark = FileMark{file.at("offset"), file.at("checksum"), file.at("inode"),
                                     file.at("modified_nanoseconds")};
    }
    return bookmark;
  } catch (const Json::exception&) {
    fail("the bookmark beside {} is damaged; delete it to read the source from its start",
         session_name);
  }
}

}  // namespace thimble::host::cli
