// The program format. Fields may come in any order, so a step is gathered before it is built, and
// what one part says of another is left to `validate`.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/formats.h"
#include "schedules/formats/json_text.h"
#include "schedules/formats/name_index.h"
#include "schedules/formats/node_links.h"
#include "schedules/formats/notes.h"
#include "schedules/formats/program_keys.h"
#include "schedules/ir/builder.h"
#include "schedules/ir/validate.h"
#include "schedules/layers/mesh.h"

namespace pipevet {
namespace {

using namespace program_keys;
using Value = JsonText::Value;

std::vector<std::string> op_spellings() {
  std::vector<std::string> names;
  for (const Id op : ids(static_cast<Id>(Op::free) + 1)) names.emplace_back(name(static_cast<Op>(op)));
  return names;
}

/// The plain fields of one object, with names already turned into ids.
struct Fields {
  Place place;
  Keys seen = 0;
  std::string_view op{}, id{}, kind{}, origin{}, name{}, node{}, hook{}, at{}, call{};
  Id comm = 0, stream = 0, stage = 0, mb = 0, peer = 0;
  Id in = none, out = none, buffer = none, result = none, root = none;
  Id layer = LayerNode::no_layer;
  bool batched = false, guarded = false;
};

class ProgramReader {
 public:
  ProgramReader(std::string text, const std::string& file) : json_(std::move(text), file) {
    program_.file = file;
  }

  BuiltProgram read() && {
    json_.document([&](Value root) { read_header(root); });
    links_.finish();
    validate(program_);
    program_.capture.derive_doubts(count(program_.ranks));
    apply_mesh();
    return {.program = std::move(program_), .findings = std::move(findings_)};
  }

 private:
  void read_header(Value root) {
    const Place start = json_.place_of(root);
    std::map<std::string_view, Place> seen;
    json_.fields(root, "the file", [&](std::string_view key, Value value) {
      const Place place = json_.place_of(value);
      if (!seen.emplace(key, place).second) json_.fail(place, fmt::format("{} is given twice", quote(key)));
      read_header_field(key, value, place);
    });
    if (!seen.contains("format")) {
      json_.fail(start, R"(this JSON is no program: it lacks "format": "pipevet-program")");
    }
    for (const std::string_view key : {"version", "stages", "microbatches", "ranks"}) {
      if (!seen.contains(key)) json_.fail(start, fmt::format("the program has no `{}`", key));
    }
    limits::check_pipeline(program_.stages, program_.microbatches, json_.file(), seen["microbatches"]);
  }

  void read_header_field(std::string_view key, Value value, Place place) {
    if (key == "format") {
      const std::string_view format = json_.string(value, key);
      if (format != "pipevet-program") {
        json_.fail(place, fmt::format("the format is {}, not 'pipevet-program'", quote(format)));
      }
    } else if (key == "version") {
      const Id version = json_.index(value, key);
      if (version != 1) {
        json_.fail(place,
                   fmt::format("the program has version {}, and this pipevet reads version 1", version));
      }
    } else if (key == "stages") {
      program_.stages = json_.index(value, key);
    } else if (key == "microbatches") {
      program_.microbatches = json_.index(value, key);
    } else if (key == "ranks") {
      json_.elements(value, key, [&](Value rank) { read_rank(rank); });
    } else if (!JsonText::is_null(value)) {
      read_optional_field(key, value, place);
    }
  }

  void read_optional_field(std::string_view key, Value value, Place place) {
    if (key == "forward_only") {
      program_.forward_only = json_.boolean(value, key);
    } else if (key == "placement") {
      json_.elements(value, key, [&](Value rank) {
        limits::stages.check(program_.placement.size() + 1, json_.file(), place);
        program_.placement.push_back(JsonText::is_null(rank) ? none : json_.index(rank, key));
      });
    } else if (key == "comms") {
      json_.fields(value, key, [&](std::string_view name, Value members) { read_members(name, members); });
    } else if (key == "mesh") {
      json_.fields(value, key, [&](std::string_view name, Value field) { read_mesh_field(name, field); });
    } else if (key == "inputs") {
      json_.elements(value, key, [&](Value name) { program_.inputs.emplace(json_.string(name, key)); });
    } else if (key == "notes") {
      json_.elements(value, key,
                     [&](Value note) { program_.capture.notes.push_back(read_note(json_, note)); });
    } else if (key == "values") {
      program_.capture.values = read_values(json_, value);
    } else if (key == "runtime") {
      program_.capture.runtime = json_.string(value, key);
    } else if (key == "torch" || key == "megatron") {
      if (auto doubt = program_.releases.take_recorded(key, json_.string(value, key)))
        findings_.push_back({.severity = Severity::warning, .message = std::move(*doubt), .place = place});
    } else if (key == "source") {
      program_.source = json_.verbatim(value);
    } else {
      skip(key, value);
    }
  }

  void read_mesh_field(std::string_view key, Value value) {
    if (key == "width") {
      program_.width = json_.index(value, key);
    } else if (key == "folded") {
      program_.folded = json_.boolean(value, key);
    } else if (key == "groups") {
      json_.fields(value, key, [&](std::string_view name, Value group) {
        const Id id = comm(name, json_.place_of(group));
        json_.fields(group, name, [&](std::string_view measure, Value number) {
          if (measure != "size" && measure != "stride") return skip(measure, number);
          (measure == "size" ? program_.comms[id].size : program_.comms[id].stride) =
              json_.index(number, measure);
        });
      });
    } else {
      skip(key, value);
    }
  }

  /// A folded file numbers its ranks by pipeline rank.
  void apply_mesh() {
    for (const Id rank : ids(program_.folded || program_.width == 1 ? 0 : count(program_.ranks))) {
      for (const Id step : program_.ranks[rank].steps) {
        for (const Id pass : program_.passes_of(step)) program_.passes[pass].replica = rank % program_.width;
      }
    }
    if (std::exchange(program_.folded, false)) fold(program_, program_.width);
  }

  void read_members(std::string_view name, Value list) {
    const Place place = json_.place_of(list);
    std::vector<Id>& members = program_.comms[comm(name, place)].members;
    if (!members.empty()) json_.fail(place, fmt::format("communicator {} is given twice", quote(name)));
    json_.elements(list, name, [&](Value rank) { members.push_back(json_.index(rank, "a member")); });
    if (members.empty()) json_.fail(place, fmt::format("communicator {} has no members", quote(name)));
  }

  void read_rank(Value steps) {
    limits::ranks.check(program_.ranks.size() + 1, json_.file(), json_.place_of(steps));
    json_.elements(steps, "a rank", [&](Value step) { read_step(step); });
    builder_.end_rank();
    links_.resolve();
    buffers_.clear();
    requests_.clear();
  }

  void read_step(Value value) {
    messages_.clear();
    reads_.clear();
    writes_.clear();
    sends_.clear();
    expects_.clear();
    const Fields f = gather(value, "a step", [&](Key key, std::string_view text, Value part) {
      return read_part(key, text, part);
    });
    limits::steps.check(program_.steps.size() + 1, json_.file(), f.place);
    if ((f.seen & keys(Key::op)) == 0) json_.fail(f.place, "the step has no `op`");
    const auto op = op_named(f.op);
    if (!op) {
      json_.fail(f.place, fmt::format("there is no op {}{}", quote(f.op), choose_from(f.op, op_spellings())));
    }
    check(f, signature_of(*op),
          keys(Key::op, Key::stream, Key::node, Key::layer, Key::pass, Key::hook, Key::at), f.op);

    const auto hook = hook_named(f.hook);
    if (!hook) json_.fail(f.place, fmt::format("there is no hook {}", quote(f.hook)));
    builder_.use_hook(*hook);
    builder_.use_stream(f.stream);
    const Id step = build(*op, f);
    const bool named = is_launch(*op) || op == Op::record;
    if (named && std::exchange(requests_[f.id], step) != none) {
      json_.fail(f.place, fmt::format("rank {} uses the id {} twice", program_.ranks.size(), quote(f.id)));
    }
    program_.request_names.push_back(named ? f.id : "");
    program_.places.push_back(f.place);
    if (is_launch(*op) && reads_.size() + writes_.size() > 0) builder_.also(reads_, writes_);
    if (!f.at.empty()) {
      while (program_.capture.sites.size() < step) program_.capture.sites.push_back("");
      program_.capture.sites.push_back(f.at);
    }
    if (f.result != none && *op <= Op::W) links_.result(f.result);
    if ((f.seen & keys(Key::with)) != 0 && is_backward(*op)) links_.partner(step, with_);
    if ((f.seen & keys(Key::node)) != 0) {
      links_.node(step, f.node, f.layer, (f.seen & keys(Key::pass)) != 0 ? &pass_ : nullptr);
    }
  }

  Id build(Op op, const Fields& f) {
    switch (op) {
      case Op::F:
      case Op::B:
      case Op::I: return builder_.pass({op, f.stage, f.mb, f.in, f.out});
      case Op::W: return builder_.pass({op, f.stage, f.mb});
      case Op::FB: return builder_.overlap(forward_, backward_);
      case Op::p2p:
        if (!f.batched && messages_.size() != 1) json_.fail(f.place, "an unbatched p2p has exactly one op");
        return builder_.p2p(f.comm, f.batched, messages_);
      case Op::collective: {
        const auto kind = collective_named(f.kind);
        if (!kind) json_.fail(f.place, fmt::format("there is no collective {}", quote(f.kind)));
        return builder_.collective(f.comm, {*kind, f.in, f.out, f.root, take_tensor(f), std::string(f.origin),
                                            std::string(f.call), std::move(sends_), std::move(expects_)});
      }
      case Op::kernel: return builder_.kernel(std::string(f.name), reads_, writes_);
      case Op::wait: {
        if (const Id awaited = requests_[f.id]; awaited != none) return builder_.step(op, awaited);
        json_.fail(f.place, fmt::format("rank {} waits for {} before it has issued it", program_.ranks.size(),
                                        quote(f.id)));
      }
      case Op::free: return builder_.free(f.buffer, f.guarded);
      case Op::record:
      case Op::sync: return builder_.step(op);
      default: return builder_.step(op, f.stage);
    }
  }

  Pass read_half(Value value, std::string_view half) {
    const Fields f = gather(value, half);
    check(f, pass_signature, keys(Key::op), half);
    const Op usual = half == "backward" ? Op::B : Op::F;
    const auto op = f.op.empty() ? usual : op_named(f.op);
    const bool fits = op && (half == "pass" ? *op <= Op::W : op == usual || (usual == Op::B && op == Op::I));
    if (!op || !fits) json_.fail(f.place, fmt::format("`{}` cannot be {}", half, quote(f.op)));
    return {*op, f.stage, f.mb, f.in, f.out};
  }

  void read_message(Value value) {
    const Fields f = gather(value, "a p2p op");
    constexpr Keys direction = keys(Key::send, Key::recv);
    check(f, {keys(Key::peer), tensor_keys}, direction, "p2p op");
    if (std::popcount(f.seen & direction) != 1) json_.fail(f.place, "a p2p op has either `send` or `recv`");
    messages_.push_back({(f.seen & keys(Key::send)) != 0, f.buffer, f.peer, take_tensor(f)});
  }

  /// Reads a field of a step that holds objects of its own. Returns false for any other.
  bool read_part(Key key, std::string_view text, Value value) {
    switch (key) {
      case Key::ops: json_.elements(value, text, [&](Value op) { read_message(op); }); return true;
      case Key::forward: forward_ = read_half(value, text); return true;
      case Key::backward: backward_ = read_half(value, text); return true;
      case Key::pass: pass_ = read_half(value, text); return true;
      case Key::with: with_ = read_half(value, text); return true;
      default: return false;
    }
  }

  Fields gather(Value object, std::string_view what) {
    return gather(object, what, [](Key, std::string_view, Value) { return false; });
  }

  /// Reads an object. Its lists and parts go to this reader's members.
  template <class ReadPart>
  Fields gather(Value object, std::string_view what, ReadPart read_other) {
    Fields f{json_.place_of(object)};
    Keys given = 0;
    json_.fields(object, what, [&](std::string_view text, Value value) {
      const Key key = key_named(text);
      if (key == Key::unknown) return skip(text, value);
      if ((given & keys(key)) != 0) {
        json_.fail(json_.place_of(value), fmt::format("`{}` is given twice", text));
      }
      given |= keys(key);
      if (JsonText::is_null(value)) return;
      f.seen |= keys(key);
      if (!read_field(key, text, value, f) && !read_other(key, text, value)) skip(text, value);
    });
    return f;
  }

  bool read_field(Key key, std::string_view text, Value value, Fields& f) {
    switch (key) {
      case Key::op: f.op = json_.string(value, text); break;
      case Key::id: f.id = json_.string(value, text); break;
      case Key::kind: f.kind = json_.string(value, text); break;
      case Key::origin: f.origin = json_.string(value, text); break;
      case Key::name: f.name = json_.string(value, text); break;
      case Key::hook: f.hook = json_.string(value, text); break;
      case Key::at: f.at = json_.string(value, text); break;
      case Key::call: f.call = json_.string(value, text); break;
      case Key::result: f.result = buffer(value, text); break;
      case Key::node: f.node = json_.string(value, text); break;
      case Key::layer: f.layer = json_.index(value, text); break;
      case Key::guarded: f.guarded = json_.boolean(value, text); break;
      case Key::comm: f.comm = comm(json_.string(value, text), f.place); break;
      case Key::stream: f.stream = stream(json_.string(value, text), f.place); break;
      case Key::batched: f.batched = json_.boolean(value, text); break;
      case Key::peer: f.peer = json_.index(value, text); break;
      case Key::stage: f.stage = json_.index(value, text); break;
      case Key::mb: f.mb = json_.index(value, text); break;
      case Key::root: f.root = json_.index(value, text); break;
      case Key::in: f.in = buffer(value, text); break;
      case Key::out: f.out = buffer(value, text); break;
      case Key::send:
      case Key::recv:
      case Key::buffer: f.buffer = buffer(value, text); break;
      case Key::reads: reads_ = buffers(value, text); break;
      case Key::writes: writes_ = buffers(value, text); break;
      case Key::shape: shape_ = dimensions(value, text); break;
      case Key::strides: strides_ = dimensions(value, text); break;
      case Key::sends: sends_ = splits(value, text); break;
      case Key::expects: expects_ = splits(value, text); break;
      case Key::dtype: dtype_ = json_.string(value, text); break;
      default: return false;
    }
    return true;
  }

  void check(const Fields& f, Signature signature, Keys also, std::string_view what) {
    if (const Keys missing = signature.required & ~f.seen) {
      json_.fail(f.place, fmt::format("the {} has no `{}`", what, first_of(missing)));
    }
    if (const Keys extra = f.seen & ~(signature.required | signature.optional | also)) {
      ignore(first_of(extra), f.place);
    }
  }

  void skip(std::string_view key, Value value) {
    ignore(key, json_.place_of(value));
    json_.verbatim(value);
  }

  /// A misspelt field could change what a program means, so the first few names are reported.
  void ignore(std::string_view key, Place place) {
    if (ignored_.size() == 8 || std::ranges::find(ignored_, key) != ignored_.end()) return;
    ignored_.push_back(key);
    findings_.push_back(
        {.rule = Rule::ignored_input,
         .severity = Severity::warning,
         .message = fmt::format(
             "the field {} means nothing here, and is ignored{}", quote(key),
             key_named(key) == Key::unknown ? did_you_mean(key, {key_names.begin(), key_names.end()}) : ""),
         .place = place});
  }

  Id buffer(Value value, std::string_view what) {
    const std::string_view name = json_.string(value, what);
    Id& id = buffers_[name];
    if (id == none) {
      id = builder_.new_buffer();
      program_.buffer_names.push_back(name);
    }
    return id;
  }

  std::vector<Id> buffers(Value list, std::string_view what) {
    std::vector<Id> found;
    json_.elements(list, what, [&](Value name) { found.push_back(buffer(name, what)); });
    return found;
  }

  Id comm(std::string_view name, Place place) {
    Id& id = comms_[name];
    if (id == none) {
      id = count(program_.comms);
      limits::communicators.check(id + 1, json_.file(), place);
      program_.comms.push_back({std::string(name)});
    }
    return id;
  }

  Id stream(std::string_view name, Place place) {
    auto& streams = program_.streams;
    const auto index = static_cast<Id>(std::ranges::find(streams, name) - streams.begin());
    limits::streams.check(index + 1, json_.file(), place);
    if (index == streams.size()) streams.emplace_back(name);
    return index;
  }

  std::vector<std::int64_t> splits(Value list, std::string_view what) {
    std::vector<std::int64_t> sizes;
    json_.elements(list, what, [&](Value size) { sizes.push_back(json_.integer(size, what)); });
    return sizes;
  }

  std::vector<std::int64_t> dimensions(Value list, std::string_view what) {
    std::vector<std::int64_t> sizes;
    json_.elements(list, what, [&](Value size) {
      limits::dimensions.check(sizes.size() + 1, json_.file(), json_.place_of(size));
      sizes.push_back(json_.integer(size, what));
      if (sizes.back() < 0) {
        json_.fail(json_.place_of(size), fmt::format("`{}` holds a negative number", what));
      }
    });
    return sizes;
  }

  Id take_tensor(const Fields& f) {
    if ((f.seen & tensor_keys) == 0) return none;
    TensorType type;
    if ((f.seen & keys(Key::shape)) != 0) type.shape = shape_;
    if ((f.seen & keys(Key::strides)) != 0) type.strides = strides_;
    if ((f.seen & keys(Key::dtype)) != 0) type.dtype = dtype_;
    if (type.shape && type.strides && shape_.size() != strides_.size()) {
      json_.fail(f.place, "`shape` and `strides` differ in length");
    }
    const auto [entry, is_new] = tensors_.try_emplace(type, count(program_.tensors));
    if (is_new) program_.tensors.push_back(type);
    return entry->second;
  }

  JsonText json_;
  Program program_;
  Builder builder_{program_};
  NodeLinks links_{program_};
  std::vector<Finding> findings_;
  std::vector<std::string_view> ignored_;
  NameIndex comms_;
  std::map<TensorType, Id> tensors_;
  // The names of the current rank.
  NameIndex buffers_;
  NameIndex requests_;
  // The lists and parts of the current step.
  std::vector<Message> messages_;
  Pass forward_, backward_;
  Pass pass_, with_;
  std::vector<Id> reads_, writes_;
  std::vector<std::int64_t> shape_, strides_, sends_, expects_;
  std::string_view dtype_;
};

}  // namespace

BuiltProgram read_program(std::string text, const std::string& file) {
  return ProgramReader(std::move(text), file).read();
}

}  // namespace pipevet
