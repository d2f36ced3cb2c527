//! One scrape's samples, gathered by metric and written in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use tonic::Status;

use crate::http::refusal::Refusal;

/// A name, and what it means. A name that ends in `_total` is a counter's.
pub type Metric = (&'static str, &'static str);

#[derive(Debug, Default)]
pub struct Page(BTreeMap<Metric, Vec<Sample>>);

#[derive(Debug)]
struct Sample {
    labels: Vec<(&'static str, String)>,
    value: f64,
}

impl Page {
    /// A value that is not known has no sample.
    pub fn add(
        &mut self,
        metric: Metric,
        labels: &[(&'static str, &str)],
        value: impl Into<Option<f64>>,
    ) {
        if let Some(value) = value.into() {
            let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
            self.0.entry(metric).or_default().push(Sample { labels, value });
        }
    }
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (&(name, help), samples) in &self.0 {
            // The encoder puts the ending back.
            let counter = name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut family =
                encoder.encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
            for Sample { labels, value } in samples {
                let mut sample = family.encode_family(labels)?;
                match counter {
                    Some(_) => sample.encode_counter::<NoLabelSet, _, u64>(value, None)?,
                    None => sample.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        match prometheus_text::encode(&mut text, &registry) {
            Ok(()) => {
                ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response()
            }
            Err(_) => Refusal::from(Status::internal("cannot encode the metrics")).into_response(),
        }
    }
}
