//! `report`, as a browser sees it, and `export`.

use crate::workbook::{MAIN, Output, Workbook};
use std::io::Write;
use std::process::Command;

/// Loads the report in a frame as wide as a phone, and writes what it finds into its own body.
const INSPECTOR: &str = r#"<body><iframe src="report.html" style="width:360px" onload="
    const page = this.contentDocument, count = (selector) => page.querySelectorAll(selector).length;
    document.body.textContent = [
        'active', count('script, img, link, iframe, b'), 'plots', count('svg'), 'curves', count('polyline'),
        'dashes', new Set([...page.querySelectorAll('polyline')].map((line) => line.getAttribute('stroke-dasharray'))).size,
        'segments', count('.segment'), 'overflow', page.documentElement.scrollWidth > 360, page.body.innerText].join(' ')
"></iframe>"#;

#[test]
fn in_chromium_the_report_fits_a_phone_and_text_stays_text() {
    let workbook = Workbook::with(&[1, 4]);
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
    let Some(browser) = names.find(|name| {
        Command::new(name).arg("--version").output().is_ok_and(|output| output.status.success())
    }) else {
        assert!(std::env::var_os("REQUIRE_CHROMIUM").is_none(), "Chromium is not on the PATH");
        return writeln!(std::io::stderr(), "SKIPPED: Chromium is not on the PATH").unwrap();
    };
    workbook.write("inspector.html", INSPECTOR);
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
        "active 0 plots 6 curves 18 dashes 3 segments 10 overflow false",
        "alert(1)",
        "&lt;b&gt;bold",
        "&lt;img src=x&gt;",
        "backward never visited",
        "budget",
    ];
    Output::of(command.current_dir(&workbook.root)).expect(0, &seen);
}

/// `pytorch/check-interop` opens these files with PyTorch's own code.
#[test]
fn export_writes_a_pickle_with_segments_history_and_frames() {
    let workbook = Workbook::with(&[1, 4]);
    workbook.run("export 4 --out snapshot.pickle").expect(0, &["snapshot.pickle"]);
    let bytes = std::fs::read(workbook.root.join("snapshot.pickle")).unwrap();
    assert!(bytes.starts_with(b"\x80\x02}") && bytes.ends_with(b"u."));
    let text = String::from_utf8_lossy(&bytes);
    for word in [
        "segments",
        "device_traces",
        "inactive",
        "segment_free",
        "free_completed",
        "oom",
        "main.rs",
    ] {
        assert!(text.contains(word), "{word}");
    }
    workbook.write(MAIN, "fn main( {}");
    workbook.run("export 1 --out other.pickle").expect(1, &["nothing to export"]);
}
