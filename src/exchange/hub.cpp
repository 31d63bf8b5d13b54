#include "exchange/hub.h"

#include <strings.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/shape.h"
#include "exchange/http.h"
#include "exchange/import.h"

namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::string_view scheme = "hf:";
constexpr size_t longest_part = 96;  // the hub's own limit
constexpr int64_t megabyte = 1'000'000;
constexpr int64_t largest_file = 16'000 * megabyte;
constexpr int most_attempts = 5;
constexpr auto progress_interval = std::chrono::milliseconds(200);

/// Parts between slashes that are safe in an address and in a path.
bool is_plain(std::string_view text) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<uint8_t>(letter)) != 0 ||
           std::string_view("-_.").find(letter) != std::string::npos;
  };
  return !text.empty() && std::ranges::all_of(text | std::views::split('/'), [&](auto part) {
    return !part.empty() && part.size() <= longest_part && part.front() != '.' &&
           std::ranges::all_of(part, plain);
  });
}

std::pair<std::string, std::string> name_and_revision(const std::string& source) {
  std::string rest = source.substr(scheme.size());
  if (rest.starts_with("//")) rest.erase(0, 2);
  const size_t at = rest.find('@');
  const std::string name = rest.substr(0, at);
  const std::string revision = at == std::string::npos ? "main" : rest.substr(at + 1);
  if (std::ranges::count(name, '/') != 1 || !is_plain(name) || !is_plain(revision)) {
    refuse("'{}' is not a model's name on the hub; write hf:owner/name or hf:owner/name@revision.",
           source);
  }
  return {name, revision};
}

bool is_offline() {
  const std::string value = environment("HF_HUB_OFFLINE");
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

int seconds_from(const char* variable, int usual) {
  const long seconds = std::strtol(environment(variable).c_str(), nullptr, 10);
  return seconds > 0 ? static_cast<int>(std::min(seconds, 3600L)) : usual;
}

std::string endpoint() {
  std::string address = environment("HF_ENDPOINT");
  while (address.ends_with('/')) address.pop_back();
  if (address.empty()) return "https://huggingface.co";
  if (!address.starts_with("https://") && !address.starts_with("http://")) {
    refuse("HF_ENDPOINT is not an address; start it with https://.");
  }
  return address;
}

/// The endpoint without a password that it may hold.
std::string host() {
  const std::string address = endpoint();
  const size_t at = address.rfind('@');
  return address.substr(at != std::string::npos ? at + 1 : address.find("//") + 2);
}

/// HF_TOKEN, or else what the hub's own client saved at a login.
std::string token() {
  std::string text = environment("HF_TOKEN");
  const std::string given = environment("HF_TOKEN_PATH");
  const fs::path saved = given.empty() ? hub_home() / "token" : fs::path(given);
  if (std::error_code ignored; text.empty() && fs::is_regular_file(saved, ignored)) {
    text = MappedFile(saved).text();
  }
  constexpr const char* blanks = " \t\r\n";
  text.erase(text.find_last_not_of(blanks) + 1).erase(0, text.find_first_not_of(blanks));
  if (std::ranges::any_of(text, [](char letter) { return letter <= ' ' || letter > '~'; })) {
    refuse("The hub's token holds a blank or a letter that no token has; set HF_TOKEN again.");
  }
  return text;
}

std::string address_of(const std::string& name, const std::string& revision,
                       const std::string& file) {
  std::string encoded;
  for (const char letter : revision) encoded += letter == '/' ? "%2F" : std::string(1, letter);
  return fmt::format("{}/{}/resolve/{}/{}", endpoint(), name, encoded, file);
}

void stop_if_asked(Observer& observer) {
  if (observer.stop_requested()) throw Stopped("Stopped; nothing of the download was kept.");
}

/// What the hub says of a file before it is downloaded.
struct Listing {
  std::string commit;
  std::string hash;
  int64_t bytes = 0;
};

Listing read_listing(const Response& response, const std::string& source, const std::string& file) {
  const auto either = [&](const char* linked, const char* plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  Listing listing{response.header("x-repo-commit"), either("x-linked-etag", "etag")};
  if (listing.hash.starts_with("W/")) listing.hash.erase(0, 2);
  std::erase(listing.hash, '"');
  // A redirect's own length says nothing of the file's, which is then 0 for unknown.
  if (response.headers.contains("x-linked-size") || response.status / 100 == 2) {
    listing.bytes = std::strtoll(either("x-linked-size", "content-length").c_str(), nullptr, 10);
  }
  if (!is_commit(listing.commit) || !is_content_hash(listing.hash)) {
    throw HubUnreachable(
        fmt::format("{} does not answer for {} as the hub does; check HF_ENDPOINT and the proxy.",
                    host(), source));
  }
  if (listing.bytes < 0 || listing.bytes > largest_file) {
    refuse("{} of {} is larger than {} MB, the limit; choose another model.", file, source,
           largest_file / megabyte);
  }
  return listing;
}

/// Nothing if the repository lacks the file.
std::optional<Listing> look_up(const std::string& address, const std::string& source,
                               const std::string& file, Observer& observer) {
  if (is_offline()) {
    throw HubUnreachable(
        fmt::format("{} is not cached, and HF_HUB_OFFLINE is set; unset it once.", source));
  }
  const Response response = send({.url = address,
                                  .token = token(),
                                  .patience = seconds_from("HF_HUB_ETAG_TIMEOUT", 10),
                                  .last_header = "x-linked-etag",
                                  .tick = [&] { stop_if_asked(observer); }});
  if (response.header("x-error-code") == "EntryNotFound") return std::nullopt;
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    const std::string message = fmt::format(
        "{} has no {} for {}, or keeps it private (HTTP {}); check the name, or set HF_TOKEN.",
        host(), file, source, response.status);
    // The hub gives a code. An answer without one is a proxy's or a mirror's.
    if (response.headers.contains("x-error-code")) throw InputError(message);
    throw HubUnreachable(message);
  }
  if (!response.failure.empty() || response.status >= 400) {
    throw HubUnreachable(fmt::format(
        "{} is not cached, and {} cannot be reached ({}); connect and try again.", source, host(),
        response.failure.empty() ? fmt::format("HTTP {}", response.status) : response.failure));
  }
  return read_listing(response, source, file);
}

/// Takes a broken download up where it stopped, as long as each attempt gets further.
void download(const std::string& address, const std::string& source, int64_t bytes,
              const HubCache::Sink& sink, Observer& observer) {
  int64_t done = 0;
  Clock::time_point shown;
  const auto show = [&] {
    if (bytes < megabyte) return;
    shown = Clock::now();
    const int64_t total = divide_up(bytes, megabyte);
    const int64_t megabytes = done == bytes ? total : std::min(done / megabyte, total - 1);
    observer.progress(
        {"Downloading", megabytes, total, fmt::format("{} of {} MB", megabytes, total)});
  };
  Request request{address, token(), seconds_from("HF_HUB_DOWNLOAD_TIMEOUT", 30)};
  request.receive = [&](std::string_view piece) {
    done += std::ssize(piece);
    if (done > (bytes > 0 ? bytes : largest_file)) {
      fail("{} sent more of {} than it announced; try again later.", host(), source);
    }
    sink(piece);
  };
  request.tick = [&] {
    stop_if_asked(observer);
    if (done < bytes && Clock::now() - shown >= progress_interval) show();
  };
  for (int attempt = 1;; ++attempt) {
    request.offset = done;
    const Response response = send(request);
    if (response.failure.empty() && response.status / 100 == 2) break;
    if (done > request.offset && attempt < most_attempts) continue;
    fail("The download of {} broke off ({}); try again.", source,
         response.status >= 400 ? fmt::format("HTTP {}", response.status) : response.failure);
  }
  show();
}

}  // namespace

bool names_hub_model(std::string_view source) { return source.starts_with(scheme); }

HubRepository::HubRepository(const std::string& source)
    : source_(source),
      name_(name_and_revision(source).first),
      revision_(name_and_revision(source).second),
      cache_(name_),
      commit_(cache_.commit_of(revision_)) {}

std::optional<fs::path> HubRepository::cached(const std::string& file) const {
  return commit_ ? cache_.find(*commit_, file) : std::nullopt;
}

std::optional<fs::path> HubRepository::fetch(const std::string& file, Observer& observer) {
  if (std::optional<fs::path> path = cached(file)) return path;
  const std::optional<Listing> listing =
      look_up(address_of(name_, commit_.value_or(revision_), file), source_, file, observer);
  if (!listing) return std::nullopt;
  if (!commit_) commit_ = listing->commit;
  const auto get = [&](const HubCache::Sink& sink) {
    if (listing->bytes >= megabyte) {
      observer.notice(fmt::format("Downloading {} ({} MB) from {} into {}.", source_,
                                  divide_up(listing->bytes, megabyte), host(),
                                  cache_.root().string()));
    }
    download(address_of(name_, *commit_, file), source_, listing->bytes, sink, observer);
  };
  bool told = false;
  fs::path path = cache_.add(*commit_, file, listing->hash, get, [&] {
    if (!std::exchange(told, true)) {
      observer.notice(fmt::format("Waiting for another process that is downloading {}.", source_));
    }
    stop_if_asked(observer);
  });
  cache_.remember(revision_, *commit_);
  return path;
}

}  // namespace rectifier::exchange
