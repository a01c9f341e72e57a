//! A Hugging Face Hub on loopback. It answers as the real one does: a small file is a redirect to
//! another path, and the weights are a redirect to a second server with an `ETag` of its own.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use sha2::{Digest, Sha256};

pub const WEIGHTS: &str = "model.safetensors";

/// What goes wrong with one download of the weights.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The connection closes after this many bytes of the body.
    CutAfter(usize),
    /// The connection stays open and silent after this many bytes of the body.
    StallAfter(usize),
    WrongByte,
    IgnoreRange,
    Status(u16),
}

#[derive(Clone, Debug)]
pub struct HubRequest {
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
    pub range_start: Option<usize>,
}

impl HubRequest {
    pub fn is_for_storage(&self) -> bool {
        self.path.starts_with("/storage/")
    }
}

#[derive(Default)]
pub struct HubState {
    /// The content of each file by its path. Every model of `sentence-transformers` has these.
    pub files: BTreeMap<String, Vec<u8>>,
    pub commit: String,
    /// Each download of the weights takes the first of these.
    pub faults: VecDeque<Fault>,
    pub required_token: Option<String>,
    /// The files are served without redirects, as a mirror does.
    pub is_mirror: bool,
    /// This replaces the checksum of every file.
    pub etag: Option<String>,
    pub requests: Vec<HubRequest>,
    storage_url: String,
}

pub struct MockHub {
    pub url: String,
    state: Arc<Mutex<HubState>>,
}

impl MockHub {
    /// Starts a hub that serves the files in `model_folder`.
    pub fn start(model_folder: &Path) -> Self {
        let mut state = HubState {
            commit: "c1".repeat(20),
            ..HubState::default()
        };
        for entry in walkdir::WalkDir::new(model_folder).into_iter().flatten() {
            if let Ok(content) = std::fs::read(entry.path()) {
                let path = entry.path().strip_prefix(model_folder).unwrap();
                state.files.insert(path.display().to_string(), content);
            }
        }
        let state = Arc::new(Mutex::new(state));
        let storage_url = listen(&state);
        state.lock().unwrap().storage_url = storage_url;
        Self {
            url: listen(&state),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, HubState> {
        self.state.lock().unwrap()
    }

    /// Returns the requests since the last call.
    pub fn take_requests(&self) -> Vec<HubRequest> {
        std::mem::take(&mut self.state().requests)
    }
}

/// Serves on a free port until the tests end, and returns the address.
fn listen(state: &Arc<Mutex<HubState>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let state = Arc::clone(state);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = Arc::clone(&state);
            std::thread::spawn(move || serve(stream, &state));
        }
    });
    url
}

#[derive(Default)]
struct Reply {
    status: u16,
    headers: Vec<String>,
    body: Vec<u8>,
    fault: Option<Fault>,
}

fn serve(mut stream: TcpStream, state: &Mutex<HubState>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |prefix: &str| lines.iter().find_map(|line| line.strip_prefix(prefix));
    let mut words = lines[0].split(' ').map(str::to_owned);
    let request = HubRequest {
        method: words.next().unwrap(),
        path: words.next().unwrap(),
        authorization: header("authorization: ").map(str::to_owned),
        range_start: header("range: bytes=").map(|range| range.replace('-', "").parse().unwrap()),
    };
    let reply = state.lock().unwrap().answer(&request);
    let mut head = format!("HTTP/1.1 {} Mock\r\nconnection: close\r\n", reply.status);
    for header in &reply.headers {
        head += &format!("{header}\r\n");
    }
    write!(stream, "{head}content-length: {}\r\n\r\n", reply.body.len())?;
    match reply.fault {
        _ if request.method == "HEAD" => Ok(()),
        Some(Fault::CutAfter(length)) => stream.write_all(&reply.body[..length]),
        Some(Fault::StallAfter(length)) => {
            stream.write_all(&reply.body[..length])?;
            io::copy(&mut stream, &mut io::sink()).map(drop)
        }
        _ => stream.write_all(&reply.body),
    }
}

impl HubState {
    fn answer(&mut self, request: &HubRequest) -> Reply {
        self.requests.push(request.clone());
        let status = |status| Reply {
            status,
            ..Reply::default()
        };
        let url_path = request.path.split('?').next().unwrap();
        if request.is_for_storage() {
            return self.content(request, WEIGHTS, &"0".repeat(64));
        }
        if let Some(path) = url_path.strip_prefix("/api/resolve-cache/") {
            return self.content(request, path, &self.checksum(path));
        }
        let required = self.required_token.as_ref();
        let is_refused =
            required.is_some_and(|token| request.authorization != Some(format!("Bearer {token}")));
        if is_refused || !url_path.starts_with("/sentence-transformers/") {
            return status(401);
        }
        let (_, rest) = url_path.split_once("/resolve/").unwrap();
        let (revision, path) = rest.split_once('/').unwrap();
        if !self.files.contains_key(path) || !["main", &self.commit].contains(&revision) {
            return status(404);
        }
        let checksum = self.checksum(path);
        let mut reply = status(307);
        if self.is_mirror {
            reply = self.content(request, path, &checksum);
        } else if path == WEIGHTS {
            reply.headers = vec![
                format!("location: {}/storage/{WEIGHTS}?signed=1", self.storage_url),
                format!("x-linked-etag: \"{checksum}\""),
                format!("x-linked-size: {}", self.files[path].len()),
            ];
        } else {
            reply.headers = vec![
                format!("location: /api/resolve-cache/{path}?etag=%22{checksum}%22"),
                format!("x-linked-etag: \"{checksum}\""),
            ];
        }
        reply
            .headers
            .push(format!("x-repo-commit: {}", self.commit));
        reply
    }

    fn content(&mut self, request: &HubRequest, path: &str, etag: &str) -> Reply {
        let is_weights_download = path == WEIGHTS && request.method == "GET";
        let mut reply = Reply {
            status: 200,
            headers: vec![format!("etag: W/\"{etag}\"")],
            body: self.files[path].clone(),
            fault: self.faults.pop_front_if(|_| is_weights_download),
        };
        let size = reply.body.len();
        match (reply.fault, request.range_start) {
            (Some(Fault::Status(status)), _) => reply.status = status,
            (Some(Fault::WrongByte), _) => reply.body[size - 1] ^= 1,
            (Some(Fault::IgnoreRange), _) | (_, None) => {}
            (_, Some(start)) => {
                reply.status = 206;
                let range = format!("content-range: bytes {start}-{}/{size}", size - 1);
                reply.headers.push(range);
                reply.body.drain(..start);
            }
        }
        reply
    }

    /// Returns the checksum that the hub gives for a file, which is also the name of its blob.
    pub fn checksum(&self, path: &str) -> String {
        let content = &self.files[path];
        if let Some(etag) = &self.etag {
            return etag.clone();
        }
        if path == WEIGHTS {
            let digest = Sha256::digest(content);
            return digest.iter().map(|byte| format!("{byte:02x}")).collect();
        }
        let id = gix::objs::compute_hash(gix::hash::Kind::Sha1, gix::objs::Kind::Blob, content);
        id.unwrap().to_string()
    }
}
