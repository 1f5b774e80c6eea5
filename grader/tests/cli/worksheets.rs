//! `grade --gradebook`, on Moodle's sheets: with groups, without names, and in other languages.

use crate::workbook::{MAIN, Output, SOLUTION, Workbook};

/// A download with these folders, of which the first has the fix and the rest do not.
fn download(workbook: &Workbook, folders: &[&str]) {
    let _ = std::fs::remove_dir_all(workbook.root.join("class"));
    for (index, folder) in folders.iter().enumerate() {
        let source = workbook.read(if index == 0 { SOLUTION } else { MAIN });
        workbook.write(&format!("class/{folder}_assignsubmission_file/main.rs"), source);
    }
}

/// Checks that each `{…}` in the sheet, if it starts empty, gets what is between the braces.
#[track_caller]
fn fill(workbook: &Workbook, sheet: &str, flags: &[&str], words: &[&str]) -> Output {
    workbook.write("book.csv", String::from_iter(sheet.split(['{', '}']).step_by(2)));
    let arguments = [&["grade", "class", "--gradebook", "book.csv", "--column"], flags].concat();
    let output = Output::of(&mut workbook.command(&arguments)).expect(0, words);
    assert_eq!(workbook.read("book.csv"), sheet.replace(['{', '}'], ""), "{}", output.stderr);
    output
}

#[test]
fn a_groups_mark_goes_to_its_members_and_not_to_the_participant_of_its_number() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    download(&workbook, &["Team A_7", "Team B 2_8", "Default group", "Team Z_9"]);
    let rows = "\
        Participant 5,Aa A,Submitted,Team A,{1},1.00\n\
        Participant 8,Bb B,Submitted,Team A,{1},1.00\n\
        Participant 7,Cc C,Submitted,Team_B: 2,{0},1.00\n\
        Participant 9,Dd D,No submission,Team C,,1.00\n\
        Participant 4,Ee E,Submitted,Default group,{0},1.00\n";
    for header in [
        "Identifier,Full name,Status,Group,Grade,Maximum Grade",
        "Identifiant,Nom complet,Statut,Groupe,Note,Note maximale",
    ] {
        let warning = "Team Z (9); that number is Dd D (9), but the name differs";
        fill(&workbook, &format!("{header}\n{rows}"), &["Grade"], &["Filled 4", warning]);
    }
    let anonymous = "Identifier,Status,Group,Grade,Maximum Grade\n\
        Participant 7,Submitted,Team B 2,{0},1.00\nParticipant 9,Submitted,Team A,{1},1.00\n";
    fill(&workbook, anonymous, &["Grade"], &["Team Z (9); a row has that number"]);
    let export = "First name,Last name,ID number,Assignment: Lab (Real)\nCc,C,7,-\n";
    fill(
        &workbook,
        export,
        &["Lab"],
        &["Team A (7); no row", "grading worksheet as the gradebook"],
    );

    // Older Moodles have a folder for each member.
    download(&workbook, &["Team A-Aa A_5", "Team B-Bb B_6"]);
    let worksheet = "Identifier,Full name,Status,Group,Grade,Maximum Grade\n\
        Participant 5,Aa A,Submitted,Team A,{1},1.00\nParticipant 6,Bb B,Submitted,Team B,{0},1.00\n";
    fill(&workbook, worksheet, &["Grade"], &[]);
}

#[test]
fn a_worksheet_is_read_in_any_language_and_filled_with_its_own_decimal_sign() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    download(&workbook, &["Aa Á_71", "甲 乙_72"]);
    for (header, [first, second], maximum, mark) in [
        (
            "Identificador,Nombre completo,Correo,Estado,Calificación,Máxima",
            ["Participante71", "Participante72"],
            "\"2,50\"",
            "\"2,5\"",
        ),
        (
            "ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung,Bestwertung",
            ["Teilnehmer/in71", "Teilnehmer/in72"],
            "\"2,50\"",
            "\"2,5\"",
        ),
        (
            "ID,フルネーム,メールアドレス,ステータス,評点,最大評点",
            ["参加者71", "参加者72"],
            "2.50",
            "2.5",
        ),
        (
            "Номер,Полное имя,Почта,Статус,Оценка,Максимум",
            ["Участник 71", "Участник 72"],
            "\"2,50\"",
            "\"2,5\"",
        ),
        ("المعرف,الاسم,البريد,الحالة,الدرجة,القصوى", ["مشارك ٧١", "مشارك ٧٢"], "٢٫٥٠", "2٫5"),
    ] {
        let sheet = |mark: &str| {
            format!(
                "\u{feff}{header},X\n{first},Aa Á,a@example.org,…,{{{mark}}},{maximum},-\n\
                {second},甲 乙,b@example.org,…,{{0}},{maximum},-\n"
            )
        };
        let output = fill(&workbook, &sheet(mark), &["Grade", "--out-of", "2.5"], &[]);
        assert!(output.stdout.contains(",71,,"), "who was late is not known: {}", output.stdout);
        if header.starts_with("Identificador") {
            fill(&workbook, &sheet("1"), &["calificación"], &["`--out-of 2.5` scales them"]);
        }
    }
    let export = "Nombre;Apellido(s);Número de ID;Correo;Tarea:Lab 1 (Real);Total del curso (Real)\n\
        Aa;Á;72;a@example.org;{2,5};4,50\n乙;甲;71;b@example.org;{0};-\n";
    fill(&workbook, export, &["Lab 1", "--out-of", "2.5"], &[]);
}

#[test]
fn anonymous_marking_goes_by_number_and_a_named_download_does_not() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let english = "Identifier,Status,Grade,Maximum Grade\n\
        Participant 72,Submitted,{0},1.00\nParticipant 71,Submitted,{1},1.00\n";
    download(&workbook, &["Participant_71", "Participant_72"]);
    fill(&workbook, english, &["Grade"], &[]);
    // The download's word and the worksheet's are translated apart, and may differ.
    let german = "ID,Status,Bewertung,Bestwertung\n\
        Teilnehmer/in72,Abgegeben,{0},1\nTeilnehmer/in71,Abgegeben,{1},1\n";
    for word in ["Teilnehmerin", "Person"] {
        download(&workbook, &[&format!("{word}_71"), &format!("{word}_72")]);
        fill(&workbook, german, &["Bewertung"], &[]);
    }

    download(&workbook, &["Aa A_71", "Bb B_72"]);
    let unfilled = english.replace("{0}", "").replace("{1}", "");
    fill(&workbook, &unfilled, &["Grade"], &["no name to confirm it"]);
    let of_another_assignment = "Identifier,Full name,Status,Grade,Maximum Grade\n\
        Participant 71,Cc C,Submitted,,1.00\nParticipant 73,Bb B,Submitted,,1.00\n";
    fill(&workbook, of_another_assignment, &["Grade"], &["Filled 0", "the name differs"]);
}

#[test]
fn a_name_is_not_guessed_from_its_length_or_from_a_participants_number() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    download(&workbook, &["Twin T_71", "Aa Á_72", "Бб Б_73"]);
    let export = "First name,Last name,ID number,Assignment: Lab (Real)\n\
        Twin,T,71,\nTwin,T,70,\nAa,A,1,\nAa,Á,2,{0}\n\u{fffd}\u{fffd},\u{fffd},3,\n";
    fill(
        &workbook,
        export,
        &["Lab"],
        &["could be Twin T (71) or Twin T (70)", "Бб Б (73); no row"],
    );
}
