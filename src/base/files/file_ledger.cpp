#include "base/files/file_ledger.h"

#include <sys/stat.h>

#include <atomic>
#include <map>
#include <mutex>

#include "base/errors.h"
#include "base/files/links.h"

namespace brink {
namespace {

struct Ledger {
  struct Claim {
    std::string flag;
    std::string path;
  };

  std::mutex mutex;
  // Both by identity_of().
  std::map<std::string, std::string> read;
  std::map<std::string, Claim> claimed;
};

std::atomic<bool> is_ledger_started = false;

Ledger& process_ledger() {
  static Ledger ledger;
  return ledger;
}

/// The same for every name of a file. Empty for what writing does not replace, such as a pipe.
std::string identity_of(const std::string& path, bool is_output) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return is_output ? link_target(path) : "";
  return S_ISREG(status.st_mode) ? format("{}:{}", status.st_dev, status.st_ino) : "";
}

template <class Action>
void with_ledger(const std::string& path, bool is_output, const Action& action) {
  if (!is_ledger_started) return;
  Ledger& ledger = process_ledger();
  const std::string identity = identity_of(path, is_output);
  const std::lock_guard lock(ledger.mutex);
  if (!identity.empty()) action(ledger, identity);
}

[[noreturn]] void refuse_replacing(std::string_view flag, const std::string& output, const std::string& input) {
  throw InvalidArgument(
      "writing {} would replace {}, which this command reads\n  hint: choose another name or folder{}", output, input,
      flag.empty() ? "" : format(" for {}", flag));
}

}  // namespace

void start_file_ledger() { is_ledger_started = true; }

void note_read(const std::string& path) {
  with_ledger(path, false, [&](Ledger& ledger, const std::string& identity) {
    ledger.read.emplace(identity, path);
    const auto claim = ledger.claimed.find(identity);
    if (claim != ledger.claimed.end()) refuse_replacing(claim->second.flag, claim->second.path, path);
  });
}

void forget_read(const std::string& path) {
  with_ledger(path, false, [](Ledger& ledger, const std::string& identity) { ledger.read.erase(identity); });
}

void claim_output(std::string_view flag, const std::string& path) {
  with_ledger(path, true, [&](Ledger& ledger, const std::string& identity) {
    if (ledger.read.contains(identity)) refuse_replacing(flag, path, ledger.read.at(identity));
    const Ledger::Claim& first = ledger.claimed.insert({identity, {std::string(flag), path}}).first->second;
    if (first.flag == flag && first.path == path) return;
    throw InvalidArgument("{} for {} and {} for {} are one file\n  hint: give each output a name of its own",
                          first.path, first.flag, path, flag);
  });
}

void require_unread(const std::string& path) {
  with_ledger(path, false, [&](Ledger& ledger, const std::string& identity) {
    if (ledger.read.contains(identity)) refuse_replacing("", path, ledger.read.at(identity));
  });
}

}  // namespace brink
