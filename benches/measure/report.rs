//! Medians, table rows and the chart.

use std::time::Duration;

/// In microseconds.
pub fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e6
}

/// In milliseconds.
pub fn median(samples: impl IntoIterator<Item = Duration>) -> f64 {
    percentile(&Vec::from_iter(samples), 50) / 1000.0
}

pub fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Writes bars on a logarithmic scale to the file that `BENCH_CHART` names, if it names one.
pub fn chart(title: &str, bars: &[(&str, f64)]) {
    let Some(path) = std::env::var_os("BENCH_CHART") else { return };
    let longest = bars.iter().map(|(_, value)| value.log10()).fold(1.0, f64::max);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n<text x='16' y='26' font-weight='bold'>{title}</text>\n",
        52 + 30 * bars.len()
    );
    for (row, (name, value)) in bars.iter().enumerate() {
        let (top, width) = (42 + 30 * row, 440.0 * value.log10() / longest);
        let (line, colour) = (top + 16, if *name == "mcpvisor" { "#2563eb" } else { "#9ca3af" });
        svg += &format!(
            "<text x='16' y='{line}'>{name}</text><rect x='110' y='{top}' width='{width:.0}' height='22' fill='{colour}'/>\
             <text x='{:.0}' y='{line}'>{value:.0} µs</text>\n",
            116.0 + width
        );
    }
    std::fs::write(path, svg + "</svg>\n").unwrap();
}
