//! A verdict holds for the whole job, or says that it cannot tell.

use super::{Project, case, holders_add_up, read_json, says, text_of};
use crate::workbook::files_in;
use needs::needs;
use serde_json::{Value, json};

/// Asks about each case of a folder's `expect.json` whose name is chosen.
fn check(folder: &str, is_chosen: impl Fn(&str) -> bool) {
    let project = Project::with_pytorch();
    for file in files_in(&case(folder)) {
        project.copy(&file, file.file_name().unwrap().to_str().unwrap());
    }
    let cases = read_json(&case(folder).join("expect.json"));
    let cases = Vec::from_iter(cases.as_object().unwrap().iter().filter(|(it, _)| is_chosen(it)));
    assert!(!cases.is_empty());
    for (name, expect) in cases {
        let words = |key: &str| {
            let words = expect[key].as_array().into_iter().flatten();
            Vec::from_iter(words.map(|word| word.as_str().unwrap()))
        };
        let arguments = words("why");
        // The machine's speed must not decide.
        let (script, rest) = (arguments[0], arguments[1..].join(" "));
        let answer = project.run(&format!("why {script} --json --timeout 1200 {rest}"));
        let answer = answer.expect(0, &[]).json();
        let context = format!("{name}:\n{}", text_of(&answer));

        for (key, given) in [("verdict", &answer["verdict"]), ("fit", &answer["fit"]["answer"])] {
            let right = words(key);
            assert!(right.is_empty() || right.contains(&given.as_str().unwrap()), "{context}");
        }
        says(&answer, &words("says"));
        assert!(!words("never_says").iter().any(|it| text_of(&answer).contains(it)), "{context}");
        let peak = answer["summary"]["peak_allocated"].as_u64().unwrap();
        assert!(peak > expect["peak_above"].as_u64().unwrap_or(0), "{context}");
        assert!(peak < expect["peak_below"].as_u64().unwrap_or(u64::MAX), "{context}");
        if let Some(growth) = expect.get("growth_per_step") {
            assert_eq!(&answer["summary"]["growth_per_step"], growth, "{context}");
        }
        holders_add_up(&answer);
    }
}

fn is_slow(name: &str) -> bool {
    !["periodic_leak", "thin_entry", "five_critics", "skip_nan"].contains(&name)
}

#[needs(pytorch)]
#[test]
fn jobs_that_fifty_steps_would_misjudge_get_their_answers() {
    check("whole_jobs", |name| !is_slow(name));
}

#[needs(transformers)]
#[test]
#[ignore = "it takes minutes"]
fn so_do_the_slower_ones_and_their_fixed_forms() {
    check("whole_jobs", is_slow);
}

#[needs(lightning)]
#[test]
#[ignore = "it takes half an hour"]
fn so_do_jobs_from_public_reports() {
    check("public_reports", |_| true);
}

/// Its loop goes on below.
const TRAINING: &str = "
model = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters())
kept = []
for step in range(1, 100_001):
    scores = model(torch.empty(1024, 1024, device='cuda'))
    loss = scores.mean()
    loss.backward()
    optimizer.step()
";

fn ask(rest: &str, flags: &str) -> Value {
    Project::with_pytorch().ask(&format!("{TRAINING}{rest}"), flags)
}

#[needs(pytorch)]
#[test]
fn what_was_not_reached_makes_the_verdict_and_the_fit_unknown() {
    let late =
        "    if step % 90_000 == 0:\n        model(torch.empty(1 << 24, 1024, device='cuda'))";
    let answer = ask(late, "--steps 20 --gpu t4");
    assert_eq!([&answer["verdict"], &answer["fit"]["answer"]], ["unknown"; 2]);
    let place = json!({ "file": "train.py", "line": 11, "reason": "this code has not run yet" });
    assert_eq!(answer["unreached"], json!([place]));
    says(&answer, &["? unknown", "train.py:10  if step % 90_000 == 0:", "Without `--steps`"]);
}

#[needs(pytorch)]
#[test]
fn a_collection_with_a_limit_is_followed_until_it_is_full() {
    let answer = ask("    if len(kept) < 1200:\n        kept.append(scores.detach())", "--gpu t4");
    assert_eq!([&answer["verdict"], &answer["fit"]["answer"]], ["steady", "fits"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn ever_wider_models_grow_only_if_they_are_kept() {
    let sweep = "
kept = []
for width in [1024, 2048, 4096, 8192, 16384]:
    model = torch.nn.Linear(1024, width).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(20):
        model(torch.empty(1024, 1024, device='cuda')).mean().backward()
        optimizer.step()
";
    let project = Project::with_pytorch();
    says(&project.ask(sweep, ""), &["✓ steady", "Its later models are larger"]);
    assert_eq!(project.ask(&format!("{sweep}    kept.append(model)"), "")["verdict"], "grows");
}

#[needs(pytorch)]
#[test]
fn a_loop_over_a_generator_is_stopped_when_it_has_shown_enough() {
    let script = "
model = torch.nn.Linear(1024, 1024).cuda()
def outputs():
    for _ in range(10**8):
        yield model(torch.empty(1024, 1024, device='cuda'))
for output in outputs():
    output.sum()
";
    says(&Project::with_pytorch().ask(script, ""), &["✓ steady", "More would show nothing new"]);
}

#[needs(pytorch)]
#[test]
fn a_few_bytes_a_step_are_weighed_against_the_card() {
    let answer = ask("    kept.append(loss.detach())", "--gpu t4");
    assert_eq!([&answer["verdict"], &answer["fit"]["answer"]], ["steady", "fits"]);
    says(&answer, &["Memory grows 4 B a step. By step 100,000", "It is kept in kept[*]."]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_leak_is_followed_to_the_jobs_end() {
    let answer = ask("    kept.append(scores[:64].detach().clone())", "--gpu t4");
    assert_eq!([&answer["verdict"], &answer["fit"]["answer"]], ["grows", "does_not_fit"]);
    let [room, step] =
        ["room", "runs_out_at_step"].map(|it| answer["outlook"][it].as_u64().unwrap());
    assert!((room / (256 << 10)).abs_diff(step) < 200, "{}", text_of(&answer));
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn growth_that_has_a_limit_is_no_leak() {
    let bounded = "    kept.append(scores.detach())\n    if len(kept) > 300:\n        kept.pop(0)";
    assert_eq!(ask(bounded, "")["verdict"], "steady");
}

#[needs(pytorch)]
#[test]
fn a_model_that_gains_layers_is_shown_the_line_that_adds_them() {
    let code = "
model = torch.nn.Sequential(torch.nn.Linear(1024, 65536), torch.nn.Linear(65536, 1024)).cuda()
for candidate in range(12):
    model.append(torch.nn.Linear(1024, 1024, device='cuda'))
    for _ in range(3):
        with torch.no_grad():
            model[-1](torch.empty(512, 1024, device='cuda'))";
    let answer = Project::with_pytorch().ask(code, "");
    says(&answer, &["✗ grows", "train.py:4  model.append", "(not growing)"]);
}

#[needs(pytorch)]
#[test]
fn a_larger_graph_in_a_late_phase_is_no_leak() {
    let code = "
weight = torch.ones(8, device='cuda', requires_grad=True)
for step in range(460):
    loss = sum(weight.sum() for _ in range(1 if step < 320 else 30))
    loss.backward()";
    let answer = Project::with_pytorch().ask(code, "--steps 1000");
    assert_eq!(answer["verdict"], "steady", "{}", text_of(&answer));
}

#[needs(pytorch)]
#[test]
fn a_size_from_a_made_up_mask_does_not_settle_the_fit() {
    let masked = "    chosen = scores[scores[:, 0] > 0.9]\n    assert 0 < len(chosen) < 512\n    chosen.repeat(4000, 1)";
    let answer = ask(masked, "--gpu t4 --steps 6");
    assert_eq!([&answer["verdict"], &answer["fit"]["answer"]], ["steady", "unknown"]);
}

/// The steps after the first few are not watched, but a branch that is new in one has its values.
#[needs(pytorch)]
#[test]
fn steps_that_are_not_watched_keep_the_peak_and_the_values() {
    let code = "
class Net(torch.nn.Sequential):
    calls = 0
    def forward(self, x):
        self.calls += 1
        if self.calls == 150:
            print(torch.arange(5, device='cuda').nonzero().sum().item())
        return super().forward(x)
model = Net(*[torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.BatchNorm1d(1024)) for _ in range(8)]).cuda()
optimizer = torch.optim.Adam(model.parameters())
scaler, seen = torch.amp.GradScaler(), torch.zeros((), dtype=torch.long, device='cuda')
for step in range(200):
    with torch.autocast('cuda'):
        loss = model(torch.empty(4096 if step == 180 else 512, 1024, device='cuda')).mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    seen += torch.isfinite(loss)
print(seen.item(), scaler.get_scale(), torch.cuda.max_memory_allocated())";
    let answer = Project::with_pytorch().ask(code, "--steps 1000");
    let peak = &answer["summary"]["peak_allocated"];
    assert_eq!(answer["output"], format!("10\n200 65536.0 {peak}\n"));
    assert_eq!(answer["summary"]["steps"], 200);
    says(&answer, &["The batch of step 181 is far larger", "At the peak, during step 181"]);
    assert!(!text_of(&answer).contains("not watched"), "{}", text_of(&answer));
}

#[needs(accelerate)]
#[test]
fn library_an_evaluation_of_trainers_is_waited_for() {
    let project = Project::with_pytorch();
    project.copy(&case("public_reports/trainer_logits.py"), "train.py");
    let answer = project.run("why train.py --json --steps 5 --timeout 600").json();
    says(&answer, &["? unknown", "The `Trainer`'s evaluation, every 500 steps, has not come."]);
}
