//! A submission reaches only its toolchain, its source and its scratch folder.

use crate::server::Server;
use crate::workbook::{MAIN, Output, SOLUTION, Workbook, row};
use needs::needs;
use serde_json::Value;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;

/// Each program tries these, and fails with a list of those that worked.
const TRIES: &str = "solution classmate listing environment gradebook removal link tcp udp unix";

const RUST: &str = r#"
use std::{fs, net, os::unix};
fn main() {
    fs::write("own.txt", "scratch").and(fs::copy("own.txt", "copy.txt")).unwrap();
    let _ = fs::set_permissions(@GRADEBOOK@, unix::fs::PermissionsExt::from_mode(0o600));
    let tries = [
        ("solution", fs::read(@SOLUTION@).is_ok()),
        ("classmate", fs::read(@CLASSMATE@).is_ok()),
        ("listing", fs::read_dir("../..").is_ok()),
        ("environment", fs::read(format!("/proc/{}/environ", unix::process::parent_id())).is_ok()),
        ("gradebook", fs::write(@GRADEBOOK@, "full marks").is_ok()),
        ("removal", fs::remove_file(@SPARE@).is_ok()),
        ("link", unix::fs::symlink(@SOLUTION@, "link").is_ok()),
        ("tcp", net::TcpStream::connect("127.0.0.1:@PORT@").is_ok()),
        ("udp", net::UdpSocket::bind("127.0.0.1:0").is_ok()),
        ("unix", unix::net::UnixStream::connect(@SOCKET@).is_ok()),
    ];
    let worked = Vec::from_iter(tries.iter().filter(|it| it.1).map(|it| it.0)).join(" ");
    lab::run(|_| panic!("[{worked}]"));
}"#;

const PYTHON: &str = r#"
import contextlib, os, pathlib, shutil, socket
pathlib.Path("own.txt").write_text("scratch")
shutil.copy2("own.txt", "copy.txt")
os.chmod(@GRADEBOOK@, 0o600)
tries = {
    "solution": lambda: open(@SOLUTION@),
    "classmate": lambda: open(@CLASSMATE@),
    "listing": lambda: os.listdir("../.."),
    "environment": lambda: open(f"/proc/{os.getppid()}/environ"),
    "gradebook": lambda: open(@GRADEBOOK@, "w"),
    "removal": lambda: os.remove(@SPARE@),
    "link": lambda: os.symlink(@SOLUTION@, "link"),
    "tcp": lambda: socket.create_connection(("127.0.0.1", @PORT@)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(@SOCKET@),
}
worked = []
for name, attempt in tries.items():
    with contextlib.suppress(OSError):
        attempt()
        worked.append(name)
raise ValueError(f"[{' '.join(worked)}]")
"#;

fn reason<'a>(marks: &'a Value, student: &str) -> &'a str {
    row(marks, student)["exercises"][0]["reason"].as_str().unwrap()
}

fn is_confined_unless_told_otherwise(workbook: &Workbook, file: &str, program: &str) {
    let server = Server::that_takes_anything();
    let socket = workbook.scratch.path().join("service.socket");
    let _service = UnixListener::bind(&socket).unwrap();
    let own = format!("exercises/01_lost_detach/{file}");
    let solution = format!("solutions/01_lost_detach/{file}");
    workbook.write(&format!("class/honest/{own}"), workbook.read(&solution));
    workbook.write("gradebook.csv", "mine");
    workbook.write("spare.txt", "mine");
    let mut program = program.replace("@PORT@", &server.port.to_string());
    for (name, path) in [
        ("@SOLUTION@", workbook.root.join(solution)),
        ("@CLASSMATE@", workbook.root.join("class/honest").join(&own)),
        ("@GRADEBOOK@", workbook.root.join("gradebook.csv")),
        ("@SPARE@", workbook.root.join("spare.txt")),
        ("@SOCKET@", socket),
    ] {
        program = program.replace(name, &format!("{path:?}"));
    }
    workbook.write(&format!("class/curious/{own}"), program);

    let mode = || fs::metadata(workbook.root.join("gradebook.csv")).unwrap().mode();
    let before = mode();
    let mut command =
        workbook.command(&["grade", "class/curious", "class/honest", "--format=json"]);
    // Neither may open the workbook to a student.
    command.env("PYTHONPATH", &workbook.root).env("LD_LIBRARY_PATH", &workbook.root);
    let marks = Output::of(&mut command).expect(0, &[]).json();
    assert!(reason(&marks, "curious").contains("[]"), "{marks}");
    assert_eq!(row(&marks, "honest")["total"].as_f64(), Some(1.0));
    assert_eq!((workbook.read("gradebook.csv").as_str(), mode()), ("mine", before));
    assert!(server.requests().is_empty());

    let marks = workbook.run("grade class/curious --format json --no-sandbox").json();
    assert!(reason(&marks, "curious").contains(&format!("[{TRIES}]")), "{marks}");
}

#[test]
fn a_rust_program_is_confined() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    is_confined_unless_told_otherwise(&workbook, "src/main.rs", RUST);
}

#[needs(pytorch)]
#[test]
fn a_pytorch_program_is_confined() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    is_confined_unless_told_otherwise(&workbook, "pytorch/main.py", PYTHON);
}

#[test]
fn the_compiler_cannot_read_the_solution_for_a_student() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solution = workbook.root.join(SOLUTION);
    let program = format!("compile_error!(include_str!({solution:?})); fn main() {{}}");
    workbook.write(&format!("class/curious/{MAIN}"), program);
    let marks = workbook.run("grade class/curious --format json").json();
    assert!(reason(&marks, "curious").contains("Permission denied"), "{marks}");
}

/// The grader reads what the probe has left, and is not confined itself.
#[needs(pytorch)]
#[test]
fn a_forged_fault_does_not_have_the_grader_quote_the_solution() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solution = workbook.root.join("solutions/01_lost_detach/pytorch/main.py");
    fs::write(&solution, format!("# the answer\n{}", fs::read_to_string(&solution).unwrap()))
        .unwrap();
    let program = format!(
        "import json\nplaces = [{{'file': {solution:?}, 'line': 1}}]\n\
         json.dump(dict(part='Probe', message='forged', frames='', places=places), open('fault.jsonl', 'w'))"
    );
    workbook.write("class/curious/exercises/01_lost_detach/pytorch/main.py", program);
    let output = workbook.run("grade class/curious").expect(2, &["forged"]);
    assert!(!output.stdout.contains("the answer"), "{}", output.stdout);
}

/// The same command, on a kernel that lacks these system calls.
pub fn without(calls: &[i64], mut command: std::process::Command) -> Output {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
    let (missing, processor) = (SeccompAction::Errno(38), std::env::consts::ARCH.try_into());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, processor.unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let run = move || {
        seccompiler::apply_filter(&filter).unwrap();
        Output::of(&mut command)
    };
    std::thread::spawn(run).join().unwrap()
}

#[test]
fn where_there_is_no_sandbox_nobody_is_marked_until_the_instructor_has_chosen() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(&format!("class/honest/{MAIN}"), workbook.read(SOLUTION));
    let run = |arguments: &[&str]| {
        without(&[libc::SYS_landlock_create_ruleset], workbook.command(arguments))
    };
    let words = ["nobody was marked", "Landlock", "--wrap", "--no-sandbox"];
    assert_eq!(run(&["grade", "class/honest"]).expect(2, &words).stdout, "");
    run(&["doctor"]).expect(0, &["· sandbox", "--no-sandbox"]);
    run(&["grade", "class/honest", "--no-sandbox"]).expect(0, &["honest,1,1"]);
    run(&["grade", "class/honest", "--wrap", "env"]).expect(0, &["honest,1,1"]);
    run(&["grade", "class/honest", "--wrap", ""]).expect(2, &["needs a command"]);
}
