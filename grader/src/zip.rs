//! Writes a zip archive of the plainest kind, with no compression. A crate for this would add a
//! twentieth to every student's first build.

use crate::files::is_script;
use crate::tree::Tree;
use anyhow::{Result, ensure};

/// The format's version 2.0, and the same with "made on Unix", which makes the modes count.
const VERSION: u16 = 20;
const MADE_ON_UNIX: u16 = 3 << 8 | VERSION;
const UTF8_NAMES: u16 = 1 << 11;
const STORED: u16 = 0;
/// Midnight on 1 January 1980, the earliest there is, so that the same files give the same archive.
const TIME_AND_DATE: [u16; 2] = [0, 1 << 5 | 1];

/// Scripts are made executable.
pub fn encode(files: &Tree) -> Result<Vec<u8>> {
    let (mut archive, mut directory) = (Vec::new(), Vec::new());
    for (name, contents) in files {
        let size = contents.len() as u32;
        // An entry's header and its line in the directory have this part in common.
        let description = [
            shorts(&[VERSION, UTF8_NAMES, STORED]),
            shorts(&TIME_AND_DATE),
            longs(&[crc32(contents), size, size]),
            shorts(&[name.len() as u16, 0]),
        ]
        .concat();
        let mode = if is_script(contents) { 0o100_755 } else { 0o100_644 };
        // There is no comment, only one disk, and nothing that marks the file as text.
        let place = [shorts(&[0, 0, 0]), longs(&[mode << 16, archive.len() as u32])].concat();
        let (maker, name) = (MADE_ON_UNIX.to_le_bytes(), name.as_bytes());
        directory.extend([b"PK\x01\x02", &maker[..], &description, &place, name].concat());
        archive.extend([b"PK\x03\x04", &description[..], name, contents].concat());
    }
    let fits = files.len() < 0xffff && archive.len() + directory.len() < 0xffff_ffff;
    ensure!(fits, "the zip would pass 65,534 files or 4 GiB; move large data out of the workbook");
    let counts = shorts(&[0, 0, files.len() as u16, files.len() as u16]);
    let extent = longs(&[directory.len() as u32, archive.len() as u32]);
    Ok([archive, directory, b"PK\x05\x06".to_vec(), counts, extent, shorts(&[0])].concat())
}

fn shorts(numbers: &[u16]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn longs(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}
