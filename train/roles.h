// What a model uses each of its floating-point constants as. An inference file does not say which
// of them were parameters, so their places in the graph have to.

#ifndef PLAIT_TRAIN_ROLES_H_
#define PLAIT_TRAIN_ROLES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "formats/program.h"

namespace plait {

enum class Role : uint8_t {
  kPlain,
  kMatrix,  // Of a product, a convolution or a table.
  kScale,   // Of a normalization, or the slope of a PRelu.
  kBias,    // Of either.
  kMean,    // These two are a batch norm's running statistics.
  kVariance,
};

inline bool IsStatistic(Role role) { return role == Role::kMean || role == Role::kVariance; }
inline bool IsWeight(Role role) { return role != Role::kPlain && !IsStatistic(role); }

// One operand of one op that names a constant.
struct Use {
  int op;
  int operand;
  Role role = Role::kPlain;
  // The op that gives it that role: `op`, or one beyond transpositions, reshapes and the like.
  int consumer = op;
};

// By constant, in the order of the ops. Reading only a constant's type is not a use.
absl::flat_hash_map<std::string, std::vector<Use>> FindUses(const Program& model);

// Whether no more than one axis is longer than 1.
bool IsVectorLike(const Shape& shape);

}  // namespace plait

#endif  // PLAIT_TRAIN_ROLES_H_
