//! What is said of a job that runs out of memory, and of what holds that memory.

use super::{Project, holders_add_up, says, text_of};
use needs::needs;
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

#[track_caller]
fn never_says(answer: &Value, word: &str) {
    assert!(!text_of(answer).contains(word), "{word:?} in:\n{}", text_of(answer));
}

/// It runs out with 54 MiB free in pieces, while it wants only 24 MiB more.
#[needs(pytorch)]
#[test]
fn a_job_that_is_too_large_gets_the_split_of_what_it_needs() {
    let code = "
def take(mib): return torch.empty(mib << 18, device='cuda')
weights = [torch.nn.Parameter(triple[0]) for triple in [(take(2), take(9), take(9)) for _ in range(3)]]
optimizer = torch.optim.Adam(weights + [torch.nn.Parameter(take(24))])
for weight in optimizer.param_groups[0]['params']:
    weight.grad = torch.empty_like(weight)
optimizer.step()";
    let answer = Project::with_pytorch().ask(code, "--gpu-memory 64MiB");
    assert_eq!(answer["fit"]["answer"], "does_not_fit");
    never_says(&answer, "fragmentation");
    assert_eq!(answer["lesson"], json!(null));
    holders_add_up(&answer);

    let split = &answer["peak_split"];
    assert_eq!([&split["parameters"], &split["gradients"]], [30 * MIB; 2]);
    assert_eq!(split["optimizer_state"], 60 * MIB);
    says(&answer, &["Given the room, it peaks at 150 MiB allocated.\n   60 MiB  optimizer state"]);
    says(&answer, &["60 MiB  optimizer.state", "2 of float32 [6291456]"]);
    let holders = answer["needed"]["holders"].as_array().unwrap();
    let parts = holders.iter().flat_map(|holder| holder["parts"].as_array().unwrap());
    let largest = json!({"dtype": "float32", "sizes": [6_291_456], "blocks": 2, "bytes": 48 * MIB});
    assert!(parts.into_iter().any(|part| part["shapes"][0] == largest));
}

#[needs(pytorch)]
#[test]
fn a_long_batch_is_shown_beside_a_usual_one() {
    let code = "
head = torch.nn.Linear(64, 4096, bias=False).cuda()
optimizer = torch.optim.SGD(head.parameters())
for length in [100, 120, 110, 120, 2000, 100]:
    loss = 0
    for _ in range(4):
        loss = loss + head(torch.empty(length, 64, device='cuda')).tanh().mean()
    loss.backward()
    optimizer.step()";
    let answer = Project::with_pytorch().ask(code, "");
    says(&answer, &["float32 [2000, 4096]; in a usual step, [120, 4096]", "far larger"]);
    says(&answer, &["The sum at train.py:7 keeps each term's graph"]);
}
