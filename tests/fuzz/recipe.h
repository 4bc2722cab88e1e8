// A program together with its inputs, in a form that stays valid when any one number changes.
//
// It is a saved program, but for two things:
//   a tensor's values, in whichever field, are a pattern that is repeated to fill its shape;
//   a constant with the name of an entry's input is what that input is given.

#ifndef PLAIT_TESTS_FUZZ_RECIPE_H_
#define PLAIT_TESTS_FUZZ_RECIPE_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/program.h"
#include "proto/program.pb.h"
#include "tests/fuzz/mutator.h"

namespace plait::fuzz {

using Recipe = proto::Program;

// Its constants, its state, its attributes' tensors, and the parts of those that are sparse.
std::vector<proto::Tensor*> TensorsOf(Recipe& recipe);

// With the patterns written out. A constant too large for that becomes an Expand of a scalar.
proto::Program FilledIn(Recipe recipe);

struct Dish {
  // In the order of the inputs of `entry`.
  std::vector<Tensor> InputsOf(const Block& entry) const;

  Program program;  // All of it runs on the host.
  std::map<std::string, Tensor> inputs;
};

absl::StatusOr<Dish> Cook(const Recipe& recipe);

// The programs that the other tests run, and ONNX's cases from `onnx_cases` unless that is empty.
std::vector<Recipe> SeedRecipes(const std::filesystem::path& onnx_cases);

// Makes one change that knows about ops. It may take some from `other`.
void ChangeRecipe(Recipe& recipe, Recipe& other, Mutator& mutator);

}  // namespace plait::fuzz

#endif  // PLAIT_TESTS_FUZZ_RECIPE_H_
