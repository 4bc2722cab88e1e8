#include "tools/commands.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_format.h"
#include "api/session.h"
#include "device/error.h"
#include "device/platforms.h"
#include "device/printable.h"
#include "formats/program_file.h"
#include "report/report_file.h"
#include "tensor/sparse.h"
#include "tools/inputs.h"
#include "tools/measurement.h"
#include "tools/stopwatch.h"
#include "tools/summary.h"
#include "tools/tensor_folder.h"
#include "tools/terminal.h"

namespace plait {
namespace {

// A function with its inputs.
struct Call {
  std::unique_ptr<Session> session;
  Function* function = nullptr;
  std::vector<Tensor> inputs;
  bool any_made_up = false;
  double compile_ms = 0;
};

absl::StatusOr<Call> Prepare(Program program, const CliOptions& options, IfMissing if_missing) {
  Call call;
  const Stopwatch compiling;
  ASSIGN_OR_RETURN(call.session, Session::Create(std::move(program), options.session));
  ASSIGN_OR_RETURN(call.function, call.session->GetFunction(options.entry, options.fetch));
  call.compile_ms = compiling.ms();
  ASSIGN_OR_RETURN(GatheredInputs inputs, GatherInputs(*call.function, options, if_missing));
  call.inputs = std::move(inputs.values);
  call.any_made_up = inputs.any_made_up;
  return call;
}

absl::Status SaveOutputs(const Call& call, absl::Span<const Tensor> outputs,
                         const CliOptions& options) {
  if (options.output_dir.empty()) return absl::OkStatus();
  return WriteTensors(options.output_dir, call.function->output_names(), outputs);
}

// What the file declares, which is worth seeing even if no session will take it.
void PrintInterface(const Program& program) {
  int64_t bytes = 0;
  for (const auto& [name, value] : program.constants) {
    bytes += value.bytes();
    if (!IsSparse(value)) continue;
    const SparseTensor& parts = AsSparse(value);
    bytes += parts.rows.bytes() + parts.columns.bytes() + parts.values.bytes();
  }
  PrintResult(absl::StrCat(Printable(program.source), ": opset ", program.opset, ", constants ",
                           program.constants.size(), " (", bytes, " bytes)"));
  for (const StateVariable& variable : program.state) {
    PrintResult(absl::StrCat("state ", Printable(variable.name), ": ", variable.type.ToString()));
  }
  for (const Block& block : program.blocks) {
    const bool is_default = &block == &program.blocks.front();
    if (block.name.empty() && !is_default) continue;
    PrintResult(absl::StrCat(is_default ? "default " : "", "entry", block.name.empty() ? "" : " ",
                             Printable(block.name), ": ops ", block.ops.size()));
    for (const Input& input : block.inputs) {
      PrintResult(absl::StrCat("  input  ", Printable(input.name), ": ", input.TypeString()));
    }
    for (const std::string& output : block.outputs) PrintResult("  output " + Printable(output));
  }
}

// A model that cannot be run on these inputs is still worth drawing.
absl::StatusOr<Inspection> InspectToDraw(const Call& call, bool timed) {
  if (!timed) return call.function->Inspect(call.inputs);
  absl::StatusOr<Inspection> inspection =
      call.function->Inspect(call.inputs, {.timed = true, .commits = true});
  if (inspection.ok()) return inspection;
  ASSIGN_OR_RETURN(Inspection untimed, call.function->Inspect(call.inputs));
  PrintNote(absl::StrCat("nothing is timed, since a run failed: ", inspection.status().message()));
  return untimed;
}

absl::Status Draw(const Call& call, const CliOptions& options) {
  const std::string& html = options.html_path;
  const std::string& dot = options.dot_path;
  ASSIGN_OR_RETURN(const Inspection inspection, InspectToDraw(call, /*timed=*/!html.empty()));
  if (!html.empty()) {
    ASSIGN_OR_RETURN(const std::string page, HtmlOf(inspection));
    RETURN_IF_ERROR(SaveReport(html, kHtmlReport, page));
    PrintResult("wrote " + Printable(html));
  }
  if (!dot.empty()) {
    RETURN_IF_ERROR(SaveReport(dot, kDotReport, DotOf(inspection)));
    PrintResult("wrote " + Printable(dot));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCommand(const CliOptions& options) {
  ASSIGN_OR_RETURN(Program program, LoadProgram(options.model));
  ASSIGN_OR_RETURN(const Call call, Prepare(std::move(program), options, IfMissing::kRefuse));
  std::vector<Tensor> outputs;
  for (int64_t step = 0; step < std::max<int64_t>(options.steps, 1); ++step) {
    ASSIGN_OR_RETURN(outputs, call.function->Run(call.inputs));
  }
  RETURN_IF_ERROR(SaveOutputs(call, outputs, options));
  for (size_t i = 0; i < outputs.size(); ++i) {
    PrintResult(Printable(call.function->output_names()[i]) + ": " + Summarize(outputs[i]));
  }
  return absl::OkStatus();
}

absl::Status BenchCommand(const CliOptions& options) {
  const Stopwatch reading;
  ASSIGN_OR_RETURN(Program program, LoadProgram(options.model));
  const double read_ms = reading.ms();
  ASSIGN_OR_RETURN(const Call call, Prepare(std::move(program), options, IfMissing::kMakeUp));

  Measurement result{.threads = call.session->threads()};
  const Stopwatch planning;
  ASSIGN_OR_RETURN(result.plan, call.function->Stats(call.inputs));
  result.plan_ms = planning.ms();
  result.load_ms = read_ms + call.compile_ms + result.plan_ms;

  const Stopwatch first_run;
  ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, call.function->Run(call.inputs));
  result.first_run_ms = first_run.ms();
  ASSIGN_OR_RETURN(result.run_ms, TimeRuns(options.steps, [&] {
                     return call.function->Run(call.inputs).status();
                   }));
  if (options.profile) {
    ASSIGN_OR_RETURN(result.profile,
                     call.function->Inspect(call.inputs, {.timed = true, .commits = true}));
  }

  RETURN_IF_ERROR(SaveOutputs(call, outputs, options));
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    result.inputs.push_back({call.function->inputs()[i].name, call.inputs[i]});
  }
  PrintResult(options.json ? result.ToJson() : result.ToText());
  return absl::OkStatus();
}

absl::Status InspectCommand(const CliOptions& options) {
  if (!options.html_path.empty()) RETURN_IF_ERROR(ClaimReport(options.html_path, kHtmlReport));
  if (!options.dot_path.empty()) RETURN_IF_ERROR(ClaimReport(options.dot_path, kDotReport));
  ASSIGN_OR_RETURN(Program program, LoadProgram(options.model));
  PrintInterface(program);
  ASSIGN_OR_RETURN(const Call call, Prepare(std::move(program), options, IfMissing::kMakeUp));
  if (!options.html_path.empty() || !options.dot_path.empty()) return Draw(call, options);
  ASSIGN_OR_RETURN(const std::string explanation, call.function->Explain(call.inputs));
  PrintResult("\n" + explanation);
  return absl::OkStatus();
}

absl::Status CheckCommand(const CliOptions& options) {
  ASSIGN_OR_RETURN(Program program, LoadProgram(options.model));
  ASSIGN_OR_RETURN(const Call call, Prepare(std::move(program), options, IfMissing::kMakeUp));
  ASSIGN_OR_RETURN(CheckReport report, call.function->Check(call.inputs));
  if (call.any_made_up) report.ExcuseNan();
  if (!report.ok()) return Within(options.model, absl::InternalError(report.ToString()));
  PrintResult(report.ToString());
  return absl::OkStatus();
}

absl::Status ConvertCommand(const CliOptions& options) {
  ASSIGN_OR_RETURN(const Program program, LoadProgram(options.model));
  RETURN_IF_ERROR(Session::Create(program).status());
  return SaveProgram(program, options.destination);
}

absl::Status DevicesCommand(const CliOptions& /*options*/) {
  for (DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda, DeviceKind::kOpenCl}) {
    const absl::StatusOr<const Platform*> platform = FindPlatform(kind);
    if (!platform.ok()) {
      PrintResult(absl::StrFormat("%-9s unavailable: %s", Name(kind), platform.status().message()));
      continue;
    }
    for (const DeviceDescription& device : (*platform)->Devices()) {
      PrintResult(absl::StrFormat("%-9s %s, %.1f GiB, %s", device.place.ToString(), device.name,
                                  static_cast<double>(device.memory_bytes) / (1 << 30),
                                  device.capability));
    }
  }
  return absl::OkStatus();
}

}  // namespace plait
