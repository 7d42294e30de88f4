#include "tools/cli/streams/saved_stream.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <utility>

#include "tools/host/console.h"
#include "tools/host/failure.h"
#include "tools/host/files/input.h"
#include "tools/host/files/output_file.h"

namespace thimble::host::cli {
namespace {

// Ends each count, place and list of events. A place holds a file's name, which may have any other
// byte.
constexpr char kFieldEnd = '\0';

// The one that suits a stream of this length. Without one, the place is empty.
ResumePoint read_resume_point(const std::string& path, uint64_t length) {
  ResumePoint found{length};
  if (!std::filesystem::exists(path)) return found;
  const std::string text = Input(path, Input::Mode::bytes).read_all(kMostSettingBytes);
  if (text.find(kFieldEnd) == text.npos) return {length, text};  // Release 1.0 wrote one place.
  std::istringstream fields(text);
  const auto next = [&](std::string& field) {
    return !std::getline(fields, field, kFieldEnd).fail();
  };
  for (std::string count, place, events; next(count) && next(place) && next(events);) {
    if (std::strtoull(count.c_str(), nullptr, 10) <= length)
      found = {length, place, Json::parse(events)};
  }
  return found;
}

std::string fields_of(const ResumePoint& point) {
  return fmt::format("{1}{0}{2}{0}{3}{0}", kFieldEnd, point.length, point.place,
                     to_ascii(point.open_events));
}

// They are safe from a power cut when this returns. With nothing in either, there is no file.
void write_resume_points(const std::string& path, const ResumePoint& earlier,
                         const ResumePoint& later) {
  if (earlier.is_blank() && later.is_blank()) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw system_failure("remove", path, errno);
    return;
  }
  write_file_durably(path, fields_of(earlier) + fields_of(later));
}

}  // namespace

Failure damaged_bookmark(const std::string& session_name) {
  return {
      Exit::bad_input,
      fmt::format("the bookmark beside {} is damaged; delete it to read the source from its start",
                  session_name)};
}

void SaveOptions::declare(CommandLine& line) {
  line.section("Session");
  line.session(path, "Go on with the stream in this file, and save to it");
  line.seconds("--save-every", every_seconds, 0, "Seconds between saves. Default: 300");
  line.needs({"--save-every"}, "--session");
}

std::unique_ptr<SessionFile> SaveOptions::lock() const {
  return path.empty() ? nullptr : std::make_unique<SessionFile>(path, LockMode::refuse);
}

SavedStream::SavedStream(Model& model, SessionFile& file, Stream kind)
    : model_(model), file_(file), kind_(kind), resume_path_(file.path().native() + ".bookmark") {
  resume_session(model, file.name(), kind);
  if (length() == 0) return;
  try {
    // Release 1.0 put it beside a link, and not beside the file.
    saved_ = read_resume_point(
        std::filesystem::exists(resume_path_) ? resume_path_ : file.name() + ".bookmark", length());
  } catch (const Json::exception&) {
    throw damaged_bookmark(file.name());
  }
}

uint64_t SavedStream::length() const {
  return kind_ == Stream::frames ? model_.frames_given() : model_.position();
}

void SavedStream::advance(std::string place, OpenEvents open_events) {
  unsaved_ = ResumePoint{length(), std::move(place), std::move(open_events)};
}

// The two files cannot change at once, so the first is made to suit either state of the second.
void SavedStream::save() {
  since_save_ = {};
  if (!unsaved_) return;
  write_resume_points(resume_path_, saved_, *unsaved_);
  file_.save(model_);
  saved_ = *unsaved_;
  unsaved_.reset();
}

bool SavedStream::save_if_older(double seconds) {
  if (since_save_.seconds() < seconds) return false;
  try {
    save();
  } catch (const Failure& failure) {
    note("Not saved, but still watching: {}", failure.what());
  }
  return true;
}

}  // namespace thimble::host::cli
