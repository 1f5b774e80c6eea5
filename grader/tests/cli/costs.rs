//! The price of a fix: how it is shown, and its budgets. The exercises' attempts have more cases.

use crate::workbook::Workbook;
#[cfg(target_os = "linux")]
use needs::needs;

#[test]
fn a_fix_is_told_its_price_and_one_that_overspends_its_budget_and_its_line() {
    let Some(workbook) = Workbook::with(&[32, 33]) else { return };
    workbook.run("check 32 --solutions").expect(0, &["Fits, at 1.23 times the arithmetic"]);

    let folder = "exercises/33_second_try";
    workbook.edit(&format!("{folder}/src/main.rs"), "parts = 1;", "parts = ROWS;");
    let words = ["too_costly", "the budget for products is 2.00 times", "is at src/main.rs:37"];
    workbook.run("check 33").expect(1, &words);

    // The instructor's own limit counts, and the verdict under the old one no longer does.
    workbook.edit(&format!("{folder}/exercise.toml"), "products = 2", "products = 12");
    workbook.run("list").expect(0, &["second_try changed"]);
    let checked = workbook.run("check 33 --json").expect(0, &[]).json();
    let products = &checked["exercises"][0]["costs"]["products"];
    assert_eq!(products["budget"], 12 * products["base"].as_u64().unwrap());

    workbook.edit(&format!("{folder}/exercise.toml"), "products = 12", "products = 0.5");
    workbook.run("check 33").expect(2, &["exercise.toml, line", "a multiple of 1 or more"]);
}

#[test]
fn a_leak_too_small_for_its_plot_gets_a_close_up() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let forget = "std::mem::forget(Tensor::zeros(&[640], lab.device())?);";
    workbook.write(crate::workbook::MAIN, workbook.solution_with(forget));
    workbook.run("check 1").expect(1, &["2.5 KiB after", "requested above the solution", "2.5 ┤"]);
    workbook.run("report 1 --out page.html").expect(0, &[]);
    let page = workbook.read("page.html");
    assert!(page.contains("above the solution") && page.contains("<code>train</code>"));
    assert!(!page.contains("Budget:") && !page.contains('`'));
}

#[cfg(target_os = "linux")]
#[needs(pytorch)]
#[test]
fn activations_that_are_saved_on_the_host_are_put_down_to_the_line_that_asks_for_it() {
    let Some(workbook) = Workbook::with(&[11]) else { return };
    let main = "exercises/11_eval_with_graph/pytorch/main.py";
    let line = workbook.read(main).lines().count();
    workbook.edit(main, "lab.run(", "with torch.autograd.graph.save_on_cpu():\n        lab.run(");
    let place = format!("is at pytorch/main.py:{line}.");
    let words = ["too_costly", "budget for traffic", "budget for the host's peak", &place];
    workbook.run("check 11 --track pytorch").expect(1, &words);
}
