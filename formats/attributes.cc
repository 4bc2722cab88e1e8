#include "formats/attributes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/functional/overload.h"
#include "absl/hash/hash.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "glog/logging.h"

namespace plait {
namespace {

// The bits of a value, or its first string if it has several.
std::string_view Bits(const AttrValue& value) {
  const auto view = [](const void* data, size_t size) {
    return std::string_view(static_cast<const char*>(data), size);
  };
  return std::visit(
      absl::Overload{
          [&](const int64_t& number) { return view(&number, sizeof number); },
          [&](const float& number) { return view(&number, sizeof number); },
          [&](const Tensor& tensor) {
            const bool strings = tensor.dtype() == DType::kString && tensor.elements() > 0;
            return strings ? *tensor.data<std::string_view>() : view(tensor.data(), tensor.bytes());
          },
          [&](const Strings& list) { return list.empty() ? "" : std::string_view(list[0]); },
          [&](const auto& list) { return view(list.data(), list.size() * sizeof list[0]); }},
      value);
}

bool Same(const Attribute& a, const Attribute& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  if (const auto* list = std::get_if<Strings>(&a.value)) return *list == std::get<Strings>(b.value);
  if (const auto* t = std::get_if<Tensor>(&a.value))
    return Identical(*t, std::get<Tensor>(b.value));
  return Bits(a.value) == Bits(b.value);
}

std::string Format(const AttrValue& value) {
  return std::visit(
      absl::Overload{
          [](int64_t number) { return absl::StrCat(number); },
          [](float number) { return absl::StrCat(number); },
          [](const std::string& text) { return "\"" + absl::Utf8SafeCEscape(text) + "\""; },
          [](const Tensor& tensor) { return tensor.type().ToString(); },
          [](const auto& list) { return "[" + absl::StrJoin(list, ",") + "]"; }},
      value);
}

}  // namespace

std::string_view KindName(const AttrValue& value) {
  static constexpr std::array<std::string_view, std::variant_size_v<AttrValue>> kNames = {
      "an int",           "a float",           "a string", "a list of ints",
      "a list of floats", "a list of strings", "a tensor"};
  return kNames[value.index()];
}

Attributes::Attributes(std::vector<Attribute> attributes) {
  if (attributes.empty()) return;
  // Sorts pointers, the later of two equal names first, since moving a variant is costly.
  std::vector<Attribute*> order;
  order.reserve(attributes.size());
  for (Attribute& attribute : attributes) order.push_back(&attribute);
  std::ranges::sort(order, [](const Attribute* a, const Attribute* b) {
    return a->name != b->name ? a->name < b->name : a > b;
  });
  auto sorted = std::make_shared<std::vector<Attribute>>();
  sorted->reserve(order.size());
  for (Attribute* next : order) {
    if (sorted->empty() || sorted->back().name != next->name) sorted->push_back(std::move(*next));
  }
  sorted_ = std::move(sorted);
}

absl::Span<const Attribute> Attributes::all() const {
  return sorted_ ? absl::MakeConstSpan(*sorted_) : absl::Span<const Attribute>();
}

const AttrValue* Attributes::Find(std::string_view name) const {
  for (const Attribute& attribute : all()) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

const AttrValue& Attributes::At(std::string_view name) const {
  const AttrValue* value = Find(name);
  CHECK(value != nullptr) << "no attribute " << name;
  return *value;
}

Attributes Attributes::With(const Attributes& changes) const {
  if (changes.sorted_ == nullptr) return *this;
  if (sorted_ == nullptr) return changes;
  std::vector<Attribute> both;
  both.reserve(all().size() + changes.all().size());
  for (const Attribute& attribute : all()) {
    if (changes.Find(attribute.name) == nullptr) both.push_back(attribute);
  }
  both.insert(both.end(), changes.all().begin(), changes.all().end());
  return Attributes(std::move(both));
}

Attributes Attributes::Without(std::string_view name) const {
  std::vector<Attribute> rest(all().begin(), all().end());
  std::erase_if(rest, [&](const Attribute& attribute) { return attribute.name == name; });
  return Attributes(std::move(rest));
}

std::string Attributes::ToString() const {
  return absl::StrJoin(all(), ", ", [](std::string* out, const Attribute& attribute) {
    absl::StrAppend(out, attribute.name, "=", Format(attribute.value));
  });
}

bool operator==(const Attributes& a, const Attributes& b) {
  return a.sorted_ == b.sorted_ || std::ranges::equal(a.all(), b.all(), Same);
}

size_t Attributes::Hash() const {
  size_t hash = 0;
  for (const Attribute& attribute : all()) hash = absl::HashOf(hash, Bits(attribute.value));
  return hash;
}

}  // namespace plait
