#include "exec/launch/launcher.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "exec/launch/socket_mailbox.h"
#include "schedules/base/error.h"
#include "schedules/base/text.h"

namespace pipevet::exec {
namespace {

std::optional<Id> number_in(const char* variable) { return parse_number<Id>(environment(variable)); }

/// Where a back end's module is if it was built: beside the program.
std::filesystem::path module_path(std::string_view name) {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown)
      .replace_filename(fmt::format("libpipevet-{}.so", name));
}

bool has_module(std::string_view name) {
  std::error_code unknown;
  return std::filesystem::exists(module_path(name), unknown);
}

/// Loads the libraries that a module calls without being linked to them. In a wheel, a file lists them.
void load_needed_libraries(std::string_view name) {
  std::ifstream list(module_path(name).replace_extension("needs"));
  for (std::string library; list >> library;) {
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr) continue;
    const char* const why = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it by thread.
    throw Failure(
        fmt::format("the {} back end needs {}; install a PyTorch that brings it, or add its folder to "
                    "LD_LIBRARY_PATH ({})",
                    name, library, why));
  }
}

/// Loads a back end's module, and returns one of its functions. The module stays loaded.
template <class Function>
Function* load_module(std::string_view name, std::string_view verb = "open") {
  const std::string_view needs = name == "mpi" ? "Open MPI" : "the CUDA Toolkit and NCCL";
  if (!has_module(name)) {
    throw Failure(fmt::format(
        "this pipevet was built without its {} back end; install {}, and build pipevet from source", name,
        needs));
  }
  load_needed_libraries(name);
  void* const module = dlopen(module_path(name).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const entry =
      module == nullptr ? nullptr : dlsym(module, fmt::format("pipevet_{}_{}", verb, name).c_str());
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps it by thread.
  if (entry == nullptr) throw Failure(fmt::format("cannot load the {} back end: {}", name, dlerror()));
  return reinterpret_cast<Function*>(entry);
}

/// The first host of a Slurm list, such as gpu[07-09,12],login.
std::string first_host(std::string_view list) {
  const std::size_t end = list.find_first_of("[,");
  if (end == std::string_view::npos || list[end] == ',') return std::string(list.substr(0, end));
  const std::string_view rest = list.substr(end + 1);
  const std::string_view suffix = rest.substr(rest.find(']') + 1);
  return fmt::format("{}{}{}", list.substr(0, end), rest.substr(0, rest.find_first_of("-,]")),
                     suffix.substr(0, suffix.find(',')));
}

/// The port on which the leader listens. MASTER_PORT itself is taken by torchrun's store, and several steps
/// of Slurm jobs may share a host.
std::uint16_t leader_port() {
  constexpr Id highest = 65'535;
  if (const std::string_view chosen = environment("PIPEVET_PORT"); !chosen.empty()) {
    const Id port = parse_number<Id>(chosen).value_or(0);
    if (port == 0 || port > highest)
      throw Failure(fmt::format("PIPEVET_PORT takes 1 to {}, not {}", highest, quote(chosen)));
    return static_cast<std::uint16_t>(port);
  }
  const Id by_job =
      20'000 +
      (((number_in("SLURM_JOB_ID").value_or(0) * 31) + number_in("SLURM_STEP_ID").value_or(0)) % 10'000);
  const Id taken = number_in("MASTER_PORT").value_or(by_job);
  return static_cast<std::uint16_t>(taken < highest ? taken + 1 : highest - 1);
}

/// The environment variables through which a launcher tells a process its place.
struct Launcher {
  const char* rank;
  const char* size;
  const char* local_rank;
  std::array<const char*, 2> run;  ///< Together these differ from one of the launcher's runs to the next.

  ProcessInfo info() const {
    return {number_in(rank).value_or(none), number_in(size).value_or(0),
            number_in(local_rank).value_or(number_in("SLURM_LOCALID").value_or(0))};
  }
};

/// torchrun and mpirun come before Slurm, because they may run inside one of its steps.
constexpr std::array launchers{
    Launcher{"RANK", "WORLD_SIZE", "LOCAL_RANK", {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
    Launcher{"OMPI_COMM_WORLD_RANK",
             "OMPI_COMM_WORLD_SIZE",
             "OMPI_COMM_WORLD_LOCAL_RANK",
             {"PMIX_NAMESPACE", "SLURM_JOB_ID"}},
    Launcher{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", {"PMI_JOBID", "SLURM_JOB_ID"}},
    Launcher{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", {"SLURM_STEP_ID", "SLURM_JOB_ID"}},
};
constexpr const Launcher* open_mpi = &launchers[1];
constexpr const Launcher* hydra = &launchers[2];

/// The launcher that has started this process, or null.
const Launcher* find_launcher() {
  const auto* found = std::ranges::find_if(launchers, [](const Launcher& launcher) {
    return launcher.info().process < launcher.info().processes;
  });
  return found == launchers.end() ? nullptr : found;
}

/// Every node must come to the same answer. Open MPI's mpirun does not pass MASTER_ADDR on to other nodes, so
/// there it has no say. MPICH's does.
bool meets_through_mpi(const Launcher& launcher) {
  if (&launcher == open_mpi) return has_module("mpi");
  return &launcher == hydra && number_in("MPI_LOCALRANKID") && environment("MASTER_ADDR").empty();
}

Rendezvous rendezvous_of(const Launcher& launcher, Seconds timeout) {
  std::string host(environment("MASTER_ADDR"));
  if (host.empty()) host = first_host(environment("SLURM_STEP_NODELIST"));
  if (host.empty()) throw Failure("set MASTER_ADDR to the host of rank 0");
  return {host, leader_port(),
          fmt::format("{} {} {}", environment(launcher.run[0]), environment(launcher.run[1]),
                      environment("PIPEVET_TOKEN")),
          timeout};
}

}  // namespace

std::optional<ProcessInfo> launched_process() {
  const Launcher* launcher = find_launcher();
  return launcher == nullptr ? std::nullopt : std::optional(launcher->info());
}

std::string launcher_variables() {
  const Launcher* launcher = find_launcher();
  if (launcher == nullptr) return {};
  return fmt::format("{}={} of {}={}", launcher->rank, launcher->info().process, launcher->size,
                     launcher->info().processes);
}

Connection::Connection(BackendKind kind, Id nproc, Seconds timeout) : kind_(kind) {
  const Launcher* launcher = find_launcher();
  const bool is_alone = launcher == nullptr || launcher->info().processes == 1;
  if (nproc > 0) world_.mailbox = fork_processes(nproc);
  if (nproc > 0 || kind == BackendKind::cpu || (kind == BackendKind::nccl && is_alone)) return;

  if (kind == BackendKind::mpi || meets_through_mpi(*launcher)) {
    if (kind == BackendKind::nccl) load_module<PrepareNccl>("nccl", "prepare")();
    load_module<OpenMpi>("mpi")(world_);
  } else {
    world_.mailbox = connect_processes(launcher->info(), rendezvous_of(*launcher, timeout));
  }
}

Backend& Connection::load_backend(const std::vector<Group>& groups) {
  if (kind_ == BackendKind::nccl) {
    load_module<OpenNccl>("nccl")(info(), backend_);
    return *backend_;
  }
  if (kind_ == BackendKind::cpu) world_.fabric = shared_memory_fabric(groups);
  backend_ = host_backend(*world_.fabric, kind_ == BackendKind::cpu ? "threads" : "MPI processes");
  return *backend_;
}

}  // namespace pipevet::exec
