//! The console's files, from `cli/console`. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "api.js",
    "bottleneck.js",
    "console.css",
    "controls.js",
    "dom.js",
    "format.js",
    "graph.js",
    "icon.svg",
    "index.html",
    "jobs.js",
    "layout.js",
    "main.js",
    "overview.js",
    "pipeline.css",
    "pipeline.js",
    "plot.js",
    "rates.js",
    "records.js",
    "rows.js",
    "spec.js",
    "widgets.css",
    "widgets.js",
    "workers.js",
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, &(name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/console/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/console/{name}"), "image/svg+xml"),
            _ => (format!("/console/{name}"), "text/javascript; charset=utf-8"),
        };
        routes.route(&path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
