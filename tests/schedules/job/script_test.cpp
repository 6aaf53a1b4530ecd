#include <fmt/core.h>

#include "schedules/job/readers.h"
#include "tests/shell.h"

namespace pipevet::test {
namespace {

JobFile script_job(const std::string& text, const ScriptInput& input = {}) {
  Files files;
  return read_script(decode(text, "train.sh"), files, input);
}

/// What the script gives as --num-layers, or why that is not known.
std::string layers_in(const std::string& text, const ScriptInput& input = {}) {
  std::string value;
  const std::string cause =
      refusal([&] { value = script_job(text, input).arguments.text("num_layers").value_or("absent"); });
  return cause == "accepted" ? value : cause;
}

TEST_CASE("a script gives the value that bash itself passes") {
  const Shell shell;
  for (const std::string script : {
           "python t.py --num-layers 1 \\\n --num-layers=8",
           "A=(--num-layers 3 # it's (old)\n # --num-layers 4\n --num-layers 8 \\\n)\npython t.py "
           "\"${A[@]}\"",
           "A=(--bf16); V=2; if [ $V -gt 1 ]; then A+=(--num-layers 8); else A+=(--num-layers 1); fi; python "
           "t.py ${A[*]}",
           "o='--bf16'; o=\"$o \\\n --num-layers 8\"; o+=' --swiglu'; c=\"python t.py $o\"; echo "
           "--num-layers 2; eval $c",
           "N=${N:-${M:-5}}; [ -z \"$T\" ] && T=2; : ${U:=1}; python t.py --num-layers $((N + $T + U))",
           "python t.py --num-layers $(( (2 + 3) * 7 / 2 - 2 ** 3 % 5 + (1 < 2 ? 10 : 20) - -1 + (1 << 2) ))",
           "n=0; for ((i = 0; i < 4; i++)); do ((n += i)); done; for i in {1..2} ; do let n*=2; done; python "
           "t.py --num-layers $n",
           "n=1; while [ $n -lt 9 ]; do n=$(expr $n + 3); [[ $n == 7 ]] && break; done; python t.py "
           "--num-layers $n",
           "n=0; for i in $(seq 1 4); do if ((i % 2)); then continue; fi; n=$((n + i)); done; python t.py "
           "--num-layers $n",
           "M=big-1; case $M in small|tiny) L=1;; big*) L=8 ;; *) L=2;; esac; python t.py --num-layers $L",
           "f() { local L=$1; shift; python t.py --num-layers $L \"$@\"; }; L=1; f 8 --bf16",
           "function f { L=5; return; L=6; }\nf\n(L=7)\necho | L=9 cat\npython t.py --num-layers $L",
           "declare -A D=([a]=4 [b]=8); D[c]=2; K=b; L=(1 2 3); python t.py --num-layers $((${D[$K]} + "
           "${L[-1]} + ${#L[@]}))",
           "P=run/L8.cfg; P=${P##*/}; P=${P%.*}; P=${P,,}; V=P; python t.py --num-layers ${P/l/1}${#V}",
           "if [[ -n $X || ( a != b && ! -z x ) ]]; then L=8; elif true; then L=1; fi; python t.py "
           "--num-layers $L ${X:+--num-layers 2}",
           "L=4; export K=8; bash -c 'python t.py --num-layers ${L:-1}$K' > /dev/null 2>&1",
           "L=8; cat > /dev/null <<EOF\npython t.py --num-layers 1\nEOF\nbash <<EOF\nM=2\npython t.py "
           "--num-layers $L\\$M\nEOF",
           "L=1; [ -n $U ] && L=2; [ $U != 1 ] && L=3; [ $U -eq 0 ] || L=$L$L; L=9 & wait; python t.py "
           "--num-layers $L",
           "D=0,1,2; IFS=,; A=($D); unset IFS; declare -i L=8; L+=${#A[@]}; f() { declare L=1; }; f; python "
           "t.py `# deep` --num-layers $L",
           "set -- a 8; while [ $# -gt 1 ]; do shift; done; python t.py --num-layers $1 | tee /dev/null "
           "&\nwait",
       }) {
    CAPTURE(script);
    shell.write(
        "python",
        "#!/bin/sh\nprintf '%s\\n' \"$@\" | tr = '\\n' | grep -A1 -e --num-layers | tail -n 1 > layers\n");
    shell.write("train.sh", script);
    const std::string real =
        shell("rm -f layers; chmod +x python; env -i PATH=.:$PATH bash train.sh >/dev/null; cat layers").out;
    CHECK(layers_in(script) + "\n" == real);
  }
}

TEST_CASE("a script is never run") {
  const Shell shell;
  shell.write("train.sh",
              "touch a; X=$(touch b); Y=`touch c`; echo > d; eval touch e; cat <(touch f); python t.py "
              "--num-layers 8");
  CHECK_CONTAINS(shell("pipevet check train.sh --gpus 8").err, "lacks --hidden-size");
  CHECK(shell.size() == 1);
}

TEST_CASE("what is unknown matters only where a modelled flag needs it") {
  CHECK(layers_in("R=$(hostname)\ntorchrun --node-rank $R $(pwd)/t.py --save $1 --lr $LR $MORE \"$@\" "
                  "--num-layers 8") == "8");
  CHECK(layers_in("A=(--num-layers 8); if [ -d ckpt ]; then A+=(--load ckpt); fi; python t.py ${A[@]}") ==
        "8");
  CHECK(layers_in("o='--num-layers 8'; grep -q a b && o=\"$o --finetune\"; python t.py $o --bf16") == "8");
  CHECK(layers_in("L=8; if [ ! -f t.py ]; then L=1; exit 1; fi; python t.py --num-layers $L") == "8");
  CHECK(layers_in(
            "DATA=<path to the data>\nwhile true; do python t.py --num-layers 8 && break; sleep 1; done") ==
        "8");

  const std::string counted = "\nN=$(wc -l < hosts)\npython t.py --num-layers $((N * 2))";
  CHECK(layers_in(counted) ==
        "train.sh:2: --num-layers is not known: it rests on '$(wc -l < hosts)', which pipevet does not work "
        "out "
        "(give --env N=VALUE); end the command with `-- --num-layers VALUE`");
  CHECK(layers_in(counted, {{{"N", "4"}}}) == "8");
  CHECK_CONTAINS(layers_in("\npython t.py --num-layers $L --bf16"),
                 "train.sh:2: --num-layers is not known: the script does not set $L");
  CHECK_CONTAINS(layers_in("python t.py --num-layers $((L + 1))"), "--env L=VALUE");
  CHECK(layers_in("python t.py --num-layers ${1:-2}", {{{"1", "8"}}}) == "8");
}

TEST_CASE("a condition that cannot be decided is not guessed") {
  for (const char* script : {
           "if [ -f big ]; then L=8; else L=4; fi; python t.py --num-layers $L",
           "L=4; nvidia-smi | grep -q H100 && L=8; python t.py --num-layers $L",
           "A=(--bf16); [ -f big ] && A+=(--num-layers 8); python t.py \"${A[@]}\"",
           "L=4; case $(hostname) in a*) L=8;; esac; python t.py --num-layers $L",
           "L=0; for h in $(cat hosts); do L=$((L + 1)); done; python t.py --num-layers $L",
           "f() { L=4; [ -f a ] && return; L=8; }; f; python t.py --num-layers $L",
           "for L in 4 8; do [ -f $L ] && break; done; python t.py --num-layers $L",
           "L=4; printf -v L %x 8; python t.py --num-layers $L",
           "read L < layers; python t.py --num-layers $L",
           "L=4; export $(xargs < job.env); python t.py --num-layers $L",
           "eval \"$(cat job.env)\"; python t.py --num-layers ${L:-4}",
           "A='--num-layers 8'; [ -f big ] && A=; python t.py ${A:-}",
       }) {
    CAPTURE(script);
    CHECK_CONTAINS(layers_in(script), "--num-layers is not known");
  }
  for (const std::string before : {"", "--save here", "--log-throughput"}) {
    CHECK_CONTAINS(layers_in("python t.py --num-layers 8 " + before + " $(cat more)"),
                   "cannot tell which flags are added here");
  }
}

TEST_CASE("a script says which unset variables its job rests on") {
  const JobFile job = script_job(
      "L=${L:-8}; OUT=${OUT:-here}; [ -n \"$HALF\" ] && A=--fp16; python t.py --num-layers $L --save $OUT "
      "$A");
  CHECK(job.assumed == std::vector<std::string>{"A, HALF, L unset; give any as --env NAME=VALUE"});
}

TEST_CASE("the number of GPUs comes from the launcher or from Slurm") {
  const auto gpus = [](const std::string& text) {
    return script_job(text + " t.py --num-layers 8").arguments.number("world_size").value_or(0);
  };
  CHECK(gpus("torchrun --nproc_per_node=4") == 4);
  CHECK(gpus("#SBATCH -N 4\ntorchrun --nnodes $SLURM_NNODES --nproc-per-node 8") == 32);
  CHECK(gpus("#SBATCH --nodes=2 --gres=gpu:h100:8\nsrun python") == 16);
  CHECK(gpus("torchrun --nnodes $(wc -l < hosts) --nproc-per-node 8") == 0);
  CHECK(gpus("#SBATCH -N4 --gpus-per-node=8  # was -N2\nsrun python") == 32);
  CHECK(gpus("#SBATCH --ntasks=32\nsrun -N 2 --ntasks-per-node 8 python") == 16);
  CHECK(gpus("#SBATCH --gpus-per-node=8\nsrun python") == 0);
  CHECK(gpus("python") == 0);
  CHECK(gpus("#SBATCH -N 2 --ntasks-per-node=8\n\n  # Then:\nset -e\n#SBATCH -N 8\nsrun python") == 16);
  CHECK(gpus("if [ -f two ]; then N='--nnodes 2'; fi; torchrun $N --nproc-per-node 8") == 0);
  CHECK(gpus("torchrun $(cat options) --nproc-per-node 8") == 0);
  CHECK(gpus("torchrun --node-rank $(cat rank) --nproc-per-node 8") == 8);
  CHECK(gpus("for n in 4 8; do torchrun --nproc-per-node $n t.py --num-layers 8; done #") == 0);
  CHECK(gpus("deepspeed --num_nodes 2 --num_gpus 8") == 16);
}

TEST_CASE("Slurm's tasks are not GPUs where each starts processes of its own") {
  const auto gpus = [](const std::string& launcher) {
    const std::string script = "#SBATCH -N 4 --ntasks-per-node=1\nsrun " + launcher + " t.py --num-layers 8";
    return script_job(script).arguments.number("world_size").value_or(0);
  };
  CHECK(gpus("python") == 4);
  CHECK(gpus("accelerate launch --num_processes 32") == 32);
  for (const char* launcher :
       {"accelerate launch", "torchrun", "python -m torch.distributed.run", "deepspeed"}) {
    CHECK(gpus(launcher) == 0);
  }
}

TEST_CASE("a submitted script has the allocation of its own lines and of sbatch's options") {
  const auto gpus = [](const std::string& sbatch) {
    const std::string script =
        "N=2\n" + sbatch +
        " <<EOF\n#!/bin/bash\n#SBATCH -N $N\n"
        "torchrun --nnodes \\$SLURM_NNODES --nproc-per-node 8 t.py --num-layers 8\nEOF\n";
    return script_job(script).arguments.number("world_size").value_or(0);
  };
  CHECK(gpus("sbatch") == 16);
  CHECK(gpus("sbatch -p batch --nodes 4") == 32);
  CHECK(script_job("srun -n 24 bash -c 'python t.py --num-layers 8'").arguments.number("world_size") == 24U);
}

TEST_CASE("an --env or a --launch that changes nothing gets a warning") {
  const auto warning = [](const std::string& script, const ScriptInput& input) {
    const JobFile job = script_job(script + "; python t.py --num-layers $LAYERS --lr ${2:-1}", input);
    return job.findings.empty() ? "none" : job.findings.front().message;
  };
  CHECK_CONTAINS(warning("echo $LAYERS; LAYERS=2", {{{"LAYERS", "3"}}}), "--env 'LAYERS' has no effect");
  CHECK_CONTAINS(warning(": ${LAYERS:=2}", {{{"LAYER", "3"}}}), "did you mean LAYERS?");
  CHECK_CONTAINS(warning("LAYERS=2", {{{"3", "3"}}}), "--env '3' has no effect");
  CHECK_CONTAINS(warning("LAYERS=2", {.launch = 1}), "--launch has no effect");
  CHECK(warning(": ${LAYERS:=2}", {{{"LAYERS", "2"}, {"2", "0.1"}}}) == "none");
  CHECK(warning("LAYERS=$(cat layers)", {{{"LAYERS", "2"}}}) == "none");
  CHECK(warning("LAYERS=2; [ -n \"$DATA\" ] || exit", {{{"DATA", "here"}}}) == "none");
  CHECK(warning("LAYERS=2", {{{"CUDA_DEVICE_MAX_CONNECTIONS", "1"}}}) == "none");
}

TEST_CASE("code that cannot be read spoils the variables, unless it only sets up software") {
  const std::string launch = "; python t.py --num-layers $L";
  CHECK(layers_in("L=8; eval \"$(conda shell.bash hook)\"; . $(conda info --base)/etc/profile.d/conda.sh; "
                  "$(which python) -V" +
                  launch) == "8");
  CHECK(layers_in("L=4; source <(cat job.env)" + launch, {{{"L", "8"}}}) == "8");
  CHECK_CONTAINS(layers_in("A='--num-layers 8'\neval $(cat job.env)\npython t.py $A"),
                 "no variable is known after '$(cat job.env)' at train.sh:2");
}

TEST_CASE("a script leads into those that it sources or runs") {
  const Scratch folder;
  folder.write("sizes.sh", "L=${L:-2}; K=3");
  folder.write("go.sh",
               "source \"$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)/sizes.sh\"\n. gone.sh\npython "
               "t.py --num-layers $L$K \"$@\"");
  Files files;
  const JobFile job = read_script({"L=8 bash go.sh --bf16", folder.path("train.sh")}, files, {});
  CHECK(job.arguments.text("num_layers") == "83");
  CHECK(job.arguments.is_on("bf16"));
  CHECK_CONTAINS(refusal([&] { files.protect(folder.path("sizes.sh")); }), "this is the input");
  REQUIRE(job.findings.size() == 1);
  CHECK_CONTAINS(job.findings[0].message, "'gone.sh' is not here");
}

TEST_CASE("of several launches the user chooses one") {
  const std::string script = "for L in 4 4 8; do python t.py --num-layers $L; done";
  CHECK_CONTAINS(layers_in(script), "the script has 2 different launches");
  CHECK(layers_in(script, {.launch = 2}) == "8");
  CHECK_CONTAINS(layers_in(script, {.launch = 3}), "--launch");
}

TEST_CASE("a script may be saved by any editor, or hold flags alone") {
  CHECK(layers_in("\xEF\xBB\xBF#!/bin/bash\r\nL=8\r\npython t.py \\\r\n  --num-layers $L\r\n") == "8");
  CHECK(layers_in("# A model.\n--bf16\n--num-layers 8  # deep\n") == "8");
}

TEST_CASE("what a script asks of its caller or of other hosts leaves the rest known") {
  CHECK(layers_in("[ -z \"$DATA\" ] && exit 1\n[ -n \"$OUT\" ] || exit 1\npython t.py --num-layers 8") ==
        "8");
  CHECK_CONTAINS(layers_in("[ -z \"$L\" ] && exit 1\npython t.py --num-layers $L"), "--env L=VALUE");
  CHECK(layers_in("L=8; if $(ssh node \"test -f x\"); then :; fi; python t.py --num-layers $L") == "8");
  CHECK(layers_in("c=\"python t.py --num-layers 8 $UNSET --bf16\"; eval $c") == "8");
}

TEST_CASE("a broken or endless script is refused") {
  CHECK_CONTAINS(layers_in("python t.py --bf16 \\\n# --fp16 \\\n --num-layers 8"),
                 "train.sh:3: these flags never reach Megatron");
  CHECK_CONTAINS(layers_in("for a in 1; do break 2; done"), "does not follow 'break 2'");
  CHECK(layers_in("python t.py --num-layers $((1 / 0))") ==
        "train.sh:1: bash fails here: it cannot evaluate '1 / 0'");
  CHECK_CONTAINS(layers_in("python pretrain_t5.py --num-layers 8"), "the architecture of 'pretrain_t5.py'");
  CHECK(layers_in("if true; then\npython t.py --num-layers 8\n") ==
        "train.sh:3: expected `fi`, for what starts on line 1");
  CHECK_CONTAINS(layers_in("\nA=\"--num-layers 8"), "train.sh:2: '\"--num-layer' is never closed");
  CHECK_CONTAINS(layers_in("echo $DATA; exit 1\npython t.py --num-layers 8"),
                 "exits on line 1 while DATA unset");
  for (const std::string& script :
       {std::string("f() { f; }; f"), std::string("A=x; while :; do A=$A$A; done"),
        std::string("A=A; echo $((A))"), std::string("A='eval $A'; eval $A"), std::string(1000, '(')}) {
    CHECK_CONTAINS(layers_in(script), "limit");
  }
}

}  // namespace
}  // namespace pipevet::test
