#!/usr/bin/env bash
# Qwen3-235B-A22B on 32 nodes of 8 GPUs. OVERLAP=1 hides the experts' all-to-alls behind compute.
#SBATCH --nodes=32
#SBATCH --gpus-per-node=8

TP=${TP:-2} PP=${PP:-8} VP=${VP:-4} EP=${EP:-32}

model=(
  --num-layers 94 --hidden-size 4096 --ffn-hidden-size 12288 --vocab-size 151936
  --num-attention-heads 64 --group-query-attention --num-query-groups 4 --kv-channels 128 --qk-layernorm
  --num-experts 128 --moe-router-topk 8 --moe-ffn-hidden-size 1536
  --swiglu --normalization RMSNorm --position-embedding-type rope --disable-bias-linear
  --untie-embeddings-and-output-weights --hidden-dropout 0 --attention-dropout 0
)
training=(
  --bf16 --seq-length 4096 --max-position-embeddings 4096 --micro-batch-size 1 --global-batch-size 2048
  --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather
  --moe-grouped-gemm --moe-permute-fusion --moe-router-fusion --cross-entropy-loss-fusion
  --lr 3.9e-6 --train-iters 1000 --mock-data --tokenizer-type NullTokenizer
)
layout=(
  --tensor-model-parallel-size "$TP" --sequence-parallel
  --pipeline-model-parallel-size "$PP" --num-virtual-stages-per-pipeline-rank "$VP"
  --account-for-embedding-in-pipeline-split --account-for-loss-in-pipeline-split
  --expert-model-parallel-size "$EP" --expert-tensor-parallel-size 1 --moe-token-dispatcher-type flex
  --recompute-granularity selective --recompute-modules layernorm moe_act
)
if [[ $OVERLAP == 1 ]]; then
  layout+=(--overlap-moe-expert-parallel-comm --delay-wgrad-compute)
fi

srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 8 --rdzv-backend c10d \
  --rdzv-endpoint "$(scontrol show hostnames | head -n 1)" \
  pretrain_gpt.py "${model[@]}" "${training[@]}" "${layout[@]}"
