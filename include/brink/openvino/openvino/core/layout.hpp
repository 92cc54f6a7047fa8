#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "openvino/core/namespaces.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {

/// The names of a tensor's axes, as "NCHW" or "[N,C,H,W]". "?" is one axis without a name, and "..." any number.
class Layout {
 public:
  Layout() = default;
  Layout(const char* text) : Layout(std::string(text)) {}
  explicit Layout(const std::string& text);

  bool empty() const { return axes_.empty(); }
  bool has_name(const std::string& name) const;
  /// Negative after a "...". Throws if there is no such axis.
  std::int64_t get_index_by_name(const std::string& name) const;
  std::string to_string() const;

  bool operator==(const Layout& other) const { return axes_ == other.axes_; }
  bool operator!=(const Layout& other) const { return axes_ != other.axes_; }

 private:
  friend const std::vector<std::string>& axes_of(const Layout& layout) { return layout.axes_; }

  std::vector<std::string> axes_;
};

std::ostream& operator<<(std::ostream& out, const Layout& layout);

namespace layout {

inline bool has_batch(const Layout& layout) { return layout.has_name("N"); }
inline bool has_channels(const Layout& layout) { return layout.has_name("C"); }
inline bool has_depth(const Layout& layout) { return layout.has_name("D"); }
inline bool has_height(const Layout& layout) { return layout.has_name("H"); }
inline bool has_width(const Layout& layout) { return layout.has_name("W"); }
inline std::int64_t batch_idx(const Layout& layout) { return layout.get_index_by_name("N"); }
inline std::int64_t channels_idx(const Layout& layout) { return layout.get_index_by_name("C"); }
inline std::int64_t depth_idx(const Layout& layout) { return layout.get_index_by_name("D"); }
inline std::int64_t height_idx(const Layout& layout) { return layout.get_index_by_name("H"); }
inline std::int64_t width_idx(const Layout& layout) { return layout.get_index_by_name("W"); }

}  // namespace layout
}  // namespace ov
// NOLINTEND(google-explicit-constructor)
