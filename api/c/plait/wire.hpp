// Writes protobuf's binary encoding, so that plait/builder.hpp needs no library for it.

#ifndef PLAIT_WIRE_HPP_
#define PLAIT_WIRE_HPP_

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace plait {
inline namespace wrapper {
namespace detail {

template <typename T>
constexpr bool kIsText = std::is_convertible_v<const T&, std::string_view>;

// The fields of one message, in any order.
class Message {
 public:
  // An integer goes as an `int64`, a floating-point number as a `float`, and text as `bytes`.
  template <typename T>
  Message& Add(int field, const T& value) {
    if constexpr (kIsText<T>) {
      const std::string_view text = value;
      Key(field, kSized);
      Varint(text.size());
      bytes_ += text;
    } else if constexpr (std::is_floating_point_v<T>) {
      const auto single = static_cast<float>(value);
      Key(field, kFixed32);
      bytes_.append(reinterpret_cast<const char*>(&single), sizeof single);
    } else {
      Key(field, kVarint);
      Varint(static_cast<uint64_t>(value));
    }
    return *this;
  }
  template <typename T>
  Message& Add(int field, const std::vector<T>& values) {
    for (const T& value : values) Add(field, value);
    return *this;
  }
  Message& Add(int field, const Message& message) { return Add(field, message.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  enum WireType : uint8_t { kVarint = 0, kSized = 2, kFixed32 = 5 };

  void Key(int field, WireType type) { Varint(static_cast<uint64_t>(field) << 3 | type); }
  void Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

}  // namespace detail
}  // namespace wrapper
}  // namespace plait

#endif  // PLAIT_WIRE_HPP_
