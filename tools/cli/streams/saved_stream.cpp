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

// Ends each count and each place. A place holds a file's name, which may have any other byte.
constexpr char kFieldEnd = '\0';

// The one that suits a stream of this length. Without one, the place is empty.
ResumePoint read_resume_point(const std::string& path, uint64_t length) {
  ResumePoint found{length};
  if (!std::filesystem::exists(path)) return found;
  const std::string text = Input(path, Input::Mode::bytes).read_all(kMostSettingBytes);
  if (text.find(kFieldEnd) == text.npos) return {length, text};  // Release 1.0 wrote one place.
  std::istringstream fields(text);
  for (std::string count, place;
       std::getline(fields, count, kFieldEnd) && std::getline(fields, place, kFieldEnd);) {
    if (std::strtoull(count.c_str(), nullptr, 10) <= length) found.place = place;
  }
  return found;
}

// They are safe from a power cut when this returns. With no place in either, there is no file.
void write_resume_points(const std::string& path, const ResumePoint& earlier,
                         const ResumePoint& later) {
  if (earlier.place.empty() && later.place.empty()) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) throw system_failure("remove", path, errno);
    return;
  }
  write_file_durably(path, fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}", kFieldEnd, earlier.length,
                                       earlier.place, later.length, later.place));
}

}  // namespace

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
  // Release 1.0 put it beside a link, and not beside the file.
  saved_ = read_resume_point(
      std::filesystem::exists(resume_path_) ? resume_path_ : file.name() + ".bookmark", length());
}

uint64_t SavedStream::length() const {
  return kind_ == Stream::frames ? model_.frames_given() : model_.position();
}

void SavedStream::advance(std::string place) { unsaved_ = ResumePoint{length(), std::move(place)}; }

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
