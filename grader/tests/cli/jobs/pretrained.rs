//! `--no-weights`, bitsandbytes and TRL. No test here downloads anything.

use super::{Project, case, holders_add_up, says, text_of};
use crate::workbook::Output;
use needs::needs;
use serde_json::{Value, json};
use std::process::Command;

/// Or transformers would fetch kernels from the Hub for a model on a GPU.
const NO_HUB: [(&str, &str); 2] = [("USE_HUB_KERNELS", "0"), ("HF_HUB_OFFLINE", "1")];

fn run(project: &Project, arguments: &str) -> Output {
    Output::of(project.command(arguments).envs(NO_HUB))
}

/// A Llama's folder, with a tokenizer and no weights.
fn write_llama(project: &Project, mut config: Value) {
    config["model_type"] = json!("llama");
    config["architectures"] = json!(["LlamaForCausalLM"]);
    config["dtype"] = json!("bfloat16");
    project.write("llama/config.json", config.to_string());
    let words = json!({"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "</s>": 1}});
    let tokenizer =
        json!({"added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words});
    project.write("llama/tokenizer.json", tokenizer.to_string());
    let settings = json!({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"});
    project.write("llama/tokenizer_config.json", settings.to_string());
}

#[needs(bitsandbytes)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_a_load_without_weights_takes_what_the_real_load_takes() {
    let script = std::fs::read_to_string(case("libraries/from_pretrained.py")).unwrap();
    let real = Project::with_pytorch();
    real.write("load.py", &script);
    let mut python = Command::new(real.python.as_ref().unwrap());
    python.args(["load.py", "--save"]).current_dir(&real.root).envs(NO_HUB);
    let printed = Output::of(python.env("LD_PRELOAD", real.null_runtime())).expect(0, &[]).stdout;
    assert_eq!(printed.lines().count(), 8);

    // `export` runs it only once.
    let project = Project::with_pytorch();
    project.write("load.py", format!("import sys; sys.stdout = open('printed', 'w')\n{script}"));
    run(&project, "export load.py --out load.pickle --no-weights --allow-writes --timeout 600")
        .expect(0, &[]);
    assert_eq!(std::fs::read_to_string(project.root.join("printed")).unwrap(), printed);
}

#[needs(transformers)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_a_70b_llama_passes_through_the_host_without_filling_it() {
    let project = Project::with_pytorch();
    let config = json!({
        "vocab_size": 128_256, "hidden_size": 8192, "intermediate_size": 28_672,
        "num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8,
    });
    write_llama(&project, config);
    let script = "import os, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained('llama', dtype=torch.float32).half()
if not os.fork():
    os._exit(0)
model.to('cuda', torch.bfloat16).cpu().cuda()
if model.model.norm.weight[0] > 0:
    pass";
    project.write("train.py", script);
    let flags = "--no-weights --gpu-memory 160GiB --memory-limit 1GiB --timeout 600";
    let answer = run(&project, &format!("why train.py --json {flags}")).json();
    assert_eq!(answer["peak_split"]["parameters"], 70_553_706_496_u64 * 2, "{}", text_of(&answer));
    says(&answer, &["the pretrained weights are zeros", "A decision rests on a value"]);
}

#[needs(accelerate)]
#[test]
fn library_a_checkpoint_that_cannot_be_made_up_is_refused() {
    let project = Project::with_pytorch();
    write_llama(&project, json!({"quantization_config": {"quant_method": "fp8"}}));
    project.write(
        "train.py",
        "from transformers import AutoModel\nAutoModel.from_pretrained('llama')",
    );
    run(&project, "why train.py --no-weights --timeout 600")
        .expect(2, &["quantized with fp8", "train.py:2"]);
}

#[needs(bitsandbytes)]
#[test]
fn library_quantized_layers_and_optimizers_have_their_sizes() {
    let script = "
import bitsandbytes as bnb
four = bnb.nn.Linear4bit(1024, 1024, bias=False, compress_statistics=False, quant_type='nf4').cuda()
eight = bnb.nn.Linear8bitLt(1024, 1024, bias=False, has_fp16_weights=False, threshold=6.0).cuda()
plain, paged = (torch.nn.Linear(1024, 1024, bias=False).cuda() for _ in range(2))
optimizers = [bnb.optim.AdamW8bit(plain.parameters()), bnb.optim.PagedAdamW32bit(paged.parameters())]
for _ in range(4):
    eight(four(paged(plain(torch.ones(4096, 1024).cuda())))).sum().backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
_, state = bnb.functional.quantize_4bit(torch.ones(64).cuda())
if state.absmax[0] > 0:
    pass";
    let answer = Project::with_pytorch().ask(script, "--timeout 600");
    holders_add_up(&answer);
    says(&answer, &["✓ steady", "8.00 MiB of managed memory", "taken to meet no outliers"]);
    // Only at the script's own test of what a kernel should have written.
    let caveats = answer["caveats"].as_array().unwrap().iter().map(Value::to_string);
    let decision = String::from_iter(caveats.filter(|it| it.contains("A decision rests")));
    assert!(decision.contains("13") && !decision.contains('8'), "{decision}");

    const WEIGHTS: u64 = 1024 * 1024;
    // A float for each block of 64, and a table of 16; and a float for each row.
    let scales = (WEIGHTS / 64 + 16) * 4 + 1024 * 4;
    let parameters = WEIGHTS / 2 + WEIGHTS + 2 * WEIGHTS * 4;
    assert_eq!(answer["peak_split"]["parameters"], parameters + scales, "{}", text_of(&answer));
    // Two moments of a byte each, with a float for each block of 256 and a table of 256.
    let state = 2 * (WEIGHTS + (WEIGHTS / 256 + 256) * 4);
    assert_eq!(answer["peak_split"]["optimizer_state"], state, "{}", text_of(&answer));
}

const HIDDEN: u64 = 2048;
const VOCABULARY: u64 = 1000;
/// Those of attention and of the MLP, which are all square here.
const MATRICES: u64 = 7;
/// The embedding, the head and three norms.
const OTHER_WEIGHTS: u64 = (2 * VOCABULARY + 3) * HIDDEN;

fn fine_tune(arguments: &str) -> Value {
    let project = Project::with_pytorch();
    let config = json!({
        "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "intermediate_size": HIDDEN,
        "num_hidden_layers": 1, "num_attention_heads": 16,
    });
    write_llama(&project, config);
    project.copy(&case("libraries/sft.py"), "sft.py");
    let command = format!("why sft.py --json --no-weights --timeout 600 -- llama {arguments}");
    let answer = run(&project, &command).expect(0, &[]).json();
    holders_add_up(&answer);
    says(&answer, &["✓ steady", "6 steps, each an update of the optimizer"]);
    let peak = format!("peak {}", answer["summary"]["peak_allocated"]);
    assert!(answer["output"].as_str().unwrap().contains(&peak), "{}", text_of(&answer));
    answer
}

#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_sft_trainer_in_full() {
    // TRL loads a model in float32, whatever its configuration says.
    let weights = (MATRICES * HIDDEN * HIDDEN + OTHER_WEIGHTS) * 4;
    let split = &fine_tune("")["peak_split"];
    assert_eq!(split["parameters"], weights);
    // Fused AdamW counts each of the twelve parameters' steps on the device.
    assert_eq!(split["optimizer_state"], 2 * weights + 12 * 4);
}

#[needs(trl)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_sft_trainer_with_qlora() {
    let answer = fine_tune("--qlora");
    let adapters = MATRICES * 2 * 64 * HIDDEN;
    let managed = format!("{:.2} MiB of managed memory", (2 * adapters) as f64 / 1024.0 / 1024.0);
    says(&answer, &[&managed]);
    // A byte for each block of 64 and a float for each 256 of those, two tables, and an offset.
    let blocks = HIDDEN * HIDDEN / 64;
    let matrix = HIDDEN * HIDDEN / 2 + blocks + (blocks / 256 + 16 + 256 + 1) * 4;
    let weights = MATRICES * matrix + (OTHER_WEIGHTS + adapters) * 2;
    assert_eq!(answer["peak_split"]["parameters"], weights, "{}", text_of(&answer));
}
