// Between a `Program` and the encodings of proto/program.proto, whose generated types stay private.

#ifndef PLAIT_FORMATS_PROGRAM_CODEC_H_
#define PLAIT_FORMATS_PROGRAM_CODEC_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/mapped_file.h"
#include "formats/program.h"

namespace plait {

// The newest version that this release reads.
inline constexpr int kFormatVersion = 3;

enum class Encoding : uint8_t { kBinary, kText };

// `contents` are under 2 GiB, and are not needed afterwards. The weights file is mapped from
// `folder`, unless `weights` hold it.
absl::StatusOr<Program> DecodeProgram(std::string_view contents, Encoding encoding,
                                      const std::filesystem::path& folder,
                                      const Bytes& weights = {});

// The weights file that `contents` name, or nothing if they name none or cannot be read.
std::string DecodeWeightsName(std::string_view contents, Encoding encoding);

struct EncodedProgram {
  std::string contents;
  // The large tensors, and the file that `contents` expect them in. Both may be empty.
  std::vector<NamedTensor> weights;
  std::string weights_name;
};

// The file states the oldest version that can hold the program.
// The weights file is named "`stem`.CHECKSUM.safetensors", so other weights get another name.
absl::StatusOr<EncodedProgram> EncodeProgram(const Program& program, Encoding encoding,
                                             std::string_view stem);

// Whether `EncodeProgram` could have chosen `name` for `stem`.
bool IsWeightsNameFor(std::string_view stem, std::string_view name);

}  // namespace plait

#endif  // PLAIT_FORMATS_PROGRAM_CODEC_H_
