"""Turns a published run that gives only its sizes into Megatron's flags."""

from typing import Any

Json = dict[str, Any]

PLAIN = "--swiglu --disable-bias-linear --normalization RMSNorm --position-embedding-type rope"
TUNED = (
    f"{PLAIN} --hidden-dropout 0 --attention-dropout 0 --cross-entropy-loss-fusion --moe-grouped-gemm "
    "--moe-permute-fusion --cross-entropy-fusion-impl te"
)
OVERLAPPED = f"{TUNED} --moe-router-fusion --overlap-grad-reduce --overlap-param-gather"

# What each source's own scripts set, beside what a row says.
RECIPES = {
    "selene": "--attention-backend unfused --max-position-embeddings 2048 --no-overlap-p2p-communication",
    "simumax": TUNED,
    "modelzoo": f"{OVERLAPPED} --fp8-recipe blockwise",
    "bridge": f"{OVERLAPPED} --fp8-recipe tensorwise --grad-reduce-in-bf16",
}

# Flags that a key of a row, or of its model, gives a value to.
VALUES = {
    "layers": "--num-layers",
    "hidden": "--hidden-size",
    "ffn": "--ffn-hidden-size",
    "heads": "--num-attention-heads",
    "head_dim": "--kv-channels",
    "vocab": "--vocab-size",
    "experts": "--num-experts",
    "topk": "--moe-router-topk",
    "expert_ffn": "--moe-ffn-hidden-size",
    "shared_expert_ffn": "--moe-shared-expert-intermediate-size",
    "q_rank": "--q-lora-rank",
    "kv_rank": "--kv-lora-rank",
    "qk_dim": "--qk-head-dim",
    "rope_dim": "--qk-pos-emb-head-dim",
    "v_dim": "--v-head-dim",
    "gpus": "--world-size",
    "tp": "--tensor-model-parallel-size",
    "pp": "--pipeline-model-parallel-size",
    "vp": "--num-virtual-stages-per-pipeline-rank",
    "cp": "--context-parallel-size",
    "ep": "--expert-model-parallel-size",
    "etp": "--expert-tensor-parallel-size",
    "cp_comm": "--cp-comm-type",
    "micro_batch": "--micro-batch-size",
    "global_batch": "--global-batch-size",
    "seq": "--seq-length",
}


def model_flags(run: Json) -> str:
    flags = [f"{flag} {run[key]}" for key, flag in VALUES.items() if run.get(key) is not None]
    if "mla" in run:
        flags.append("--multi-latent-attention")
    else:
        flags.append(f"--group-query-attention --num-query-groups {run['kv_heads']}")
    if "mla" in run or run["model"].startswith("qwen3"):
        flags.append("--qk-layernorm")
    if not run.get("tied_embeddings", True):
        flags.append("--untie-embeddings-and-output-weights")
    if dense := run.get("dense_layers"):
        flags.append(f"--moe-layer-freq '[0]*{dense}+[1]*{run['layers'] - dense}'")
    return " ".join([*flags, f"--swiglu {run['gated_mlp']}"])


def training_flags(run: Json) -> str:
    granularity, _, modules = run["recompute"].partition(":")
    sequence_parallel = run.get("sequence_parallel", True) and run["tp"] > 1
    # The model zoo overlaps tensor parallelism in bf16, and Bridge does for dense models.
    overlaps_tp = {"modelzoo": run["precision"] == "bf16", "bridge": "experts" not in run}
    choices = {
        "--fp16": run["precision"] == "fp16",
        "--bf16": run["precision"] != "fp16",
        "--fp8-format hybrid --fp8-param-gather": run["precision"] == "fp8",
        "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1": granularity
        == "full",
        f"--recompute-granularity selective --recompute-modules {modules.replace(',', ' ')}": modules,
        "--sequence-parallel": sequence_parallel,
        "--tp-comm-overlap": sequence_parallel and overlaps_tp.get(run["source"]),
        "--use-distributed-optimizer": run.get("distributed_optimizer", True),
        "--moe-token-dispatcher-type " + ("flex" if run.get("dispatcher") == "deepep" else "alltoall"): True,
        "--moe-expert-capacity-factor 1 --moe-pad-expert-input-to-capacity": "padded"
        in run.get("routing", ""),
        "--moe-router-force-load-balancing": run.get("routing") == "forced balance",
        "--cuda-graph-impl transformer_engine": run.get("cuda_graphs"),
        "--overlap-moe-expert-parallel-comm --delay-wgrad-compute": run.get("ep_overlap"),
        "--account-for-embedding-in-pipeline-split --account-for-loss-in-pipeline-split": run.get(
            "embedding_and_loss_count_as_layers"
        ),
    }
    return " ".join(flags for flags, chosen in choices.items() if chosen)


def flags_of(row: Json, models: Json) -> str:
    model = models[row["model"]]
    run = model | model.get("mla", {}) | row
    return f"{RECIPES.get(run['source'], OVERLAPPED)} {model_flags(run)} {training_flags(run)}"
