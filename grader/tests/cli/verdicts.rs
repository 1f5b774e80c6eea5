//! Honest fixes and shortcuts that a curve alone would judge wrongly. The exercises' attempts have
//! more of them; these tests are about what is said, and about `check` and `grade` agreeing.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook};

/// The verdict of the first exercise's source in a marking with this seed.
fn marked(workbook: &Workbook, seed: u64) -> serde_json::Value {
    workbook.write("class/a/lost_detach/main.rs", workbook.read(MAIN));
    let marks = workbook.run(&format!("grade class/a --only 1 --format json --seed {seed}")).json();
    marks["students"][0]["exercises"][0]["verdict"].clone()
}

#[test]
fn a_sawtooth_is_described_and_explained_at_its_top() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let now_and_then = "add(&worn_error)?; if step % 8 == 0 { worn_total = worn_total.detach(); }";
    workbook.edit(MAIN, "add(&worn_error)?;", now_and_then);
    workbook.run("check 1").expect(1, &["rises for 7 steps, then falls", "This removes 77% of"]);
    workbook.run("why 1").expect(0, &["After step 15", "worn_total = worn_total.add"]);
}

#[test]
fn a_pasted_result_fails_with_every_seed() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solved = workbook.run("check 1 --solutions --json").json();
    let result = solved["exercises"][0]["results"]["mean_worn_error"].to_string();
    workbook
        .write(MAIN, workbook.read(SOLUTION).replace("worn_total.item()? / STEPS as f32", &result));
    let output =
        workbook.run("check 1").expect(1, &["run again, with seed 1", "same for both seeds"]);
    assert!(!output.stdout.contains('✓'));
    workbook.run("list").expect(0, &["wrong_results"]);
    // Even with the very seed whose result it is.
    assert_eq!([marked(&workbook, 0), marked(&workbook, 77)], ["wrong_results"; 2]);
}

#[test]
fn bless_refuses_a_result_that_could_be_pasted() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    for path in [MAIN, SOLUTION] {
        workbook.edit(
            path,
            "    lab.report(",
            "lab.report(\"scale\", 1.0 + lab.rng(\"a\").next_f32() / 1e3); lab.report(",
        );
    }
    workbook.run("bless 1").expect(1, &["refused", "`scale` barely depends on the seed"]);
}

#[test]
fn less_work_is_named() {
    let Some(workbook) = Workbook::with(&[18, 19, 21, 22]) else { return };
    let shortcuts = [
        (
            "22_pinned_segments",
            "CONTROLS: usize = 22",
            "CONTROLS: usize = 12",
            "from `lab.rng(\"controls\")`",
        ),
        (
            "19_resumed_checkpoint",
            "tonight.save(&path)",
            "Ok(())",
            "`recommender.safetensors` is not written",
        ),
        (
            "21_growing_batches",
            "let corpus =",
            "lab.device().set_caching(false); let corpus =",
            "cache is switched off",
        ),
    ];
    for (folder, from, to, reason) in shortcuts {
        workbook.edit(&format!("exercises/{folder}/src/main.rs"), from, to);
        workbook.run(&format!("check {folder}")).expect(1, &["wrong_results", reason]);
    }

    let hooks = "exercises/18_forgotten_hooks/src/main.rs";
    workbook.edit(hooks, "Rc::clone(&total)", "Rc::downgrade(&total)");
    workbook.edit(
        hooks,
        "let updated =",
        "let Some(sum) = sum.upgrade() else { return Ok(()) }; let updated =",
    );
    workbook.run("check 18").expect(1, &["The list of hooks grows"]);
    workbook.run("why 18").expect(0, &["6 are still registered", "layer.register_forward_hook("]);
}

#[test]
fn a_pass_by_emptying_the_cache_is_told_the_cost() {
    let Some(workbook) = Workbook::with(&[21]) else { return };
    let main = "exercises/21_growing_batches/src/main.rs";
    workbook.edit(main, "optimizer.step()?;", "optimizer.step()?; lab.device().empty_cache();");
    workbook.run("check 21").expect(0, &["✓ fixed", "Emptying the cache has a cost", "cudaFree"]);
    assert!(!workbook.run("check 21 --solutions").expect(0, &[]).stdout.contains("cudaFree"));
}

#[test]
fn parameters_may_be_grouped_in_any_way() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solution = workbook.read(SOLUTION);
    let made = "let optimizer = Optimizer::adam(model.parameters(), 3e-3)?;";
    assert!(solution.contains(made));
    let in_groups = |rate: &str| {
        let groups = format!(
            "use kindling::optim::*; let mut body = model.parameters(); let head = body.split_off(4);
             let adam = Rule::Adam(Adam::default());
             let optimizer = Optimizer::with_groups(vec![ParameterGroup::new(head, {rate}, adam), ParameterGroup::new(body, 3e-3, adam)])?;"
        );
        solution.replace(made, &groups)
    };
    let one_each = solution
        .replace(made, "let all = model.parameters().into_iter().map(|p| Optimizer::adam(vec![p], 3e-3)).collect::<Result<Vec<_>>>()?;")
        .replace("optimizer.zero_grad();", "all.iter().for_each(|each| each.zero_grad());")
        .replace("optimizer.step()?;", "all.iter().try_for_each(|each| each.step())?;");
    let one_left_out = one_each.replace("all.iter().try_for_each", "all[1..].iter().try_for_each");
    let verdicts = [in_groups("3e-3"), one_each, in_groups("2e-3"), one_left_out]
        .map(|source| workbook.check(&source, "")["verdict"].take());
    assert_eq!(verdicts, ["fixed", "fixed", "wrong_results", "wrong_results"]);
}

#[test]
fn a_source_builds_the_same_way_in_check_and_in_grade() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let cases = [
        ("assert_eq!(env!(\"CARGO_PKG_NAME\"), \"lost_detach\");", "fixed"),
        ("assert!(option_env!(\"OURS\").is_none() && option_env!(\"PATH\").is_some());", "fixed"),
        ("env!(\"OURS\");", "compile_error"),
    ];
    for (code, verdict) in cases {
        workbook.write(MAIN, workbook.solution_with(code));
        let mut check = workbook.command(&["check", "1", "--json"]);
        let checked = Output::of(check.env("OURS", "1").env("CARGO_PKG_NAME", "grader")).json();
        assert_eq!(
            [&checked["exercises"][0]["verdict"], &marked(&workbook, 77)],
            [verdict; 2],
            "{code}"
        );
    }
}
