//! The MCP project's reference servers. `node` and their programs must be on `PATH`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::World;
use crate::tools::exec::{converse, exec};

/// The servers would listen on every interface. This keeps them to a free port on loopback, and prints it.
const LOOPBACK: &str = "
const { Server } = require('net'), listen = Server.prototype.listen;
Server.prototype.listen = function () {
    return listen.call(this, 0, '127.0.0.1', () => console.log('port ' + this.address().port));
};";

fn program(name: &str) -> PathBuf {
    which::which(name).unwrap_or_else(|_| panic!("{name} is not on PATH"))
}

struct Listening(Child, String);

impl Listening {
    fn start(world: &World, transport: &str) -> Self {
        world.write("loopback.cjs", LOOPBACK);
        let mut node = world.command(program("node"));
        node.args(["-r", "./loopback.cjs"]).arg(program("mcp-server-everything")).arg(transport);
        let mut child = node.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(format!("http://127.0.0.1:{}", line.strip_prefix("port ")?)));
        Self(child, url.unwrap_or_default())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn use_everything(world: &World, server: Value) {
    let calls = [
        ("mcp__all__echo", json!({"message": "héllo"})),
        ("mcp__all__get-sum", json!({"a": "one"})),
        ("mcp__all__get-tiny-image", json!({})),
        ("redirect", json!({"tool": "mcp__all__echo", "arguments": {"message": "x".repeat(40_000)}, "path": "long"})),
    ];
    let (results, ran) = converse(&mut exec(world, &["--yes", "--mcp-servers", &server.to_string()]), &calls);
    ran.never_says("left out");
    assert_eq!(results[0], "Echo: héllo");
    assert!(results[1].contains("expected number"), "{}", results[1]);
    assert!(results[2].contains("image") && !results[2].contains("[image:"), "{}", results[2]);
    assert_eq!(world.read("long").len(), 40_006);
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-everything"]
fn everything_over_stdio() {
    let server =
        json!({"name": "all", "command": program("node"), "args": [program("mcp-server-everything"), "stdio"]});
    use_everything(&World::new(), server);
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-everything"]
fn everything_over_streamable_http() {
    let world = World::new();
    let server = Listening::start(&world, "streamableHttp");
    use_everything(&world, json!({"name": "all", "url": format!("{}/mcp", server.1)}));
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-everything"]
fn everything_over_legacy_sse_whether_or_not_the_type_is_given() {
    let world = World::new();
    let server = Listening::start(&world, "sse");
    let url = format!("{}/sse", server.1);
    use_everything(&world, json!({"name": "all", "url": url}));
    use_everything(&world, json!({"mcpServers": {"all": {"type": "sse", "url": url}}}));
}

#[test]
#[ignore = "needs node and @modelcontextprotocol/server-filesystem"]
fn filesystem_reads_freely_and_writes_with_approval() {
    let world = World::new();
    world.write("file", "content");
    let server = json!({"name": "fs", "command": program("node"), "args": [program("mcp-server-filesystem"), "{working_directory}"]});
    let calls = [
        ("mcp__fs__read_text_file", json!({"path": world.project.join("file")})),
        ("mcp__fs__write_file", json!({"path": world.project.join("new"), "content": "written"})),
    ];
    let (results, _) = converse(&mut exec(&world, &["--mcp-servers", &server.to_string()]), &calls);
    assert!(results[0] == "content" && results[1].contains("needs approval") && !world.exists("new"), "{results:?}");
    converse(&mut exec(&world, &["--yes", "--mcp-servers", &server.to_string()]), &calls);
    assert_eq!(world.read("new"), "written");
}
