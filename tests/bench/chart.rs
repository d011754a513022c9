//! The comparisons as an SVG bar chart, each scaled to its baseline.

use crate::report::{Comparison, figure};

const BARS_LEFT: f64 = 330.0;
const LONGEST_BAR: f64 = 340.0;
const ROW_HEIGHT: usize = 44;
const SERIES: [(&str, &str); 2] = [("ipkeeper", "#1f6feb"), ("ptp + host-local", "#afb8c1")];

fn bar(x: f64, y: usize, width: f64, colour: &str, label: &str) -> String {
    format!(
        r#"<rect x="{x}" y="{y}" width="{width:.1}" height="14" fill="{colour}"/><text x="{:.1}" y="{}">{label}</text>"#,
        x + width + 6.0,
        y + 12
    )
}

pub fn draw(comparisons: &[Comparison]) -> String {
    let height = ROW_HEIGHT * (comparisons.len() + 1);
    let widest = comparisons.iter().map(|row| row.ours / row.baseline).fold(1.0, f64::max);
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" font-family="sans-serif" font-size="13">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="12" y="24" font-weight="bold">Time relative to the baseline (less is better)</text>"#.to_owned(),
    ];
    for ((name, colour), x) in SERIES.into_iter().zip([BARS_LEFT + 60.0, BARS_LEFT + 170.0]) {
        parts.push(bar(x, 12, 14.0, colour, name));
    }
    for (index, row) in comparisons.iter().enumerate() {
        let top = ROW_HEIGHT * (index + 1);
        parts.push(format!(
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            BARS_LEFT - 10.0,
            top + 20,
            row.what
        ));
        for ((_, colour), (time, y)) in
            SERIES.into_iter().zip([(row.ours, top), (row.baseline, top + 16)])
        {
            let width = LONGEST_BAR * time / row.baseline / widest;
            parts.push(bar(BARS_LEFT, y, width, colour, &format!("{} ms", figure(time))));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}
