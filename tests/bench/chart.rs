//! The times as bars, in SVG. A few rectangles do not call for a plotting library.

use crate::report::Results;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 110.0;
const LONGEST_BAR: f64 = 560.0;
const LINE: f64 = 22.0;

/// Each workload that has a rival gets a scale of its own. The whisker is the spread of the runs.
pub(crate) fn draw(all: &[Results]) -> String {
    let mut y = LINE + 4.0;
    let mut shapes =
        vec![format!(r#"<text x="12" y="{y}" font-size="15">Seconds to finish; shorter is better</text>"#)];
    for results in all.iter().filter(|results| results.workload.entrants.len() > 1) {
        let (name, summary, entrants) = (results.name, &results.workload.summary, results.workload.entrants);
        y += 1.5 * LINE;
        shapes.push(format!(r#"<text x="12" y="{y}"><tspan font-weight="bold">{name}</tspan>: {summary}</text>"#));
        let scale = LONGEST_BAR / (0..entrants.len()).map(|peer| results.seconds(peer).most()).fold(0.0, f64::max);
        for (peer, entrant) in entrants.iter().enumerate() {
            y += LINE;
            let (time, label) = (results.seconds(peer), entrant.name);
            let (seconds, top, middle) = (time.median(), y - 13.0, y - 5.0);
            let (length, least, most) = (seconds * scale, LEFT + time.least() * scale, LEFT + time.most() * scale);
            let colour = if peer + 1 == entrants.len() { "#1a7f5a" } else { "#a8b0b8" };
            shapes.extend([
                format!(r#"<text x="{}" y="{y}" text-anchor="end">{label}</text>"#, LEFT - 8.0),
                format!(r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="16" fill="{colour}"/>"#),
                format!(r#"<path d="M{least:.1} {middle}H{most:.1}" stroke="black"/>"#),
                format!(r#"<text x="{:.1}" y="{y}">{seconds:.1}</text>"#, most + 6.0),
            ]);
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{}\" font-family=\"sans-serif\" \
         font-size=\"13\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        y + LINE,
        shapes.join("\n")
    )
}
