// Serves a training program over HTTP until SIGINT or SIGTERM, then writes a last checkpoint.

#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <exception>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>

#include "learner.h"
#include "options.h"
#include "server.h"

namespace service {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// Two services with one checkpoint would each overwrite the other's progress. The lock lasts while
// the file is open, so a kill releases it.
File LockCheckpoint(const std::string& checkpoint) {
  const std::string path = checkpoint + ".lock";
  File file(std::fopen(path.c_str(), "a"), std::fclose);
  if (file == nullptr) throw std::system_error(errno, std::generic_category(), path);
  if (flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0) return file;
  throw std::runtime_error(checkpoint + " is in use by another process");
}

void Serve(const Options& options) {
  // Blocked before any thread starts, so that only `sigwait` takes them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const File lock = LockCheckpoint(options.checkpoint);
  Learner learner(options);
  Server server(learner, options);
  std::cout << "listening on http://" << options.host << ":" << server.port() << std::endl;

  bool failed = false;
  std::thread serving([&] {
    failed = !server.Run();
    if (failed) kill(getpid(), SIGTERM);
  });
  int signal = 0;
  sigwait(&signals, &signal);
  server.Stop();
  serving.join();
  learner.Checkpoint();
  if (failed) throw std::runtime_error("the listening socket failed");
}

}  // namespace
}  // namespace service

int main(int argc, char** argv) {
  try {
    service::Serve(service::ParseOptions(argc, argv));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "training_service: " << error.what() << "\n";
    return 1;
  }
}
