//! A job's report, as Chromium shows it.

use crate::gate::with_two_ranks;
use crate::project::{Output, Project, repository};
use needs::needs;
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// Loads the report at a phone's width and at a desk's, opens every row, and writes what it finds into its own body.
const INSPECTOR: &str = r#"<body><script>
const found = [], escaped = (letter) => "\\u00" + letter.charCodeAt(0).toString(16);
function inspect(frame) {
  const page = frame.contentDocument, all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const bytes = (element) => Number(element.dataset.bytes);
  const sum = (elements) => elements.reduce((total, it) => total + bytes(it), 0);
  const width = (element) => element.getBoundingClientRect().width;
  const tree = page.querySelector(".tree"), shut = tree.innerText;
  const unreachable = all("summary").filter((row) => {
    row.focus();
    if (!row.parentElement.open) row.click();
    return page.activeElement !== row || !row.parentElement.open;
  });
  const bars = all(".fit div").map((bar) => all("span", bar).reduce((total, it) => total + width(it), 0));
  found.push({
    shut,
    open: tree.innerText,
    text: page.body.innerText,
    headings: all("h2").map((it) => it.innerText),
    active: all("script, img, link, iframe, b, a").length,
    unreachable: unreachable.length,
    scrolls: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    peak: bytes(tree),
    wrong_sums: all(".tree, .tree details").filter((it) => sum(all(":scope > [data-bytes]", it)) !== bytes(it)).length,
    wrong_bars: all(".bar").filter((bar) =>
      Math.abs(width(bar) - width(tree) * bytes(bar.closest("[data-bytes]")) / bytes(tree)) > 2.1).length,
    fit: [sum(all(".needs tbody tr")), ...all(".needs tfoot tr").map(bytes)],
    bars,
    background: frame.contentWindow.getComputedStyle(page.body).backgroundColor,
  });
  if (found.length === 2) document.body.textContent = JSON.stringify(found).replace(/[<>&]/g, escaped);
}
</script>
<iframe src="page.html" style="width:320px" onload="inspect(this)"></iframe>
<iframe src="page.html" style="width:1100px" onload="inspect(this)"></iframe>"#;

/// Checks what holds for every report, and returns what was found.
fn in_chromium(project: &Project, options: &[&str]) -> Value {
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    // An address may be there as text, as in PyTorch's OOM message, but nothing may load or link one.
    assert!(!["src=\"", "href=", "url(", "@import"].iter().any(|it| page.contains(it)));
    // Some versions of Chromium cannot open a file under the project's awkward name.
    project.write("../page.html", page);
    project.write("../inspector.html", INSPECTOR);
    let folder = project.root.parent().unwrap();

    let runs = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let browser = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(runs);
    let mut command = Command::new(browser.expect("Chromium is on the PATH"));
    command.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split(' '));
    // Chromium refuses to start as root with its sandbox on.
    command.args((folder.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", folder.join("browser").display())).args(options);
    command.args(["--allow-file-access-from-files", "--dump-dom", "inspector.html"]);
    let dom = Output::of(command.current_dir(folder)).expect(0, &["<body>["]).stdout;

    let body = dom.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    let mut found: Vec<Value> = serde_json::from_str(body).unwrap();
    for seen in &found {
        for fault in ["active", "unreachable", "wrong_sums", "wrong_bars"] {
            assert_eq!(seen[fault], 0, "{fault} in {seen:#}");
        }
        assert_eq!(seen["scrolls"], false);
    }
    let widest = |it: &Value| it["bars"][1].as_f64().unwrap_or(0.0);
    found.sort_by(|a, b| widest(a).total_cmp(&widest(b)));
    found.pop().unwrap()
}

#[track_caller]
fn has(text: &Value, words: &[&str]) {
    // That is how Chromium writes a no-break space as it dumps the inspector's body.
    let text = text.as_str().unwrap().replace("&nbsp;", " ");
    let flat = Vec::from_iter(text.split_whitespace()).join(" ");
    words.iter().for_each(|word| assert!(flat.contains(word), "no {word:?} in:\n{flat}"));
}

const EACH_RANK: &str = r#"model = torch.nn.Linear(1024, 1024).cuda()
a_very_long_name_that_has_no_place_to_break_on_a_phone = {"<b>": torch.ones(1 + rank, 1 << 28, device="cuda")}  # <img src=x>
for step in range(4):
    model(torch.ones(64, 1024, device="cuda")).relu().sum().backward()
    dist.all_reduce(model.weight.grad)
print("</pre><script>alert(1)</script>", flush=True)"#;

#[needs(pytorch)]
#[needs(chromium)]
#[test]
fn a_job_with_ranks_has_its_fit_each_rank_and_holders_that_add_up() {
    let project = with_two_ranks(EACH_RANK);
    project
        .run("report --gpu t4 --out page.html --gpus 2 -- sh ranks.sh")
        .expect(0, &["page.html"]);
    let seen = in_chromium(&project, &[]);

    let headings = ["The fit", "Each rank", "The curves", "The holders at the peak", "In full"];
    assert_eq!(seen["headings"], json!(headings));
    has(&seen["text"], &["✓ steady", "It fits in the Tesla T4's 14.6 GiB", "<script>alert(1)"]);
    has(&seen["text"], &["130 MiB the CUDA context", "400 MiB NCCL's buffers"]);
    has(&seen["text"], &["rank 0's GPU 0 1.0", "rank 1's GPU 1 2.0", "is of rank 1"]);
    has(&seen["shut"], &["2 GiB inputs, outputs", "parameters", "gradients"]);
    assert!(!seen["shut"].as_str().unwrap().contains("float32"));
    has(
        &seen["open"],
        &["2 GiB a_very_long_name", "at train.py:7", "# <img src=x>", "1 × float32 [2, 268435456]"],
    );

    let figure = |list: &str, index: usize| seen[list][index].as_f64().unwrap();
    assert_eq!(figure("fit", 0), figure("fit", 1), "the parts make up what it needs");
    let (drawn, due) = (figure("bars", 0) / figure("bars", 1), figure("fit", 1) / figure("fit", 2));
    assert!((drawn - due).abs() < 0.01, "{drawn} is drawn for {due}");
    assert_eq!(seen["background"], "rgb(255, 255, 255)");
}

#[needs(chromium)]
#[test]
fn a_snapshot_has_its_lines_in_the_dark_too() {
    let project = Project::new();
    let snapshot = repository().join("pytorch/test_scripts/snapshots/leak.pickle");
    project.write("leak.pickle", std::fs::read(snapshot).unwrap());
    Output::of(&mut project.command("report leak.pickle --out page.html")).expect(0, &[]);
    let seen = in_chromium(&project, &["--blink-settings=preferredColorScheme=0"]);

    assert_eq!(seen["headings"], json!(["The curves", "The holders at the peak", "In full"]));
    has(&seen["open"], &["2 MiB made by leak() at record.py:27 2 MiB 8 × 256 KiB"]);
    let why = Output::of(&mut project.command("why leak.pickle --json")).json();
    assert_eq!(seen["peak"], why["summary"]["peak_requested"]);
    assert_eq!(seen["background"], "rgb(22, 25, 29)");
}

/// A small tensor pins the segment of a large one that is gone.
const PINNED: &str = "import torch
take = lambda mib: torch.empty(mib << 20, dtype=torch.uint8, device='cuda')
take(600)
small = take(30)
large = take(700)";

#[needs(pytorch)]
#[needs(chromium)]
#[test]
fn a_job_that_does_not_fit_has_its_remedies() {
    let project = Project::new();
    project.write("train.py", PINNED);
    project.run("report train.py --gpu-memory 1GiB --out page.html").expect(0, &["page.html"]);
    let seen = in_chromium(&project, &[]);
    assert_eq!(seen["headings"][1], "Remedies");
    has(
        &seen["text"],
        &["does not fit", "expandable segments: 730 MiB", "expandable_segments:True"],
    );
}
