#pragma once

#include "exec/device.h"

namespace pipevet::exec {

/// Carries launches between ranks whose memory is the host's.
class Fabric {
 public:
  Fabric() = default;
  virtual ~Fabric() = default;
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  Fabric(Fabric&&) = delete;
  Fabric& operator=(Fabric&&) = delete;

  virtual void connect(const Setup& /*setup*/) {}
  /// Holds the calling thread until the launch ends, or until `abort`. A send waits for its receive.
  virtual void exchange(const Setup& setup, Id group, const Exchange& exchange, void* memory) = 0;
  virtual void abort() = 0;
};

/// For ranks that are threads of one process.
std::unique_ptr<Fabric> shared_memory_fabric(const std::vector<Group>& groups);

/// Each lane is a thread. The fabric must outlive the back end.
std::unique_ptr<Backend> host_backend(Fabric& fabric, std::string hardware);

}  // namespace pipevet::exec
