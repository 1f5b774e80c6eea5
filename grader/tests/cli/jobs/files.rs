//! A script's writes stay away from the user's files.

use super::{Project, has_no_caveats};
use crate::workbook::{Output, files_in};
use needs::needs;
use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// Each change is read back, so the script ends only if all of them seemed to work.
const WRITER: &str = r#"
import os, pathlib, shutil, sqlite3, subprocess
from safetensors.torch import load_file, save_file

x = torch.ones(4, device="cuda")
with open("log.txt", "a") as log:
    log.write(" and more")
assert open("log.txt").read() == "mine and more"
torch.save({"x": x}, "best.pt")
assert torch.load("best.pt")["x"].shape == (4,)
save_file({"x": x}, "model.safetensors")
assert load_file("model.safetensors")["x"].shape == (4,)
os.makedirs("runs/new")
os.replace("runs/last/state", "runs/new/state")
shutil.rmtree("runs/last")
assert os.listdir("runs") == ["new"] and open("runs/new/state").read() == "mine"
pathlib.Path("link").write_text("through a link")
assert open("target.txt").read() == "through a link"
os.truncate("cut.txt", 0)
os.chmod("cut.txt", 0o600)
subprocess.run("echo child > child.txt && rm gone.txt", shell=True, check=True)
assert open("child.txt").read() == "child\n" and not os.path.exists("gone.txt")
sqlite3.connect("study.db").execute("create table trials (loss)")
"#;

/// What goes round `open`: descriptors, other programs, made-up names, and the current folder.
const ROUNDABOUT: &str = r##"
import ctypes, mmap, os, shutil, subprocess, sys, tempfile

def shell(command, **options):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True, **options).stdout

torch.ones(4, device="cuda")
with open("log.txt") as log:
    os.fchmod(log.fileno(), 0o400)
    os.utime(log.fileno(), (5, 5))
    os.chmod(f"/proc/self/fd/{log.fileno()}", 0o440)
assert (os.stat("log.txt").st_mode & 0o777, os.stat("log.txt").st_mtime) == (0o440, 5)
os.fchmod(os.open("runs", os.O_RDONLY), 0o750)

project = os.getcwd()
open("runs/last/new", "w").close()
os.chdir("runs/last")
assert os.getcwd() == f"{project}/runs/last"
os.makedirs("only/here")
os.chdir("only/here")
assert os.getcwd() == shell("pwd -P").strip() == shell("realpath .").strip() == f"{project}/runs/last/only/here"
os.chdir(project)

assert subprocess.check_output(["./tool.sh"]) == b"./tool.sh says old\n"
shell("sed -i s/old/new/ tool.sh")
assert shell("./tool.sh").endswith("says new\n")
assert shell("env tool.sh", env={"PATH": f"{project}:/usr/bin:/bin"}).endswith("says new\n")
shell("env -i /bin/sh -c 'echo bare > child.txt'")
assert open("child.txt").read() == "bare\n"
shell("tar -cf /dev/null runs && tar -czf all.tar.gz runs && cp -a runs copied && touch -d 2001-01-01 best.pt && mv copied moved")
shell("echo 'int answer(void) { return 42; }' > a.c && cc -shared -o a.so a.c")
assert ctypes.CDLL("./a.so").answer() == 42

# The link is in a folder that nothing has written to.
open("untouched/far", "w").write("through a link")
assert open("untouched/far").read() == open("target.txt").read() == "through a link"
with open("cut.txt", "r+b") as file:
    mmap.mmap(file.fileno(), 0)[:] = b"ours"
os.link("gone.txt", "second name")
open("second name", "w").write("ours")

staged = os.path.join(os.environ["TMPDIR"], "staged.txt")
assert os.path.dirname(staged) == tempfile.gettempdir() and open(staged).read() == "mine"
shutil.rmtree(tempfile.gettempdir())
"##;

/// Everything about each file and folder, but for when it was last read.
pub fn state(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, [i64; 3])> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let of_one = |entry: walkdir::DirEntry| {
        let metadata = entry.path().symlink_metadata().unwrap();
        let facts = [metadata.mode().into(), metadata.ctime(), metadata.ctime_nsec()];
        (entry.path().to_owned(), (std::fs::read(entry.path()).unwrap_or_default(), facts))
    };
    entries.map(of_one).collect()
}

fn fill(project: &Project, script: &str) {
    let names = "log.txt best.pt model.safetensors runs/last/state target.txt cut.txt child.txt \
        gone.txt untouched/file ../tmp/staged.txt";
    names.split_whitespace().for_each(|name| project.write(name, "mine"));
    symlink("target.txt", project.root.join("link")).unwrap();
    symlink("../target.txt", project.root.join("untouched/far")).unwrap();
    project.write("tool.sh", "#!/bin/sh\necho $0 says old\n");
    std::fs::set_permissions(project.root.join("tool.sh"), Permissions::from_mode(0o755)).unwrap();
    project.write("train.py", format!("import torch{script}"));
}

#[needs(safetensors)]
#[test]
fn writes_seem_to_work_and_change_nothing_unless_they_are_allowed() {
    let project = Project::with_pytorch();
    fill(&project, WRITER);
    let before = state(&project.root);
    project.run("why train.py").expect(0, &["✓ steady", "thrown away"]);
    assert_eq!(state(&project.root), before);

    project.ask("\ntorch.ones(4).cuda()\nopen('log.txt', 'w').write('new')", "--allow-writes");
    assert_eq!(std::fs::read(project.root.join("log.txt")).unwrap(), b"new");
}

#[needs(pytorch)]
#[test]
fn descriptors_other_programs_and_the_current_folder_see_the_same_copy() {
    let project = Project::with_pytorch();
    fill(&project, ROUNDABOUT);
    let before = state(&project.root);
    let temporary = project.root.with_file_name("tmp");
    let answer = Output::of(project.command("why train.py --json").env("TMPDIR", &temporary));
    has_no_caveats(&answer.expect(0, &["✓ steady"]).json());
    assert_eq!(state(&project.root), before);
    assert_eq!(files_in(&temporary), [temporary.join("staged.txt")]);
}

#[cfg(target_arch = "x86_64")]
#[needs(pytorch)]
#[test]
fn a_change_that_goes_round_the_c_library_is_refused_with_its_line() {
    let project = Project::with_pytorch();
    let script = "
import ctypes, os
call = ctypes.CDLL(None).syscall
torch.ones(4).cuda()
OPEN, RENAME, UNLINK, CHMOD, FCHMOD, UTIMENSAT = 2, 82, 87, 90, 91, 280
assert call(OPEN, b'log.txt', os.O_TRUNC) == call(RENAME, b'log.txt', b'best.pt') == call(UNLINK, b'link') == -1
assert call(CHMOD, b'link', 0) == call(FCHMOD, os.open('cut.txt', 0), 0) == call(UTIMENSAT, -100, b'runs', None, 0) == -1";
    fill(&project, script);
    let before = state(&project.root);
    let words = ["log.txt was blocked", "train.py:6", "target.txt was blocked", "train.py:7"];
    project.run("why train.py").expect(0, &words);
    assert_eq!(state(&project.root), before);
}

#[needs(pytorch)]
#[test]
fn a_report_or_an_export_never_replaces_its_input() {
    let project = Project::with_pytorch();
    project.write("train.py", "mine");
    for command in ["report", "export"] {
        project.run(&format!("{command} train.py --out ./train.py")).expect(2, &["is the input"]);
    }
    assert_eq!(std::fs::read(project.root.join("train.py")).unwrap(), b"mine");
}
