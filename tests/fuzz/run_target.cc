// Loading, planning and running, on the tuned and the reference tier. An input is a recipe.

#include <chrono>

#include "api/session.h"
#include "device/error.h"
#include "tests/fuzz/recipe.h"
#include "tests/fuzz/soundness.h"
#include "tests/fuzz/target.h"

namespace plait::fuzz {
namespace {

// Small enough that no one kernel takes long, since a deadline is noticed only between two.
constexpr size_t kSessionBytes = 1 << 20;
constexpr std::chrono::milliseconds kRunTime(250);

absl::Status RunEntries(const Dish& dish, KernelTier kernels) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Session> session,
      Session::Create(dish.program,
                      {.threads = 1, .kernels = kernels, .memory_cap = kSessionBytes}));
  for (const Block& entry : dish.program.blocks) {
    if (&entry != dish.program.blocks.data() && entry.name.empty()) continue;
    ASSIGN_OR_RETURN(Function * function, session->GetFunction(entry.name));
    ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                     function->Run(dish.InputsOf(entry),
                                   {.deadline = std::chrono::steady_clock::now() + kRunTime}));
    for (const Tensor& result : results) CheckSound(result);
  }
  return absl::OkStatus();
}

absl::Status TryRun(std::string_view input) {
  Recipe recipe;
  if (!recipe.ParseFromString(input)) return Invalid("not a recipe");
  ASSIGN_OR_RETURN(const Dish dish, Cook(recipe));
  const absl::Status tuned = RunEntries(dish, KernelTier::kTuned);
  if (tuned.ok() || absl::IsResourceExhausted(tuned)) {
    CheckAnswer(RunEntries(dish, KernelTier::kReference));
  }
  return tuned;
}

std::vector<std::string> RunSeeds(const std::filesystem::path& onnx_cases) {
  std::vector<std::string> seeds;
  for (const Recipe& recipe : SeedRecipes(onnx_cases)) seeds.push_back(recipe.SerializeAsString());
  return seeds;
}

void MutateRun(std::string& input, std::string_view other_input, Mutator& mutator) {
  Recipe recipe, other;
  if (!recipe.ParseFromString(input)) recipe.Clear();
  if (!other.ParseFromString(other_input)) other.Clear();
  ChangeRecipe(recipe, other, mutator);
  input = recipe.SerializeAsString();
}

}  // namespace

const Target kRunTarget = {"run", TryRun, RunSeeds, MutateRun};

}  // namespace plait::fuzz
