//! For any class and any naming, a student's mark depends on that student's files alone.
//!
//! The classes are drawn from few names and few numbers, so that both often collide.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook, zipped};
use fastrand::Rng;

const CLASSES: u64 = 16;
const NAMES: [(&str, &str); 7] = [
    ("Aa", "Bb"),
    ("Aa", "Cc"),
    ("Çé", "O'Dd-Ee"),
    ("乙", "甲"),
    ("Ж", "Яя"),
    ("Student", "2"),
    ("Anon", "Late"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    DatedZips,
    Folders,
    ParentFolder,
    Canvas,
    Quiz,
    Moodle,
    Anonymous,
    Groups,
}
use Layout::*;

const LAYOUTS: [Layout; 8] =
    [DatedZips, Folders, ParentFolder, Canvas, Quiz, Moodle, Anonymous, Groups];

struct Student {
    first: &'static str,
    last: &'static str,
    /// Canvas's or Moodle's.
    number: u32,
    login: String,
    group: usize,
    /// An index into the sources; `None` for who sent nothing.
    work: Option<usize>,
    is_excused: bool,
}

fn draw_class(dice: &mut Rng, layout: Layout) -> Vec<Student> {
    let mut numbers = Vec::from_iter(10..17);
    dice.shuffle(&mut numbers);
    // Two always send their work, so that there is a class to mark.
    let works = Vec::from_iter(
        (0..7).map(|at| Some(dice.usize(..3)).filter(|_| at < 2 || dice.u8(..4) > 0)),
    );
    let count = dice.usize(3..=7);
    let student = |index: usize| {
        let (first, last) = NAMES[dice.usize(..NAMES.len())];
        let group = if index < 2 { index } else { dice.usize(..3) };
        let work = works[if layout == Groups { group } else { index }];
        let (login, is_excused) = (format!("u{index}"), dice.u8(..6) == 0);
        Student { first, last, number: numbers[index], login, group, work, is_excused }
    };
    (0..count).map(student).collect()
}

/// Where a student's file lies, below the folder of submissions. `own` is what they called it.
fn path_of(student: &Student, layout: Layout, own: &str, dice: &mut Rng) -> String {
    let Student { first, last, number, login, group, .. } = student;
    let sortable = format!("{last}, {first}").to_lowercase();
    let file = 100 * dice.u32(1..9) + number;
    match layout {
        DatedZips => format!("{login}_2026_{}_{:02}.zip", dice.u8(10..=12), dice.u8(1..=28)),
        Folders | ParentFolder => format!("{login}/{own}"),
        Canvas => {
            let name = sortable.replace(|c: char| !c.is_alphanumeric(), "");
            format!("{name}{}_{number}_{file}_{own}", ["", "_LATE"][dice.usize(..2)])
        }
        Quiz => {
            let is_kept = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
            let name = sortable.replace(' ', "_").replace(|c| !is_kept(c), "");
            format!("{name}{number}_question_{}_{file}_{own}", dice.u8(10..12))
        }
        Moodle => format!("{first} {last}_{number}_assignsubmission_file/{own}"),
        Anonymous => format!("Participante_{number}_assignsubmission_file/{own}"),
        Groups => format!("Equipo {group}_{}_assignsubmission_file_{own}", 10 + group),
    }
}

fn gradebook(class: &[Student], layout: Layout, cell: impl Fn(&Student) -> &'static str) -> String {
    let header = match layout {
        Moodle => "Identifier,Full name,Status,Grade,Maximum Grade",
        Anonymous => "Identificador,Estado,Nota,Máxima",
        Groups => "Identificador,Nombre completo,Estado,Grupo,Nota,Máxima",
        _ => "Student,ID,SIS Login ID,Section,Grade (5)",
    };
    let row = |student: &Student| {
        let Student { first, last, number, login, group, .. } = student;
        let cell = if student.is_excused { "EX" } else { cell(student) };
        match layout {
            Moodle => format!("Participant {number},{first} {last},-,{cell},1.00\n"),
            Anonymous => format!("Participante{number},-,{cell},\"1,00\"\n"),
            Groups => format!("Participante{number},{first} {last},-,Equipo {group},{cell},1\n"),
            _ => format!("\"{last}, {first}\",{number},{login},S,{cell}\n"),
        }
    };
    format!("{header}\n{}", String::from_iter(class.iter().map(row)))
}

/// Writes the submissions below `folder`, and returns the paths to give to `grade`.
fn contents(
    workbook: &Workbook,
    folder: &str,
    class: &[Student],
    layout: Layout,
    dice: &mut Rng,
) -> Vec<String> {
    let buggy = workbook.read(MAIN);
    // The fix, a try that does not compile, and the starter.
    let sources = [workbook.read(SOLUTION), format!("{buggy}}}"), buggy];
    let own_names = [
        "main.rs",
        "lab_1_01_lost_detach.rs",
        "lab_11_2_main.rs",
        "a1_question_2_3_main.rs",
        "v_2026_10_15_main.rs",
    ];
    // A class names its files as it is told to.
    let own = own_names[dice.usize(..own_names.len())];
    let mut paths = Vec::new();
    for student in class {
        let Some(work) = student.work else { continue };
        let path = path_of(student, layout, own, dice);
        let source = sources[work].as_bytes();
        let bytes = if layout == DatedZips { zipped(&[(own, source)]) } else { source.to_vec() };
        workbook.write(&format!("{folder}/{path}"), bytes);
        paths.push(format!("{folder}/{}", path.split('/').next().unwrap()));
    }
    paths.sort();
    paths.dedup();
    dice.shuffle(&mut paths);
    match layout {
        DatedZips | Folders => paths,
        Canvas | Quiz | Moodle | Groups if dice.bool() => paths,
        _ => vec![folder.to_owned()],
    }
}

#[test]
fn a_students_mark_depends_on_their_own_files_alone() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let mut wrong = Vec::new();
    for (seed, layout) in (0..CLASSES).zip(LAYOUTS.into_iter().cycle()) {
        let dice = &mut Rng::with_seed(seed);
        let class = draw_class(dice, layout);
        let paths = contents(&workbook, &format!("class-{seed}"), &class, layout, dice);
        workbook.write("book.csv", gradebook(&class, layout, |_| ""));
        let mut grade =
            workbook.command(&["grade", "--gradebook", "book.csv", "--column", "Grade"]);
        let output = Output::of(grade.args(&paths).args(["--seed", "77"]));

        let earned = |student: &Student| student.work.map_or("", |work| ["1", "0", "0"][work]);
        let (filled, expected) = (workbook.read("book.csv"), gradebook(&class, layout, earned));
        if output.code != 0 || filled != expected {
            let errors = output.stderr;
            wrong.push(format!(
                "seed {seed}, {layout:?}: {paths:?}\n{filled}expected:\n{expected}{errors}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
