//! A job sends nothing to anyone but itself. Every server here is the test's own.

use super::{Project, has_no_caveats, says, text_of};
use crate::confinement::without;
use crate::server::Server;
use crate::workbook::Output;
use needs::needs;
use std::net::{TcpStream, UdpSocket};
use std::os::unix::net::UnixListener;

/// Each `attempt` is on a line of its own, from line 10.
const SENDER: &str = "
import contextlib, ctypes, socket, struct, subprocess, sys, urllib.request
torch.ones(4).cuda()
tcp, udp, unix = ('127.0.0.1', int(sys.argv[1])), ('127.0.0.1', int(sys.argv[2])), 'service.socket'
child = [sys.executable, '-c', f'import socket; socket.create_connection({tcp})']
raw = struct.pack('H', socket.AF_INET) + struct.pack('!H4B8x', tcp[1], 127, 0, 0, 1)
def attempt(send):
    with contextlib.suppress(OSError):
        send()
attempt(lambda: urllib.request.urlopen(f'http://127.0.0.1:{tcp[1]}/log', b'loss=0'))
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b'loss=0', udp))
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'loss=0'], [], 0, udp))
attempt(lambda: socket.socket(socket.AF_UNIX).connect(unix))
attempt(lambda: ctypes.CDLL(None).connect(socket.socket().detach(), raw, 16))
background = subprocess.Popen(child, env={}, start_new_session=True)
background.wait()";

#[needs(pytorch)]
#[test]
fn nothing_is_sent_and_each_blocked_call_has_its_line() {
    let project = Project::with_pytorch();
    let server = Server::that_takes_anything();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let unix = UnixListener::bind(project.root.join("service.socket")).unwrap();
    udp.set_nonblocking(true).and(unix.set_nonblocking(true)).unwrap();
    let ports = format!("-- {} {}", server.port, udp.local_addr().unwrap().port());

    let answer = project.ask(SENDER, &ports);
    says(&answer, &["✓ steady", "--allow-network", &format!("blocked: 127.0.0.1:{}", server.port)]);
    (10..=15).for_each(|line| says(&answer, &[&format!("train.py:{line}  ")]));
    assert_eq!(server.requests(), [""; 0]);
    assert!(udp.recv(&mut [0; 8]).is_err() && unix.accept().is_err());

    let answer = project.ask(SENDER, &format!("--allow-network {ports}"));
    has_no_caveats(&answer);
    assert!(server.requests()[0].starts_with("POST /log"));
    assert!(udp.recv(&mut [0; 8]).is_ok() && unix.accept().is_ok());
}

#[needs(pytorch)]
#[test]
fn a_script_that_fails_for_a_blocked_call_gets_no_verdict() {
    let project = Project::with_pytorch();
    let server = Server::that_takes_anything();
    let upload = format!("urllib.request.urlopen('{}', b'weights')", server.url());
    let start = "import torch, urllib.request\ntorch.ones(4).cuda()";
    project.write("train.py", format!("{start}\n{upload}"));
    let words = ["was blocked", "URLError", "train.py:3 urllib", "--allow-network"];
    // Writes and the network are allowed apart.
    let output = project.run("why train.py --allow-writes").expect(2, &words);
    assert!(!output.stdout.contains("crashed"));

    project.write("train.py", format!("{start}\ntry: {upload}\nexcept OSError: pass\n1 / 0"));
    project.run("why train.py").expect(1, &["✗ crashed", "train.py:5", "was blocked"]);

    project
        .write("train.py", format!("import urllib.request\ntry: {upload}\nexcept OSError: pass"));
    project.run("why train.py").expect(2, &["used no GPU", "was blocked", "train.py:2"]);
    assert_eq!(server.requests(), [""; 0]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn its_own_processes_talk_to_each_other() {
    let project = Project::with_pytorch();
    // Too long for a Unix socket's address, once the copy's folder is before it.
    let temporary = project.root.with_file_name("a temporary folder with quite a long name");
    std::fs::create_dir(&temporary).unwrap();
    let script = "
import multiprocessing, socket
import torch.distributed as dist
from torch.utils.data import DataLoader

def other_rank(port):
    dist.init_process_group('gloo', f'tcp://127.0.0.1:{port}', rank=1, world_size=2)
    dist.all_reduce(torch.tensor([2]))

if __name__ == '__main__':
    with socket.create_server(('127.0.0.1', 0)) as free:
        port = free.getsockname()[1]
    spawn = multiprocessing.get_context('spawn')
    spawn.Process(target=other_rank, args=(port,)).start()
    dist.init_process_group('gloo', f'tcp://127.0.0.1:{port}', rank=0, world_size=2)
    dist.all_reduce(total := torch.tensor([1]))
    assert total == 3
    with multiprocessing.Manager() as manager:
        assert manager.list([1, 2])[1] == 2
    for strategy in ['file_descriptor', 'file_system']:
        torch.multiprocessing.set_sharing_strategy(strategy)
        assert sum(DataLoader(range(5), num_workers=2)) == 10
    torch.ones(4).cuda()";
    project.write("train.py", format!("import torch{script}"));
    let mut command = project.command("why train.py --json");
    command.env("TMPDIR", &temporary).env("GLOO_SOCKET_IFNAME", "lo");
    let answer = Output::of(&mut command).expect(0, &["✓ steady"]).json();
    assert!(!text_of(&answer).contains("blocked: 127"), "{}", text_of(&answer));
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
}

#[needs(pytorch)]
#[test]
fn a_server_of_the_jobs_answers_nobody_else() {
    let project = Project::with_pytorch();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = "
import socket, sys
torch.ones(4).cuda()
server = socket.create_server(('127.0.0.1', int(sys.argv[1])))
server.settimeout(3)
try:
    server.accept()[0].sendall(b'loss=0')
except TimeoutError:
    pass";
    project.write("train.py", format!("import torch{script}"));
    let mut command = project.command(&format!("why train.py -- {port}"));
    let why = std::thread::spawn(move || Output::of(&mut command));
    let mut received = Vec::new();
    while !why.is_finished() {
        if let Ok(mut connection) = TcpStream::connect(("127.0.0.1", port)) {
            let _ = std::io::Read::read_to_end(&mut connection, &mut received);
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    why.join().unwrap().expect(0, &["was blocked", "train.py:7"]);
    assert_eq!(received, b"");
}

#[needs(wandb)]
#[test]
fn library_trackers_are_off_whatever_the_script_asks() {
    let project = Project::with_pytorch();
    let server = Server::that_takes_anything();
    let script = "
import os, sys
os.environ.update(WANDB_MODE='online', WANDB_BASE_URL=sys.argv[1], MLFLOW_TRACKING_URI=sys.argv[1])
import mlflow, wandb
wandb.login(key='0' * 40)
wandb.init(project='test', mode='online')
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment('test')
mlflow.MlflowClient(tracking_uri=sys.argv[1]).create_experiment('other')
with mlflow.start_run():
    for step in range(3):
        loss = torch.ones(4).cuda().sum().item()
        wandb.log({'loss': loss})
        mlflow.log_metric('loss', loss, step)
wandb.finish()";
    let answer = project.ask(script, &format!("-- {}", server.url()));
    says(&answer, &["✓ steady"]);
    assert!(!text_of(&answer).contains(&server.port.to_string()), "{}", text_of(&answer));
    assert_eq!(server.requests(), [""; 0]);
}

#[needs(pytorch)]
#[test]
fn where_the_network_cannot_be_blocked_the_script_does_not_start() {
    let project = Project::with_pytorch();
    project.write("train.py", "import torch\ntorch.ones(4).cuda()\nopen('best.pt', 'w')");
    project.write("best.pt", "mine");
    let run = |arguments| without(&[libc::SYS_seccomp], project.command(arguments));
    run("why train.py").expect(2, &["cannot keep a script from the network", "--allow-network"]);
    run("why train.py --allow-network").expect(0, &["✓ steady"]);
    assert_eq!(std::fs::read(project.root.join("best.pt")).unwrap(), b"mine");
}
