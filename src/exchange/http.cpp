#include "exchange/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>

#include "base/environment.h"
#include "base/error.h"

namespace rectifier::exchange {
namespace {

constexpr long connect_seconds = 5;
constexpr long most_redirects = 10;

/// libcurl and the libraries that it needs would slow the start of commands that never download.
class Curl {
 private:
  /// In the Python package it has a name of its own, so that no other package's is taken for it.
  static void* load() {
    void* own = dlopen("libcurl-rectifier.so.4", RTLD_NOW | RTLD_LOCAL);
    return own != nullptr ? own : dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  }

  void* library_ = load();

  template <class Function>
  Function* find(const char* name) const {
    void* function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (function == nullptr) fail("Downloads need libcurl ({}); install it.", dlerror());
    return reinterpret_cast<Function*>(function);
  }

 public:
  decltype(&curl_easy_init) open = find<decltype(curl_easy_init)>("curl_easy_init");
  decltype(&curl_easy_setopt) set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
  decltype(&curl_easy_perform) perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
  decltype(&curl_easy_strerror) describe = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
  decltype(&curl_easy_cleanup) close = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
};

/// The certificates that libcurl has built in are those of the folder that it was installed into,
/// and lack any that the machine's owner added.
std::string certificate_bundle() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (std::string path = environment(variable); !path.empty()) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return "";
}

/// What libcurl's callbacks share. No exception may pass through libcurl.
struct Transfer {
  const Request& request;
  Response response;
  std::exception_ptr thrown;
  bool satisfied = false;

  template <class Call>
  bool succeeds(const Call& call) {
    try {
      call();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown && !satisfied;
  }

  void read_header(std::string_view line) {
    line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
    if (line.empty()) {
      satisfied = response.headers.contains(request.last_header);
    } else if (line.starts_with("HTTP/")) {
      const std::string status(line.substr(line.find(' ') + 1, 3));
      response.status = static_cast<int>(std::strtol(status.c_str(), nullptr, 10));
    } else if (const size_t colon = line.find(':'); colon > 0 && colon < line.size()) {
      std::string name(line.substr(0, colon));
      for (char& letter : name)
        letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
      const size_t value = std::min(line.find_first_not_of(" \t", colon + 1), line.size());
      response.headers[name] = line.substr(value);
    }
  }

  static size_t on_header(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    return self->succeeds([&] { self->read_header({bytes, count}); }) ? count : 0;
  }

  static size_t on_body(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    if (self->response.status / 100 != 2) return 0;
    return self->succeeds([&] { self->request.receive({bytes, count}); }) ? count : 0;
  }

  static int on_tick(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return self->succeeds(self->request.tick) ? 0 : 1;
  }
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

Response send(const Request& request) {
  static const Curl curl;
  const std::unique_ptr<CURL, decltype(curl.close)> handle(curl.open(), curl.close);
  if (!handle) fail("libcurl could not start; try again.");
  const auto set = [&](CURLoption option, auto value) { curl.set(handle.get(), option, value); };
  Transfer transfer{request};
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "rectifier");
  set(CURLOPT_NOBODY, request.receive ? 0L : 1L);
  set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(request.offset));
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https") ? "https" : "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, most_redirects);
  if (!request.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  const std::string certificates = certificate_bundle();
  if (!certificates.empty()) set(CURLOPT_CAINFO, certificates.c_str());
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  set(CURLOPT_QUICK_EXIT, 1L);  // does not wait for a name server that never answers
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, long{request.patience});
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  set(CURLOPT_NOPROGRESS, 0L);
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) {
    set(data, &transfer);
  }

  const CURLcode result = curl.perform(handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  if (result != CURLE_OK && !transfer.satisfied) transfer.response.failure = curl.describe(result);
  return std::move(transfer.response);
}

}  // namespace rectifier::exchange
