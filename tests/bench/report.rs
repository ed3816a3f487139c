//! The results as Markdown.

use crate::command::Cost;
use crate::race::Turn;
use crate::workload::{backlog_summary, grouped};
use crate::{cpu, peer, subscribers};

/// Every run of one workload.
pub(crate) struct Results {
    pub(crate) name: &'static str,
    pub(crate) summary: String,
    /// Each has its turns in the order of [`peer::ALL`].
    pub(crate) runs: Vec<Vec<Turn>>,
}

impl Results {
    fn sample(&self, peer: usize, figure: impl Fn(&Turn) -> Option<f64>) -> Sample {
        Sample::of(self.runs.iter().filter_map(|turns| figure(&turns[peer])))
    }
}

/// Each cell of a table with the heading of its column.
type Row = Vec<(String, String)>;

pub(crate) fn markdown(all: &[Results], runs: usize) -> String {
    let peers = 0..peer::ALL.len();
    let times = table(all.iter().map(time_row).collect());
    let servers = all.iter().flat_map(|results| peers.clone().map(move |peer| server_row(results, peer)));
    let servers = table(servers.collect());
    let verify: Vec<_> = all.iter().filter_map(verify_row).collect();
    let verify = if verify.is_empty() { String::new() } else { format!("\n\n`walrace verify`:\n\n{}", table(verify)) };
    format!(
        "Runs of each workload: {runs}. Times are the median (least-most), CPU is the median, and memory is the \
         highest resident peak.\n\n{times}\n\nCPU of each server, over all its processes:\n\n{servers}{verify}"
    )
}

/// Each run has its costs in the order of [`subscribers::ALL`].
pub(crate) fn subscribers(runs: &[Vec<Cost>], rows: u64) -> String {
    let time = |index: usize| Sample::of(runs.iter().map(|costs| costs[index].seconds));
    let lines = subscribers::ALL.iter().enumerate().map(|(index, (_, label))| {
        let memory = Sample::of(runs.iter().map(|costs| costs[index].peak_bytes as f64 / 1e6));
        vec![
            ("Subscriber".to_owned(), (*label).to_owned()),
            ("Time, s".to_owned(), time(index).spread()),
            ("Rows a second".to_owned(), grouped((rows as f64 / time(index).median()) as u64)),
            ("Share of the plain rate".to_owned(), format!("{:.0}%", 100.0 * time(0).median() / time(index).median())),
            ("`apply` memory, MB".to_owned(), format!("{:.0}", memory.most())),
        ]
    });
    let (name, summary) = (subscribers::NAME, backlog_summary(rows));
    format!("`{name}`: {summary}, drained from Kafka. Runs: {}.\n\n{}", runs.len(), table(lines.collect()))
}

fn verify_row(results: &Results) -> Option<Row> {
    let peer = results.runs[0].iter().position(|turn| turn.verify.is_some())?;
    let copy = results.sample(peer, |turn| Some(turn.seconds));
    let time = results.sample(peer, |turn| Some(turn.verify.as_ref()?.seconds));
    let memory = results.sample(peer, |turn| Some(turn.verify.as_ref()?.peak_bytes as f64 / 1e6));
    Some(vec![
        ("Workload".to_owned(), format!("`{}`", results.name)),
        ("Time, s".to_owned(), time.spread()),
        ("Time against the copy".to_owned(), format!("{:.2}x", time.median() / copy.median())),
        ("`verify` memory, MB".to_owned(), format!("{:.0}", memory.most())),
    ])
}

fn time_row(results: &Results) -> Row {
    let mut row = vec![("Workload".to_owned(), format!("`{}`: {}", results.name, results.summary))];
    let times: Vec<_> = (0..peer::ALL.len()).map(|peer| results.sample(peer, |turn| Some(turn.seconds))).collect();
    for (entrant, time) in peer::ALL.iter().zip(&times) {
        row.push((format!("{}, s", entrant.name), time.spread()));
    }
    let (ours, others) = times.split_last().expect("there are peers");
    for (entrant, time) in peer::ALL.iter().zip(others) {
        let heading = format!("Speed against {}", entrant.name.to_lowercase());
        row.push((heading, format!("{:.2}x", time.median() / ours.median())));
    }
    for (peer, turn) in results.runs[0].iter().enumerate() {
        for (index, process) in turn.processes.iter().enumerate() {
            let cpu = results.sample(peer, |turn| Some(turn.processes[index].cpu_seconds));
            let memory = results.sample(peer, |turn| Some(turn.processes[index].peak_bytes as f64 / 1e6));
            row.push((format!("`{}` CPU, s", process.name), format!("{:.2}", cpu.median())));
            row.push((format!("`{}` memory, MB", process.name), format!("{:.0}", memory.most())));
        }
    }
    row
}

fn server_row(results: &Results, peer: usize) -> Row {
    let mut row = vec![("Workload".to_owned(), format!("`{}`, {}", results.name, peer::ALL[peer].name))];
    for (index, server) in cpu::SERVERS.iter().enumerate() {
        let cpu = results.sample(peer, |turn| turn.servers[index]);
        let cell = if cpu.sorted.is_empty() { "unknown".to_owned() } else { format!("{:.2}", cpu.median()) };
        row.push((format!("{}, s", server.name), cell));
    }
    row
}

/// Padded, so that it reads well in a terminal too. The first column is text and the rest are figures.
fn table(rows: Vec<Row>) -> String {
    let mut lines = vec![String::from("|"); rows.len() + 2];
    for (column, (heading, _)) in rows[0].iter().enumerate() {
        let cells = rows.iter().map(|row| &row[column].1);
        let width = cells.clone().map(String::len).fold(heading.len(), usize::max);
        let rule = "-".repeat(width - 1) + if column == 0 { "-" } else { ":" };
        for (line, cell) in lines.iter_mut().zip([heading, &rule].into_iter().chain(cells)) {
            *line += &if column == 0 { format!(" {cell:<width$} |") } else { format!(" {cell:>width$} |") };
        }
    }
    lines.join("\n")
}

struct Sample {
    sorted: Vec<f64>,
}

impl Sample {
    fn of(figures: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        Self { sorted }
    }

    fn spread(&self) -> String {
        format!("{:.2} ({:.2}-{:.2})", self.median(), self.least(), self.most())
    }

    fn median(&self) -> f64 {
        let count = self.sorted.len();
        f64::midpoint(self.sorted[(count - 1) / 2], self.sorted[count / 2])
    }

    fn least(&self) -> f64 {
        self.sorted[0]
    }

    fn most(&self) -> f64 {
        self.sorted[self.sorted.len() - 1]
    }
}
