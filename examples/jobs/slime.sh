#!/bin/bash
# GRPO of Qwen3.5-35B with slime. The model comes from models/qwen3.5-35b.json.

ray job submit -- python3 train.py \
  --actor-num-nodes 4 --actor-num-gpus-per-node 8 --colocate \
  --hf-checkpoint Qwen/Qwen3.5-35B-A3B --spec slime_plugins.models.qwen3_5 get_qwen3_5_spec \
  --rollout-batch-size 64 --n-samples-per-prompt 8 --num-steps-per-rollout 2 \
  --rollout-max-prompt-len 1024 --rollout-max-response-len 7168 \
  --tensor-model-parallel-size 2 --sequence-parallel --pipeline-model-parallel-size 2 \
  --expert-model-parallel-size 8 --expert-tensor-parallel-size 1 \
  --recompute-granularity full --recompute-method uniform --recompute-num-layers 1 \
  --use-dynamic-batch-size --max-tokens-per-gpu 16384 --hidden-dropout 0 \
  --sglang-mem-fraction-static 0.7
