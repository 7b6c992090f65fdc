//! The cost of a placement against the size of the cluster, as a picture.

const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 300.0;
const MARGIN: f64 = 56.0;

/// `points` are numbers of nodes, rising, each with its microseconds.
pub(super) fn svg(points: &[(u32, f64)]) -> String {
    let decades = |nodes: u32| (f64::from(nodes) / f64::from(points[0].0)).log10();
    let span = decades(points[points.len() - 1].0);
    let top = points.iter().map(|(_, us)| (us * 1.2).ceil()).fold(1.0, f64::max);
    let x = |nodes| MARGIN + (WIDTH - 2.0 * MARGIN) * (0.04 + 0.92 * decades(nodes) / span);
    let y = |us: f64| HEIGHT - MARGIN - (HEIGHT - 2.0 * MARGIN) * us / top;
    let text = |x: f64, y: f64, anchor: &str, words: &str| {
        format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{words}</text>"#)
    };

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(MARGIN, 28.0, "start", "Microseconds to plan and apply one placement"),
        text(WIDTH / 2.0, HEIGHT - 12.0, "middle", "Nodes, 90% full (logarithmic)"),
    ];
    for us in (0..=4).map(|line| top * f64::from(line) / 4.0) {
        let (right, y) = (WIDTH - MARGIN, y(us));
        parts.push(format!(r#"<path d="M{MARGIN} {y:.0}H{right}" stroke="gainsboro"/>"#));
        parts.push(text(MARGIN - 8.0, y + 4.0, "end", &us.to_string()));
    }
    let line =
        Vec::from_iter(points.iter().map(|&(nodes, us)| format!("{:.0},{:.0}", x(nodes), y(us))));
    parts.push(format!(
        r#"<polyline points="{}" fill="none" stroke="steelblue" stroke-width="2"/>"#,
        line.join(" ")
    ));
    for &(nodes, us) in points {
        let (x, y) = (x(nodes), y(us));
        parts.push(format!(r#"<circle cx="{x:.0}" cy="{y:.0}" r="4" fill="steelblue"/>"#));
        parts.push(text(x, y - 10.0, "middle", &format!("{us:.2}")));
        parts.push(text(x, HEIGHT - MARGIN + 20.0, "middle", &nodes.to_string()));
    }
    parts.join("\n") + "\n</svg>\n"
}
