// The HTTP front of a `Learner`. Every reply is JSON, and a failure is {"error": MESSAGE}.

#ifndef TRAINING_SERVICE_SERVER_H_
#define TRAINING_SERVICE_SERVER_H_

#include <memory>

#include "learner.h"
#include "options.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace service {

class Server {
 public:
  // Binds the port, or throws.
  Server(Learner& learner, const Options& options);
  ~Server();

  int port() const { return port_; }

  // Serves until another thread calls `Stop`, and the requests in progress have been answered.
  // Returns false if the socket failed first.
  bool Run();
  void Stop();

 private:
  std::unique_ptr<httplib::Server> http_;
  int port_;
};

}  // namespace service

#endif  // TRAINING_SERVICE_SERVER_H_
