#pragma once

#include <string>
#include <vector>

#include "tools/serve/http/exchange.h"
#include "tools/serve/requests/options.h"

namespace thimble::host::serve {

// Who may ask. Each check throws an ApiError.
class AccessControl {
 public:
  explicit AccessControl(const Options& options);

  // A browser will send requests to this machine for any page that it shows.
  void check_origin(const Exchange& exchange) const;
  void check_key(const Exchange& exchange) const;

 private:
  bool is_our_name(std::string name) const;

  std::string key_;
  std::vector<std::string> allowed_hosts_;  // The user's, such as that of a proxy in front.
  std::vector<std::string> own_names_;
};

}  // namespace thimble::host::serve
