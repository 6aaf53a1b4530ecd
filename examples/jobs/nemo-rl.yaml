# The policy of a GRPO job of Qwen3-235B in NeMo-RL. The model comes from models/qwen3-235b.json.
policy:
  model_name: Qwen/Qwen3-235B-A22B
  train_global_batch_size: 512
  train_micro_batch_size: 1
  max_total_sequence_length: 8192
  sequence_packing:
    enabled: true
    train_mb_tokens: ${mul:${policy.max_total_sequence_length}, ${policy.train_micro_batch_size}}
  megatron_cfg:
    enabled: true
    tensor_model_parallel_size: 4
    sequence_parallel: true
    pipeline_model_parallel_size: 8
    num_layers_in_first_pipeline_stage: 11
    num_layers_in_last_pipeline_stage: 11
    expert_model_parallel_size: 16
    expert_tensor_parallel_size: 1
    activation_checkpointing: true
    optimizer:
      use_distributed_optimizer: true
cluster:
  num_nodes: 16
  gpus_per_node: 8
