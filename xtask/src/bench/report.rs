//! Prints Markdown tables, and formats the numbers in them.

use anyhow::Result;
use sysinfo::{CpuRefreshKind, System};

/// Returns a sentence that names this machine's processor, memory and operating system.
pub fn describe_hardware() -> Result<String> {
    let mut system = System::new()?;
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.refresh_memory();
    Ok(format!(
        "Hardware: {} ({}), {} threads, {} of memory, {}.",
        system
            .cpus()
            .first()
            .map_or("unknown processor", |cpu| cpu.brand().trim()),
        std::env::consts::ARCH,
        std::thread::available_parallelism().map_or(1, usize::from),
        format_bytes(system.total_memory()),
        System::long_os_version().unwrap_or(std::env::consts::OS.to_owned()),
    ))
}

/// Starts a table whose first column is headed `label`, and whose other columns align right.
pub fn print_header(label: &str, columns: impl Iterator<Item = String> + Clone) {
    print_row(label, columns.clone());
    println!("|---|{}", "--:|".repeat(columns.count()));
}

pub fn print_row(label: &str, cells: impl Iterator<Item = String>) {
    println!("| {label} | {} |", cells.collect::<Vec<_>>().join(" | "));
}

pub fn format_seconds(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

pub fn format_bytes(count: u64) -> String {
    match count as f64 {
        count @ ..1e6 => format!("{:.0} kB", count / 1e3),
        count @ ..1e9 => format!("{:.1} MB", count / 1e6),
        count => format!("{:.2} GB", count / 1e9),
    }
}

/// Formats a size in bytes, followed by its percentage of `whole`.
pub fn format_share(part: u64, whole: u64) -> String {
    match part {
        0 => "none".to_owned(),
        _ => format!(
            "{} ({:.1}%)",
            format_bytes(part),
            100.0 * part as f64 / whole as f64
        ),
    }
}

pub fn format_ratio(numerator: f64, denominator: f64) -> String {
    format!("{:.2}×", numerator / denominator)
}
