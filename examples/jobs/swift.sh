#!/bin/bash
# LoRA of Qwen3.5-35B with ms-swift. The model comes from models/qwen3.5-35b.json.

NPROC_PER_NODE=8 megatron sft \
  --model Qwen/Qwen3.5-35B-A3B --dataset chats.jsonl --packing true --max_length 8192 \
  --tuner_type lora --lora_rank 16 \
  --tensor_model_parallel_size 2 --sequence_parallel true --expert_model_parallel_size 8 \
  --micro_batch_size 1 --global_batch_size 64 \
  --recompute_granularity full --recompute_method uniform --recompute_num_layers 1
