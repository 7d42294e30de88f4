#include "platform/posix/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "platform/port.h"

namespace thimble::platform {
namespace {

using Number = std::optional<uint64_t>;
constexpr uint64_t kUnlimited = UINT64_MAX;

// A path that is too long is cut short, and then simply names no file.
class Path {
 public:
  explicit Path(std::string_view text) { append(text); }

  Path operator+(std::string_view text) const {
    Path longer = *this;
    longer.append(text);
    return longer;
  }

  Path operator+(uint32_t number) const {
    Path longer = *this;
    uint32_t power = 1;
    while (number / power >= 10) power *= 10;
    for (; power > 0; power /= 10) longer.append({&"0123456789"[number / power % 10], 1});
    return longer;
  }

  const char* c_str() const { return text_.data(); }

 private:
  void append(std::string_view text) {
    const size_t count = std::min(text.size(), text_.size() - 1 - length_);
    std::copy_n(text.data(), count, text_.data() + length_);
    length_ += count;
  }

  std::array<char, 512> text_{};
  size_t length_ = 0;
};

// The start of a small text file; empty if it cannot be read.
class SmallFile {
 public:
  explicit SmallFile(const Path& path) {
    const int handle = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (handle < 0) return;
    length_ = static_cast<size_t>(std::max<ssize_t>(0, read(handle, text_.data(), text_.size())));
    close(handle);
  }

  // The rest of the line that holds `label`.
  std::string_view after(std::string_view label) const {
    std::string_view text(text_.data(), length_);
    const size_t start = text.find(label);
    if (start == std::string_view::npos) return {};
    text.remove_prefix(start + label.size());
    return {text.data(), std::min(text.size(), text.find('\n'))};
  }

  // Nothing for "max" and "-1", which are how control groups spell no limit.
  Number number(std::string_view label = "") const {
    Number value;
    for (const char c : after(label)) {
      if (c >= '0' && c <= '9') {
        value = value.value_or(0) * 10 + static_cast<uint64_t>(c - '0');
      } else if (value || c != ' ') {
        break;
      }
    }
    return value;
  }

 private:
  std::array<char, 4096> text_{};  // A container's list of groups can be over 2 KiB.
  size_t length_ = 0;
};

// The least that limit_in(folder) gives for our control group and each of its ancestors.
template <class Limit>
uint64_t tightest_limit(const char* root, std::string_view label, std::string_view mount,
                        Limit limit_in) {
  const SmallFile membership(Path(root) + "/proc/self/cgroup");
  uint64_t tightest = kUnlimited;
  for (std::string_view group = membership.after(label);;) {
    tightest = std::min(tightest, limit_in(Path(root) + mount + group));
    const size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return tightest;
    group = {group.data(), slash};
  }
}

// Rounded down: a thread that is throttled mid-token stalls all the others.
uint64_t whole_cpus(Number quota, Number period) {
  return quota && period.value_or(0) > 0 ? *quota / period.value_or(1) : kUnlimited;
}

uint64_t cpu_quota(const char* root) {
  const auto version_1 = [](const Path& group) {
    return whole_cpus(SmallFile(group + "/cpu.cfs_quota_us").number(),
                      SmallFile(group + "/cpu.cfs_period_us").number());
  };
  const auto version_2 = [](const Path& group) {
    const SmallFile limit(group + "/cpu.max");
    return whole_cpus(limit.number(), limit.number(" "));
  };
  return std::min({tightest_limit(root, "cpu,cpuacct:", "/sys/fs/cgroup/cpu", version_1),
                   tightest_limit(root, "cpuacct,cpu:", "/sys/fs/cgroup/cpu", version_1),
                   tightest_limit(root, ":cpu:", "/sys/fs/cgroup/cpu", version_1),
                   tightest_limit(root, "0::", "/sys/fs/cgroup", version_2)});
}

// The system drops cached files before it kills. A model's file that was read twice is "active".
// Usage takes in a group's descendants. In version 1, only the "total_" figures do the same.
uint64_t reclaimable_bytes(const Path& group) {
  const SmallFile figures(group + "/memory.stat");
  if (const Number inactive = figures.number("total_inactive_file"))
    return *inactive + figures.number("total_active_file").value_or(0);
  return figures.number("inactive_file").value_or(0) + figures.number("\nactive_file").value_or(0) +
         figures.number("slab_reclaimable").value_or(0);
}

uint64_t spare_bytes_in(const Path& group, std::string_view limit_file,
                        std::string_view usage_file) {
  const Number limit = SmallFile(group + limit_file).number();
  if (!limit) return kUnlimited;
  const uint64_t usage = SmallFile(group + usage_file).number().value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, reclaimable_bytes(group)));
}

Path cpu_folder(const char* root, uint32_t cpu) {
  return Path(root) + "/sys/devices/system/cpu/cpu" + cpu;
}

// Whether a list such as "0-3,8" has this CPU.
bool lists_cpu(std::string_view list, uint32_t cpu) {
  uint32_t first = UINT32_MAX;
  uint32_t number = 0;
  for (size_t at = 0; at <= list.size() && !list.empty(); ++at) {
    const char c = at < list.size() ? list[at] : ',';
    if (c >= '0' && c <= '9') {
      number = number * 10 + static_cast<uint32_t>(c - '0');
      continue;
    }
    if (c != '-' && std::min(first, number) <= cpu && cpu <= number) return true;
    first = c == '-' ? number : UINT32_MAX;
    number = 0;
  }
  return false;
}

// Tells the cores that would only hold the others up.
class LittleCores {
 public:
  LittleCores(const char* root, std::span<const uint16_t> cpus)
      : root_(root), efficient_(Path(root) + "/sys/devices/cpu_atom/cpus") {
    for (const uint16_t cpu : cpus) {
      const uint64_t own = capacity(cpu);
      capacities_differ_ = capacities_differ_ || (cpu != cpus.front() && own != top_capacity_);
      top_capacity_ = std::max(top_capacity_, own);
      has_performance_core_ = has_performance_core_ || !is_efficient(cpu);
    }
    if (capacities_differ_) return;
    for (const uint16_t cpu : cpus) top_frequency_ = std::max(top_frequency_, frequency(cpu));
  }

  // With SMT on, Linux gives Intel's two kinds of core one capacity. Their frequencies may be
  // close.
  bool has(uint32_t cpu) const {
    if (capacities_differ_) return capacity(cpu) * 100 < top_capacity_ * 65;
    return (has_performance_core_ && is_efficient(cpu)) ||
           frequency(cpu) * 100 < top_frequency_ * 80;
  }

 private:
  uint64_t figure(uint32_t cpu, std::string_view file) const {
    return SmallFile(cpu_folder(root_, cpu) + file).number().value_or(0);
  }
  uint64_t capacity(uint32_t cpu) const { return figure(cpu, "/cpu_capacity"); }
  uint64_t frequency(uint32_t cpu) const { return figure(cpu, "/cpufreq/cpuinfo_max_freq"); }
  bool is_efficient(uint32_t cpu) const { return lists_cpu(efficient_.after(""), cpu); }

  const char* root_;
  SmallFile efficient_;
  uint64_t top_capacity_ = 0;
  uint64_t top_frequency_ = 0;
  bool capacities_differ_ = false;
  bool has_performance_core_ = false;
};

}  // namespace

uint32_t threads_worth_running(const char* root, std::span<const uint16_t> cpus) {
  const LittleCores little(root, cpus);

  // Hardware threads of one core share its multipliers, so a core counts once.
  std::array<bool, CPU_SETSIZE> counted{};
  uint64_t cores = 0;
  for (const uint16_t cpu : cpus) {
    if (little.has(cpu)) continue;
    const Path folder = cpu_folder(root, cpu);
    const uint64_t core =
        SmallFile(folder + "/topology/thread_siblings_list").number().value_or(cpu) % CPU_SETSIZE;
    cores += counted[static_cast<size_t>(core)] ? 0 : 1;
    counted[static_cast<size_t>(core)] = true;
  }
  return static_cast<uint32_t>(std::max<uint64_t>(1, std::min(cores, cpu_quota(root))));
}

uint64_t spare_memory_bytes_under(const char* root) {
  const auto version_1 = [](const Path& group) {
    return spare_bytes_in(group, "/memory.limit_in_bytes", "/memory.usage_in_bytes");
  };
  const auto version_2 = [](const Path& group) {
    return spare_bytes_in(group, "/memory.max", "/memory.current");
  };
  const Number spare_kib = SmallFile(Path(root) + "/proc/meminfo").number("MemAvailable:");
  return std::min({spare_kib ? *spare_kib * 1024 : kUnlimited,
                   tightest_limit(root, ":memory:", "/sys/fs/cgroup/memory", version_1),
                   tightest_limit(root, "0::", "/sys/fs/cgroup", version_2)});
}

uint32_t default_threads() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::array<uint16_t, 256> cpus{};  // More than a pool can use.
  size_t count = 0;
  for (uint16_t cpu = 0; cpu < CPU_SETSIZE && count < cpus.size(); ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus[count++] = cpu;
  }
  return threads_worth_running("", {cpus.data(), count});
}

uint64_t spare_memory_bytes() { return spare_memory_bytes_under(""); }

}  // namespace thimble::platform
