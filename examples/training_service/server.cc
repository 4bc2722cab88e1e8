#include "server.h"

#include <arpa/inet.h>

#include <stdexcept>
#include <string>

// The default of 5 makes a burst of clients wait a second to connect.
#define CPPHTTPLIB_LISTEN_BACKLOG 128
#include "httplib.h"

namespace service {
namespace {

using httplib::Request;
using httplib::Response;
using httplib::StatusCode;

void Reply(Response& response, const Json& body) {
  // A message may quote bytes that are not UTF-8.
  const std::string text = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  response.set_content(text + "\n", "application/json");
}

void Fail(Response& response, int status, const std::string& message) {
  response.status = status;
  Reply(response, {{"error", message}});
}

int HttpStatus(plait_code code) {
  switch (code) {
    case PLAIT_INVALID_ARGUMENT:
    case PLAIT_OUT_OF_RANGE:
    case PLAIT_UNIMPLEMENTED:
      return StatusCode::BadRequest_400;
    case PLAIT_RESOURCE_EXHAUSTED:
    case PLAIT_DEADLINE_EXCEEDED:
      return StatusCode::ServiceUnavailable_503;
    default:
      return StatusCode::InternalServerError_500;
  }
}

void ReportException(const Request&, Response& response, const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const plait::Error& error) {
    Fail(response, HttpStatus(error.code()), error.what());
  } catch (const Json::exception& error) {
    Fail(response, StatusCode::BadRequest_400, error.what());
  } catch (const std::exception& error) {
    Fail(response, StatusCode::InternalServerError_500, error.what());
  }
}

// Says more about a request that the HTTP library refused by itself.
std::string Explain(int status, const Options& options) {
  switch (status) {
    case StatusCode::NotFound_404:
      return "no such endpoint: POST to /train, /evaluate, /predict or /checkpoint, or GET "
             "/metrics or /signature";
    case StatusCode::PayloadTooLarge_413:
      return "the body must be application/json, of at most " +
             std::to_string(options.max_request_bytes) + " bytes";
    default:
      return httplib::status_message(status);
  }
}

bool IsLoopback(const std::string& name) {
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return name == "localhost" || name == "::1" || name == "[::1]";
}

// A page whose own name has been pointed at loopback sends no Origin with a GET, but that name.
bool NamesAnotherHost(const Request& request, const std::string& bound) {
  if (bound == "0.0.0.0" || bound == "::" || !IsLoopback(request.local_addr)) return false;
  std::string name = request.get_header_value("Host");
  if (!name.ends_with(']')) name = name.substr(0, name.rfind(':'));
  return name != bound && !IsLoopback(name);
}

httplib::Server::HandlerResponse Screen(const Request& request, Response& response,
                                        const Options& options) {
  if (request.has_header("Origin")) {
    // Any page in a local browser can post to loopback, but must then say where it came from.
    Fail(response, StatusCode::Forbidden_403, "requests from web pages are refused");
  } else if (NamesAnotherHost(request, options.host)) {
    Fail(response, StatusCode::Forbidden_403, "the Host must be localhost or a loopback address");
  } else if (request.has_header("Range")) {
    // The library would apply it to the reply, and so might refuse a request that had been served.
    Fail(response, StatusCode::RangeNotSatisfiable_416, "replies have no ranges");
  } else {
    return httplib::Server::HandlerResponse::Unhandled;
  }
  return httplib::Server::HandlerResponse::Handled;
}

void AddRoutes(httplib::Server& http, Learner& learner) {
  const auto takes_batch = [&learner](Json (Learner::*method)(const Json&)) {
    return [&learner, method](const Request& request, Response& response) {
      if (!request.get_header_value("Content-Type").starts_with("application/json")) {
        return Fail(response, StatusCode::UnsupportedMediaType_415,
                    "the Content-Type must be application/json");
      }
      Reply(response, (learner.*method)(ParseBatch(request.body)));
    };
  };
  const auto takes_nothing = [&learner](auto method) {
    return [&learner, method](const Request&, Response& response) {
      Reply(response, (learner.*method)());
    };
  };
  http.Post("/train", takes_batch(&Learner::Train));
  http.Post("/evaluate", takes_batch(&Learner::Evaluate));
  http.Post("/predict", takes_batch(&Learner::Predict));
  http.Post("/checkpoint", takes_nothing(&Learner::Checkpoint));
  http.Get("/metrics", takes_nothing(&Learner::Metrics));
  http.Get("/signature", takes_nothing(&Learner::Signature));
}

}  // namespace

Server::Server(Learner& learner, const Options& options)
    : http_(std::make_unique<httplib::Server>()), port_(static_cast<int>(options.port)) {
  AddRoutes(*http_, learner);
  http_->set_pre_request_handler([options](const Request& request, Response& response) {
    return Screen(request, response, options);
  });
  // On a connection that is kept, the library would take the rest of a malformed request for a new
  // one, and an idle client would hold a thread.
  http_->set_keep_alive_max_count(1);
  http_->set_exception_handler(ReportException);
  http_->set_error_handler([options](const Request&, Response& response) {
    if (response.body.empty()) Fail(response, response.status, Explain(response.status, options));
  });
  http_->set_payload_max_length(options.max_request_bytes);
  http_->set_tcp_nodelay(true);
  // The default, SO_REUSEPORT, would let a second copy take half of the batches unnoticed.
  http_->set_socket_options(
      [](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

  if (port_ == 0) {
    port_ = http_->bind_to_any_port(options.host);
  } else if (!http_->bind_to_port(options.host, port_)) {
    port_ = -1;
  }
  if (port_ < 0) {
    throw std::runtime_error("cannot listen on " + options.host + ":" +
                             std::to_string(options.port));
  }
}

Server::~Server() = default;

bool Server::Run() { return http_->listen_after_bind(); }

void Server::Stop() {
  http_->wait_until_ready();
  http_->stop();
}

}  // namespace service
