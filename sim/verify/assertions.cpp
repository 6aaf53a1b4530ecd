// What the names in an assertion stand for, step by step.

#include "sim/verify/assertions.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/base/text.h"
#include "sim/describe.h"
#include "sim/verify/evaluate.h"
#include "sim/verify/tensor_types.h"

namespace pipevet {
namespace {

class Scopes {
 public:
  explicit Scopes(const Analysis& analysis) : analysis_(analysis), program_(analysis.program) {
    stages_.resize(program_.ranks.size());
    for (const Id rank : program_.written_ranks()) {
      std::set<Id> stages;
      for (const Id step : program_.ranks[rank].steps) {
        for (const Id pass : program_.passes_of(step)) stages.insert(program_.passes[pass].stage);
      }
      stages_[rank].assign(stages.begin(), stages.end());
      vp_ = std::max(vp_, count(stages));
    }
  }

  Scope at(Id rank, Id step) const {
    const Id first = program_.steps[step].arg;
    const Id second = program_.partner_of(first);
    const bool leads = program_.passes[first].kind == Op::F;
    Scope scope{Value::of(rank / program_.width), Value::of(count(program_.ranks) / program_.width),
                Value::of(vp_), Value::of(program_.microbatches)};
    if (const Id forward = leads ? first : second; forward != none) {
      scope[Expression::forward] = half(rank, forward);
      scope[Expression::input_tensor] = input(forward);
      scope[Expression::output_tensor] = output(forward);
    }
    if (const Id backward = leads ? second : first; backward != none) {
      const Pass& pass = program_.passes[backward];
      const PassIndex::Entry& entry = analysis_.passes.at(pass);
      // A W finishes the backward that its I began, and sees the same tensors.
      const Id begun = pass.kind == Op::W ? entry.backward : backward;
      scope[Expression::backward] = half(rank, backward);
      scope[Expression::b_input_tensor] = input(entry.forward);
      scope[Expression::b_output_tensor_grad] = input(begun);
      scope[Expression::input_tensor_grad] = output(begun);
    }
    return scope;
  }

 private:
  /// A chunk is a stage's place among those of its rank.
  Value half(Id rank, Id id) const {
    const Pass& pass = program_.passes[id];
    const auto chunk =
        static_cast<Id>(std::ranges::lower_bound(stages_[rank], pass.stage) - stages_[rank].begin());
    return {Value::pass, 0, {pass.stage, pass.mb, chunk}};
  }

  Value made_by(Id id) const {
    const Pass& pass = program_.passes[id];
    if (program_.stage_facts.empty()) return {Value::tensor, id, {pass.stage, pass.mb}};
    const StageFacts& facts = program_.stage_facts[pass.stage];
    if (pass.kind == Op::F) {
      return {Value::tensor, id, {pass.stage, pass.mb, 0, facts.output, facts.output_has_grad ? 1U : 0U}};
    }
    return facts.input_has_grad ? Value{Value::tensor, id, {pass.stage, pass.mb, 0, facts.input}} : Value{};
  }

  Value input(Id pass) const {
    const Origin origin = pass == none ? Origin{} : analysis_.flow.delivered(pass);
    if (origin.kind == Origin::absent) return {};
    return origin.kind == Origin::pass ? made_by(origin.row) : Value{Value::garbage, pass};
  }

  Value output(Id pass) const {
    return pass == none || program_.passes[pass].out == none ? Value{} : made_by(pass);
  }

  const Analysis& analysis_;
  const Program& program_;
  std::vector<std::vector<Id>> stages_;  ///< By rank, rising.
  Id vp_ = 0;
};

std::string type_in_words(const Program& program, const Value& tensor) {
  const Id row = tensor.attributes[Expression::shape];
  if (program.stage_facts.empty() || row == none) return {};
  return fmt::format(": {}{}", to_string(program.tensors[row]),
                     tensor.attributes[Expression::requires_grad] != 0 ? ", requires grad" : "");
}

std::string in_words(const Program& program, const Value& value) {
  switch (value.kind) {
    case Value::nothing: return "None";
    case Value::number: return std::to_string(value.n);
    case Value::tensor:
      return describe::product(Product::of(program.passes[static_cast<Id>(value.n)])) +
             type_in_words(program, value);
    case Value::garbage: return "the result of no pass";
    case Value::pass:
    case Value::list: break;
  }
  const auto [stage, mb, chunk, shape, requires_grad] = value.attributes;
  return fmt::format("microbatch {} on stage {} (chunk {})", mb, stage, chunk);
}

std::optional<StageMicrobatch> identify(const Value& half) {
  if (half.kind == Value::nothing) return std::nullopt;
  return StageMicrobatch{half.attributes[Expression::stage], half.attributes[Expression::mb]};
}

void explain(const Analysis& analysis, const Expression& assertion, Id step, const Scope& scope, Finding& f) {
  f.message = fmt::format("`{}` fails on rank {} at {}", trim(assertion.text), f.rank,
                          describe::step(analysis, step));
  f.forward = identify(scope[Expression::forward]);
  f.backward = identify(scope[Expression::backward]);
  std::set<Expression::Variable> shown{Expression::forward, Expression::backward};
  for (const Expression::Node& node : assertion.nodes) {
    if (node.kind == Expression::Kind::variable) shown.insert(static_cast<Expression::Variable>(node.value));
  }
  for (const Expression::Variable variable : shown) {
    f.details.push_back(
        fmt::format("{} is {}", name(variable), in_words(analysis.program, scope.at(variable))));
  }
  const bool names_forward =
      shown.contains(Expression::input_tensor) || shown.contains(Expression::output_tensor);
  if (f.forward && f.backward && names_forward && *shown.rbegin() >= Expression::b_input_tensor) {
    f.hint =
        "the halves of a combined step are unrelated: input_tensor and output_tensor are the forward's, "
        "and the backward's own input is b_input_tensor";
  }
}

/// Two overlapped passes are one step, even once they are expanded.
auto compute_steps(const Program& program, Id rank) {
  return std::views::filter(program.ranks[rank].steps, [&program](Id id) {
    const Step& step = program.steps[id];
    return is_pass(step.op) && program.partner_of(step.arg) >= step.arg;
  });
}

/// Gives a scope's numbers their slopes. The first is for a copy of the stretch that comes after the step,
/// and the second for one that comes before it. A step within the stretch can have both.
Scope with_slopes(Scope scope, const Extension::Stretch& stretch, Id step, const Extension& extension) {
  const std::int64_t after = step < stretch.first + stretch.steps ? extension.microbatches : 0;
  const std::int64_t before = step >= stretch.first ? extension.microbatches : 0;
  for (Value& value : scope) {
    if (value.kind != Value::pass && value.kind != Value::tensor) continue;
    const Id feed = value.attributes[Expression::mb] / extension.feed_size;
    value.slopes = {feed * after / extension.feeds, (feed + 1) * before / extension.feeds};
  }
  scope[Expression::microbatches].slopes = {after, before};
  return scope;
}

std::vector<bool> check_one(const Analysis& analysis, const Scopes& scopes, const Expression& assertion,
                            Findings& findings) {
  const Program& program = analysis.program;
  Evaluator evaluator(assertion, program.tensors);
  Id first = none;
  std::uint64_t failures = 0;
  std::uint64_t tried = 0;
  for (const Id rank : program.written_ranks()) {
    for (const Id step : compute_steps(program, rank)) {
      tried += program.fold();
      if (evaluator.holds(scopes.at(rank, step))) continue;
      first = std::min(first, step);
      failures += program.fold();
    }
  }
  if (first != none) {
    findings.error(Rule::assertion, program, first, [&](Finding& f) {
      const Scope scope = scopes.at(f.rank, first);
      explain(analysis, assertion, first, scope, f);
      evaluator.holds(scope);
      if (const std::string error = evaluator.error(); !error.empty()) {
        f.details.push_back(fmt::format("Python would raise: {}.", error));
        f.hint = "guard it, as in `backward is not None implies backward.mb >= 0`";
      }
      f.details.push_back(fmt::format("It fails on {} of {}.", failures, plural(tried, "compute step")));
    });
  }
  return evaluator.premise_held();
}

}  // namespace

Premises check_assertions(const Analysis& analysis, std::span<const Expression> assertions,
                          Findings& findings) {
  if (assertions.empty()) return {};
  if (analysis.program.passes.empty()) {
    findings.add(
        {Rule::assertion, Severity::warning, "the program has no passes, so no assertion was tried"});
  }
  const Scopes scopes(analysis);
  Premises held;
  for (const Expression& assertion : assertions) {
    held.push_back(check_one(analysis, scopes, assertion, findings));
  }
  return held;
}

bool assertions_carry_over(const Analysis& analysis, std::span<const Expression> assertions,
                           const Extension& extension) {
  if (assertions.empty()) return true;
  const Program& program = analysis.program;
  const Scopes scopes(analysis);
  for (const Expression& assertion : assertions) {
    Evaluator evaluator(assertion, program.tensors);
    for (const Id rank : program.written_ranks()) {
      for (const Id step : compute_steps(program, rank)) {
        const Scope scope = with_slopes(scopes.at(rank, step), extension.stretches[rank], step, extension);
        if (!evaluator.holds(scope) || evaluator.drifts()) return false;
      }
    }
  }
  return true;
}

void warn_of_unmet_premises(std::span<const Expression> assertions, const Premises& held,
                            Findings& findings) {
  for (const Id i : ids(count(held))) {
    // An inner `implies` comes first among the nodes, and is never reached if an outer premise fails.
    for (const Expression::Node& node : std::views::reverse(assertions[i].nodes)) {
      if (node.kind != Expression::Kind::implies || held[i][node.left]) continue;
      findings.add({Rule::assertion, Severity::warning,
                    fmt::format("the premise `{}` never holds, so nothing tests `{}`",
                                assertions[i].text_of(node.left), assertions[i].text_of(node.right))});
      break;
    }
  }
}

}  // namespace pipevet
