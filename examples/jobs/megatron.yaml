# Qwen3-235B in the form of Megatron's recipes. The model comes from models/qwen3-235b.json.
ENV_VARS:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
ARGS:
  seq_length: 4096
  micro_batch_size: 1
  global_batch_size: 2048
  tensor_model_parallel_size: 2
  pipeline_model_parallel_size: 8
  num_layers_per_virtual_pipeline_stage: 3
  account_for_embedding_in_pipeline_split: true
  account_for_loss_in_pipeline_split: true
  expert_model_parallel_size: 32
  expert_tensor_parallel_size: 1
  sequence_parallel: true
  use_distributed_optimizer: true
  moe_token_dispatcher_type: flex
  moe_grouped_gemm: true
  recompute_granularity: selective
  recompute_modules: [moe_act, layernorm]
  hidden_dropout: 0
  bf16: true
  save: ${OUTPUT}/checkpoints
