#pragma once

#include <sys/types.h>

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace brink::offload {

/// An open file, closed with this.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes what a system call returned, and throws IoError if that failed. The number is kept clear of a child's own.
  explicit Descriptor(int opened);
  Descriptor(Descriptor&& other) noexcept { std::swap(number_, other.number_); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_ = -1;
};

/// A child that answers messages on its descriptor 3. A message is a list of fields: their number and their lengths as
/// 64-bit integers, then their bytes. The child and all that it starts end with this object, or with brink's process
/// however that ends.
class Process {
 public:
  /// `command` starts with a path, or a name on PATH. Throws IoError with the system's reason alone.
  Process(const std::vector<std::string>& command, std::string_view standard_input);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// False after fork(), where the child is still the parent's.
  bool is_ours() const;

  struct Answer {
    std::vector<std::string> fields = {};
    /// If there are no fields, the child is gone. This is how, as in "was ended by signal 11 (Segmentation fault)".
    std::string fate = {};
    bool timed_out = false;
  };
  /// Throws if the request is cancelled, after which the child is of no more use.
  Answer exchange(std::span<const std::string_view> request, double timeout_seconds);

  /// The end of what the child has printed since the last request began, as indented lines.
  std::string last_words() const;

 private:
  using Clock = std::chrono::steady_clock;

  /// These return false if the child has gone, or the deadline has passed.
  bool wait_for(short event) const;
  bool send(std::string_view bytes) const;
  bool receive(void* target, size_t size) const;
  std::vector<std::string> receive_fields() const;
  std::string stop();

  pid_t parent_;
  pid_t child_ = 0;
  Descriptor channel_;
  Descriptor lifeline_;
  Descriptor log_;
  bool has_answered_ = false;
  Clock::time_point deadline_;
};

}  // namespace brink::offload
