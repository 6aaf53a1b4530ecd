// How a job launches its kernels and moves its tokens: CUDA graphs, recipes of fp8, dispatchers and routing.

#include "tests/sim/cost/predicted.h"

namespace pipevet::test {
namespace {

const std::string balanced = sparse_model + "ep=8 --moe-router-force-load-balancing ";

double step_on(const std::string& flags, const Gpu& gpu) { return predicted(job_from(flags), gpu).step_s; }

Gpu with_launches_of(double microseconds) {
  Gpu gpu = gpu_named("H100");
  gpu.launch_us = microseconds;
  return gpu;
}

TEST_CASE("every release's way to ask for CUDA graphs is read") {
  using enum CudaGraphs::Module;
  const auto modules = [](const std::string& flags) { return job_from(balanced + flags).graphs.modules; };
  using Modules = std::set<CudaGraphs::Module>;
  CHECK(modules("--cuda-graph-scope attn").empty());
  CHECK(modules("--external-cuda-graph --cuda-graph-scope attn moe_router") == Modules{attn, moe_router});
  CHECK(modules("--cuda-graph-impl local --cuda-graph-modules moe_router") ==
        Modules{moe_router, moe_preprocess});
  CHECK(modules("--cuda-graph-impl local --cuda-graph-modules '<CudaGraphModule.attn: 2>'") == Modules{attn});
  CHECK(!modules("--enable-cuda-graph --cuda-graph-scope full").contains(moe));
  CHECK(modules("--enable-cuda-graph --moe-expert-capacity-factor 1 --moe-pad-expert-input-to-capacity")
            .contains(moe));
  CHECK(job_from(balanced + "--cuda-graph-impl local --cuda-graph-scope full_iteration").graphs.whole_step);
  CHECK(job_from(balanced + "--cuda-graph-impl full_iteration").graphs.whole_step);
  CHECK_CONTAINS(refusal([&] { modules("--cuda-graph-impl local --cuda-graph-modules fulll"); }),
                 "not 'fulll'");
}

TEST_CASE("graphs of modules are refused beside what Megatron cannot capture in them") {
  const auto is_refused = [](const std::string& flags) {
    return !job_from(balanced + flags).refusals.empty();
  };
  const std::string whole =
      " --recompute-granularity full --recompute-method uniform --recompute-num-layers 1";
  const std::string experts = " --recompute-granularity selective --recompute-modules moe";
  CHECK(is_refused("--cuda-graph-impl local" + whole));
  CHECK(!is_refused("--cuda-graph-impl full_iteration" + whole));
  for (const std::string listed :
       {"local moe", "local mlp", "transformer_engine moe_preprocess", "full_iteration attn"}) {
    const std::size_t gap = listed.find(' ');
    CHECK(is_refused("--cuda-graph-impl " + listed.substr(0, gap) + " --cuda-graph-modules" +
                     listed.substr(gap)));
  }
  CHECK(is_refused("--external-cuda-graph --cuda-graph-scope moe_router" + experts));
  CHECK(!is_refused("--cuda-graph-impl local --cuda-graph-modules moe_router" + experts));
}

TEST_CASE("graphs spare a slow host as far as they reach, and keep a layer's input and output") {
  const Gpu slow = with_launches_of(500);
  const std::string by_module = "--cuda-graph-impl transformer_engine --cuda-graph-modules attn";
  const double none = step_on(balanced, slow);
  const double attention = step_on(balanced + by_module, slow);
  const double router = step_on(balanced + by_module + " moe_router moe_preprocess", slow);
  CHECK((router < attention && attention < none));
  CHECK(step_on(balanced + "--cuda-graph-impl full_iteration", slow) ==
        step_on(balanced, with_launches_of(0)));
  CHECK(predicted(job_from(balanced), slow).band.bound_by == Bottleneck::host);

  CHECK(predicted(balanced + by_module).peaks[0].activations - predicted(balanced).peaks[0].activations ==
        8 * 2 * (4096.0 * 2048 * 2));
}

TEST_CASE("each recipe of fp8 has its own casts") {
  const std::string fp8 = dense_model + "--fp8-format e4m3 --fp8-recipe ";
  const Gpu blackwell = gpu_named("B200");
  CHECK(predicted(fp8 + "delayed").step_s < predicted(fp8 + "tensorwise").step_s);
  CHECK(predicted(fp8 + "delayed").step_s < predicted(fp8 + "blockwise").step_s);
  CHECK(step_on(fp8 + "delayed", blackwell) < step_on(fp8 + "mxfp8", blackwell));
  const std::string mxfp8 = balanced + "--fp8-format e4m3 --fp8-recipe mxfp8 ";
  CHECK(step_on(mxfp8 + "--use-transformer-engine-op-fuser", blackwell) < step_on(mxfp8, blackwell));
}

TEST_CASE("a flex dispatcher is as fast as its multiprocessors, up to the link's rate") {
  const Gpu gpu = with_launches_of(0);
  const std::string deepep = balanced + "--moe-token-dispatcher-type flex ";
  CHECK(step_on(deepep + "--moe-flex-dispatcher-backend hybridep", gpu) < step_on(deepep, gpu));
  CHECK(step_on(deepep + "--moe-deepep-num-sms 24", gpu) < step_on(deepep, gpu));
  CHECK(step_on(deepep + "--moe-deepep-num-sms 64", gpu) == step_on(deepep + "--moe-deepep-num-sms 96", gpu));
  CHECK(job_from(deepep + "--moe-flex-dispatcher-backend hybridep").not_modelled.empty());
}

TEST_CASE("uneven routing takes time, and a rank that is always fuller takes memory too") {
  const Predicted even = predicted(balanced);
  const Predicted usual = predicted(sparse_model + "ep=8");
  CHECK(usual.step_s > even.step_s);
  CHECK(usual.peak_gib() == even.peak_gib());
  CHECK(predicted(sparse_model + "ep=8 --expert-load 1").step_s == even.step_s);

  // A routed token saves its input, the first product's result and the activation's.
  const Predicted doubled = predicted(sparse_model + "ep=8 --moe-permute-fusion --expert-load 2");
  CHECK(doubled.peaks[0].activations - predicted(balanced + "--moe-permute-fusion").peaks[0].activations ==
        8 * (4 * 4096.0) * (2048 + (3 * 1024)) * 2);
  CHECK(doubled.step_s > predicted(sparse_model + "ep=8 --moe-permute-fusion").step_s);
  CHECK_CONTAINS(refusal([] { job_from(sparse_model + "ep=8 --expert-load 0.5"); }), "at least 1");
  CHECK_CONTAINS(predicted(dense_model + "--expert-load 2").findings, "--expert-load is ignored");
}

TEST_CASE("the loss keeps what its kernel and a deferred gradient need") {
  const double logits = 4096.0 * 32768;
  CHECK(predicted(dense_model + "--cross-entropy-loss-fusion").peaks[0].workspace -
            predicted(dense_model).peaks[0].workspace ==
        4 * logits);
  const std::string two_stages = dense_model + "pp=2 ";
  CHECK(predicted(two_stages + "--defer-embedding-wgrad-compute --wgrad-deferral-limit 3")
                .peaks[1]
                .activations -
            predicted(two_stages).peaks[1].activations ==
        3 * 2 * (logits + (4096 * 2048)));
}

}  // namespace
}  // namespace pipevet::test
