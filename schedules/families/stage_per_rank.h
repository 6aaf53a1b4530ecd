#pragma once

#include "schedules/families/request.h"
#include "schedules/ir/builder.h"

namespace pipevet {

/// A program with one stage on each rank and one communicator, `comm`. `write(builder, stage)` adds a
/// stage's steps.
template <class Write>
Program stage_per_rank(const Request& request, const std::string& comm, Write write) {
  Program program;
  program.stages = request.pp;
  program.microbatches = request.microbatches;
  program.comms = {{comm}};
  Builder builder(program);
  for (const Id stage : ids(request.pp)) {
    program.placement.push_back(stage);
    write(builder, stage);
    builder.end_rank();
  }
  return program;
}

}  // namespace pipevet
