#include "platform/file.h"

#include <doctest/doctest.h>
#include <sys/stat.h>

#include <fstream>
#include <string>

#include "tests/support/temporary_folder.h"

namespace thimble::platform {
namespace {

TEST_CASE("a file reads the same through its mapping and its handle") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.path() / "digits";
  std::ofstream(path) << "0123456789";
  const Result<MappedFile> file = map_file(path.c_str());
  REQUIRE(file.ok());
  CHECK(std::string(static_cast<const char*>(file->data), file->bytes) == "0123456789");

  std::string part(4, ' ');
  CHECK(read_file(file->handle, 6, part.data(), 4));
  CHECK(part == "6789");
  CHECK(read_file(file->handle, 10, part.data(), 0));
  CHECK_FALSE(read_file(file->handle, 7, part.data(), 4));
  CHECK_FALSE(read_file(file->handle, uint64_t{1} << 32U, part.data(), 1));
  unmap_file(*file);
  CHECK_FALSE(read_file(file->handle, 0, part.data(), 1));
}

TEST_CASE("an empty file has no mapping") {
  const testing::TemporaryFolder folder;
  const std::string path = folder.path() / "empty";
  std::ofstream(path).close();
  const Result<MappedFile> file = map_file(path.c_str());
  REQUIRE(file.ok());
  CHECK(file->data == nullptr);
  CHECK(file->bytes == 0);
  unmap_file(*file);
}

TEST_CASE("what is not a file is refused by name") {
  const testing::TemporaryFolder folder;
  const auto refused = [&](const char* name, Code code, const char* words) {
    const Status status = map_file((folder.path() / name).c_str()).status();
    return status.code == code && std::string(status.reason).find(words) != std::string::npos;
  };
  REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
  CHECK(refused("missing", Code::io, "no such file"));
  CHECK(refused("pipe/inside", Code::io, "no such file"));
  CHECK(refused("pipe", Code::io, "pipe"));
  CHECK(refused(".", Code::not_a_model, "folder"));
}

}  // namespace
}  // namespace thimble::platform
