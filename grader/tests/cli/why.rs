//! `why`, on the course and on code that it has never seen.

use crate::stock;
use crate::workbook::Workbook;

#[test]
fn it_points_at_the_code_that_matters_fits_a_screen_and_adds_up() {
    let pointers = [
        "worn_total = worn_total.add(&worn_error)?;",
        "self.output = Some(output.clone());",
        "LambdaLr::new(optimizer",
        "model.forward(&data.readings)",
        "kept in Vec → Entry → Tensor",
        "maps.push(",
        "retain_graph kept",
        "self.cell.step(",
        "self.typical =",
        "Replay → VecDeque → Transition",
        "model.forward(images)",
        "x.add(&self.0.forward(x)",
        "let x = x.tanh()?;",
        "batch_loss.add(&loss)",
        "gradients: 16 × 144 KiB",
        "sources.insert(",
        "a view of 1 KiB keeps the whole buffer",
        "Abundance → Sequential → Hooks → Hook → a closure → Rc",
        "StateDict::load(",
        "register_forward_hook",
        "wholly free, and cached",
        "pinned by 12 MiB",
        "saved its log-probabilities: │ 8 MiB",
        "let archive = archive.sub(",
    ];
    let workbook = Workbook::whole();
    for (number, pointer) in (1..).zip(pointers).filter(|(number, _)| stock::has(*number)) {
        let screen = workbook.run(&format!("why {number}")).expect(0, &[pointer]).stdout;
        // Only quoted code may be wider, since a pipe gets it whole.
        let source = workbook.starter(number);
        let fits = |line: &str| {
            line.chars().count() <= 80 || source.contains(line.trim_start_matches([' ', '│']))
        };
        assert!(screen.lines().count() <= 22 && screen.lines().all(fits), "{screen}");

        let found = workbook.run(&format!("why {number} --json")).json()["explanation"].take();
        let sum = |list: &serde_json::Value, key: &str| {
            list.as_array().unwrap().iter().map(|item| item[key].as_u64().unwrap()).sum::<u64>()
        };
        let counter = |name: &str| found["counters"][name].as_u64().unwrap();
        assert_eq!(
            sum(&found["holders"], "bytes") + counter("workspace"),
            counter("requested"),
            "exercise {number}"
        );
        assert_eq!(sum(&found["segments"], "size"), counter("reserved"), "exercise {number}");
    }
}

#[test]
fn on_many_gpus_it_points_at_the_code_and_each_device_adds_up() {
    let pointers = [
        (35, "let buffer = Tensor::zeros("),
        (36, "tensors from Adam's state"),
        (37, "all_gather(&self.shards, 0)"),
        (38, "let weight_grad ="),
        (39, "map(Layer::gather)"),
        (40, "At the peak on device 3"),
        (41, "saved its log-probabilities"),
        (42, "saved its weight"),
    ];
    let Some(workbook) = Workbook::with(&pointers.map(|(number, _)| number)) else { return };
    for (number, pointer) in pointers {
        let why = workbook.run(&format!("why {number} --json")).expect(0, &[pointer, "device 1"]);
        assert!(!why.stdout.contains("no optimizer"), "{}", why.stdout);
        let devices = why.json()["devices"].take();
        assert!(devices.as_array().unwrap().len() >= 2, "exercise {number}");
        for (index, device) in devices.as_array().unwrap().iter().enumerate() {
            let holders = device["holders"].as_array().unwrap().iter();
            let held: u64 = holders.map(|holder| holder["bytes"].as_u64().unwrap()).sum();
            let counter = |name: &str| device["counters"][name].as_u64().unwrap();
            assert_eq!(device["device"], index);
            assert_eq!(held + counter("workspace"), counter("requested"), "exercise {number}");
        }
    }
    let words = ["device 0 device 1 device 2 device 3 fixed 3", "on devices 0, 1 and 2 peaks at"];
    workbook.run("check 40").expect(1, &words);
}

#[test]
fn it_explains_leaks_that_it_has_never_seen() {
    let Some(workbook) = Workbook::with(&[1, 16]) else { return };
    let leaks: [(&str, u32, &[&str]); 6] = [
        (
            "meter",
            1,
            &[
                "30 tensors from sum at src/main.rs:40",
                "Meter → HashMap → VecDeque → Tensor",
                "exp at src/main.rs:40 saved its output: 30 × 64 KiB",
            ],
        ),
        (
            "closure",
            1,
            &["30 tensors from normal at src/main.rs:35", "Vec → Box → a closure → Tensor"],
        ),
        (
            "gradients",
            1,
            &[
                "30 tensors from grad at src/main.rs:42",
                "data from backward at src/main.rs:37: 30 × 16 KiB",
            ],
        ),
        (
            "ring",
            1,
            &["30 tensors from tanh at src/main.rs:44", "never dropped", "a cycle of `Rc`s"],
        ),
        (
            "step hook",
            1,
            &[
                "After `train` has returned",
                "A cycle: the step hook from src/main.rs:49 holds the object that holds it",
            ],
        ),
        ("heap", 16, &["48.8 KiB in 1 block, at src/main.rs:51", "JOURNAL.with_borrow_mut"]),
    ];
    for (leak, exercise, words) in leaks {
        workbook.write(
            "new/main.rs",
            include_str!("programs/leaks.rs.in")
                .replace("&str = \"\"", &format!("&str = {leak:?}")),
        );
        workbook.run(&format!("why {exercise} --source new")).expect(0, words);
    }
}

#[test]
fn it_has_an_answer_for_a_fixed_and_for_a_broken_program() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook
        .run("why 1 --source solutions/01_lost_detach")
        .expect(0, &["Nothing is wrong", "At the peak"]);
    workbook.write("broken/main.rs", "fn main( {}");
    workbook
        .run("why 1 --source broken")
        .expect(1, &["unclosed delimiter", "no memory to explain"]);
}

#[test]
fn its_figures_and_names_are_of_the_moment_that_it_shows() {
    let Some(workbook) = Workbook::with(&[3, 4, 10, 12, 13, 20, 24]) else { return };
    let expected: [(u32, &[&str]); 7] = [
        (3, &["2.84 MiB 60 tensors from Adam's state", "2.84 MiB in 60 blocks"]),
        (
            4,
            &[
                "20.23 MiB allocated + 13.77 MiB reserved but unusable + 12.00 MiB for a new segment = 46.00 MiB, over the capacity of 42.00 MiB",
            ],
        ),
        (
            10,
            &[
                "8.77 MiB 11 tensors from linear",
                "kept in Replay → VecDeque → Transition",
                "11 × 768 KiB",
            ],
        ),
        (12, &["26 parameters need gradients and belong to no optimizer"]),
        (13, &["12 MiB 12 tensors of 1 MiB, from src/main.rs:40 to 51"]),
        (20, &["4.16 MiB 30 tensors from clone", "model.clone()", "2.08 MiB in 30 blocks"]),
        (24, &["11.9 MiB reserved but unusable: the large pool has a free block of 11.9 MiB"]),
    ];
    for (number, words) in expected {
        workbook.run(&format!("why {number}")).expect(0, words);
    }
}

#[test]
fn it_tells_sharing_globals_and_callers_apart() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let cases: [(&str, &[&str]); 4] = [
        (
            include_str!("programs/training_kv_cache.rs.in"),
            &[
                "4 MiB 16 tensors from clone at src/main.rs:27",
                "dropping only these would free 4 MiB",
                "7.88 MiB more in its graph, shared with mean at src/main.rs:57",
                // A pipe gets the whole line.
                ".softmax(3)?.matmul(&v)?;",
            ],
        ),
        (
            include_str!("programs/cached_method.rs.in"),
            &["kept in the thread-local POSITIONS → RefCell → HashMap → Rc"],
        ),
        (
            include_str!("programs/gathered_logits.rs.in"),
            &[
                "24 MiB the tensor from cat",
                "predictions = extend(predictions, &logits)?;",
                "24 KiB the tensor from cat",
                "references = extend(references, &labels)?;",
            ],
        ),
        (
            include_str!("programs/static_list.rs.in"),
            &["never dropped; look in the static SEEN │ static mut SEEN"],
        ),
    ];
    for (program, words) in cases {
        workbook.write("new/main.rs", program);
        workbook.run("why 1 --source new").expect(0, words);
    }
}
