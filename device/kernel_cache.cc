#include "device/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "device/environment.h"
#include "device/error.h"

namespace plait {
namespace {

// A file is the checksum of the rest, then the key, then the binary.
constexpr size_t kChecksumDigits = 8;

std::string Checksum(std::string_view bytes) {
  return absl::StrCat(
      absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), absl::kZeroPad8));
}

// A binary is code that will run, so one that another user could have written is ignored.
bool IsPrivateFile(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::optional<std::string> ReadBinary(const std::string& path, std::string_view key) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  const absl::Cleanup closer = [file] { close(file); };
  struct stat status{};
  if (fstat(file, &status) != 0 || !IsPrivateFile(status)) return std::nullopt;
  std::string contents(status.st_size, '\0');
  if (contents.size() < kChecksumDigits ||
      read(file, contents.data(), contents.size()) != status.st_size) {
    return std::nullopt;
  }
  std::string_view rest = std::string_view(contents).substr(kChecksumDigits);
  if (!contents.starts_with(Checksum(rest)) || !absl::ConsumePrefix(&rest, key)) {
    return std::nullopt;
  }
  return std::string(rest);
}

void WriteBinary(const std::string& path, std::string_view key, std::string_view binary) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  std::string contents = absl::StrCat(key, binary);
  contents.insert(0, Checksum(contents));
  const bool whole = write(file, contents.data(), contents.size()) == std::ssize(contents);
  if (close(file) != 0 || !whole || std::rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

}  // namespace

std::string DefaultKernelFolder() {
  constexpr std::pair<const char*, const char*> kChoices[] = {{"PLAIT_KERNEL_CACHE", ""},
                                                              {"XDG_CACHE_HOME", "/plait/kernels"},
                                                              {"HOME", "/.cache/plait/kernels"}};
  for (const auto& [variable, suffix] : kChoices) {
    if (!Setting(variable).empty()) return absl::StrCat(Setting(variable), suffix);
  }
  return "";
}

KernelCache::KernelCache(std::string target, std::string folder)
    : target_(std::move(target)), folder_(std::move(folder)) {}

KernelCache::Entry& KernelCache::EntryFor(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Entry>& entry = entries_[source];
  if (entry == nullptr) entry = std::make_unique<Entry>();
  return *entry;
}

absl::StatusOr<KernelCache::Function> KernelCache::Get(const std::string& source, Compiler compile,
                                                       Loader load) {
  Entry& entry = EntryFor(source);
  const std::scoped_lock lock(entry.mutex);
  if (entry.function != nullptr) return entry.function;

  // The lengths keep one key from being the start of another.
  const std::string key =
      absl::StrCat(" ", target_.size(), " ", source.size(), "\n", target_, source);
  const std::string path = absl::StrCat(folder_, "/", Checksum(target_), Checksum(source));
  if (const auto binary = folder_.empty() ? std::nullopt : ReadBinary(path, key)) {
    entry.function = load(*binary).value_or(nullptr);
  }
  if (entry.function == nullptr) {
    ASSIGN_OR_RETURN(const std::string binary, compile());
    ASSIGN_OR_RETURN(entry.function, load(binary));
    if (!folder_.empty()) WriteBinary(path, key, binary);
  }
  return entry.function;
}

}  // namespace plait
