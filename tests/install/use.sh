# shellcheck shell=bash
# What every installation must be able to do. Its `python` and `pipevet` are on PATH.

# expect STATUS PATTERN COMMAND...
expect() {
  local wanted=$1 pattern=$2 status=0 output
  shift 2
  output=$("$@" 2>&1) || status=$?
  [[ $status == "$wanted" && $output =~ $pattern ]] && echo "ok: $*" && return
  printf 'FAILED: %s\nwanted status %s and "%s", got status %s and:\n%s\n' "$*" "$wanted" "$pattern" "$status" "$output" >&2
  exit 1
}

package_folder() { python -c 'import pipevet; print(pipevet.__path__[0])'; }

simulates() {
  expect 0 '^15' python -c 'import pipevet as p; print(p.simulate(p.schedule("1f1b", pp=2, microbatches=4)).makespan)'
}

works_alone() {
  cd "$(mktemp -d)" || exit
  cp -r "$(package_folder)/examples" .
  simulates
  expect 1 'wrong-tensor' pipevet check examples/swapped-sends.csv
  expect 0 'peak memory' pipevet sim examples/jobs/qwen3-235b.sh --gpu H100
  expect 0 'ok: ' pipevet check examples/jobs/torchtitan.toml --gpus 128
  expect 0 'pipeline-model-parallel-size' pipevet plan examples/jobs/qwen3-235b.sh --gpu H100
  expect 1 'rank 2' pipevet diagnose examples/dumps
  expect 0 'slow-rank' pipevet compare examples/profiles/*.json.gz
  echo 'a: [' >broken.yaml
  expect 2 'not YAML' pipevet check broken.yaml
  expect 0 'serial run' pipevet run --schedule 1f1b --pp 2 --microbatches 2
  expect 3 'needs the package torch' pipevet capture --nproc 2 examples/capture/sp_norm_grad.py
}

works_with_torch() {
  cd "$(mktemp -d)" || exit
  expect 0 '' python -c 'import pipevet, torch'
  expect 0 '' python -c 'import torch, pipevet'
  expect 1 'grad-scale' pipevet capture --nproc 2 "$(package_folder)/examples/capture/sp_norm_grad.py"
}
