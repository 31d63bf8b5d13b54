#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

// The one kind of request that the hub needs. Proxies come from the usual variables.
namespace rectifier::exchange {

struct Response {
  int status = 0;
  /// By lower-case name, from the whole chain of redirects. A later value replaces an earlier one.
  std::map<std::string, std::string> headers;
  std::string failure;  ///< why the exchange broke off; empty if it did not

  std::string header(const std::string& name) const;
};

struct Request {
  std::string url;
  std::string token;  ///< goes to the URL's own scheme, host and port only
  int patience = 0;   ///< seconds without a byte
  /// Takes the body of a successful response, piece by piece. Without it, the request is a HEAD.
  std::function<void(std::string_view)> receive;
  int64_t offset = 0;          ///< of the body's first byte
  std::string last_header;     ///< a redirect that has this header is not followed
  std::function<void()> tick;  ///< called at least once a second
};

/// Follows redirects. What a callback throws ends the request and passes through.
Response send(const Request& request);

}  // namespace rectifier::exchange
