// Loads and saves programs. A file's extension says its format.
//
// Loading checks only what it takes to represent the program; `Session::Create` checks its meaning.

#ifndef PLAIT_FORMATS_PROGRAM_FILE_H_
#define PLAIT_FORMATS_PROGRAM_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "formats/program.h"

namespace plait {

// From a .onnx, .pb or .pbtxt file, whose path becomes `Program::source` and begins any error.
// Weights in other files are mapped, read-only, for as long as a tensor refers to them.
absl::StatusOr<Program> LoadProgram(const std::string& path);

enum class ProgramFormat : uint8_t { kBinary, kText, kOnnx };

// Where a program in memory has the tensors that it does not hold itself.
struct WeightsSource {
  // The contents of the safetensors file that a .pb or .pbtxt names. Tensors share them if they
  // have an owner, and are copies if not.
  Bytes contents;
  // Failing that, and for ONNX's external data, the folder of the files. With none, none is read.
  std::optional<std::string> folder;
};

// From the contents of a file, which are not needed afterwards.
absl::StatusOr<Program> ParseProgram(std::string_view contents, ProgramFormat format,
                                     const WeightsSource& weights = {});

// From the text of a .pbtxt file. Any weights file is looked for in the current directory.
absl::StatusOr<Program> ParseProgramText(std::string_view text);

// To a .pb or .pbtxt file, with its large tensors in "`path`.CHECKSUM.safetensors".
//
// At every moment `path` is either the old program or the new one, with its weights, and programs
// already loaded from it are unaffected. Weights that an earlier save to `path` wrote are removed.
absl::Status SaveProgram(const Program& program, const std::string& path);

// The name of the weights file beside the .pb or .pbtxt file `path`. Empty if it names none, or is
// no such file.
std::string WeightsNameOf(const std::string& path);

}  // namespace plait

#endif  // PLAIT_FORMATS_PROGRAM_FILE_H_
