#include "platform/posix/machine.h"

#include <doctest/doctest.h>

#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "tests/support/temporary_folder.h"

namespace thimble::platform {
namespace {

// A folder with as much of proc/ and sys/ as a test writes.
class Machine {
 public:
  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root_.path() / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  void write_group(const std::string& name, const std::string& text) const {
    write("sys/fs/cgroup/" + name, text);
  }
  void write_cpus(const std::string& name, const std::vector<std::string>& texts) const {
    for (size_t cpu = 0; cpu < texts.size(); ++cpu) {
      write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/" + name, texts[cpu]);
    }
  }

  uint32_t threads_on(const std::vector<uint16_t>& cpus) const {
    return threads_worth_running(root_.path().c_str(), cpus);
  }
  uint32_t threads(size_t cpu_count) const {
    std::vector<uint16_t> cpus(cpu_count);
    std::iota(cpus.begin(), cpus.end(), 0);
    return threads_on(cpus);
  }
  uint64_t spare_bytes() const { return spare_memory_bytes_under(root_.path().c_str()); }

 private:
  testing::TemporaryFolder root_;
};

TEST_CASE_FIXTURE(Machine, "a machine that says nothing has no limits") {
  CHECK(threads(16) == 16);
  CHECK(threads(0) == 1);
  CHECK(spare_bytes() == UINT64_MAX);
}

TEST_CASE_FIXTURE(Machine, "four big and four little cores give four threads") {
  SUBCASE("by capacity, with a prime core") {
    write_cpus("cpu_capacity", {"414", "414", "414", "414", "860", "860", "860", "1024"});
  }
  SUBCASE("by frequency") {
    write_cpus("cpufreq/cpuinfo_max_freq", {"1800000", "1800000", "1800000", "1800000", "2352000",
                                            "2352000", "2400000", "2400000"});
  }
  CHECK(threads(8) == 4);
  CHECK(threads_on({0, 1, 2}) == 3);  // Little cores will do when there are no others.
  CHECK(threads_on({0, 1, 7}) == 1);
}

TEST_CASE_FIXTURE(Machine,
                  "Intel's efficiency cores do not count, though SMT flattens capacities") {
  write_cpus("cpu_capacity", std::vector<std::string>(12, "1024"));
  write_cpus("topology/thread_siblings_list",
             {"0-1", "0-1", "2-3", "2-3", "4", "5", "6", "7", "8", "9", "10", "11"});
  const auto write_frequencies = [&](const char* fast, const char* slow) {
    write_cpus("cpufreq/cpuinfo_max_freq", std::vector<std::string>(12, slow));
    write_cpus("cpufreq/cpuinfo_max_freq", std::vector<std::string>(4, fast));
  };
  CHECK(threads(12) == 10);
  SUBCASE("by frequency") { write_frequencies("4400000", "3300000"); }
  SUBCASE("by kind, where the frequencies are close") {
    write_frequencies("4500000", "3800000");
    write("sys/devices/cpu_atom/cpus", "4-11");
  }
  SUBCASE("by a list of several parts") { write("sys/devices/cpu_atom/cpus", "4,5-9,10,11"); }
  CHECK(threads(12) == 2);
  CHECK(threads_on({4, 5, 11}) == 3);
  CHECK(threads_on({3, 4, 10}) == 1);
}

TEST_CASE_FIXTURE(Machine, "the hardware threads of a core count once") {
  write_cpus("topology/thread_siblings_list",
             {"0-1", "0-1", "2,5", "3,6", "4,7", "2,5", "3,6", "4,7", "8", "9", "10-11", "10-11"});
  CHECK(threads(12) == 7);
  CHECK(threads_on({1, 5, 11}) == 3);
  CHECK(threads_on({10, 11}) == 1);
}

TEST_CASE_FIXTURE(Machine, "a two-CPU quota on 16 cores gives two threads: version 2") {
  write("proc/self/cgroup", "0::/outer/inner");
  write_group("outer/inner/cpu.max", "max 100000");
  write_group("other/cpu.max", "100000 100000");
  CHECK(threads(16) == 16);
  for (const std::string group : {"outer/inner/", "outer/", ""}) {
    CAPTURE(group);
    write_group(group + "cpu.max", "250000 100000");
    CHECK(threads(16) == 2);
    CHECK(threads(1) == 1);
    write_group(group + "cpu.max", "800000 100000");
  }
  write_group("outer/cpu.max", "50000 100000");
  CHECK(threads(16) == 1);
}

TEST_CASE_FIXTURE(Machine, "a two-CPU quota on 16 cores gives two threads: version 1") {
  for (const std::string controllers : {"cpu,cpuacct", "cpuacct,cpu", "cpu"}) {
    write("proc/self/cgroup", "5:cpuset:/other\n4:" + controllers + ":/outer/inner\n0::/");
    for (const std::string group : {"cpu/outer/inner/", "cpu/outer/", "cpu/"}) {
      CAPTURE(controllers);
      CAPTURE(group);
      write_group(group + "cpu.cfs_period_us", "50000");
      write_group(group + "cpu.cfs_quota_us", "100000");
      CHECK(threads(16) == 2);
      write_group(group + "cpu.cfs_quota_us", "-1");
      CHECK(threads(16) == 16);
    }
  }
}

TEST_CASE_FIXTURE(Machine, "spare memory is the least that the machine and each group allow") {
  write("proc/meminfo", "MemTotal:  8000000 kB\nMemFree:  10 kB\nMemAvailable:    5000000 kB");
  CHECK(spare_bytes() == 5'120'000'000);

  std::string mount;
  std::string limit = "memory.max";
  std::string usage = "memory.current";
  std::string none = "max";
  SUBCASE("version 2") { write("proc/self/cgroup", "0::/outer/inner"); }
  SUBCASE("version 1") {
    write("proc/self/cgroup", "6:memory:/outer/inner\n4:cpu:/\n0::/");
    mount = "memory/";
    limit = "memory.limit_in_bytes";
    usage = "memory.usage_in_bytes";
    none = "9223372036854771712";
  }
  write_group(mount + "outer/inner/" + limit, none);
  CHECK(spare_bytes() == 5'120'000'000);
  write_group(mount + "outer/inner/" + limit, "900000");
  CHECK(spare_bytes() == 900000);
  write_group(mount + "outer/" + limit, "1000000");
  write_group(mount + "outer/" + usage, "600000");
  CHECK(spare_bytes() == 400000);
  write_group(mount + "outer/memory.stat",
              "anon 1\nshmem 9\ninactive_file 50000\nactive_file 700\nslab_reclaimable 20");
  CHECK(spare_bytes() == 450720);
  write_group(mount + "outer/memory.stat",
              "inactive_file 5\nactive_file 7\ntotal_inactive_file 90000\ntotal_active_file 800");
  CHECK(spare_bytes() == 490800);
  write_group(mount + "outer/" + usage, "2000000");
  CHECK(spare_bytes() == 0);
}

TEST_CASE_FIXTURE(Machine, "a limit is found however long the groups' names are") {
  const std::string group = "/" + std::string(150, 'a') + "/" + std::string(100, 'b');
  std::string membership;
  for (int line = 0; line < 11; ++line) membership += "7:pids:" + group + "\n";
  write("proc/self/cgroup", membership + "1:memory:" + group);
  write_group("memory" + group + "/memory.limit_in_bytes", "900000");
  CHECK(spare_bytes() == 900000);
}

}  // namespace
}  // namespace thimble::platform
