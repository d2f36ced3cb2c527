//! Renames, on a stand-in for a server that answers every copy with the status 200.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use tailrace_model::fault::{Fault, FaultKind};
use tailrace_model::plan::S3Resource;

use super::{Access, Bucket};
use crate::{Policy, ResourceManager};

/// Renames `old` to `new`, where a copy is answered with `copy_answer`. Also tells whether `old`
/// was deleted.
fn rename(copy_answer: &'static str) -> (Result<bool, Fault>, bool) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (deleted, deletions) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            // None of these requests has a body.
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request[0].trim_end_matches(" HTTP/1.1") {
                "PUT /bucket/new" => ("200 OK", copy_answer),
                "HEAD /bucket/new" if !copy_answer.starts_with("<Error>") => ("200 OK", ""),
                "HEAD /bucket/old" => ("200 OK", ""),
                "DELETE /bucket/old" => {
                    deleted.send(()).unwrap();
                    ("204 No Content", "")
                }
                _ => ("404 Not Found", ""),
            };
            let headers = format!("content-length: {}\r\nconnection: close", body.len());
            let answer = format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}");
            client.write_all(answer.as_bytes()).unwrap();
        }
    });
    let resource = S3Resource { endpoint, region: "us-east-1".into(), keys: None, ca: None };
    let resources = ResourceManager::new(Policy::Everything);
    let bucket = Bucket::new(&resource, "s3://bucket/", Access::Write, &resources).unwrap();
    let renamed = bucket.rename("old", "new").unwrap().wait().unwrap();
    (renamed, deletions.try_recv().is_ok())
}

#[test]
fn a_copy_that_fails_with_status_200_is_retried_and_keeps_its_source() {
    assert_eq!(rename("<CopyObjectResult></CopyObjectResult>"), (Ok(true), true));
    // The library notices the first of these errors, and takes the second for a success.
    for (answer, words) in [
        ("<Error><Code>InternalError</Code></Error>", "InternalError"),
        ("<Error><Code>ServiceUnavailable</Code></Error>", "the copy left no object"),
    ] {
        let (renamed, is_deleted) = rename(answer);
        let fault = renamed.unwrap_err();
        assert_eq!((fault.kind, fault.code), (FaultKind::Retry, "s3_unavailable"), "{fault}");
        assert!(fault.message.ends_with(words), "{fault}");
        assert!(!is_deleted, "{answer}");
    }
}
