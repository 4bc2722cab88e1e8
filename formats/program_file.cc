#include "formats/program_file.h"

#include <filesystem>
#include <limits>
#include <optional>
#include <system_error>

#include "absl/strings/match.h"
#include "device/error.h"
#include "formats/mapped_file.h"
#include "formats/onnx.h"
#include "formats/program_codec.h"
#include "formats/safetensors.h"
#include "formats/staged_file.h"

namespace plait {
namespace {

std::optional<Encoding> EncodingOf(const std::filesystem::path& path) {
  if (absl::EndsWithIgnoreCase(path.native(), ".pb")) return Encoding::kBinary;
  if (absl::EndsWithIgnoreCase(path.native(), ".pbtxt")) return Encoding::kText;
  return std::nullopt;
}

absl::Status CheckMessageSize(std::string_view contents) {
  if (contents.size() <= std::numeric_limits<int>::max()) return absl::OkStatus();
  return Invalid("the file is over protobuf's limit of 2 GiB: keep its weights in another file");
}

absl::StatusOr<Bytes> MapMessage(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Bytes file, MapFile(path));
  RETURN_IF_ERROR(CheckMessageSize(file.view));
  return file;
}

absl::StatusOr<Program> Decode(std::string_view contents, ProgramFormat format,
                               const std::filesystem::path& folder, const Bytes& weights) {
  if (format != ProgramFormat::kOnnx) {
    const Encoding encoding = format == ProgramFormat::kText ? Encoding::kText : Encoding::kBinary;
    return DecodeProgram(contents, encoding, folder, weights);
  }
  if (weights.view.empty()) return ImportOnnx({contents}, folder);
  return Invalid("an ONNX model's external data is read from a folder, not from memory");
}

absl::StatusOr<Program> Load(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Bytes file, MapMessage(path));
  if (absl::EndsWithIgnoreCase(path.native(), ".onnx")) {
    return ImportOnnx(file, path.parent_path());
  }
  const std::optional<Encoding> encoding = EncodingOf(path);
  if (!encoding) return Invalid("unknown format: a model's name ends in .onnx, .pb or .pbtxt");
  return DecodeProgram(file.view, *encoding, path.parent_path());
}

// The weights file that an earlier save to `path` wrote, if any. One that the user named is theirs.
std::string OwnWeightsName(const std::filesystem::path& path) {
  const std::string name = WeightsNameOf(path);
  return IsWeightsNameFor(path.filename().native(), name) ? name : "";
}

}  // namespace

absl::StatusOr<Program> LoadProgram(const std::string& path) {
  ASSIGN_OR_RETURN(Program program, Load(path), Within(path, _));
  program.source = path;
  return program;
}

absl::StatusOr<Program> ParseProgram(std::string_view contents, ProgramFormat format,
                                     const WeightsSource& weights) {
  // Opening anything within this fails with FailedPrecondition.
  constexpr char kNoFolder[] = "/dev/null";
  RETURN_IF_ERROR(CheckMessageSize(contents));
  absl::StatusOr<Program> program =
      Decode(contents, format, weights.folder.value_or(kNoFolder), weights.contents);
  if (weights.folder || !absl::IsFailedPrecondition(program.status())) return program;
  return Invalid("the model's weights are in another file, which was not given");
}

absl::StatusOr<Program> ParseProgramText(std::string_view text) {
  return DecodeProgram(text, Encoding::kText, "");
}

absl::Status SaveProgram(const Program& program, const std::string& path) {
  const std::filesystem::path destination(path);
  const std::filesystem::path folder = destination.parent_path();
  const std::optional<Encoding> encoding = EncodingOf(destination);
  if (!encoding) return Invalid(path, ": a program is saved as .pb or .pbtxt");
  ASSIGN_OR_RETURN(const EncodedProgram encoded,
                   EncodeProgram(program, *encoding, destination.filename().native()),
                   Within(path, _));
  const std::string old_weights = OwnWeightsName(destination);

  // New weights have a new name, so the program's own rename is the one step that switches both.
  ASSIGN_OR_RETURN(StagedFile file, StagedFile::Write(destination, {encoded.contents}));
  if (!encoded.weights.empty()) {
    ASSIGN_OR_RETURN(StagedFile weights,
                     StageSafetensors(encoded.weights, folder / encoded.weights_name));
    RETURN_IF_ERROR(weights.Commit());
  }
  RETURN_IF_ERROR(file.Commit());

  if (!old_weights.empty() && old_weights != encoded.weights_name) {
    std::error_code ignored;  // The save has succeeded, whatever becomes of these.
    std::filesystem::remove(folder / old_weights, ignored);
  }
  return absl::OkStatus();
}

std::string WeightsNameOf(const std::string& path) {
  const std::optional<Encoding> encoding = EncodingOf(path);
  const absl::StatusOr<Bytes> file = MapMessage(path);
  return encoding && file.ok() ? DecodeWeightsName(file->view, *encoding) : "";
}

}  // namespace plait
