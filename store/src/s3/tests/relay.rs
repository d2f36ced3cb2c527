//! Stands between a store and the server, notes its requests, and spoils some.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const FAILURE: &[u8] = b"HTTP/1.1 500 Oops\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

pub enum Fate {
    Pass,
    Delay(Duration),
    /// It never reaches the server.
    Fail,
    /// The server carries it out, and the client is told that it failed.
    LoseAnswer,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub struct Relay {
    pub endpoint: String,
    rule: Mutex<Rule>,
    requests: Mutex<Vec<String>>,
}

impl Relay {
    pub async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            rule: Mutex::new(Box::new(|_| Fate::Pass)),
            requests: Mutex::default(),
        });
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().serve(client));
            }
        });
        relay
    }

    /// The rule is given each request's method and path.
    pub fn decide(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    async fn serve(self: Arc<Self>, mut client: TcpStream) -> std::io::Result<()> {
        let address = super::variable("TAILRACE_TEST_S3").replace("http://", "");
        let mut server = TcpStream::connect(address).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        let loses = AtomicBool::new(false);
        let up = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_client.read(&mut buffer).await? {
                // A client waits for each answer, so a request begins where a read does.
                match self.fate(&buffer[..length]) {
                    Fate::Pass => {}
                    Fate::Delay(delay) => tokio::time::sleep(delay).await,
                    Fate::Fail => return Ok(true),
                    Fate::LoseAnswer => loses.store(true, SeqCst),
                }
                to_server.write_all(&buffer[..length]).await?;
            }
            std::io::Result::Ok(false)
        };
        let down = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                if loses.load(SeqCst) {
                    return Ok(true);
                }
                to_client.write_all(&buffer[..length]).await?;
            }
            std::io::Result::Ok(false)
        };
        if tokio::select! { fails = up => fails?, fails = down => fails? } {
            to_client.write_all(FAILURE).await?;
        }
        Ok(())
    }

    fn fate(&self, bytes: &[u8]) -> Fate {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(512)]);
        let Some((request, _)) = start.split_once(" HTTP/1.1\r\n") else { return Fate::Pass };
        self.requests.lock().unwrap().push(request.to_owned());
        self.rule.lock().unwrap()(request)
    }
}
