//! The results as Markdown.

use crate::command::Cost;
use crate::peer::NATIVE;
use crate::race::Turn;
use crate::sample::Sample;
use crate::workload::{Timed, Workload, backlog_summary, grouped};
use crate::{clickhouse, cpu, handover, latency, subscribers};

/// As many as Walrace has by default.
const WRITERS: f64 = 4.0;

/// Every run of one workload.
pub(crate) struct Results {
    pub(crate) name: &'static str,
    pub(crate) workload: Workload,
    /// Each has its turns in the order of the workload's entrants.
    pub(crate) runs: Vec<Vec<Turn>>,
}

impl Results {
    pub(crate) fn seconds(&self, peer: usize) -> Sample {
        self.sample(peer, |turn| Some(turn.seconds))
    }

    fn sample(&self, peer: usize, figure: impl Fn(&Turn) -> Option<f64>) -> Sample {
        Sample::of(self.runs.iter().filter_map(|turns| figure(&turns[peer])))
    }
}

pub(crate) fn races(all: &[Results]) -> String {
    let mut headings = vec!["Workload", "Peer", "Time, s", "Walrace's speed"];
    headings.extend(cpu::SERVERS.map(|server| server.heading));
    headings.push("Its own processes: CPU, memory");
    let rows = all.iter().flat_map(|results| (0..results.workload.entrants.len()).map(|peer| race_row(results, peer)));
    let summaries = all.iter().map(|results| format!("- `{}`: {}.", results.name, results.workload.summary));
    let lines: Vec<_> = summaries.chain(all.iter().filter_map(verify_line)).collect();
    format!("{}\n\n{}", table(&headings, rows), lines.join("\n"))
}

/// Each stage's CPU for a million changes, and the rate at which the busiest would be full if it had a machine to itself.
pub(crate) fn stages(all: &[Results]) -> String {
    let row = |results: &Results| {
        let Workload { timed: Timed::Backlog { changes, .. }, entrants, subscribers: 1, handicap: "", .. } =
            results.workload
        else {
            return None;
        };
        let ours = entrants.len() - 1;
        let each = |peer, figure: &dyn Fn(&Turn) -> Option<f64>| {
            let sample = results.sample(peer, figure);
            (!sample.is_empty()).then(|| sample.median() * 1e6 / changes as f64)
        };
        let server = |peer, at: usize| each(peer, &|turn| turn.servers[at]);
        let process = |at: usize| each(ours, &|turn| Some(turn.processes.get(at)?.cpu_seconds));
        let stages = [server(ours, 0)?, process(0)?, server(ours, 1)?, process(1)?, server(ours, 2)?];
        let busiest = stages[..4].iter().fold(stages[4] / WRITERS, |most, stage| stage.max(most));
        let native = server(0, 0)?.max(server(0, 2)?);
        let rates = [busiest, native].map(|seconds| grouped((1e3 / seconds).round() as u64 * 1000));
        let cells = [format!("`{}`", results.name)].into_iter().chain(stages.map(|seconds| format!("{seconds:.1}")));
        (entrants[0].name == NATIVE.name).then(|| cells.chain(rates).collect())
    };
    let headings =
        ["Workload", "Publisher", "Capture", "Broker", "Apply", "Subscriber", "Predicted changes a second", "Native's"];
    format!("CPU seconds for a million changes.\n\n{}", table(&headings, all.iter().filter_map(row)))
}

/// Each run has its turns in the order of the workload's entrants.
pub(crate) fn latency(workload: &Workload, runs: &[Vec<latency::Turn>]) -> String {
    let rows = workload.entrants.iter().enumerate().map(|(peer, entrant)| {
        let sample = |figure: &dyn Fn(&latency::Turn) -> f64| Sample::of(runs.iter().map(|turns| figure(&turns[peer])));
        let delay = |percent| sample(&|turn| Sample::of(turn.milliseconds.clone()).percentile(percent)).spread();
        let idle = runs[0][peer].idle.iter().enumerate();
        let idle = idle.map(|(at, (name, _))| format!("{name} {:.1}%", 100.0 * sample(&|it| it.idle[at].1).median()));
        let rate = grouped(sample(&|turn| turn.transactions_per_second).median() as u64);
        vec![entrant.name.to_owned(), rate, delay(50), delay(99), idle.collect::<Vec<_>>().join(", ")]
    });
    let headings = ["Peer", "Transactions a second", "p50, ms", "p99, ms", "Share of a core when idle"];
    format!("`{}`: from a commit to its showing on the subscriber.\n\n{}", latency::NAME, table(&headings, rows))
}

/// Each run has its costs in the order of [`subscribers::ALL`].
pub(crate) fn subscribers(runs: &[Vec<Cost>], rows: u64) -> String {
    let time = |index: usize| Sample::of(runs.iter().map(|costs| costs[index].seconds));
    let lines = subscribers::ALL.iter().enumerate().map(|(index, (_, label))| {
        let memory = Sample::of(runs.iter().map(|costs| costs[index].peak_bytes as f64 / 1e6));
        vec![
            (*label).to_owned(),
            time(index).spread(),
            grouped((rows as f64 / time(index).median()) as u64),
            format!("{:.0}%", 100.0 * time(0).median() / time(index).median()),
            format!("{:.0}", memory.most()),
        ]
    });
    let headings = ["Subscriber", "Time, s", "Rows a second", "Share of the plain rate", "Memory, MB"];
    format!("`{}`: {}, from Kafka.\n\n{}", subscribers::NAME, backlog_summary(rows), table(&headings, lines))
}

pub(crate) fn clickhouse(runs: &[clickhouse::Turn], rows: u64) -> String {
    let sample = |figure: &dyn Fn(&clickhouse::Turn) -> f64| Sample::of(runs.iter().map(figure));
    let cost = |of: &dyn Fn(&clickhouse::Turn) -> &Cost| {
        let memory = sample(&|run| of(run).peak_bytes as f64 / 1e6).most();
        format!("{} s, {memory:.0} MB", sample(&|run| of(run).seconds).spread())
    };
    let backlogs = clickhouse::BACKLOGS.iter().enumerate().map(|(at, name)| {
        vec![(*name).to_owned(), cost(&|run| &run.backlogs[at][0]), cost(&|run| &run.backlogs[at][1])]
    });
    let scans = clickhouse::STATES.iter().enumerate().map(|(at, state)| {
        let [view, plain] = [0, 1].map(|query| sample(&|run| run.scans[at][query]));
        vec![(*state).to_owned(), view.spread(), plain.spread(), format!("{:.2}", view.median() / plain.median())]
    });
    let delays = Sample::of(runs.iter().flat_map(|run| run.milliseconds.iter().copied()));
    format!(
        "`{}`: {}, from Kafka.\n\n{}\n\nA first copy of {} rows: {}. Then, at {} transactions a second, a commit shows in \
         {:.0} ms at the median and {:.0} ms at p99.\n\n{}",
        clickhouse::NAME,
        backlog_summary(rows),
        table(&["Backlog", clickhouse::SUBSCRIBERS[0].1, clickhouse::SUBSCRIBERS[1].1], backlogs),
        grouped(clickhouse::SCANNED * rows),
        cost(&|run| &run.copy),
        latency::RATE,
        delays.median(),
        delays.percentile(99),
        table(&["A sum over all rows", "The view, ms", "`FINAL`, ms", "Ratio"], scans),
    )
}

pub(crate) fn handover(runs: &[Vec<[f64; 3]>]) -> String {
    let rows = handover::SERVICES.iter().enumerate().map(|(service, (_, label))| {
        let times = (0..handover::ENDINGS.len()).map(|at| Sample::of(runs.iter().map(|run| run[service][at])).spread());
        [(*label).to_owned()].into_iter().chain(times).collect()
    });
    let headings: Vec<_> = ["Service"].into_iter().chain(handover::ENDINGS.map(|(_, ending)| ending)).collect();
    format!("`{}`: seconds until a standby has committed rows.\n\n{}", handover::NAME, table(&headings, rows))
}

/// Walrace is the last entrant.
fn race_row(results: &Results, peer: usize) -> Vec<String> {
    let (entrants, time) = (results.workload.entrants, results.seconds(peer));
    let ours = entrants.len() - 1;
    let name = if peer == 0 { format!("`{}`", results.name) } else { String::new() };
    let speed =
        if peer == ours { String::new() } else { format!("{:.2}x", time.median() / results.seconds(ours).median()) };
    let mut row = vec![name, entrants[peer].name.to_owned(), time.spread(), speed];
    row.extend((0..cpu::SERVERS.len()).map(|index| {
        let cpu = results.sample(peer, |turn| turn.servers[index]);
        if cpu.is_empty() { "unknown".to_owned() } else { format!("{:.1}", cpu.median()) }
    }));
    let processes = results.runs[0][peer].processes.iter().enumerate().map(|(index, process)| {
        let cpu = results.sample(peer, |turn| Some(turn.processes[index].cpu_seconds));
        let memory = results.sample(peer, |turn| Some(turn.processes[index].peak_bytes as f64 / 1e6));
        format!("{} {:.1} s, {:.0} MB", process.name, cpu.median(), memory.most())
    });
    row.push(processes.collect::<Vec<_>>().join("; "));
    row
}

fn verify_line(results: &Results) -> Option<String> {
    let peer = results.runs[0].iter().position(|turn| turn.verify.is_some())?;
    let time = results.sample(peer, |turn| Some(turn.verify.as_ref()?.seconds));
    let memory = results.sample(peer, |turn| Some(turn.verify.as_ref()?.peak_bytes as f64 / 1e6));
    Some(format!(
        "- `walrace verify` after `{}`: {} s, {:.2} times the copy's time, in {:.0} MB.",
        results.name,
        time.spread(),
        time.median() / results.seconds(peer).median(),
        memory.most()
    ))
}

/// Padded, so that it reads well in a terminal too.
fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.collect();
    let mut lines = vec![String::from("|"); rows.len() + 2];
    for (column, heading) in headings.iter().enumerate() {
        let cells = rows.iter().map(|row| row[column].as_str());
        let width = cells.clone().map(str::len).fold(heading.len(), usize::max);
        let rule = "-".repeat(width);
        for (line, cell) in lines.iter_mut().zip([*heading, &rule].into_iter().chain(cells)) {
            *line += &format!(" {cell:<width$} |");
        }
    }
    lines.join("\n")
}
