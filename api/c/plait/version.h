// The one place that states Plait's version. The packages read it from here.

#ifndef PLAIT_VERSION_H_
#define PLAIT_VERSION_H_

#define PLAIT_VERSION "0.1.0"

#endif  // PLAIT_VERSION_H_
