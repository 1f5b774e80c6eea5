//! `report`, as a browser sees it, and `export`.

use crate::workbook::{MAIN, Output, Workbook};
use needs::needs;
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;

/// Loads the report in a frame as wide as a phone, and writes what it finds into its own body.
const INSPECTOR: &str = r#"<body><iframe src="report.html" style="width:360px" onload="
    const page = this.contentDocument, count = (selector) => page.querySelectorAll(selector).length;
    document.body.textContent = [
        'active', count('script, img, link, iframe, b'), 'plots', count('svg'), 'curves', count('polyline'),
        'dashes', new Set([...page.querySelectorAll('polyline')].map((line) => line.getAttribute('stroke-dasharray'))).size,
        'segments', count('.segment'), 'overflow', page.documentElement.scrollWidth > 360, page.body.innerText].join(' ')
"></iframe>"#;

#[needs(chromium)]
#[test]
fn in_chromium_the_report_fits_a_phone_and_text_stays_text() {
    let Some(workbook) = Workbook::with(&[1, 4]) else { return };
    workbook.edit(
        MAIN,
        "&worn_error)?;",
        "&worn_error)?; // <b>bold</b>\nprint!(\"</pre><script>alert(1)</script>\\x1b[2J\");",
    );
    workbook.edit("exercises/04_model_churn/exercise.toml", "Dead at", "<img src=x> at");
    workbook.run("report --out report.html").expect(0, &["report.html"]);
    let page = workbook.read("report.html");
    assert!(
        !page.contains("<script")
            && !page.contains('\x1b')
            && !page.replace("http://www.w3.org/2000/svg", "").contains("://")
    );

    let mut names = ["chromium", "chromium-browser", "google-chrome"].into_iter();
    let runs = |name: &&str| {
        Command::new(name).arg("--version").output().is_ok_and(|output| output.status.success())
    };
    let browser = names.find(runs).expect("Chromium is on the PATH");
    // Not in the workbook: some versions of Chromium cannot open a file under its awkward name.
    workbook.write("../report.html", page);
    workbook.write("../inspector.html", INSPECTOR);
    let mut command = Command::new(browser);
    command.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update".split(' '));
    command.args([
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
        "inspector.html",
    ]);
    // Chromium refuses to start as root with its sandbox on.
    #[cfg(unix)]
    command.args(
        (std::os::unix::fs::MetadataExt::uid(&workbook.root.metadata().unwrap()) == 0)
            .then_some("--no-sandbox"),
    );
    command.arg(format!("--user-data-dir={}", workbook.scratch.path().join("browser").display()));
    let seen = [
        "active 0 plots 7 curves 21 dashes 3 segments 10 overflow false",
        "alert(1)",
        "&lt;b&gt;bold",
        "&lt;img src=x&gt;",
        "backward never visited",
        "budget",
    ];
    Output::of(command.current_dir(workbook.scratch.path())).expect(0, &seen);
}

/// `pytorch/check-interop` opens these files with PyTorch's own code.
#[test]
fn an_exports_segments_and_history_add_up_to_the_curve() {
    let Some(workbook) = Workbook::with(&[1, 4]) else { return };
    for (exercise, runs_out) in [(1, false), (4, true)] {
        workbook.run(&format!("export {exercise} --out s.pickle")).expect(0, &["s.pickle"]);
        let bytes = std::fs::read(workbook.root.join("s.pickle")).unwrap();
        let snapshot: Value = serde_pickle::from_slice(&bytes, Default::default()).unwrap();
        let segments = snapshot["segments"].as_array().unwrap();
        let trace = snapshot["device_traces"][0].as_array().unwrap();

        let in_use = blocks_in_use(segments);
        assert_eq!(in_use, replay(trace, "alloc", "free_completed"));
        let reserved = segments.iter().map(|s| (number(s, "address"), number(s, "total_size")));
        let reserved = BTreeMap::from_iter(reserved);
        assert_eq!(reserved, replay(trace, "segment_alloc", "segment_free"));
        assert_eq!(trace.last().unwrap()["action"] == "oom", runs_out);

        let checked = workbook.run(&format!("check {exercise} --json")).json();
        let last = checked["exercises"][0]["curve"]["samples"].as_array().unwrap().last().unwrap();
        if !runs_out {
            assert_eq!(in_use.values().sum::<u64>(), last["devices"][0]["requested"]);
            assert_eq!(reserved.values().sum::<u64>(), last["devices"][0]["reserved"]);
        }
        for entry in trace {
            let frame = &entry["frames"][0];
            assert!(frame["filename"].as_str().unwrap().ends_with("main.rs"), "{entry}");
            assert!(number(frame, "line") > 0, "{entry}");
        }
    }
    workbook.write(MAIN, "fn main( {}");
    workbook.run("export 1 --out other.pickle").expect(1, &["nothing to export"]);
}

fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap()
}

/// The requested size at each address. Checks too that each segment's blocks fill it exactly.
fn blocks_in_use(segments: &[Value]) -> BTreeMap<u64, u64> {
    let mut in_use = BTreeMap::new();
    for segment in segments {
        let mut address = number(segment, "address");
        for block in segment["blocks"].as_array().unwrap() {
            assert_eq!(number(block, "address"), address);
            if block["state"] == "active_allocated" {
                in_use.insert(address, number(block, "requested_size"));
            }
            address += number(block, "size");
        }
        assert_eq!(address, number(segment, "address") + number(segment, "total_size"));
    }
    in_use
}

/// The size at each address that the history has taken and not given back.
fn replay(trace: &[Value], take: &str, give_back: &str) -> BTreeMap<u64, u64> {
    let mut taken = BTreeMap::new();
    for entry in trace {
        if entry["action"] == take {
            assert_eq!(taken.insert(number(entry, "addr"), number(entry, "size")), None);
        } else if entry["action"] == give_back {
            assert_eq!(taken.remove(&number(entry, "addr")), Some(number(entry, "size")));
        }
    }
    taken
}
