// What fingerprints alone would get wrong: NaNs, identities, and comparisons that random data never meets.

#include "tests/sim/tensor/blocks.h"

namespace pipevet::test {
namespace {

/// A block whose mesh and one device each apply their own function to `y`.
std::string spelt_twice(const std::string& alone, const std::string& on_mesh) {
  return "mesh dp = 2\ndims s = 8, h = 4\ninput x: [s, h] shard(s, dp)\nparam w: [h, h] grad_sum(dp)\ny = x "
         "@ w\n"
         "output y + ((" +
         on_mesh + ") if dp > 1 else (" + alone + ")): [s, h] shard(s, dp)\n";
}

BlockSizes model_sizes() { return {{"s", 8192}, {"h", 4096}}; }

TEST_CASE("a NaN that only the mesh makes is a fault, at any size") {
  for (const char* on_mesh : {"y + 0 * inf", "y + inf - inf", "y * (inf / inf)", "y + 0 * softmax(y - inf)",
                              "y + 0 * sqrt(-1 - y * y)"}) {
    CAPTURE(std::string(on_mesh));
    CHECK(checked(spelt_twice("y", on_mesh)).errors == "grad-scale");
    CHECK_CONTAINS(checked(spelt_twice("y", on_mesh), model_sizes()).text(), "is not finite");
  }
  const std::string masks =
      "mesh tp = 2\ndims s = 8\ninput x: [s, s]\nm = unsqueeze(arange(s), 1) < arange(s)\n"
      "output softmax(x + to(m, f32) * -inf if tp > 1 else where(m, -inf, x)): [s, s]\n";
  CHECK_CONTAINS(checked(masks).text(), "zero times infinity");
  CHECK(checked(masks, {{"s", 1 << 16}}).errors == "grad-scale");
  CHECK(checked(edited(masks, "to(m, f32) * -inf", "where(m, -inf, 0)")).errors.empty());
}

TEST_CASE("a NaN that needs negative data, or that only one device makes, is undecided") {
  for (const char* detour : {"exp(log(y))", "sqrt(y) ** 2", "y + 0 * log(y)",
                             "y + 0 * log(softplus(x) - 0.3)", "y + where(y > 0, 0 * sqrt(y), 0)"}) {
    CAPTURE(std::string(detour));
    CHECK(checked(spelt_twice("y", detour)).rules() == "undecided");
    CHECK(checked(spelt_twice("y", detour), model_sizes()).rules() == "undecided");
  }
  CHECK_CONTAINS(checked(spelt_twice("y + 0 * inf", "y")).text(), "nothing to compare with");
  CHECK(checked(spelt_twice("log(y)", "log(y)")).rules() == "ok");
}

TEST_CASE("a NaN is found where it needs large data, though larger data saturates a function") {
  for (const char* detour :
       {"y + 0 * relu(sigmoid(x) - 0.2) / relu(sigmoid(x) - 0.2)", "y + 0 * log(softplus(x / 16) - 0.3)"}) {
    CAPTURE(std::string(detour));
    CHECK(checked(spelt_twice("y", detour)).rules() == "undecided");
  }
}

TEST_CASE("a function with a kink does not hide a NaN in the loss") {
  for (const std::string function : {"abs", "relu"}) {
    CAPTURE(function);
    const std::string start = "mesh tp = 2\ndims s = 8\ninput x: [s]\nloss sum(" + function;
    CHECK(checked(start + "(x + 0 * inf if tp > 1 else x))\n").errors == "grad-scale");
  }
}

TEST_CASE("the commonest identities are proved") {
  for (const auto& [alone, on_mesh] : std::initializer_list<std::pair<std::string, std::string>>{
           {"silu(y)", "y * sigmoid(y)"},
           {"sigmoid(y)", "1 - sigmoid(-y)"},
           {"tanh(y)", "2 * sigmoid(2 * y) - 1"},
           {"rsqrt(1 + y * y)", "1 / sqrt(1 + y * y)"},
           {"norm(y)", "y / sqrt(mean(y * y, -1, keepdim=True) + 1e-5)"},
           {"softmax(y)", "exp(y) / sum(exp(y), -1, keepdim=True)"},
       }) {
    CAPTURE(on_mesh);
    CHECK(checked(spelt_twice(alone, on_mesh)).coverage.general);
  }
}

TEST_CASE("another identity is undecided, and hides no fault") {
  for (const auto& [alone, on_mesh] : std::initializer_list<std::pair<std::string, std::string>>{
           {"exp(y + sin(y))", "exp(y) * exp(sin(y))"},
           {"gelu(y)", "0.5 * y * (1 + erf(y * 0.70710678))"},
           {"relu(y)", "maximum(y, 0)"},
           {"abs(y)", "where(y < 0, -y, y)"},
           {"softplus(y)", "log(1 + exp(y))"},
           {"max(y, -1, keepdim=True) / 448", "max(y / 448, -1, keepdim=True)"},
       }) {
    CAPTURE(on_mesh);
    const std::string text = spelt_twice(alone, on_mesh);
    CHECK(checked(text).rules() == "undecided");
    CHECK(checked(text, model_sizes()).rules() == "undecided");
    CHECK(checked(edited(text, "grad_sum", "grad_mean")).factor() == 0.5);
  }
  const std::string amax =
      "mesh tp = 2\ndims f = 16\ninput x: [f] shard(f, tp) no_grad\n"
      "output all_reduce(max(abs(x)) / 448, tp, op=max): []\n";
  CHECK(checked(amax).rules() == "undecided");
  CHECK(checked(edited(amax, "/ 448", "/ -448")).rules() == "placement");
}

TEST_CASE("a difference that is small, or that needs rare data, is a fault") {
  for (const auto& [alone, on_mesh] : std::initializer_list<std::pair<std::string, std::string>>{
           {"gelu(y)", "y * sigmoid(1.702 * y)"},
           {"norm(y)", "y * rsqrt(mean(y * y, -1, keepdim=True) + 1e-6)"},
           {"relu(x)", "minimum(relu(x), 65504)"},
           {"x", "where(x == 7, 0, x)"},
           {"y * y", "y * y * (1 + 1e-12)"},
       }) {
    CAPTURE(on_mesh);
    CHECK_FALSE(checked(spelt_twice(alone, on_mesh)).errors.empty());
  }
}

TEST_CASE("a mean on each rank is wrong, whichever labels it ignores") {
  for (const char* kept :
       {"i != -100", "i >= 0", "i < 50257", "2 * i + 1 != -199", "~((i == -1) | (i == 999))"}) {
    CAPTURE(std::string(kept));
    const std::string text =
        std::string(
            "mesh dp = 2\ndims s = 8\ninput i: [s] int shard(s, dp)\ninput x: [s] no_grad shard(s, dp)\n") +
        "param w: [] grad_mean(dp)\nm = to(" + kept + ", f32)\nloss sum(x * w * m) / sum(m)\n";
    CHECK(checked(text).rules() == "grad-scale");
    CHECK(checked(text, {{"s", 1 << 24}}).rules() == "grad-scale");
    CHECK(checked(edited(text, "/ sum(m)", "/ all_reduce(sum(m), dp, op=mean)")).rules() == "ok");
  }
}

}  // namespace
}  // namespace pipevet::test
