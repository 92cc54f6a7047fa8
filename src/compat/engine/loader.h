#pragma once

#include <mutex>

#include "compat/engine/config.h"
#include "compat/engine/network.h"

namespace brink::compat {

/// A network on a device. It never changes.
class LoadedNetwork {
 public:
  LoadedNetwork(CompiledModel compiled, const PortLists& lists, const std::string& name, const Choice& choice,
                Config config);

  const std::vector<ov::Output<const ov::Node>>& handles(Side side) const { return handles_[side == Side::output]; }
  /// The port of that name, which is an input if one has it.
  std::pair<Side, size_t> find(const std::string& name) const;
  ov::Any property(const std::string& key) const { return look_up(metrics_, config_, key); }

  const CompiledModel model;
  const PortLists ports;
  const bool has_counters;

 private:
  std::vector<ov::Output<const ov::Node>> handles_[2];
  ov::AnyMap metrics_;
  Config config_;
};

/// What a Core holds: the configuration of each device, and the extensions.
class Loader {
 public:
  using Listener = std::function<void(const std::string&)>;

  void add_extension(const std::string& path);
  /// An empty name is for all devices.
  void configure(const std::string& device, const Config& config);
  void listen(Listener listener);
  ov::Any property(const std::string& device, const std::string& key) const;
  Additions additions() const;

  /// `prepare` makes the last changes, once the network has all its extensions.
  std::shared_ptr<const LoadedNetwork> load(Network network, const std::string& device, const Config& config,
                                            const std::function<void(Network&)>& prepare = {}) const;
  /// The device of each node that has one. One that is folded away counts as the first device's.
  std::map<std::string, std::string> query(Network network, const std::string& device, const Config& config) const;

 private:
  /// The configuration for `device`. Gives the network the extensions, with the layers of CONFIG_FILE among them.
  Config settle(Network& network, const std::string& device, const Config& given) const;
  void notify(const std::string& text) const;

  mutable std::mutex mutex_;
  std::map<std::string, Config> config_;
  Additions additions_;
  Listener listener_;
};

std::vector<std::string> device_list();
/// For each device that the name lists. Throws if one is missing. The texts live as long as the process.
std::map<std::string, const char*> descriptions_of(const std::string& device);

}  // namespace brink::compat
