// One revision of a repository on the hub, a file at a time. Everything here throws a Failure.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/convert/base/progress.h"
#include "tools/convert/hub/environment.h"
#include "tools/convert/hub/http.h"
#include "tools/host/cache/hub_name.h"
#include "tools/host/failure.h"

namespace thimble::convert {

// The hub does not serve a model to us now. As with Hugging Face's own tools, a copy still may.
struct Unavailable : host::Failure {
  explicit Unavailable(const std::string& message) : Failure(host::Exit::bad_input, message) {}
};

// The hub names a large file by its SHA-256, and a small one as Git does.
bool has_hash(const std::filesystem::path& path, const std::string& hash);

inline bool is_weights_file(const std::string& name) {
  return name.ends_with(".safetensors") || name.ends_with(".gguf");
}

class Repository {
 public:
  // If it is patient, it waits for a hub that is busy.
  Repository(const host::HubName& model, bool patient, Progress& progress);

  const std::string& endpoint() const { return shown_endpoint_; }

  // Nothing if there is no such file.
  std::optional<std::string> find_hash(const std::string& name);

  // Goes on from what `part` has.
  void download(const std::string& name, const std::filesystem::path& part,
                const std::string& hash);

  // Of a file of weights. The copy has the same size, but all after its header is a hole.
  void download_header(const std::string& name, const std::filesystem::path& path);

  // Empty if the hub does not say.
  std::vector<std::string> list_files();

 private:
  HttpSettings make_settings(bool patient);
  void check_reply(const HttpReply& reply) const;

  std::string title_;
  std::string shown_endpoint_;  // Without any password.
  std::string files_url_;
  std::string listing_url_;
  std::string commit_;
  Progress& progress_;
  HubToken token_;
  HttpClient client_;
};

}  // namespace thimble::convert
