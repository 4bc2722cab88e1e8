// Files for the readers that take a path.

#ifndef PLAIT_TESTS_FUZZ_SCRATCH_H_
#define PLAIT_TESTS_FUZZ_SCRATCH_H_

#include <filesystem>
#include <string>
#include <string_view>

namespace plait::fuzz {

// The process's own folder, which is removed when it exits.
const std::filesystem::path& ScratchFolder();

// Writes a file there, and returns its path.
std::filesystem::path WriteScratch(std::string_view name, std::string_view contents);

std::string ContentsOf(const std::filesystem::path& path);

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_SCRATCH_H_
