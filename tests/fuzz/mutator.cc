#include "tests/fuzz/mutator.h"

#include <limits>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace plait::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// The messages and the strings within some messages.
struct Parts {
  void Add(Message& message) {
    messages.push_back(&message);
    const google::protobuf::Reflection& access = *message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    access.ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      const bool many = field->is_repeated();
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
        for (int i = 0; i < (many ? access.FieldSize(message, field) : 1); ++i) {
          Add(many ? *access.MutableRepeatedMessage(&message, field, i)
                   : *access.MutableMessage(&message, field));
        }
      } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
        for (int i = 0; i < (many ? access.FieldSize(message, field) : 1); ++i) {
          strings.push_back(many ? access.GetRepeatedString(message, field, i)
                                 : access.GetString(message, field));
        }
      }
    }
  }

  std::vector<Message*> messages;
  std::vector<std::string> strings = {""};
};

// One value of a field: its only one, an item of its list, or a new last item.
struct Slot {
  // `set`, `replace` and `add` are the three methods of `Reflection` for the field's type.
  template <typename T>
  void Assign(auto set, auto replace, auto add, T value) const {
    const google::protobuf::Reflection& access = *message.GetReflection();
    if (!field->is_repeated()) return (access.*set)(&message, field, value);
    if (index < access.FieldSize(message, field))
      return (access.*replace)(&message, field, index, value);
    (access.*add)(&message, field, value);
  }

  void Assign(std::string value) const {
    const google::protobuf::Reflection& access = *message.GetReflection();
    if (!field->is_repeated()) return access.SetString(&message, field, std::move(value));
    if (index < access.FieldSize(message, field))
      return access.SetRepeatedString(&message, field, index, std::move(value));
    access.AddString(&message, field, std::move(value));
  }

  Message& Submessage() const {
    const google::protobuf::Reflection& access = *message.GetReflection();
    if (!field->is_repeated()) return *access.MutableMessage(&message, field);
    if (index < access.FieldSize(message, field))
      return *access.MutableRepeatedMessage(&message, field, index);
    return *access.AddMessage(&message, field);
  }

  Message& message;
  const FieldDescriptor* field;
  int index;
};

void CopyAMessage(const Slot& slot, const Parts& parts, Mutator& m) {
  std::vector<const Message*> alike;
  for (const Message* part : parts.messages) {
    if (part->GetDescriptor() == slot.field->message_type()) alike.push_back(part);
  }
  // By way of bytes, since either message may be within the other.
  const std::string bytes = alike.empty() ? "" : m.Among(alike)->SerializeAsString();
  if (!slot.Submessage().ParseFromString(bytes)) slot.Submessage().Clear();
}

void Fill(const Slot& slot, const Parts& parts, Mutator& m) {
  using google::protobuf::Reflection;
#define PLAIT_ASSIGN(Kind, value) \
  slot.Assign(&Reflection::Set##Kind, &Reflection::SetRepeated##Kind, &Reflection::Add##Kind, value)
  switch (slot.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return PLAIT_ASSIGN(Int32, static_cast<int32_t>(m.OneIn(2) ? m.Below(30) : m.EdgeInt()));
    case FieldDescriptor::CPPTYPE_UINT32:
      return PLAIT_ASSIGN(UInt32, static_cast<uint32_t>(m.EdgeInt()));
    case FieldDescriptor::CPPTYPE_INT64:
      return PLAIT_ASSIGN(Int64, m.EdgeInt());
    case FieldDescriptor::CPPTYPE_UINT64:
      return PLAIT_ASSIGN(UInt64, static_cast<uint64_t>(m.EdgeInt()));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return PLAIT_ASSIGN(Float, static_cast<float>(m.EdgeReal()));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return PLAIT_ASSIGN(Double, m.EdgeReal());
    case FieldDescriptor::CPPTYPE_BOOL:
      return PLAIT_ASSIGN(Bool, m.OneIn(2));
    case FieldDescriptor::CPPTYPE_ENUM: {
      const google::protobuf::EnumDescriptor& choices = *slot.field->enum_type();
      return PLAIT_ASSIGN(Enum, choices.value(static_cast<int>(m.Below(choices.value_count()))));
    }
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = m.Among(parts.strings);
      if (m.OneIn(4)) m.ChangeText(text, m.Among(parts.strings));
      return slot.Assign(std::move(text));
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return CopyAMessage(slot, parts, m);
  }
#undef PLAIT_ASSIGN
}

std::vector<std::string_view> WordsOf(std::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \n,:'\"()[]{}<>|"), absl::SkipEmpty());
}

}  // namespace

int64_t Mutator::EdgeInt() {
  if (OneIn(2)) return Between(0, 3);
  if (OneIn(3)) return Between(-4, 9);
  if (OneIn(3)) return (int64_t{1} << Between(3, 8)) + Between(-1, 1);
  if (OneIn(5)) return OneIn(2) ? std::numeric_limits<int64_t>::max() : INT64_MIN;
  const int64_t vast = (int64_t{1} << Of({22, 24, 30, 31, 31, 32, 40, 43, 46, 62})) - Below(2);
  return OneIn(5) ? -vast : vast;
}

double Mutator::EdgeReal() {
  if (OneIn(2)) return static_cast<double>(EdgeInt());
  const double size =
      Of({0.0, 0.3, 0.5, 1.5, 1e-7, 1e-30, 1e-45, 1e17, 3e38, HUGE_VAL, std::nan("")});
  return OneIn(4) ? -size : size;
}

void Mutator::ChangeBytes(std::string& bytes) {
  const char byte = OneIn(2) || bytes.empty() ? static_cast<char>(Below(256)) : Among(bytes);
  const int64_t at = Below(std::ssize(bytes));
  const int64_t removed = OneIn(4) ? Below(12) : 1;
  bytes.replace(at, removed, OneIn(4) ? Below(12) : 1, byte);
}

void Mutator::ChangeText(std::string& text, std::string_view other) {
  const std::vector<std::string_view> own = WordsOf(text), others = WordsOf(other);
  if (own.empty() || OneIn(3)) return ChangeBytes(text);
  const std::string_view word = Among(own);
  std::string replacement =
      others.empty() || OneIn(2) ? absl::StrCat(EdgeInt()) : std::string(Among(others));
  if (OneIn(4)) absl::StrAppend(&replacement, ",", word);
  text.replace(word.data() - text.data(), word.size(), replacement);
}

void Mutator::ChangeMessage(Message& message, Message& other) {
  Parts parts;
  parts.Add(message);
  Message& part = *Among(parts.messages);
  if (OneIn(3)) parts.Add(other);

  const google::protobuf::Reflection& access = *part.GetReflection();
  const google::protobuf::Descriptor& type = *part.GetDescriptor();
  std::vector<const FieldDescriptor*> present;
  access.ListFields(part, &present);
  const FieldDescriptor* field = present.empty() || OneIn(4)
                                     ? type.field(static_cast<int>(Below(type.field_count())))
                                     : Among(present);
  const int size = field->is_repeated() ? access.FieldSize(part, field) : 0;
  if (OneIn(12)) return access.ClearField(&part, field);
  if (size > 0 && OneIn(4)) {
    access.SwapElements(&part, field, static_cast<int>(Below(size)), size - 1);
    if (!OneIn(3)) access.RemoveLast(&part, field);
    return;
  }
  Fill({part, field, static_cast<int>(Between(0, size))}, parts, *this);
}

}  // namespace plait::fuzz
