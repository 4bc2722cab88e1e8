#include "tests/fuzz/scratch.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "glog/logging.h"

namespace plait::fuzz {

const std::filesystem::path& ScratchFolder() {
  struct Folder {
    Folder() {
      std::string name = std::filesystem::temp_directory_path() / "plait-fuzz-XXXXXX";
      PCHECK(mkdtemp(name.data()) != nullptr);
      path = name;
    }
    ~Folder() { std::filesystem::remove_all(path); }

    std::filesystem::path path;
  };
  static const Folder folder;
  return folder.path;
}

std::filesystem::path WriteScratch(std::string_view name, std::string_view contents) {
  std::filesystem::path path = ScratchFolder() / name;
  std::filesystem::remove(path);  // A file system may flush one that is truncated.
  CHECK(std::ofstream(path) << contents << std::flush) << path;
  return path;
}

std::string ContentsOf(const std::filesystem::path& path) {
  std::ifstream file(path);
  CHECK(file) << path;
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace plait::fuzz
