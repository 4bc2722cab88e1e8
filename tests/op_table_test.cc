// Works out the table in docs/ops.md by trying each op of the registry, and holds the page to it.
// Under `bazel run` it renews the page instead.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "api/session.h"
#include "graph/pipeline.h"
#include "graph/test_notation.h"
#include "graph/testing.h"
#include "gtest/gtest.h"
#include "ops/gpu/kernels.h"
#include "ops/gpu/listing_context_testing.h"
#include "ops/registry.h"
#include "tests/op_samples.h"

namespace plait {
namespace {

// An op's sample, in one dtype.
struct TypicalCall {
  TypicalCall(const OpDef& def, DType dtype) {
    std::string text = absl::StrReplaceAll(
        SampleOf(def), {{"; ", "\n"}, {"#", absl::StrCat(static_cast<int>(dtype))}});
    std::vector<Input> declared;
    for (size_t at = 0; (at = text.find("T[")) != std::string::npos;) {
      const size_t length = text.find(']', at) + 1 - at;
      const Shape shape = TensorOf("f32" + text.substr(at + 1, length - 1)).shape();
      declared.push_back({absl::StrCat("x", inputs.size()), dtype, shape});
      inputs.push_back(Sample({dtype, shape}));
      text.replace(at, length, declared.back().name);
    }
    program = ProgramOf(text + "\nreturn y");
    program.blocks[0].inputs = declared;

    // What the notation cannot say.
    Attributes& attrs = program.blocks[0].ops.back().attrs;
    if (std::get_if<Tensor>(def.attrs.Find("value"))) attrs = {{"value", Sample({dtype, {1}})}};
    if (dtype == DType::kString && attrs.Find("pool_int64s") != nullptr) {
      attrs = attrs.Without("pool_int64s").With({{"pool_strings", Strings{"1"}}});
    }
  }

  static std::string SampleOf(const OpDef& def) {
    const std::string call = absl::StrCat(" = ", def.name, "(");
    for (std::string_view sample : kOpSamples) {
      if (absl::StrContains(sample.substr(sample.rfind(';') + 1), call)) return std::string(sample);
    }
    return absl::StrCat("y", call, absl::StrJoin(Strings(def.inputs.min, "T[1,1,2,2]"), ", "), ")");
  }

  static Tensor Sample(const TensorType& type) {
    const Tensor tensor = Tensor::Zeros(type).value();
    if (type.dtype == DType::kString) std::ranges::fill(tensor.span<std::string_view>(), "1");
    if (!IsPlain(type.dtype)) return tensor;
    Visit(type.dtype, [&]<typename T>() { std::ranges::fill(tensor.span<T>(), T(1)); });
    return tensor;
  }

  RunResult Run() const {
    ASSIGN_OR_RETURN(const auto session,
                     Session::Create(program, {.threads = 1, .kernels = KernelTier::kReference}));
    ASSIGN_OR_RETURN(Function * function, session->GetFunction());
    return function->Run(inputs);
  }

  Program program;
  std::vector<Tensor> inputs;
};

std::string DTypesText(std::vector<DType> dtypes) {
  const std::pair<std::string_view, bool (*)(DType)> groups[] = {
      {"all", IsElement},
      {"floats", IsFloat},
      {"integers", IsInteger},
      {"signed", [](DType t) { return IsInteger(t) && Name(t).starts_with('i'); }},
      {"unsigned", [](DType t) { return IsInteger(t) && Name(t).starts_with('u'); }},
      {"complex", [](DType t) { return Name(t).starts_with('c'); }},
      {"narrow", IsNarrow}};
  std::vector<std::string_view> words;
  for (const auto& [word, contains] : groups) {
    if (std::ranges::count_if(dtypes, contains) < std::ranges::count_if(kElementDTypes, contains)) {
      continue;
    }
    words.push_back(word);
    std::erase_if(dtypes, contains);
  }
  for (DType dtype : dtypes) words.push_back(Name(dtype));
  return absl::StrJoin(words, ", ");
}

std::string_view DevicesText(const TypicalCall& trial, const KernelLibrary& device) {
  Graph graph = GraphOf(trial.program).value();
  if (std::ranges::any_of(graph.ops, &OpDef::RunsBetweenPlans, &OpHandle::def)) return "cpu";
  const auto has = [&](const OpContext& op) { return device.Has(op); };
  EXPECT_EQ(Simplify(graph), absl::OkStatus());
  graph = AssignTypes(std::move(graph), trial.inputs).value();
  EXPECT_EQ(Lower(graph, /*fuse=*/true, has), absl::OkStatus());
  int on_device = 0, on_host = 0;
  for (const OpHandle& handle : graph.ops) {
    const OpContext op = graph.ContextOf(handle);
    if (op.def->views == nullptr || !op.def->views(op)) ++(has(op) ? on_device : on_host);
  }
  return on_host == 0 ? "all" : on_device == 0 ? "cpu" : "partly";
}

std::string_view GradientText(const OpDef& def, const TypicalCall& trial) {
  if (trial.inputs.empty() || !IsFloat(trial.inputs[0].dtype()) ||
      !IsFloat(trial.Run().value()[0].dtype())) {
    return "";
  }
  if (def.stops_gradient || def.type_only_inputs.contains(0)) return "zero";
  const auto has_gradient = [&](const Input& input) {
    TypicalCall backward = trial;
    Block& block = backward.program.blocks[0];
    block.ops.push_back({"plait.Gradient", "", {"y", input.name}, {"d"}, {{"check_finite", 0}}});
    block.outputs = {"d"};
    return backward.Run().ok();
  };
  const int64_t count = std::ranges::count_if(trial.program.blocks[0].inputs, has_gradient);
  return count == std::ssize(trial.inputs) ? "yes" : count == 0 ? "no" : "partly";
}

// The cells that it shares with the other ops of its row.
std::string RowOf(const OpDef& def, const KernelLibrary& device) {
  const auto row = [&](std::string_view devices, std::string_view dtypes,
                       std::string_view gradient) {
    return absl::StrCat("| ", devices, " | ", dtypes, " | ", gradient, " | ");
  };
  if (!def.blocks.empty()) return row("as its blocks", "all", "no");
  std::vector<DType> dtypes;
  for (DType dtype : kElementDTypes) {
    if (TypicalCall(def, dtype).Run().ok()) dtypes.push_back(dtype);
  }
  if (dtypes.empty()) {
    ADD_FAILURE() << def.name << " needs a call that it accepts in tests/op_samples.h: "
                  << TypicalCall(def, DType::kFloat32).Run().status();
    return "";
  }
  const TypicalCall trial(def, dtypes.front());
  return row(DevicesText(trial, device), DTypesText(dtypes), GradientText(def, trial));
}

TEST(OpTable, IsUpToDate) {
  constexpr std::string_view kHeading = "| devices | dtypes | gradient | ops |\n";
  std::string table = absl::StrCat(kHeading, "| --- | --- | --- | --- |\n");
  gpu::ListingContext context(DeviceKind::kCuda, {.has_float64 = true});
  const auto device = gpu::CreateKernels(context, nullptr);
  std::map<std::string, std::vector<std::string_view>> rows;
  for (const OpDef& def : AllOps()) {
    if (!def.name.starts_with("plait.")) rows[RowOf(def, *device)].push_back(def.name);
  }
  for (const auto& [row, names] : rows) {
    absl::StrAppend(&table, row, absl::StrJoin(names, ", "), " |\n");
  }

  const char* checkout = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  const std::string path = absl::StrCat(checkout != nullptr ? checkout : ".", "/docs/ops.md");
  std::string page = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const size_t start = page.find(kHeading);
  ASSERT_NE(start, std::string::npos);
  const size_t length = page.find("\n\n", start) + 1 - start;
  if (checkout != nullptr) {
    ASSERT_TRUE(std::ofstream(path) << page.replace(start, length, table) << std::flush);
    return;
  }
  EXPECT_TRUE(page.substr(start, length) == table)
      << "docs/ops.md is stale. Renew it with: ./dev exec bazel run //tests:op_table_test";
}

}  // namespace
}  // namespace plait
