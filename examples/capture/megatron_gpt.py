"""Trains a tiny GPT with Megatron-Core's own model, schedule, gradient finalizer and optimizer."""

import argparse
import os

import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.moe import moe_utils
from megatron.core.transformer.transformer_block import TransformerBlockSubmodules

LAYERS, SEQUENCE, VOCABULARY, GLOBAL_BATCH = 2, 8, 64, 4

parser = argparse.ArgumentParser(description=__doc__)
for axis in ("tp", "pp", "ep"):
    parser.add_argument(f"--{axis}", type=int, default=1)
parser.add_argument("--experts", type=int)
parser.add_argument("--hidden", type=int, default=16)
parser.add_argument("--bf16", action="store_true")
parser.add_argument("--distributed-optimizer", action="store_true")
parser.add_argument("--mark", default="", help="a parameter to mark for the finalizer's sum over tp")
args = parser.parse_args()
dtype = torch.bfloat16 if args.bf16 else torch.float32
moe_utils.te_general_gemm = None  # Release 0.16 defines it only if Transformer Engine is installed.


class SequenceParallelNorm(torch.nn.RMSNorm):
    """Megatron's own norms need Apex or Transformer Engine for sequence parallelism."""

    def __init__(self, config, hidden_size, eps, **unused):
        super().__init__(hidden_size, eps)
        self.weight.sequence_parallel = config.sequence_parallel


def build_model():
    config = TransformerConfig(
        num_layers=LAYERS,
        hidden_size=args.hidden,
        num_attention_heads=4,
        hidden_dropout=0,
        attention_dropout=0,
        add_bias_linear=False,
        tensor_model_parallel_size=args.tp,
        sequence_parallel=args.tp > 1,
        pipeline_model_parallel_size=args.pp,
        expert_model_parallel_size=args.ep,
        num_moe_experts=args.experts,
        moe_token_dispatcher_type="alltoall",
        bf16=args.bf16,
        params_dtype=dtype,
        pipeline_dtype=dtype,
        deallocate_pipeline_outputs=True,
        finalize_model_grads_func=finalize_model_grads,
    )
    layer = get_gpt_layer_local_spec(num_experts=args.experts)
    layer.submodules.input_layernorm = layer.submodules.pre_mlp_layernorm = SequenceParallelNorm
    block = TransformerBlockSubmodules([layer] * (LAYERS // args.pp), SequenceParallelNorm)
    gpt = GPTModel(
        config,
        block,
        VOCABULARY,
        SEQUENCE,
        pre_process=parallel_state.is_pipeline_first_stage(),
        post_process=parallel_state.is_pipeline_last_stage(),
        share_embeddings_and_output_weights=True,
    )
    for name, parameter in gpt.named_parameters():
        if name == args.mark:
            parameter.sequence_parallel = True
    reduction = DistributedDataParallelConfig(True, use_distributed_optimizer=args.distributed_optimizer)
    return DistributedDataParallel(config, reduction, gpt.to("cuda", dtype))


def forward_step(samples, model):
    tokens = next(samples)[None].cuda()
    positions = torch.arange(SEQUENCE, device="cuda")[None]
    losses = model(tokens[:, :-1], positions, None, labels=tokens[:, 1:])
    return losses, lambda losses: (losses.mean(), {})


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
parallel_state.initialize_model_parallel(args.tp, args.pp, expert_model_parallel_size=args.ep)
torch.manual_seed(parallel_state.get_pipeline_model_parallel_rank())
tensor_parallel.model_parallel_cuda_manual_seed(torch.initial_seed())
model = build_model()
settings = {"bf16": args.bf16, "params_dtype": dtype, "use_distributed_optimizer": args.distributed_optimizer}
optimizer = get_megatron_optimizer(OptimizerConfig(lr=1e-3, **settings), [model])
model.config.grad_scale_func = optimizer.scale_loss
data = torch.randint(
    VOCABULARY, (100, GLOBAL_BATCH, SEQUENCE + 1), generator=torch.Generator().manual_seed(0)
)
for batch in data:
    samples = batch[parallel_state.get_data_parallel_rank() :: parallel_state.get_data_parallel_world_size()]
    model.zero_grad_buffer()
    optimizer.zero_grad()
    get_forward_backward_func()(
        forward_step_func=forward_step,
        data_iterator=iter(samples),
        model=model,
        num_microbatches=len(samples),
        seq_length=SEQUENCE,
        micro_batch_size=1,
    )
    optimizer.step()
