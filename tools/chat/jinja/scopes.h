#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tools/chat/jinja/value.h"

namespace thimble::jinja {

// A template's variables. Scopes open and close like a stack, but each sees only its parents, so a
// macro sees where it was defined and not where it is called.
class Scopes {
 public:
  explicit Scopes(Heap& heap) : heap_(heap), scopes_(1) {}

  class Inner {
   public:
    Inner(Scopes& scopes, uint64_t parent) : scopes_(scopes) { scopes.open(parent); }
    explicit Inner(Scopes& scopes) : Inner(scopes, scopes.current()) {}
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;
    ~Inner() {
      scopes_.bindings_.resize(scopes_.scopes_.back().first_binding);
      scopes_.scopes_.pop_back();
    }

   private:
    Scopes& scopes_;
  };

  uint64_t current() const { return scopes_.back().serial; }

  // The name is borrowed.
  void set(std::string_view name, const Value& value) {
    Binding* known = find_in(scopes_.size() - 1, name);
    (known != nullptr ? *known : bindings_.emplace_back()) = {name, value};
  }

  const Value* find(std::string_view name) {
    for (size_t scope = scopes_.size() - 1;; scope = scopes_[scope].parent) {
      if (const Binding* known = find_in(scope, name)) return &known->value;
      if (scope == 0) return nullptr;
    }
  }

 private:
  struct Binding {
    std::string_view name;
    Value value;
  };
  struct Scope {
    uint64_t serial = 0;
    size_t parent = 0;
    size_t first_binding = 0;
  };

  // A parent that has closed gives way to the outermost scope.
  void open(uint64_t parent) {
    size_t at = scopes_.size() - 1;
    while (scopes_[at].serial > parent) --at;
    scopes_.push_back({++opened_, scopes_[at].serial == parent ? at : 0, bindings_.size()});
  }

  Binding* find_in(size_t scope, std::string_view name) {
    const size_t first = scopes_[scope].first_binding;
    const size_t end =
        scope + 1 < scopes_.size() ? scopes_[scope + 1].first_binding : bindings_.size();
    heap_.spend((end - first) / 4);
    for (size_t at = first; at < end; ++at) {
      if (bindings_[at].name == name) return &bindings_[at];
    }
    return nullptr;
  }

  Heap& heap_;
  std::vector<Scope> scopes_;
  std::vector<Binding> bindings_;
  uint64_t opened_ = 0;
};

}  // namespace thimble::jinja
