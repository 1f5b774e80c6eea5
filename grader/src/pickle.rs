//! Writes plain data as a Python pickle of protocol 2, which is what PyTorch's memory viewer opens.

use serde_json::Value;

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = vec![0x80, 2];
    write(&mut bytes, value);
    bytes.push(b'.');
    bytes
}

fn write(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => bytes.push(b'N'),
        Value::Bool(flag) => bytes.push(if *flag { 0x88 } else { 0x89 }),
        Value::Number(number) => match number.as_i64().map(|whole| (whole, i32::try_from(whole))) {
            Some((_, Ok(small))) => bytes.extend([b'J'].into_iter().chain(small.to_le_bytes())),
            Some((large, _)) => bytes.extend([0x8a, 8].into_iter().chain(large.to_le_bytes())),
            None => bytes.extend(
                [b'G'].into_iter().chain(number.as_f64().unwrap_or_default().to_be_bytes()),
            ),
        },
        Value::String(text) => write_text(bytes, text),
        // An empty container, a mark, the items, and then "add all that follows the mark".
        Value::Array(items) => {
            bytes.extend(b"](");
            items.iter().for_each(|item| write(bytes, item));
            bytes.push(b'e');
        }
        Value::Object(fields) => {
            bytes.extend(b"}(");
            for (key, item) in fields {
                write_text(bytes, key);
                write(bytes, item);
            }
            bytes.push(b'u');
        }
    }
}

fn write_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.push(b'X');
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend(text.as_bytes());
}
