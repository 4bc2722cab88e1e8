// The device that tests run on.

#ifndef PLAIT_TESTS_TEST_DEVICE_H_
#define PLAIT_TESTS_TEST_DEVICE_H_

#include <cstdlib>

#include "device/place.h"

namespace plait {

// Null unless one is asked for, as it is on a machine that has a real one.
inline const char* NamedTestDevice() { return secure_getenv("PLAIT_TEST_DEVICE"); }

inline Place TestDevice() {
  return Place::Parse(NamedTestDevice() != nullptr ? NamedTestDevice() : "opencl").value();
}

}  // namespace plait

#endif  // PLAIT_TESTS_TEST_DEVICE_H_
