#include "train/roles.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "train/variables.h"

namespace plait {
namespace {

using enum Role;

// The ops whose operands have a role by their position alone.
constexpr struct {
  std::string_view type;
  std::array<Role, 5> roles;
} kLayers[] = {
    {"MatMul", {kMatrix, kMatrix}},
    {"Gemm", {kMatrix, kMatrix, kBias}},
    {"Einsum", {kMatrix, kMatrix, kMatrix, kMatrix, kMatrix}},
    {"Conv", {kPlain, kMatrix, kBias}},
    {"ConvTranspose", {kPlain, kMatrix, kBias}},
    {"Gather", {kMatrix}},
    {"PRelu", {kPlain, kScale}},
    {"LayerNormalization", {kPlain, kScale, kBias}},
    {"RMSNormalization", {kPlain, kScale}},
    {"GroupNormalization", {kPlain, kScale, kBias}},
    {"InstanceNormalization", {kPlain, kScale, kBias}},
    {"BatchNormalization", {kPlain, kScale, kBias, kMean, kVariance}},
};

// Whether the results of `op` hold elements of `operand`, as they are.
bool Carries(const Op& op, int operand) {
  constexpr std::string_view kSelectors[] = {"Expand", "Slice", "Split", "Tile"};
  return op.type == "Concat" ||
         (operand == 0 && (Rearranges(op) || std::ranges::count(kSelectors, op.type) > 0));
}

// How far a layer that is written out in elementary ops has got, at one of its values.
enum class Stage : uint8_t {
  kOther,
  kDeviation,   // A square root, or its reciprocal.
  kNormalized,  // Divided by one, and ready for a scale.
  kWeighted,    // Multiplied by a weight, and ready for a bias.
};

class RoleFinder {
 public:
  explicit RoleFinder(const Program& model)
      : ops_(model.blocks.front().ops), constants_(ConstantsByName(model)) {
    for (const Input& input : model.blocks.front().inputs) varying_.insert(input.name);
  }

  absl::flat_hash_map<std::string, std::vector<Use>> Find() {
    for (int i = 0; i < std::ssize(ops_); ++i) Read(i);
    absl::flat_hash_map<std::string, std::vector<Use>> uses;
    for (const Use& use : uses_) uses[ops_[use.op].inputs[use.operand]].push_back(use);
    return uses;
  }

 private:
  void Read(int index) {
    const Op& op = ops_[index];
    if (op.type == "Shape" || op.type == "Size") return;
    std::vector<size_t> carried;
    bool varies = false;
    Role weight = kPlain;
    for (int i = 0; i < std::ssize(op.inputs) && !(op.type == "CastLike" && i > 0); ++i) {
      varies |= varying_.contains(op.inputs[i]);
      for (size_t source : SourcesOf(index, i)) {
        if (Carries(op, i)) carried.push_back(source);
        Use& use = uses_[source];
        const Role role = RoleAt(op, i, constants_[ops_[use.op].inputs[use.operand]].shape());
        if (role == kPlain) continue;
        if (weight == kPlain) weight = role;
        if (use.role != kPlain) continue;
        use.role = role;
        use.consumer = index;
      }
    }
    std::ranges::sort(carried);
    carried.erase(std::ranges::unique(carried).begin(), carried.end());
    const Stage stage = StageAfter(op, weight);
    for (const std::string& output : op.outputs) {
      if (varies) varying_.insert(output);
      if (!varies) sources_[output] = carried;
      stages_[output] = stage;
    }
  }

  // The uses whose elements an operand holds.
  std::vector<size_t> SourcesOf(int op, int operand) {
    const std::string& name = ops_[op].inputs[operand];
    const auto constant = constants_.find(name);
    if (constant == constants_.end() || !IsFloat(constant->second.dtype())) return sources_[name];
    uses_.push_back({op, operand});
    return {uses_.size() - 1};
  }

  Role RoleAt(const Op& op, int operand, const Shape& shape) {
    if (shape.empty() || (op.type == "Gather" && shape.size() < 2)) return kPlain;
    for (const auto& [type, roles] : kLayers) {
      if (op.type == type && operand < std::ssize(roles)) return roles[operand];
    }
    if (op.inputs.size() != 2 || !IsVectorLike(shape)) return kPlain;
    const Stage other = stages_[op.inputs[1 - operand]];
    if (op.type == "Add" && other == Stage::kWeighted) return kBias;
    if (op.type == "Mul" && other == Stage::kNormalized && NumElements(shape) > 1) return kScale;
    return kPlain;
  }

  // `weight` is the role of the first weight that `op` reads.
  Stage StageAfter(const Op& op, Role weight) {
    const auto reads = [&](Stage stage, size_t from = 0) {
      return std::ranges::any_of(
          absl::MakeSpan(op.inputs).subspan(std::min(from, op.inputs.size())),
          [&](const std::string& name) { return stages_[name] == stage; });
    };
    if (op.inputs.empty()) return Stage::kOther;
    if (Carries(op, 0) || op.type == "Reciprocal") return stages_[op.inputs[0]];
    if (op.type == "Sqrt") return Stage::kDeviation;
    // A group norm may be exported as either, with its own scale and bias in later ops.
    if (op.type == "InstanceNormalization" || op.type == "GroupNormalization") {
      return Stage::kNormalized;
    }
    if (op.type == "Div" && reads(Stage::kDeviation, 1)) {
      return varying_.contains(op.inputs[0]) ? Stage::kNormalized : Stage::kDeviation;
    }
    if (op.type == "Mul" && reads(Stage::kDeviation)) return Stage::kNormalized;
    // A third operand is a bias, and a layer has only one.
    if (weight != kPlain) {
      return weight != kBias && op.inputs.size() == 2 ? Stage::kWeighted : Stage::kOther;
    }
    return op.type == "Add" && reads(Stage::kWeighted) ? Stage::kWeighted : Stage::kOther;
  }

  const std::vector<Op>& ops_;
  absl::flat_hash_map<std::string, Tensor> constants_;
  std::vector<Use> uses_;
  NameSet varying_;  // With the elements of the model's inputs.
  absl::flat_hash_map<std::string, std::vector<size_t>> sources_;
  absl::flat_hash_map<std::string, Stage> stages_;
};

}  // namespace

absl::flat_hash_map<std::string, std::vector<Use>> FindUses(const Program& model) {
  return RoleFinder(model).Find();
}

bool IsVectorLike(const Shape& shape) {
  return std::ranges::count_if(shape, [](int64_t size) { return size > 1; }) <= 1;
}

}  // namespace plait
