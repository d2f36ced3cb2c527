//! URLs, keys, servers and formats.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::s3::format::{CATALOG, seal};
use crate::s3::head::{LogHead, Piece};

/// A server that holds nothing, and answers each write as `status` says for its headers.
async fn mock(status: fn(&str) -> &'static str) -> String {
    async fn serve(socket: TcpStream, status: fn(&str) -> &'static str) -> std::io::Result<()> {
        let (mut socket, mut request) = (BufReader::new(socket), String::new());
        while !request.ends_with("\r\n\r\n") && socket.read_line(&mut request).await? > 0 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        socket.read_exact(&mut vec![0; length.map_or(0, |n| n.parse().unwrap())]).await?;
        let (status, body) = match request.split(' ').next() {
            Some("PUT") => (status(&request), ""),
            Some("POST") => ("200 OK", "<DeleteResult></DeleteResult>"),
            _ => ("404 Not Found", ""),
        };
        let headers = format!("etag: \"1\"\r\nconnection: close\r\ncontent-length: {}", body.len());
        socket.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, status));
        }
    });
    endpoint
}

#[tokio::test]
async fn a_server_that_ignores_conditional_writes_is_refused() {
    let careless = Prefix::create().at(&mock(|_| "200 OK").await);
    assert_damaged(careless.id().await, "ignores conditional writes");
    assert_damaged(careless.take_term().await, "ignores conditional writes");
    assert_damaged(careless.append(A, 1, 1, "x".into()).await, "ignores conditional writes");

    static CREATED: std::sync::Once = std::sync::Once::new();
    let only_creation = mock(|request| {
        let mut status = if request.contains("\nif-none-match") { "412 No" } else { "200 OK" };
        CREATED.call_once(|| status = "200 OK");
        status
    });
    let half = Prefix::create().at(&only_creation.await);
    assert_damaged(half.id().await, "ignores conditional writes");

    let frank = Prefix::create().at(&mock(|_| "501 Not Implemented").await);
    assert_damaged(frank.id().await, "has no conditional writes");
}

#[tokio::test]
async fn processes_that_start_together_make_one_store() {
    let prefix = Prefix::create();
    let (a, b, c) = (prefix.store(), prefix.store(), prefix.store());
    let (a, b, c) = tokio::try_join!(a.id(), b.id(), c.id()).unwrap();
    assert_eq!((b, c), (a, a));
    assert_ne!(Prefix::create().store().id().await.unwrap(), a);
    assert!(prefix.keys("probes").await.is_empty());
}

#[tokio::test]
async fn a_catalog_that_is_lost_or_newer_is_refused() {
    let prefix = Prefix::create();
    let store = filled(&prefix).await;
    let mut newer = 99u32.to_be_bytes().to_vec();
    newer.extend(crate::checksum(b"catalog", &newer).to_be_bytes());
    prefix.put(CATALOG, newer).await;
    assert_damaged(prefix.store().id().await, "catalog has format 99");
    prefix.delete(CATALOG).await;
    assert_damaged(prefix.store().id().await, "catalog is missing");
    assert_damaged(store.take_term().await, "catalog is missing");
}

#[tokio::test]
async fn wrong_keys_and_a_missing_bucket_are_named() {
    let (prefix, endpoint) = (Prefix::create(), variable("TAILRACE_TEST_S3"));
    let mut wrong = keys();
    wrong.insert("AWS_SECRET_ACCESS_KEY".into(), "hunter2".into());
    let store = S3Store::with(&prefix.url(&endpoint), &wrong, prefix.timing).unwrap();
    let refusal = message(store.id().await);
    assert!(refusal.contains("check the keys") && !refusal.contains("hunter2"), "{refusal}");

    let url = format!("s3://mistyped/a?endpoint={endpoint}");
    let refusal = S3Store::with(&url, &keys(), prefix.timing).unwrap().id().await;
    let expected = "cannot read s3://mistyped/a/catalog: NoSuchBucket; make the bucket";
    assert_eq!(refusal, Err(StoreError::Unavailable(expected.into())));
}

#[tokio::test]
async fn tls_checks_the_server() {
    let (prefix, endpoint) = (Prefix::create(), variable("TAILRACE_TEST_S3_TLS"));
    let trusting =
        format!("{}&ca={}/ca.pem", prefix.url(&endpoint), variable("TAILRACE_TEST_S3_DIR"));
    S3Store::with(&trusting, &keys(), prefix.timing).unwrap().id().await.unwrap();
    assert!(message(prefix.at(&endpoint).id().await).contains("certificate"));
}

#[test]
fn a_url_is_checked_and_keys_must_be_given() {
    let settings = Settings::parse("s3://b/x/y/?disk_cache=2GiB&memory_cache=0", &keys()).unwrap();
    assert_eq!((settings.prefix.as_ref(), settings.name.as_str()), ("x/y", "s3://b/x/y"));
    assert_eq!((settings.disk_cache, settings.memory_cache), (2 << 30, 0));
    for (url, remedy) in [
        ("s3://", "s3://BUCKET/PREFIX"),
        ("s3://key:hunter2@b/x", "AWS_* variables"),
        ("s3://b/x//y", "single slashes"),
        ("s3://b/../y", "single slashes"),
        ("s3://b?colour=red", "`colour` is not an option"),
        ("s3://b?disk_cache=lots", "such as 512MiB"),
        ("s3://b?endpoint=localhost:9000", "http://HOST[:PORT]"),
        ("s3://b?endpoint=http://u:hunter2@localhost", "http://HOST[:PORT]"),
        ("s3://b?region=a%0Ab", "`region` must be ASCII"),
        ("s3://b?ca=/dev/null", "no PEM certificate"),
    ] {
        let refusal = Settings::parse(url, &keys()).err().unwrap();
        assert!(refusal.contains(remedy) && !refusal.contains("hunter2"), "{url}: {refusal}");
    }
    let refusal = Settings::parse("s3://b", &BTreeMap::new()).err().unwrap();
    assert!(refusal.contains("set AWS_ACCESS_KEY_ID"));
}

#[test]
fn the_format_is_pinned() {
    let hex = |bytes: Bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let words = |numbers: &[u64]| numbers.iter().map(|n| format!("{n:016x}")).collect::<String>();
    let head = LogHead {
        lease: 1,
        last: 9,
        copy: Some(CompactedCopy { lease: 1, as_of: 2, parts: 3 }),
        table_writes: 4,
        indexes: vec![],
        segments: vec![Piece { lease: 1, last: 8, token: 5, bytes: 6 }],
        tail: vec!["r".into()],
    };
    let (start, copy, rest) = (words(&[1, 9]), words(&[1, 2]), words(&[4, 0, 1, 1, 8, 5, 6, 1, 1]));
    assert_eq!(hex(seal("k", &head)), format!("00000001{start}01{copy}00000003{rest}725994b596"));

    let mut catalog = Catalog { id: 5, term: 6, ..Catalog::default() };
    catalog.pipelines.insert("p".into(), "r".into());
    catalog.grant(&[A]);
    let (start, one, rest) = (words(&[5, 6, 1, 1]), words(&[1]), words(&[1, 7, 1, 1, 1, 7, 1]));
    assert_eq!(hex(seal("k", &catalog)), format!("00000001{start}70{one}72{rest}01b450b1a6"));
}
