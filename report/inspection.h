// What a function does with some inputs, and how long each part takes, as plain data that needs no
// session. Tables and drawings are made from it. Its names are `Printable`.

#ifndef PLAIT_REPORT_INSPECTION_H_
#define PLAIT_REPORT_INSPECTION_H_

#include <cstdint>
#include <string>
#include <vector>

namespace plait {

// One of the user's ops.
struct SourceOp {
  std::string name;  // "#3" if it has none.
  std::string type;
  std::string location;
};

// The time of one op of a plan, or of one between plans. Amounts are for all its calls in a run.
struct OpTime {
  std::vector<SourceOp> sources;
  std::string type;
  std::string kernel;
  std::string place;
  std::string result;  // The type of its first.
  double calls = 0;
  double nanos = 0;  // The median over the runs.
  // What the op's definition comes to, whatever its kernel really does. 0 between plans.
  double flops = 0;
  double bytes = 0;
};

// A plan and its graph. Whatever is called a step, a value, a strand, a source or a lane is an
// index into that list.
struct PlanView {
  struct Value {
    std::string label;
    std::string type;
    std::string kind;  // "computed", "input", "state", "constant" or "dummy".
    std::string where;
  };
  struct Step {
    std::string type;
    std::string call;
    std::string kernel;  // Empty if there is nothing to do.
    std::vector<int> sources;
    std::vector<int> inputs, outputs;  // Dummies are among them.
    int strand = 0;
    int position = 0;  // In the graph, whose order is near to the user's.
    double flops = 0;
    double bytes = 0;
    double nanos = 0;  // Of one call.
  };
  struct Strand {
    std::string place;
    std::string stream;  // Empty on the threads of the host.
    bool commits = false;
  };
  struct Wait {
    int from, to;      // Steps.
    std::string kind;  // As report/waits.h has them.
  };
  struct Result {
    std::string name;
    int value;
    bool is_state;
  };
  // Bytes of an arena that hold a value and its aliases, or a kernel's scratch.
  struct Block {
    std::string label;
    int64_t offset, bytes;
    std::vector<int> steps;  // Those whose kernels touch it, in order.
  };
  struct Arena {
    std::string name;
    int64_t bytes;
    std::vector<Block> blocks;
  };
  struct Span {
    int step, lane;
    bool is_main;       // Or else it is a part done by another thread, or the queueing.
    double begin, end;  // Nanoseconds from the first.
  };

  std::string name;
  std::vector<SourceOp> sources;
  std::vector<Value> values;
  std::vector<Step> steps;  // In an order that they can run in.
  std::vector<Strand> strands;
  std::vector<Wait> waits;
  std::vector<Result> results;
  std::vector<Arena> arenas;
  int64_t live_bytes = 0;

  // The rest is empty unless it was timed. The spans are of the run whose time was the median.
  std::vector<std::string> lanes;
  std::vector<Span> spans;
  // The chain of steps, each needing a result of the one before, that takes the longest.
  std::vector<int> critical_path;
};

struct Inspection {
  std::string title;
  std::string text;  // As `Function::Explain` gives it.
  // For a dynamic function, the first of each segment that a run reached.
  std::vector<PlanView> plans;

  int64_t runs = 0;           // How many were timed.
  std::vector<OpTime> times;  // The slowest first.
};

}  // namespace plait

#endif  // PLAIT_REPORT_INSPECTION_H_
