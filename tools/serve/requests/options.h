#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/chat/options.h"
#include "tools/host/model/reply_options.h"
#include "tools/serve/requests/limits.h"

namespace thimble::host::serve {

struct Options {
  explicit Options(CommandLine& line);

  ModelOptions model;
  ReplyOptions reply;  // These two are for whatever a request leaves unsaid.
  chat::TemplateOptions chat_template;
  std::optional<chat::Composer> composer;  // Of the model, once the line is parsed.
  thimble_parking parking = api::defaults<thimble_parking>();
  int32_t reuse = THIMBLE_REUSE_DEFAULT;  // By default it depends on the request.
  std::string session_folder;
  bool no_tiles = false;

  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::string api_key;
  std::vector<std::string> allowed_hosts;

  uint32_t queue_length = 32;
  uint64_t body_bytes = kDefaultBodyBytes;
  uint64_t prompt_bytes = kDefaultPromptBytes;
  uint64_t request_memory_bytes = kDefaultRequestMemoryBytes;
  float timeout_seconds = 30;

  bool stats = false;
  bool json = false;
};

}  // namespace thimble::host::serve
