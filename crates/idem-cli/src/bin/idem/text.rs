//! Output in which stored text stays text: it cannot move the cursor, forge a line or reorder one.

use std::{
    fmt::Write as _,
    io::{self, Write},
    time::Duration,
};

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::value::Value;

/// `text` on one line, with what a terminal would act on written as an escape.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_inert(c) {
            shown.push(c);
        } else {
            shown.extend(c.escape_default());
        }
    }
    shown
}

/// Writes a line to standard error. `eprintln!` would panic if nobody reads that any more.
pub(crate) fn tell(message: &str) {
    _ = writeln!(io::stderr(), "{}", line(message));
}

/// `bytes` as text, with those that are not UTF-8 as `\xNN`.
pub(crate) fn lossless(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    text
}

/// One line of JSON. `serde_json` escapes only the ASCII controls, and terminals act on more.
pub(crate) fn json(value: &Value) -> String {
    let mut shown = String::new();
    for c in serde_json::to_string(value).expect("its keys are ones that JSON has").chars() {
        if is_inert(c) {
            shown.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                _ = write!(shown, "\\u{unit:04x}");
            }
        }
    }
    shown
}

/// Whether `c` only prints. `escape_debug` would also escape the marks that many scripts need.
fn is_inert(c: char) -> bool {
    use GeneralCategoryGroup::{Other, Separator};
    c == ' ' || !matches!(c.general_category_group(), Other | Separator)
}

/// The two largest units, such as `3h 20m`.
pub(crate) fn duration(duration: Duration) -> String {
    let whole = humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string();
    whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// Writes aligned columns.
pub(crate) fn table<const N: usize>(out: impl Write, rows: &[[String; N]]) -> io::Result<()> {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| line(cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].chars().count());
        if column + 1 == N { 0 } else { cells.max().unwrap_or(0) }
    });
    let mut out = io::BufWriter::new(out);
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    out.flush()
}
