//! A job reads from the two hubs, and only a finished download of a new file reaches a cache.

use super::Project;
use super::files::state;
use crate::server::{Server, response};
use crate::workbook::{Output, files_in, zipped};
use needs::needs;
use std::fs;
use std::path::PathBuf;

const COMMIT: &str = "0123456789012345678901234567890123456789";
const WEIGHTS: &str = "the real weights";

/// A hub with one model, whose weights are on another server, as the real one has them.
fn hub_and_storage() -> (Server, Server) {
    let storage = Server::start(|request| match request.split(' ').nth(1).unwrap() {
        "/broken.pt" => response("200 OK", "", WEIGHTS).replace(" weights", ""),
        _ => response("200 OK", "", WEIGHTS),
    });
    let elsewhere = storage.url();
    let hub = Server::start(move |request| {
        let path = request.split([' ', '?']).nth(1).unwrap();
        let file = r#"{"type": "file", "path": "model.bin", "size": 16, "oid": "1"}"#;
        let model = format!(
            r#"{{"id": "test/model", "sha": "{COMMIT}", "siblings": [{{"rfilename": "model.bin"}}]}}"#
        );
        let facts =
            format!("X-Repo-Commit: {COMMIT}\r\nX-Linked-Etag: \"abc\"\r\nX-Linked-Size: 16\r\n");
        match path {
            _ if path.contains("/tree/") => response("200 OK", "", &format!("[{file}]")),
            _ if path.starts_with("/api/models") => response("200 OK", "", &model),
            _ if path.ends_with("/model.bin") => {
                response("302 Found", &format!("{facts}Location: {elsewhere}/abc\r\n"), "")
            }
            _ => response("404 Not Found", "", ""),
        }
    });
    (hub, storage)
}

fn why(project: &Project, hub: &str, script: &str, flags: &str) -> Output {
    let start = "import os, shutil, sys, torch\ntorch.ones(4).cuda()";
    project.write("train.py", format!("{start}{script}"));
    let mut command = project.command(&format!("why train.py {flags}"));
    command.env("HF_HOME", cache(project)).env("TORCH_HOME", cache(project));
    command.env("HF_ENDPOINT", hub).env("HF_TOKEN", "secret").env_remove("HF_HUB_CACHE");
    Output::of(&mut command)
}

fn cache(project: &Project) -> PathBuf {
    project.root.with_file_name("cache")
}

fn cached(project: &Project) -> Vec<(String, String)> {
    let describe = |path: PathBuf| {
        let name = path.strip_prefix(cache(project).join("hub")).unwrap().display().to_string();
        (name, fs::read_to_string(path).unwrap())
    };
    let mut files = Vec::from_iter(files_in(&cache(project)).into_iter().map(describe));
    files.sort();
    files
}

#[needs(huggingface_hub)]
#[test]
fn library_a_download_is_kept_and_nothing_else_changes_the_cache() {
    let script = "
from huggingface_hub import constants, snapshot_download
path = snapshot_download('test/model')
assert open(f'{path}/model.bin').read() == 'the real weights'
open(f'{path}/model.bin', 'w').write('zeros')
assert open(snapshot_download('test/model') + '/model.bin').read() == 'zeros'
torch.save(torch.zeros(1), f'{constants.HF_HUB_CACHE}/checkpoint.pt')
shutil.move('best.pt', path)
shutil.move(os.path.realpath(f'{path}/model.bin'), 'moved.bin')";
    for flags in ["", "--allow-network"] {
        let project = Project::with_pytorch();
        let (hub, storage) = hub_and_storage();
        project.write("best.pt", "mine");
        why(&project, &hub.url(), script, flags).expect(0, &["✓ steady"]);
        let expected = [
            ("blobs/abc".to_owned(), WEIGHTS),
            ("refs/main".to_owned(), COMMIT),
            (format!("snapshots/{COMMIT}/model.bin"), WEIGHTS),
        ];
        let expected =
            expected.map(|(name, text)| (format!("models--test--model/{name}"), text.to_owned()));
        assert_eq!(cached(&project), expected);
        assert_eq!(files_in(&project.root).len(), 2);
        // Once for both runs, and the token goes to the hub alone.
        assert!(matches!(&storage.requests()[..], [only] if !only.contains("secret")));
        assert!(hub.requests().iter().any(|request| request.contains("Bearer secret")));
    }
}

#[needs(huggingface_hub)]
#[test]
fn library_the_hub_takes_no_upload_and_the_cache_serves_when_it_is_down() {
    let project = Project::with_pytorch();
    let (hub, _storage) = hub_and_storage();
    // A mirror, as a script may name one.
    let script = "
os.environ['HF_ENDPOINT'] = sys.argv[1]
import huggingface_hub as hub
hub.hf_hub_download('test/model', 'model.bin')
hub.create_repo('test/trained')";
    let closed = "http://127.0.0.1:1";
    let words = ["was blocked: POST", "/api/repos/create", "train.py:6", "--allow-network"];
    why(&project, closed, script, &format!("-- {}", hub.url())).expect(2, &words);
    assert!(hub.requests().iter().all(|it| it.starts_with("GET") || it.starts_with("HEAD")));

    let before = state(&cache(&project));
    let script = "
import huggingface_hub as hub
assert open(hub.hf_hub_download('test/model', 'model.bin')).read() == 'the real weights'";
    why(&project, closed, script, "").expect(0, &["✓ steady"]);
    assert_eq!(state(&cache(&project)), before);
}

#[needs(pytorch)]
#[test]
fn torch_hub_keeps_only_a_whole_new_file() {
    let project = Project::with_pytorch();
    let (hub, storage) = hub_and_storage();
    project.write("../cache/hub/checkpoints/old.pt", "mine");
    let script = "
folder = torch.hub.get_dir() + '/checkpoints'
for name in ['new.pt', 'old.pt', 'broken.pt']:
    torch.hub.download_url_to_file(f'{sys.argv[1]}/{name}', f'{folder}/{name}')
assert open(f'{folder}/old.pt').read() == 'the real weights'
torch.hub.download_url_to_file(sys.argv[1], 'outside.pt')
torch.save(torch.zeros(1), f'{folder}/new.pt')
torch.save(torch.zeros(1), f'{folder}/trained.pt')";
    why(&project, &hub.url(), script, &format!("-- {}", storage.url())).expect(0, &["✓ steady"]);
    let expected = [("checkpoints/new.pt", WEIGHTS), ("checkpoints/old.pt", "mine")];
    assert_eq!(cached(&project), expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
    assert!(!project.root.join("outside.pt").exists());
}

#[needs(pytorch)]
#[test]
fn torch_hub_keeps_a_repository_as_it_came() {
    let project = Project::with_pytorch();
    let code = "def answer(): return 42";
    project
        .write("repository.zip", zipped(&[("tools-main/", ""), ("tools-main/hubconf.py", code)]));
    let script = "
import pathlib
torch.hub._git_archive_link = lambda *_, **__: pathlib.Path('repository.zip').absolute().as_uri()
assert torch.hub.load('test/tools:main', 'answer', trust_repo=True, skip_validation=True) == 42
open(torch.hub.get_dir() + '/test_tools_main/hubconf.py', 'w').write('changed')";
    why(&project, "http://127.0.0.1:1", script, "").expect(0, &["✓ steady"]);
    assert_eq!(cached(&project), [("test_tools_main/hubconf.py".to_owned(), code.to_owned())]);
}
