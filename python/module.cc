// The extension module `plait._plait`. Its types are declared for checkers in plait/_plait.pyi.

#include <string>
#include <string_view>
#include <vector>

#include "device/fork.h"
#include "formats/program_file.h"
#include "python/argument.h"
#include "python/array.h"
#include "python/builder.h"
#include "python/ctrl_c.h"
#include "python/error.h"
#include "python/gil.h"
#include "python/inspecting.h"
#include "python/ranks.h"
#include "python/reports.h"
#include "python/session.h"
#include "python/state.h"
#include "python/text.h"
#include "python/training.h"
#include "tools/cli.h"

namespace plait::python {
namespace {

template <typename Work>
auto WithFormats(const Work& work) {
  return OrRaise(WithoutGil([&] {
    const ForkDelay while_tables_are_made;
    return work();
  }));
}

Program Load(nb::handle file) {
  const std::string path = Argument("path", ToPath(file));
  return WithFormats([&] { return LoadProgram(path); });
}

Program ParseText(nb::handle source) {
  const std::string text = Argument("text", ToText(source));
  return WithFormats([&] { return ParseProgramText(text); });
}

absl::StatusOr<nb::object> ToBytes(nb::handle message) {
  if (nb::hasattr(message, "SerializeToString")) {
    return Own(PyObject_CallMethod(message.ptr(), "SerializeToString", nullptr));
  }
  if (!PyObject_CheckBuffer(message.ptr()))
    return WrongType("bytes or a protobuf message", message);
  return Own(PyBytes_FromObject(message.ptr()));
}

template <ProgramFormat kFormat>
Program ParseMessage(nb::handle message, nb::handle folder) {
  const nb::bytes bytes(Argument("message", ToBytes(message)));
  const std::string_view contents(bytes.c_str(), bytes.size());
  WeightsSource weights;
  if (!folder.is_none()) weights.folder = Argument("folder", ToPath(folder));
  return WithFormats([&] { return ParseProgram(contents, kFormat, weights); });
}

void Save(const Program& program, nb::handle file) {
  const std::string path = Argument("path", ToPath(file));
  WithFormats([&] { return SaveProgram(program, path); });
}

int Cli(nb::handle command_line) {
  std::vector<std::string> words;
  for (nb::handle word : command_line) words.push_back(Argument("argv", ToPath(word)));
  std::vector<const char*> argv;
  for (const std::string& word : words) argv.push_back(word.c_str());
  return WithoutGil([&] { return RunCli(static_cast<int>(argv.size()), argv.data()); });
}

void DefineModule(nb::module_& module) {
  nb::set_leak_warnings(false);
  ImportNumPy();
  PrepareForCtrlC();
  DefineError(module);
  nb::class_<Program>(module, "Program", "A program in memory. It never changes.")
      .def_static("load", &Load, Any("path"), "Reads a .onnx, .pb or .pbtxt file.")
      .def_static("from_text", &ParseText, Any("text"), "Parses the text of a .pbtxt.")
      .def_static("from_proto", &ParseMessage<ProgramFormat::kBinary>, Any("message"),
                  Any("folder") = nb::none(),
                  "Parses the bytes of a .pb, or a message of program.proto.")
      .def_static("from_onnx", &ParseMessage<ProgramFormat::kOnnx>, Any("message"),
                  Any("folder") = nb::none(),
                  "Imports the bytes of a .onnx, or an onnx.ModelProto.")
      .def("save", &Save, Any("path"), "Writes a .pb or .pbtxt file.");
  DefineBuilder(module);
  DefineRanks(module);
  DefineReports(module);
  SessionClass session = DefineSession(module);
  DefineState(module, session);
  DefineInspecting(session);
  DefineTraining(module);
  module.def("run_cli", &Cli, nb::arg("argv"));
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_plait, module) { plait::python::DefineModule(module); }
