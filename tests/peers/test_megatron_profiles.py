"""`pipevet compare` lines the profiles of Megatron-Core's own schedules up with their job."""

import itertools
import json
import subprocess
import time

import pytest
import torch
from megatron.core import parallel_state
from megatron.core.enums import ModelType
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from torch import distributed, multiprocessing, profiler

RANKS, MICROBATCHES, WIDTH = 3, 6, 8
SLOW_RANK, SLOW_MS, USUAL_MS = 1, 40, 5
JOB = (
    f"--num-layers 6 --hidden-size {WIDTH} --num-attention-heads 1 --seq-length 2 --micro-batch-size 1 "
    f"--global-batch-size {MICROBATCHES} --world-size {RANKS} --pipeline-model-parallel-size {RANKS}"
)
# Each case's chunks on a rank, its settings of Megatron-Core, and the same as flags.
CASES = {
    "plain": (None, {}, ""),
    "shapes": (None, {"variable_seq_lengths": True}, "--variable-seq-lengths"),
    "interleaved": (
        2,
        {"overlap_p2p_comm": True, "batch_p2p_comm": False},
        "--num-virtual-stages-per-pipeline-rank 2",
    ),
}


class Chunk(torch.nn.Linear):
    def __init__(self, config, vp_stage):
        super().__init__(WIDTH, WIDTH)
        self.config, self.vp_stage, self.model_type = config, vp_stage, ModelType.encoder_or_decoder

    def set_input_tensor(self, tensors):
        self.received = tensors[0]

    def forward(self, sample):
        hidden = super().forward(sample if self.received is None else self.received)
        time.sleep((SLOW_MS if distributed.get_rank() == SLOW_RANK else USUAL_MS) / 1000)
        return hidden.tanh()


def forward_step(samples, chunk):
    return chunk(next(samples)), lambda output: (output.mean(), {})


def record_case(name, folder):
    chunks, settings, _ = CASES[name]
    parallel_state.initialize_model_parallel(1, RANKS, virtual_pipeline_model_parallel_size=chunks)
    config = TransformerConfig(
        num_layers=6,
        hidden_size=WIDTH,
        num_attention_heads=1,
        pipeline_model_parallel_size=RANKS,
        virtual_pipeline_model_parallel_size=chunks,
        pipeline_dtype=torch.float32,
        moe_token_dispatcher_type="alltoall",
        **settings,
    )
    model = [Chunk(config, vp_stage) for vp_stage in (range(chunks) if chunks else [None])]
    optimizer = torch.optim.SGD(torch.nn.ModuleList(model).parameters(), lr=0.1)
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(2):
            get_forward_backward_func()(
                forward_step_func=forward_step,
                data_iterator=[itertools.repeat(torch.ones(2, 1, WIDTH)) for _ in model],
                model=model,
                num_microbatches=MICROBATCHES,
                seq_length=2,
                micro_batch_size=1,
            )
            optimizer.step()
    profile.export_chrome_trace(f"{folder}/{name}.{distributed.get_rank()}.json")
    parallel_state.destroy_model_parallel()


def on_the_cpu(make):
    return lambda *sizes, **options: make(*sizes, **(options | {"device": "cpu"}))


def record(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.synchronize = lambda: None
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.zeros = on_the_cpu(torch.zeros)
    for name in CASES:
        record_case(name, folder)
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        multiprocessing.spawn(record, (folder,), nprocs=RANKS)
    return folder


def compared(files, flags):
    command = ["build/pipevet", "compare", "--json", *files, "--", *f"{JOB} {flags}".split()]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


@pytest.mark.parametrize("name", CASES)
def test_each_pass_is_found(profiles, name):
    answer = compared(profiles.glob(f"{name}.*"), CASES[name][2])
    assert SLOW_RANK in [finding["rank"] for finding in answer["findings"] if finding["rule"] == "slow-rank"]
    costs = {key: float(value) for key, value in (entry.split("=") for entry in answer["costs"].split(","))}
    assert costs["stages"] == RANKS * (CASES[name][0] or 1)
    assert costs[f"F@{SLOW_RANK}"] >= SLOW_MS
    # The others wait for the slow rank, and that wait is no part of their passes.
    assert USUAL_MS <= costs["F@2"] < SLOW_MS / 2
    assert costs["B@0"] < SLOW_MS / 2


def test_profiles_of_another_job_are_refused(profiles):
    answer = compared(profiles.glob("plain.*"), "--global-batch-size 5")
    assert "not of whole training steps of this job" in answer["findings"][0]["message"]
