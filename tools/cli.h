// The `plait` command, as a function, for the binary and the Python package to share.

#ifndef PLAIT_TOOLS_CLI_H_
#define PLAIT_TOOLS_CLI_H_

namespace plait {

// Returns the exit status: 0 for success, 1 for a bad model, bad input or failed run, and 2 for bad
// usage. `argv[0]` is the program's name. Results go to stdout, and errors to stderr.
int RunCli(int argc, const char* const* argv);

}  // namespace plait

#endif  // PLAIT_TOOLS_CLI_H_
