#!/bin/bash
# GRPO of Qwen3-235B with verl. The model comes from models/qwen3-235b.json.

actor=actor_rollout_ref.actor
config=$actor.megatron.override_transformer_config

python3 -m verl.trainer.main_ppo model_engine=megatron \
  trainer.nnodes="${NODES:-16}" trainer.n_gpus_per_node=8 \
  data.max_prompt_length=2048 data.max_response_length=6144 \
  actor_rollout_ref.model.path=Qwen/Qwen3-235B-A22B actor_rollout_ref.rollout.n=8 \
  $actor.ppo_mini_batch_size=64 $actor.use_dynamic_bsz=True $actor.ppo_max_token_len_per_gpu=16384 \
  $actor.megatron.tensor_model_parallel_size=4 $actor.megatron.pipeline_model_parallel_size=8 \
  $actor.megatron.expert_model_parallel_size=16 $actor.megatron.expert_tensor_parallel_size=1 \
  +$config.account_for_embedding_in_pipeline_split=True +$config.account_for_loss_in_pipeline_split=True \
  $config.recompute_granularity=full $config.recompute_method=uniform $config.recompute_num_layers=1 \
  "$@"
