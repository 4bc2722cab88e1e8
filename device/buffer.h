// A shared reference to a block of memory on one device.

#ifndef PLAIT_DEVICE_BUFFER_H_
#define PLAIT_DEVICE_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "device/place.h"

namespace plait {

// A position in some device's memory.
struct Address {
  Address operator+(int64_t bytes) const { return {place, handle, offset + bytes}; }

  Place place;
  void* handle = nullptr;  // As in `Buffer`.
  int64_t offset = 0;      // In bytes.
};

// Copies share the memory, which is released with the last of them.
struct Buffer {
  Address at(int64_t offset = 0) const { return {place, handle, offset}; }

  // An address on the host. On other devices it is opaque, so a position within a buffer is always
  // written as the buffer and an offset.
  void* handle = nullptr;
  size_t size = 0;
  Place place;
  // Keeps the memory alive. Null when the memory is borrowed, or when there is none.
  std::shared_ptr<const void> owner;
};

}  // namespace plait

#endif  // PLAIT_DEVICE_BUFFER_H_
