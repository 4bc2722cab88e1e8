// The named constants of an op, such as `axis` or `strides`.

#ifndef PLAIT_FORMATS_ATTRIBUTES_H_
#define PLAIT_FORMATS_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "tensor/tensor.h"

namespace plait {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;
using AttrValue = std::variant<int64_t, float, std::string, Ints, Floats, Strings, Tensor>;

// "an int", "a list of floats".
std::string_view KindName(const AttrValue& value);

struct Attribute {
  std::string name;
  AttrValue value;
};

// An immutable map, sorted by name and cheap to copy.
class Attributes {
 public:
  Attributes() = default;
  // Of two with the same name, the later one counts.
  explicit Attributes(std::vector<Attribute> attributes);
  Attributes(std::initializer_list<Attribute> attributes) : Attributes(std::vector(attributes)) {}

  absl::Span<const Attribute> all() const;
  const AttrValue* Find(std::string_view name) const;

  // These need the attribute to be there, with that kind, as it is once its op has been validated.
  int64_t Int(std::string_view name) const { return std::get<int64_t>(At(name)); }
  float Float(std::string_view name) const { return std::get<float>(At(name)); }
  const std::string& String(std::string_view name) const { return std::get<std::string>(At(name)); }
  const Ints& IntList(std::string_view name) const { return std::get<Ints>(At(name)); }
  const Floats& FloatList(std::string_view name) const { return std::get<Floats>(At(name)); }
  const Strings& StringList(std::string_view name) const { return std::get<Strings>(At(name)); }
  const Tensor& TensorValue(std::string_view name) const { return std::get<Tensor>(At(name)); }

  // A copy with `changes` added, each in place of any attribute of its name.
  Attributes With(const Attributes& changes) const;
  Attributes Without(std::string_view name) const;

  // `axis=1, perm=[1,0]`.
  std::string ToString() const;

  // Floats and tensors are compared by their bits.
  friend bool operator==(const Attributes& a, const Attributes& b);
  size_t Hash() const;

 private:
  const AttrValue& At(std::string_view name) const;

  std::shared_ptr<const std::vector<Attribute>> sorted_;
};

}  // namespace plait

#endif  // PLAIT_FORMATS_ATTRIBUTES_H_
