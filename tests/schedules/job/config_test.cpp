// YAML and TOML, and how Hydra and its like compose them.

#include <fmt/core.h>

#include "schedules/formats/detect.h"
#include "schedules/job/config/compose.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {
namespace {

using Words = std::vector<std::string>;

Config yaml(const std::string& text) { return read_yaml({text, "job.yaml"}); }

Config interpolated(const std::string& text, const shell::Environment& variables = {}) {
  Config config = yaml(text);
  config::interpolate(config, variables);
  return config;
}

TEST_CASE("YAML and TOML give the same keys, each with its line") {
  for (const Config& config :
       {yaml("# sizes\nmesh:\n  tp: 2\n  axes: [a, b]\n  on: True\n"),
        read_toml({"# sizes\n[mesh]\ntp = 2\naxes = ['a', 'b']\non = true\n", "job.toml"})}) {
    CHECK(config.number("mesh.tp") == 2);
    CHECK(config.find("mesh.axes")->line == 4);
    CHECK(config.list("mesh.axes") == Words{"a", "b"});
    CHECK(config.is_on("mesh.on"));
    CHECK_CONTAINS(refusal([&] { config.number("mesh.on"); }), ":5: `mesh.on` must be a whole number");
  }
  CHECK(yaml(R"({"limit": [0.0, Infinity], "none": null})").list("limit") == Words{"0.0", "Infinity"});
  CHECK_FALSE(yaml("a: ~").has("a"));
}

TEST_CASE("a file of settings is known by its name or by how it starts") {
  CHECK(format_of({"ARGS:\n  --bf16: true\n", "<stdin>"}) == Format::yaml);
  CHECK(format_of({"lr: ${LR} --x\n", "job.yml"}) == Format::yaml);
  CHECK(format_of({"[job]\nname = 'x'\n", "<stdin>"}) == Format::toml);
  CHECK(format_of({"flags = f' --num-layers {n}'\n", "recipe.py"}) == Format::python);
  CHECK(format_of({"#!/usr/bin/env python3\n", "recipe"}) == Format::python);
  CHECK(format_of({"rank 0: 0F0,0B0\n", "order"}) != Format::yaml);
}

TEST_CASE("broken settings are refused at their line") {
  CHECK_CONTAINS(refusal([] { yaml("a: 1\nb: [2\nc: 3\n"); }), "this is not YAML");
  CHECK_CONTAINS(refusal([] { yaml("---\na: 1\n---\na: 2\n"); }), "job.yaml:4: a second YAML document");
  CHECK_CONTAINS(refusal([] { yaml("- 1\n"); }), "not a map");
  CHECK_CONTAINS(refusal([] { read_toml({"[a]\nb = = 1\n", "job.toml"}); }),
                 "job.toml:2:5: this is not TOML");
}

TEST_CASE("a map's own keys outrank those that it merges, and the first merged map the second") {
  const Config config =
      yaml("x: &x {a: 1, b: 1, d: {e: 1}}\ny: &y {b: 2, c: 2}\nz:\n  a: 3\n  <<: [*x, *y]\n  d: {f: 1}\n");
  CHECK((config.number("z.a") == 3 && config.number("z.b") == 1 && config.number("z.c") == 2));
  CHECK_FALSE(config.has("z.d.e"));
}

TEST_CASE("aliases, references and keys that multiply or nest without end meet a limit") {
  std::string aliases = "a0: &a0 [x, x]\n";
  std::string references = "a0: xx\n";
  std::string dots = "a";
  for (const Id level : ids(1, 60)) {
    aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
    references += fmt::format("a{0}: ${{a{1}}}${{a{1}}}\n", level, level - 1);
    dots += ".a.a.a.a.a";
  }
  CHECK_CONTAINS(refusal([&] { yaml(aliases); }), "too many bytes of settings");
  CHECK_CONTAINS(refusal([&] { interpolated(references); }), "too many bytes of settings");
  CHECK_CONTAINS(refusal([] { yaml("a: &a {b: *a}\n"); }), "too many levels");
  CHECK_CONTAINS(refusal([&] { read_toml({dots + " = 1\n", "job.toml"}); }), "too many levels");
  CHECK_CONTAINS(refusal([] { interpolated("a: ${b}\nb: ${a}\n").text("a"); }), "refers to itself");
}

TEST_CASE("references reach keys, variables and arithmetic") {
  const Config config = interpolated(
      "p: {n: 4, same: '${.n}', up: '${..top}', list: [1, '${p.n}']}\ntop: 2\n"
      "tokens: ${mul:${p.n}, ${add:${top},1}}\ncopy: ${p.list}\npath: run-${p.n}/${oc.select:p.absent,last}\n"
      "hydra: ${oc.env:TP,8}\nprimus: ${PP:3}\nbash: ${EP:-5}\nunset: x${HOME}\nother: ${eval:1+1}\n",
      {{"TP", "6"}});
  CHECK((config.number("p.same") == 4 && config.number("p.up") == 2 && config.number("tokens") == 12));
  CHECK(config.list("copy") == Words{"1", "4"});
  CHECK(config.text("path") == "run-4/last");
  CHECK((config.number("hydra") == 6 && config.number("primus") == 3 && config.number("bash") == 5));
  CHECK_CONTAINS(refusal([&] { config.text("unset"); }),
                 "job.yaml:9: `unset` is not known: nothing sets HOME");
  CHECK_CONTAINS(refusal([&] { config.text("other"); }), "the resolver 'eval'");
}

TEST_CASE("overrides come in Hydra's notation and in torchtitan's") {
  Config config = yaml("a: {b: 1, gone: 2, deep: {x: 1}}\n");
  std::vector<megatron::Token> words;
  for (const char* word :
       {"python", "a.b=2", "+a.c=[x,y]", "++a.deep=3", "~a.gone", "a.map={k:4}", "a.pattern=[0]*3+[1]",
        "a.text='t|t'", "--t.seq-len", "8", "--t.fast", "--t.no-slow", "--t.name=x"}) {
    words.push_back({word});
  }
  config::apply_overrides(words, config);
  CHECK((config.number("a.b") == 2 && config.number("a.deep") == 3 && config.number("a.map.k") == 4));
  CHECK(config.list("a.c") == Words{"x", "y"});
  CHECK_FALSE((config.has("a.gone") || config.has("a.deep.x")));
  CHECK((config.text("a.pattern") == "[0]*3+[1]" && config.text("a.text") == "t|t"));
  CHECK((config.number("t.seq_len") == 8 && config.is_on("t.fast") && !config.is_on("t.slow", true)));
  CHECK(config.text("t.name") == "x");
}

TEST_CASE("a file inherits by defaults or extends") {
  Files files({{"conf/base.yaml", "a: 1\nb: 1\nsection: {old: 1}\n"},
               {"conf/middle.yaml", "extends: [base.yaml]\nb: 2\n"},
               {"conf/train/big.yaml", "size: 8\nc: 9\n"},
               {"conf/loop.yaml", "defaults: loop.yaml\n"}});
  const auto load = [&](const std::string& text) { return config::load({text, "conf/job.yaml"}, files); };
  const Config child = load("defaults: middle.yaml\na: 3\nsection: {_override_: true, new: 1}\n");
  CHECK((child.number("a") == 3 && child.number("b") == 2 && child.has("section.new") &&
         !child.has("section.old")));
  CHECK(child.find("b")->file == "conf/middle.yaml");
  CHECK(load("defaults: [{train: big}]\ntrain: {c: 1}\n").number("train.c") == 1);
  CHECK(load("defaults: [_self_, {train: big}]\ntrain: {c: 1}\n").number("train.c") == 9);
  CHECK_CONTAINS(refusal([&] { load("x: 1\ndefaults: gone\n"); }),
                 "conf/job.yaml:2: this file inherits from conf/gone.yaml");
  CHECK_CONTAINS(refusal([&] { load("defaults: loop\n"); }), "inherits from itself");
}

}  // namespace
}  // namespace pipevet::test
