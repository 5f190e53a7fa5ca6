//! The engine against llama.cpp's server. Any small instruction model will do.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, World, wait_until};

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(context: u32) -> Self {
        let model = std::env::var("AIDD_TEST_GGUF").expect("AIDD_TEST_GGUF names a model file");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let flags =
            format!("--host 127.0.0.1 --port {} --ctx-size {context} --parallel 1 --jinja --temp 0", address.port());
        let mut command = Command::new("llama-server");
        command.args(["--model", &model]).args(flags.split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
        let server = Self { child: command.spawn().unwrap(), url: format!("http://{address}") };
        wait_until("the model is loaded", || {
            let mut reply = String::new();
            let _ = TcpStream::connect(address).and_then(|mut socket| {
                socket.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
                socket.read_to_string(&mut reply)
            });
            reply.contains("200 OK")
        });
        server
    }

    fn exec(&self, world: &World, provider: &str, arguments: &[&str]) -> Ran {
        Ran::of(
            world
                .aidd(&["exec", "--json", "--provider", provider, "--base-url", &self.url, "--model", "m"])
                .args(arguments),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
#[ignore = "needs llama-server on PATH and a model in AIDD_TEST_GGUF"]
fn a_streamed_conversation_over_each_protocol() {
    let server = Server::start(8192);
    for provider in ["llama.cpp", "anthropic", "openai-responses"] {
        let world = World::new();
        let first =
            server.exec(&world, provider, &["--no-tools", "What is the capital of France?"]).exits(0).says("Paris");
        let pieces = first.events("text_delta");
        let joined: String = pieces.iter().map(|piece| piece["text"].as_str().unwrap()).collect();
        assert!(pieces.len() > 1 && first.events("text")[0]["text"] == joined, "{provider}");

        let second =
            server.exec(&world, provider, &["--no-tools", "--continue", "And of Italy?"]).exits(0).says("Rome");
        assert!(second.events("usage")[0]["tokens"]["cache_read"].as_u64() > Some(0), "{provider}");
    }
}

#[test]
#[ignore = "needs llama-server on PATH and a model in AIDD_TEST_GGUF"]
fn the_tools_are_accepted_and_an_overflow_is_recognised() {
    let (server, world) = (Server::start(4096), World::new());
    server
        .exec(&world, "llama.cpp", &["--max-tokens", "1", "What is the capital of France?"])
        .exits(0)
        .says("\"usage\"");
    server.exec(&world, "llama.cpp", &[&"word ".repeat(6000)]).exits(72).says("context window");
}
