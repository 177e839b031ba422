//! Draws the rows' ratios as bars, each with a tick at its target.

use std::fmt::{self, Write};

use crate::report::Row;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 120.0;
const TOP: f64 = 56.0;
const ROW_HEIGHT: f64 = 34.0;
const FIRST: &str = "#1f6feb";
const REPLAY: &str = "#e8912d";

/// The axis is logarithmic, from a quarter to 32, and bars start at parity.
fn x(ratio: f64) -> f64 {
    LEFT + (ratio.clamp(0.25, 32.0).log2() + 2.0) / 7.0 * (WIDTH - LEFT - 40.0)
}

pub fn svg(rows: &[Row]) -> Result<String, fmt::Error> {
    let bottom = TOP + ROW_HEIGHT * rows.len() as f64;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{LEFT}" y="22" font-size="14">idem's throughput over the baseline's</text>
<text x="{LEFT}" y="42" fill="{FIRST}">■ first call</text>
<text x="200" y="42" fill="{REPLAY}">■ replay</text>
<text x="270" y="42">| target</text>
"#,
        height = bottom + 28.0,
    );
    for ratio in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0] {
        let (x, y) = (x(ratio), bottom + 16.0);
        writeln!(svg, r#"<path d="M{x:.0} {TOP}V{bottom}" stroke="gainsboro"/>"#)?;
        writeln!(svg, r#"<text x="{x:.0}" y="{y}" text-anchor="middle">{ratio}×</text>"#)?;
    }
    for (index, Row { name, ratio, target, .. }) in rows.iter().enumerate() {
        let top = TOP + ROW_HEIGHT * index as f64;
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#,
            LEFT - 10.0,
            top + 21.0
        )?;
        bar(&mut svg, top + 10.0, ratio.first, target.first, FIRST)?;
        bar(&mut svg, top + 23.0, ratio.replay, target.replay, REPLAY)?;
    }
    Ok(svg + "</svg>\n")
}

fn bar(svg: &mut String, y: f64, ratio: f64, target: f64, colour: &str) -> fmt::Result {
    let (start, end, tick) = (x(1.0), x(ratio), x(target));
    let label = start.max(end).max(tick) + 6.0;
    writeln!(svg, r#"<path d="M{start:.0} {y}H{end:.0}" stroke="{colour}" stroke-width="11"/>"#)?;
    writeln!(svg, r#"<path d="M{tick:.0} {}v13" stroke="black" stroke-width="1.5"/>"#, y - 6.5)?;
    writeln!(svg, r#"<text x="{label:.0}" y="{}" font-size="11">{ratio:.2}</text>"#, y + 4.0)
}
